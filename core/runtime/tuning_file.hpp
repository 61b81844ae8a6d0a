// The file of `polygemm tune`, which the command writes and the library reads.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "polygemm/format.hpp"
#include "polygemm/matrix.hpp"
#include "polygemm/options.hpp"

namespace polygemm::core {

struct TunedOperand {
  ConstMatrix panel;  ///< Rows x K, as the caller stores it.
  Format stored;
  Format used;
};

/// The first columns of a row, which say what product it is for.
std::string tuning_key(const TunedOperand& a, const TunedOperand& b, std::int64_t batch,
                       Element output, bool output_runs_down_columns, const Accuracy& accuracy);

/// From a device's name and a key to a kernel, as `Options::kernel` spells it.
using Tuning = std::map<std::pair<std::string, std::string>, std::string>;

/// Throws, with the cause, unless the file is whole and of a known version.
Tuning read_tuning(const std::string& path);
std::string spell_tuning(const Tuning& tuning);

}  // namespace polygemm::core
