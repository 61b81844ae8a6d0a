// Gives refit.py the library's own predictions, under the constants in POLYGEMM_COSTS.
//
// Each line of the input is "TARGET M N K BATCH FORMAT LAYOUT KERNEL", where a KERNEL of "-" leaves
// the choice to the planner. The answer is a line "SECONDS KERNEL/SPLITS MULTIPLIED_FORMAT", or
// "nan - -" if the library refuses. That spelling names one candidate whatever the constants are.
#include <algorithm>
#include <cstdint>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>

#include "cli/product.hpp"
#include "polygemm/raw.hpp"

namespace polygemm {
namespace {

/// The planner chose the splits of K by the cost model. This finds the count that gives that plan.
std::string with_its_splits(cli::Case item, const Plan& planned) {
  constexpr std::int64_t most_splits = 1 << 13;
  item.options.kernel = planned.kernel + "/stream";
  const bool is_cut =
      std::ranges::count(planned.step_data, PlanStep::Kind::split_k_reduction, &PlanStep::kind) > 0;
  try {
    if (is_cut && cli::plan_of(item, Queue::host()).steps == planned.steps)
      return item.options.kernel;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
  }
  for (std::int64_t splits = 1; splits <= most_splits; ++splits) {
    item.options.kernel = planned.kernel + "/" + std::to_string(splits);
    if (cli::plan_of(item, Queue::host()).steps == planned.steps) return item.options.kernel;
  }
  throw Error(ErrorCode::unsupported, "no count of splits gives the same plan");
}

bool is_strided(const std::string& kernel) {
  static const Inventory known = inventory();
  return std::ranges::find(known.kernels, kernel, &KernelInfo::name)->is_strided;
}

void answer(const std::string& line) {
  cli::Product product{};
  perf::Shape& shape = product.shape;
  std::string target;
  if (!(std::istringstream(line) >> target >> shape.m >> shape.n >> shape.k >> shape.batch >>
        product.format >> product.layout >> product.kernel))
    throw std::invalid_argument("'" + line + "' is not TARGET M N K BATCH FORMAT LAYOUT KERNEL");
  if (product.kernel == "-") product.kernel.clear();
  cli::Case item = cli::case_of(product);
  item.options.target = target;
  try {
    const Plan planned = cli::plan_of(item, Queue::host());
    const bool has_splits = product.kernel.find('/') != std::string::npos;
    const std::string spelling = has_splits ? product.kernel : with_its_splits(item, planned);
    std::cout << planned.predicted_seconds << ' ' << spelling << ' '
              << (is_strided(planned.kernel) ? "own" : to_string(planned.peak_format)) << '\n';
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    std::cout << "nan - -\n";
  }
}

}  // namespace
}  // namespace polygemm

int main() try {
  std::ios::sync_with_stdio(false);
  std::cin.tie(nullptr);
  std::cout.precision(17);
  for (std::string line; std::getline(std::cin, line);) polygemm::answer(line);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
