#include "core/tuning_file.hpp"

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <string_view>

#include "backends/common/layout.hpp"
#include "core/text.hpp"

namespace polygemm::core {
namespace {

constexpr std::string_view title = "# polygemm tuning, version ";
constexpr std::string_view version = "1";
/// The device comes last, as its name may hold commas.
constexpr std::string_view columns =
    "m,n,k,batch,a_format,b_format,out_format,layout,accuracy,kernel,device";
constexpr int key_columns = 9;
/// It shows that nothing was cut off.
constexpr std::string_view last_line = "# end";

std::string formats_of(const TunedOperand& operand) {
  return operand.stored == operand.used
             ? to_string(operand.used)
             : text(to_string(operand.stored), ">", to_string(operand.used));
}

/// Gives an empty line at the end of the file, and for one that is too long to be ours.
std::string next_line(std::istream& file) {
  std::array<char, 1024> buffer{};
  if (!file.getline(buffer.data(), buffer.size())) return {};
  std::string line = buffer.data();
  if (line.ends_with('\r')) line.pop_back();
  return line;
}

bool add_row(const std::string& line, Tuning& tuning) {
  std::array<std::size_t, key_columns + 1> ends{};
  std::size_t start = 0;
  for (std::size_t& end : ends) {
    end = line.find(',', start);
    if (end == std::string::npos || end == start) return false;
    start = end + 1;
  }
  const std::size_t key_end = ends[key_columns - 1];
  tuning[{line.substr(start), line.substr(0, key_end)}] =
      line.substr(key_end + 1, ends[key_columns] - key_end - 1);
  return start < line.size();
}

}  // namespace

std::string tuning_key(const TunedOperand& a, const TunedOperand& b, std::int64_t batch,
                       Element output, bool output_runs_down_columns, const Accuracy& accuracy) {
  using std::to_string;
  const auto letter = [](bool is_column_major) { return is_column_major ? 'c' : 'r'; };
  return text(to_string(a.panel.rows), ',', to_string(b.panel.rows), ',', to_string(a.panel.cols),
              ',', to_string(batch), ',', formats_of(a), ',', formats_of(b), ',', name(output), ',',
              letter(common::runs_down_columns(a.panel)),
              letter(!common::runs_down_columns(b.panel)), letter(output_runs_down_columns), ',',
              to_string(accuracy));
}

Tuning read_tuning(const std::string& path) {
  std::ifstream file(path);
  if (!file) reject("cannot open '", path, "': ", std::strerror(errno));
  const std::string first = next_line(file);
  if (!first.starts_with(title)) reject("'", path, "' is no tuning file of polygemm's");
  if (first.substr(title.size()) != version) {
    reject("'", path, "' has version ", first.substr(title.size()), ", and this release reads ",
           version);
  }
  Tuning tuning;
  for (int number = 2;; ++number) {
    const std::string line = next_line(file);
    if (number > 2 && line == last_line) return tuning;
    if (!(number == 2 ? line == columns : add_row(line, tuning)))
      reject("'", path, "' is damaged or cut short at line ", number);
  }
}

std::string spell_tuning(const Tuning& tuning) {
  std::string lines = text(title, version, '\n', columns, '\n');
  for (const auto& [place, kernel] : tuning)
    lines += text(place.second, ',', kernel, ',', place.first, '\n');
  return text(lines, last_line, '\n');
}

}  // namespace polygemm::core
