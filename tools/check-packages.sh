#!/bin/bash
# Runs a product, outside the checkout, from each way of installing: the .deb of a build, a wheel,
# and the latest commit as a git URL for pip and for CMake. The last three each compile the library.
# Takes the build folder, then CMake options for those three, such as -DPOLYGEMM_CUDA=OFF.
set -euo pipefail
build=$(realpath "${1:?usage: check-packages.sh BUILD [CMAKE_OPTION...]}")
shift
options=("$@")
source=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -r "$source/examples" examples

run_examples() {
  local folder=$1
  shift
  cmake -S examples -B "$folder" -DCMAKE_BUILD_TYPE=Release "$@" >/dev/null
  cmake --build "$folder" --parallel "$(nproc)" >/dev/null
  "$folder/gram"
  "$folder/schur"
  "$folder/solver" 500
}

run_python() {
  local environment=$1 package=$2
  python3 -m venv "$environment"
  CMAKE_ARGS="${options[*]}" "$environment/bin/pip" install --quiet "$package" ml_dtypes
  "$environment/bin/python" "$source/tests/interop/python_test.py" OnNumPy
  run_drop_in "$environment/bin/python" "$(find "$work/$environment" -name libpolygemm_blas.so)"
}

run_drop_in() {
  POLYGEMM_BLAS_THRESHOLD=0 POLYGEMM_REPORT=1 LD_PRELOAD=$2 \
    "$1" "$source/tests/interop/blas_caller.py" numpy_products 2>report.csv
  grep -E '^0,dgemm,.*,(cpu|cuda|hip)' report.csv
}

echo "== The .deb"
cpack --config "$build/CPackConfig.cmake" -B deb >/dev/null
dpkg-deb --field deb/*.deb Package Version Depends
dpkg-deb --extract deb/*.deb root
root/usr/bin/polygemm demo
run_examples from-deb -DCMAKE_PREFIX_PATH="$work/root/usr"
run_drop_in /usr/bin/python3 "$(find "$work/root" -name libpolygemm_blas.so)"

echo "== A wheel"
CMAKE_ARGS="${options[*]}" python3 -m pip wheel --quiet --no-deps --wheel-dir wheel "$source"
run_python from-wheel wheel/*.whl

echo "== pip, from a git URL"
run_python from-git "git+file://$source"

echo "== CMake, from a git URL"
run_examples fetched -DPOLYGEMM_URL="file://$source" "${options[@]}"
echo "Each way of installing works."
