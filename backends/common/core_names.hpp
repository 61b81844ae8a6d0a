// Brings the core's names into the shared backend code. The GPU passes are faster forms of the
// core's portable steps, and are written in the same terms.
#pragma once

#include "core/base/tiling.hpp"

namespace polygemm::common {

using namespace core;

}  // namespace polygemm::common
