// Measures the error and the speed of each accuracy that a caller can ask for.
#pragma once

#include <string>
#include <vector>

#include "perf/workload.hpp"

namespace polygemm::perf {

struct Rung {
  Element element;     ///< Of the operands and of the output.
  std::string label;   ///< The level's name, `native`, or for a tolerance its method.
  std::string method;  ///< What the plan does with well-scaled data, as in `9 moduli`.
  Options options;
  Plan plan;
  double seconds = 0;
  double tflops = 0;
  double worst_error = 0;  ///< At the sampled elements, relative to |A||B|.
  std::string failure{};   ///< Empty if the result passed the oracle.
};

/// For `f64` or `f32`. Leaves out what the planner refuses, and of neighbouring tolerances that
/// take one route, all but the tightest.
std::vector<Rung> measure_ladder(const verify::Machine& machine, const std::string& backend,
                                 const Shape& shape, Element element, Fill fill);

}  // namespace polygemm::perf
