#!/bin/bash
# Runs a CUDA compile command, and fails if ptxas serialised wgmma, ignored setmaxnreg, spilled
# registers or warned of local memory. Each of those costs much of a kernel's speed, yet ptxas only
# mentions it.
set -u

output=$("$@" 2>&1)
status=$?
[[ -z $output ]] || printf '%s\n' "$output" >&2
((status == 0)) || exit "$status"

if grep -Eq 'C75(08|1[0-9]|20)|[1-9][0-9]* bytes spill|Local memory used' <<<"$output"; then
  echo "error: ptxas slowed a kernel down; see its message above" >&2
  # Without its object file, the next build fails too.
  while (($# > 1)); do
    [[ $1 == -o ]] && rm -f -- "$2"
    shift
  done
  exit 1
fi
