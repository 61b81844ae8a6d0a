// The file of `polygemm tune`, which the command writes and the library reads.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "polygemm/format.hpp"
#include "polygemm/operand.hpp"
#include "polygemm/options.hpp"

namespace polygemm::core {

struct TunedOperand {
  Operand stored;  ///< As the caller passes it.
  Format used;
};

enum class Batching : std::uint8_t { strided, pointers, groups };

/// The first columns of a row, which say what call it is for. Groups count as their typical size.
std::string tuning_key(const TunedOperand& a, const TunedOperand& b, const ConstMatrix& d,
                       const Accuracy& accuracy, Batching batching);

/// From a device's name and a key to a kernel, as `Options::kernel` spells it.
using Tuning = std::map<std::pair<std::string, std::string>, std::string>;

/// Throws, with the cause, unless the file is whole and of a known version.
Tuning read_tuning(const std::string& path);
std::string spell_tuning(const Tuning& tuning);

}  // namespace polygemm::core
