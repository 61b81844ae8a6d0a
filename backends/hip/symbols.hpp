// The names of the kernels in the code objects, as the Itanium ABI mangles them.
#pragma once

#include <string>

#include "core/base/text.hpp"

namespace polygemm::hip {

inline std::string pass_symbol(int index) {
  return core::text("_ZN8polygemm3hip4passILi", index, "EEEvNS_6common13PassArgumentsE");
}

inline std::string multiply_symbol(int instance) {
  return core::text("_ZN8polygemm3hip8multiplyILi", instance, "EEEvNS_4warp9ArgumentsE");
}

inline std::string skinny_symbol(int instance) {
  return core::text("_ZN8polygemm3hip8wideningILi", instance, "EEEvNS_4warp9ArgumentsE");
}

inline std::string strided_symbol(int index) {
  return core::text("_ZN8polygemm3hip8in_placeILi", index, "EEEvNS_7strided9ArgumentsE");
}

inline std::string routine_symbol(int index) {
  return core::text("_ZN8polygemm3hip7routineILi", index, "EEEvNS_8routines9ArgumentsE");
}

}  // namespace polygemm::hip
