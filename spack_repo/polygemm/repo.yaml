repo:
  namespace: polygemm
  api: v2.0
