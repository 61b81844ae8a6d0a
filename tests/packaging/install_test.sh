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
cp -r "$(dirname "$0")/../../examples" "$work/example"
cmake -S "$work/example" -B "$work/build" -DCMAKE_PREFIX_PATH="$work/moved" "$@"
cmake --build "$work/build" --parallel 2
"$work/build/first_product" 200 | grep "^default .* error .*e-0[78] "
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

readelf --dynamic "$library" | grep 'SONAME.*libpolygemm\.so\.[0-9]'
if readelf --dynamic "$folder"/*.so | grep -E 'NEEDED.*lib(cu|amdhip|hip|roc|open)'; then
  echo "The installation would not start without that library." >&2
  exit 1
fi
nm --dynamic --defined-only --demangle "$library" | sed -n 's/^[0-9a-f]* [^A] \([^[(@]*\).*/\1/p' |
  while read -r name; do
    [[ $name =~ polygemm(_|::(Plan::~?|EmulationCounts::|systolic::)?)([A-Za-z0-9_]+|operator[-+])$ ]] &&
      grep -rqw "${name##*[:~]}" "$work/moved/include" && continue
    echo "The library exports $name, which its headers do not declare." >&2
    exit 1
  done
