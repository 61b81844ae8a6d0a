// Replaces the program's `operator new` with one that can be made to fail.
#pragma once

#include "tests/faults/in_turn.hpp"

namespace polygemm::test {

/// No allocation fails, or is counted, while `is_spared` says so.
Faults heap_faults(bool (*is_spared)() = nullptr);

}  // namespace polygemm::test
