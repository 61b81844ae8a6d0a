#!/bin/bash
# Which build of OpenBLAS is loaded where there are several. Takes the program of call_blas.cpp.
set -euo pipefail
program=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset POLYGEMM_BLAS

# Makes a stand-in, in a folder, that has threads or not and prints its name when it multiplies.
install_as() {
  local folder=$work/$1 name=$2 threads=$3
  mkdir -p "$folder"
  cc -shared -fPIC -xc - -Wl,-soname,"$name" -o "$folder/$name" <<TEXT
int openblas_get_parallel(void) { return $threads; }
void cblas_sgemm(void) {}
void cblas_dgemm(void) { __builtin_puts("$name"); }
TEXT
}

expect() {
  local folder=$1 wanted=$2 found
  found=$(LD_LIBRARY_PATH=$work/$folder LD_PRELOAD=${3:-} "$program")
  [[ $found == "$wanted" ]] || {
    echo "$folder: $found was loaded, and not $wanted" >&2
    exit 1
  }
}

install_as fedora libopenblas.so.0 0
install_as fedora libopenblaso.so.0 2
install_as fedora libopenblasp.so.0 1
expect fedora libopenblasp.so.0
expect fedora libopenblaso.so.0 libopenblaso.so.0
expect fedora libopenblas.so.0 libopenblas.so.0

install_as users_own libopenblas.so.0 1
install_as users_own libopenblasp.so.0 1
expect users_own libopenblas.so.0

# A machine that has a build with threads would find that one.
if ! /sbin/ldconfig -p | grep 'libopenblas[op]\.so\.0' >/dev/null; then
  install_as only_serial libopenblas.so.0 0
  expect only_serial libopenblas.so.0
fi
