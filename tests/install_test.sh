#!/bin/bash
# Installs a build, moves it, and builds and runs the example against it outside the tree.
# Takes the build folder, then options for the example's CMake.
set -euo pipefail
build=$1
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cmake --install "$build" --prefix "$work/installed" >/dev/null
mv "$work/installed" "$work/moved"
cp -r "$(dirname "$0")/../examples" "$work/example"
cmake -S "$work/example" -B "$work/build" -DCMAKE_PREFIX_PATH="$work/moved" "$@"
cmake --build "$work/build"
"$work/build/block_update"
if [[ -e $build/bin/polygemm ]]; then
  diff <("$work/moved/bin/polygemm" info | grep -v Note:) <("$build/bin/polygemm" info | grep -v Note:)
fi
