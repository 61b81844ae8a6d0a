#!/bin/bash
# Shows that a kernel which spills, or whose wgmma is serialised, fails to compile. Takes nvcc.
set -euo pipefail
nvcc=$1
guard=$(dirname "$0")/../../../cmake/fail-on-slow-ptx.sh
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cat >"$work/kernel.cu" <<'CUDA'
extern "C" __global__ void kernel(volatile float* data, unsigned long long descriptor) {
  float d[64];
  for (int i = 0; i < 64; ++i) d[i] = data[i];
#ifdef SERIALISE
  asm volatile("wgmma.fence.sync.aligned;");
  for (int step = 0; step < 2; ++step) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(descriptor));
    d[0] += d[4];
  }
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;");
#endif
  for (int i = 0; i < 64; ++i) data[i] = d[63 - i];
}
CUDA

compile() {
  "$guard" "$nvcc" -gencode=arch=compute_90a,code=sm_90a -Xptxas=--warn-on-spills \
    -cubin "$work/kernel.cu" -o "$work/kernel.cubin" "$@"
}

compile
for fault in -maxrregcount=24 -DSERIALISE; do
  if compile "$fault" 2>"$work/log" || [[ -e $work/kernel.cubin ]]; then
    echo "the build accepted $fault" >&2
    exit 1
  fi
  grep "slowed a kernel down" "$work/log"
done
