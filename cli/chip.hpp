// A systolic chip and its timing, in the command line's words.
#pragma once

#include <array>
#include <string>

#include "cli/commands/commands.hpp"
#include "polygemm/systolic.hpp"

namespace polygemm::cli {

inline constexpr const char* usual_tpu = "tpu-v4";

/// The target's, with whatever the flags change.
systolic::Chip chip_of(const std::string& target, const ChipArguments& changes);

std::string describe(const systolic::Chip& chip);

struct Share {
  const char* key;
  const char* label;
  double cycles;
};
std::array<Share, 8> shares_of(const systolic::Timing& timing);

}  // namespace polygemm::cli
