#include "cli/call_summary.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <map>
#include <set>
#include <sstream>
#include <string_view>
#include <vector>

namespace polygemm::cli {
namespace {

struct Spent {
  std::int64_t calls = 0;
  double seconds = 0;

  void add(const Spent& more) {
    calls += more.calls;
    seconds += more.seconds;
  }
};

struct RoutineTotal {
  Spent all;
  std::map<std::string, Spent> by_place;
};

struct CallTotals {
  std::map<std::string, RoutineTotal> routines;
  Spent all;
  Spent on_host;
  Spent on_gpu;
  Spent with_vendor;
  std::set<std::string> ranks;
  std::set<std::string> notes;

  void add_line(const std::string& line) {
    if (line.starts_with('#')) return add_note(line);
    enum Column : std::uint8_t {
      rank,
      routine,
      trans_a,
      trans_b,
      m,
      n,
      k,
      batch,
      ran_on,
      calls,
      seconds,
      count
    };
    std::vector<std::string> cells;
    std::istringstream row(line);
    for (std::string cell; std::getline(row, cell, ',');) cells.push_back(cell);
    if (cells.size() != count || cells[rank] == "rank") return;
    const Spent spent{std::strtoll(cells[calls].c_str(), nullptr, 10),
                      std::strtod(cells[seconds].c_str(), nullptr)};
    ranks.insert(cells[rank]);
    routines[cells[routine]].all.add(spent);
    routines[cells[routine]].by_place[cells[ran_on]].add(spent);
    const std::string& place = cells[ran_on];
    const bool is_ours = place.starts_with("cuda") || place.starts_with("hip");
    (is_ours ? on_gpu : place.ends_with("blas") ? with_vendor : on_host).add(spent);
    all.add(spent);
  }

  /// The ranks of a job mostly say the same.
  void add_note(const std::string& line) {
    const std::size_t start =
        line.starts_with("# rank ") ? line.find(": ") + 2 : line.find_first_not_of("# ");
    if (start < line.size() && !line.starts_with("# polygemm BLAS report"))
      notes.insert(line.substr(start));
  }

  [[nodiscard]] bool mentions(std::string_view words) const {
    return std::ranges::any_of(
        notes, [&](const std::string& note) { return note.find(words) != std::string::npos; });
  }
};

std::string routine_lines(const CallTotals& totals) {
  constexpr int most_lines = 8;
  std::multimap<double, std::string, std::greater<>> by_cost;
  for (const auto& [name, total] : totals.routines) {
    std::vector<std::string> places;
    places.reserve(total.by_place.size());
    for (const auto& [place, spent] : total.by_place) {
      places.push_back(fmt::format("{} {} ({:.3f} s)", spent.calls,
                                   place == "next"
                                       ? "in the program's BLAS"
                                       : (place.ends_with("blas") ? "in " : "on ") + place,
                                   spent.seconds));
    }
    by_cost.emplace(total.all.seconds, fmt::format("  {:<7}{:>10.3f} s  {}\n", name,
                                                   total.all.seconds, fmt::join(places, ", ")));
  }
  std::string lines;
  int count = 0;
  for (const auto& [seconds, line] : by_cost) {
    if (++count <= most_lines) lines += line;
  }
  if (count > most_lines) lines += fmt::format("  and {} more routines\n", count - most_lines);
  return lines;
}

std::string next_step(const CallTotals& totals, double wall_seconds, const std::string& path) {
  const double seconds = totals.all.seconds;
  if (totals.routines.empty())
    return "check with ldd that the program loads its BLAS as a shared library.";
  if (totals.mentions("the host took over"))
    return "mend what the note says of the GPU; `polygemm selftest` tests it.";
  if (totals.on_gpu.calls == 0 && totals.mentions("backend"))
    return "no GPU could be used; `polygemm info` says why.";
  if (totals.on_gpu.calls == 0 && totals.mentions("earned the start"))
    return "a longer run would look for a GPU, as POLYGEMM_BLAS_RATES=start=0 does at once.";
  if (seconds < 0.1 * wall_seconds * static_cast<double>(totals.ranks.size()))
    return "profile the rest of the program, as these routines take under a tenth of its time.";
  if (totals.with_vendor.seconds > totals.on_host.seconds + totals.on_gpu.seconds) {
    return "most of that time is in calls that stayed with the vendor. With --report FILE, "
           "`polygemm bench --peer --shapes FILE` measures whether any would gain.";
  }
  if (totals.on_host.seconds > totals.on_gpu.seconds) {
    return "most of that time is in calls that stayed on the host. Larger blocks would move them, "
           "and POLYGEMM_BLAS_THRESHOLD=200 shows whether these gain after all.";
  }
  if (path.empty()) return "keep the report with --report FILE, for `polygemm tune --shapes FILE`.";
  return fmt::format(
      "`polygemm bench --shapes {}` times these products without their copies, as they would run "
      "if the program kept its matrices on the GPU.",
      path);
}

}  // namespace

std::string summary_of_calls(std::istream& report, double wall_seconds, const std::string& path) {
  constexpr int most_notes = 4;
  CallTotals totals;
  for (std::string line; std::getline(report, line);) totals.add_line(line);
  std::string lines = fmt::format(
      "polygemm: the program ran for {:.3f} s, and its threads spent {:.3f} s in {} calls\n",
      wall_seconds, totals.all.seconds, totals.all.calls);
  lines += routine_lines(totals);
  int count = 0;
  for (const std::string& note : totals.notes) {
    if (++count <= most_notes) lines += fmt::format("  Note: {}\n", note);
  }
  return lines + fmt::format("  Next: {}\n", next_step(totals, wall_seconds, path));
}

}  // namespace polygemm::cli
