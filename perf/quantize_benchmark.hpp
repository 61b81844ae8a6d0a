// Times `quantize` beside a plain copy of its source.
#pragma once

#include <cstdint>

#include "verify/machine.hpp"

namespace polygemm::perf {

/// Both rates count the bytes read and written. Two levels of scales read the source twice.
struct QuantizeMeasurement {
  double seconds = 0;
  double bytes_per_second = 0;
  double copy_bytes_per_second = 0;
  bool checked = false;  ///< Samples of the result are what the oracle expects.
};

QuantizeMeasurement measure_quantize(const verify::Machine& machine,
                                     const ConstMatrix& source_shape, const Format& format);

}  // namespace polygemm::perf
