// The predicted time of a strided kernel, for one way to fit it to a product. The constants are in
// core/targets/costs.ini.
#pragma once

#include <cstdint>

#include "core/select/candidate.hpp"

namespace polygemm::core {

/// `swapped` is as in `Candidate`, and each split of K has `depth` terms.
Cost strided_cost(const Request& request, const KernelDescriptor& kernel, bool swapped,
                  const Fit& fit, std::int64_t depth);

/// The tiles that the fit visits in one matrix of D, as the kernel sees it.
double tiles_in_matrix(std::int64_t rows, std::int64_t cols, const Fit& fit);

}  // namespace polygemm::core
