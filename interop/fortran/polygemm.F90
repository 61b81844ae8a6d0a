! The library for Fortran, over its C interface. docs/languages.md has an example. Programs use only
! the last module, in which the generic names of the four types of number merge.
module polygemm_base
#include "polygemm_base.inc"
end module

module polygemm_for_f32
#define NUMBER real(c_float)
#define REAL_NUMBER real(c_float)
#define ELEMENT f32
#include "polygemm_typed.inc"
end module

module polygemm_for_f64
#define NUMBER real(c_double)
#define REAL_NUMBER real(c_double)
#define ELEMENT f64
#include "polygemm_typed.inc"
end module

module polygemm_for_c32
#define NUMBER complex(c_float)
#define REAL_NUMBER real(c_float)
#define ELEMENT c32
#include "polygemm_typed.inc"
end module

module polygemm_for_c64
#define NUMBER complex(c_double)
#define REAL_NUMBER real(c_double)
#define ELEMENT c64
#include "polygemm_typed.inc"
end module

module polygemm
  use polygemm_base
  use polygemm_for_f32
  use polygemm_for_f64
  use polygemm_for_c32
  use polygemm_for_c64
  implicit none
  private :: f64, f32, c32, c64, matrix, distance, multiply, run_routine
end module
