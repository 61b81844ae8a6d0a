#!/bin/bash
# Fuzzes each parser, starting from files that the command writes.
# Takes the fuzzer, the command, and the seconds for each. What crashes is kept in this folder.
set -euo pipefail
fuzzer=$(realpath "${1:?usage: run.sh FUZZER POLYGEMM [SECONDS]}")
polygemm=$(realpath "$2")
seconds=${3:-30}
source=$(realpath "$(dirname "$0")/../..")
kept=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

readers=(npy npz safetensors index configuration mtx shapes results devices tuning selftest spellings)
mkdir "${readers[@]}"
printf '%%%%MatrixMarket matrix coordinate real symmetric\n32 32 2\n2 1 1.5D0\n3 3 -2\n' >mtx/a.mtx
printf '%%%%MatrixMarket matrix array complex hermitian\n%%\n2 2\n1 0\n2 3\n4 0\n' >mtx/b.mtx
for format in bf16 e4m3:row e4m3:128x128 mxfp4 mxfp6 nvfp4; do
  "$polygemm" quantize mtx/a.mtx --format $format -o "safetensors/${format/:/-}.safetensors" >/dev/null
  echo "format $format" >"spellings/$format"
done
for words in 'format e2m1:1x16:ue5m3' 'format f16+2:4' 'accuracy 1e-3' 'shape 1x2x3' 'scalar 1+2j'; do
  echo "$words" >"spellings/$words"
done
"$polygemm" gemm mtx/b.mtx mtx/b.mtx -o npy/complex.npy >/dev/null
"$polygemm" dequantize mtx/a.mtx --out-format f16 -o npy/half.npy
python3 -m zipfile -c npz/a.npz npy/half.npy
gzip -k mtx/b.mtx
echo '{"quantization_config": {"quant_method": "fp8", "weight_block_size": [1, 1], "config_groups":
  {"a": {"weights": {"group_size": 1}}}, "algo_config": [{"name": "awq"}], "layers": {"l": {}}}}' >configuration/a
echo '{"metadata": {}, "weight_map": {"w": "1.safetensors"}}' >index/a
printf 'Title\nGroup;M;N;K;format;layout\n"a";1 024;2;3.0;"bf16,mxfp4";nt\nTotal;1;2;3;;\n' >shapes/a
printf 'routine,trans_a,trans_b,m,n,k,seconds\ndgemm,N,T,1,2,3,0.5\n' >shapes/b
printf 'B,M,N,K,dtype,transA,transB,beta,x\n1,2,3,4,torch.half,N,T,1,y\n' >shapes/c
"$polygemm" bench --shape 8x8x8 --no-energy -o results/a.json >/dev/null
printf '# polygemm tuning, version 1\nm,n,k,batch,a_format,b_format,out_format,layout,accuracy,kernel,device\nx,x,x,x,x,x,x,x,x,x,x\n# end\n' >tuning/a
printf '# polygemm selftest, version 1\nkernel,build,target,device\na,b,c,d\n# end\n' >selftest/a
sed -n '/^version = 1/,/^bf16/p' "$source/docs/targets.md" >devices/a
printf 'version = 1\n[own]\nlike = tpu-v4\narray = 64x64\nbf16 = 1 terms\n' >devices/b

for reader in "${readers[@]}"; do
  # A valid list of a few entries may stand for a dense matrix that fills the memory.
  [[ $reader == mtx ]] && large=(-fork=1 -ignore_ooms=1 -malloc_limit_mb=50) || large=()
  POLYGEMM_FUZZ_READER=$reader "$fuzzer" "$reader" -max_total_time="$seconds" -max_len=4096 -timeout=5 \
    -malloc_limit_mb=100 -close_fd_mask=2 -artifact_prefix="$work/found-$reader-" "${large[@]}" >log 2>&1 ||
    { tail -n 60 log; cp "found-$reader-"* "$kept"; exit 1; }
  echo "$reader: $(grep -a cov: log | tail -n 1)"
done
