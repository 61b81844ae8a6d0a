#!/bin/bash
# Installs a build, moves it, and builds and runs the examples against it outside the tree.
# Takes the build folder, then options for the examples' CMake.
set -euo pipefail
build=$1
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cmake --install "$build" --prefix "$work/installed" >/dev/null
mv "$work/installed" "$work/moved"
cp -r "$(dirname "$0")/../examples" "$work/example"
cmake -S "$work/example" -B "$work/build" -DCMAKE_PREFIX_PATH="$work/moved" "$@"
cmake --build "$work/build" --parallel 2
"$work/build/block_update"
"$work/build/gram"
"$work/build/solver" 200
if command -v gfortran >/dev/null; then
  "$work/build/schur"
fi
if [[ -e $build/bin/polygemm ]]; then
  diff <("$work/moved/bin/polygemm" info | grep -v Note:) <("$build/bin/polygemm" info | grep -v Note:)
fi

library=$(find "$work/moved" -name libpolygemm.so)
folder=$(dirname "$library")
read -ra flags < <(PKG_CONFIG_PATH=$folder/pkgconfig pkg-config --cflags --libs polygemm)
# A sanitized library needs its runtime in the program.
! grep -q libasan < <(readelf --dynamic "$library") || flags+=('-fsanitize=address,undefined')
cc -std=c99 -Wall -Wextra -Wpedantic -Werror "$work/example/gram.c" "${flags[@]}" -lm -o "$work/gram"
LD_LIBRARY_PATH=$folder "$work/gram"

refuse_any() {
  local pattern=$1 fault=$2 found
  found=$(grep -E "$pattern" || true)
  [[ -z $found ]] || { printf '%s:\n%s\n' "$fault" "$found" >&2 && exit 1; }
}
readelf --dynamic "$library" | grep 'SONAME.*libpolygemm\.so\.[0-9]'
readelf --dynamic "$folder"/*.so | refuse_any 'NEEDED.*lib(cu|amdhip|hip|roc|open)' "It needs a runtime to start"
nm --dynamic --defined-only --demangle "$library" | cut -d' ' -f3- |
  sed -E 's/^(typeinfo for )?polygemm(_|::)([a-zA-Z_]+[(@]|Plan::|systolic::).*|^POLYGEMM_.*//' |
  refuse_any . "It exports more than its interface"
