#!/bin/bash
# Runs the conformance suite and the comparison with the vendor's library on this machine's GPU, and
# gathers the results in one archive. A step that fails is recorded, and the rest still run.
# Takes the polygemm command, the archive to write, and perhaps other shape flags for `bench`.
set -uo pipefail
polygemm=$1
archive=$2
shift 2
shapes=("$@")
((${#shapes[@]} > 0)) || shapes=(--shape 2048x2048x2048 --shape 4096x4096x4096
  --shape 8192x8192x8192 --shape 8192x8192x512 --shape 4095x4097x4093)
results=$(mktemp -d)
trap 'rm -rf "$results"' EXIT

failed=0
record() {
  local name=$1
  shift
  "$@" 2>&1 | tee "$results/$name.txt"
  local status=${PIPESTATUS[0]}
  echo "$name: exit status $status" >>"$results/summary.txt"
  ((status == 0)) || failed=1
}

"$polygemm" info --json >"$results/info.json"
record selftest "$polygemm" selftest
for format in f64 f32 tf32 f16 bf16 e4m3:tensor e4m3fnuz:tensor i8; do
  name=bench-${format%:*}
  record "$name" "$polygemm" bench "${shapes[@]}" --format "$format" --peer -o "$results/$name.json"
  [[ -f $results/$name.json ]] ||
    record "$name-alone" "$polygemm" bench "${shapes[@]}" --format "$format" -o "$results/$name.json"
done

tar -czf "$archive" -C "$results" . || exit 2
cat "$results/summary.txt"
echo "The results are in $archive"
exit "$failed"
