#!/bin/bash
# Times dgemm_ under polygemm's drop-in BLAS and under NVBLAS, with each of its usual settings.
# Takes the build folder and the side of the matrices.
set -euo pipefail
build=$(realpath "${1:?usage: drop_in.sh BUILD [SIDE]}")
side=${2:-8192}
config=$(mktemp)
trap 'rm -f "$config"' EXIT

printf '%-32s' polygemm
LD_PRELOAD=$build/lib/libpolygemm_blas.so "$build/bin/time_dgemm" "$side"
for tile in 2048 4096; do
  for pinning in '' NVBLAS_AUTOPIN_MEM_ENABLED; do
    printf '%s\n' "NVBLAS_CPU_BLAS_LIB libblas.so.3" "NVBLAS_GPU_LIST 0" "NVBLAS_TILE_DIM $tile" \
      "NVBLAS_LOGFILE /dev/null" "$pinning" >"$config"
    printf '%-32s' "NVBLAS, tiles of $tile${pinning:+, pinned}"
    NVBLAS_CONFIG_FILE=$config LD_PRELOAD=libnvblas.so "$build/bin/time_dgemm" "$side" 2>/dev/null
  done
done
