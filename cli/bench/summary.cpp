#include "cli/bench/summary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

#include "perf/turns.hpp"

namespace polygemm::cli {

void Summary::add(const Case& item, double ratio, bool is_to_a_substitute) {
  Product any_layout = item.product;
  any_layout.layout.clear();
  ratios_.push_back({item.task.shape.group, kind_of(case_of(any_layout)),
                     spell_shape(item.task.shape) + " " + kind_of(item), ratio,
                     is_to_a_substitute});
}

void Summary::print() const {
  if (ratios_.empty()) return;
  // The first member puts single kinds in single groups first, and the figure of all cases last.
  std::map<std::tuple<int, std::string, std::string>, std::vector<const Ratio*>> lines;
  std::size_t kind_width = 6;
  for (const Ratio& ratio : ratios_) {
    kind_width = std::max(kind_width, ratio.kind.size());
    lines[{0, ratio.group, ratio.kind}].push_back(&ratio);
    lines[{1, "all", ratio.kind}].push_back(&ratio);
    if (ratio.is_to_a_substitute) continue;
    lines[{2, ratio.group, "all"}].push_back(&ratio);
    lines[{3, "all", "all"}].push_back(&ratio);
  }
  fmt::print("\nSpeed over the peer's\n{:8} {:{}} {:>5} {:>9} {:>9} {:>7}  {}\n", "group", "format",
             kind_width, "cases", "geo. mean", "5th pct.", "least", "worst case");
  std::set<std::vector<const Ratio*>> printed;
  for (const auto& [key, members] : lines) {
    if (!printed.insert(members).second) continue;
    std::vector<double> values;
    double logarithms = 0;
    for (const Ratio* ratio : members) {
      values.push_back(ratio->value);
      logarithms += std::log(ratio->value);
    }
    const Ratio& worst = *std::ranges::min(members, {}, &Ratio::value);
    fmt::print("{:8} {:{}} {:5} {:9.3f} {:9.3f} {:7.3f}  {}\n", std::get<1>(key), std::get<2>(key),
               kind_width, values.size(), std::exp(logarithms / static_cast<double>(values.size())),
               perf::quantile(values, 0.05), worst.value, worst.name);
  }
}

}  // namespace polygemm::cli
