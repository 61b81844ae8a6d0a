#include "core/base/table_file.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <optional>

#include "core/base/text.hpp"

namespace polygemm::core {
namespace {

constexpr std::string_view last_line = "# end";

std::string title_of(const TableKind& kind) { return text("# polygemm ", kind.name, ", version "); }

/// Returns nothing at the end of the file, and for a line too long to belong to such a file.
std::optional<std::string> next_line(std::istream& file) {
  std::array<char, 1024> buffer{};
  if (!file.getline(buffer.data(), buffer.size())) return std::nullopt;
  return std::string(trimmed(buffer.data()));
}

std::string_view without_comment(std::string_view line) {
  return trimmed(line.substr(0, comment_in(line)));
}

/// Empty unless every field has something in it.
TableRow fields_of(std::string_view line, std::ptrdiff_t commas) {
  TableRow fields;
  for (std::size_t start = 0; std::ssize(fields) <= commas;) {
    const std::size_t end = std::ssize(fields) == commas ? line.size() : line.find(',', start);
    if (end == std::string::npos) return {};
    if (fields.emplace_back(trimmed(line.substr(start, end - start))).empty()) return {};
    start = end + 1;
  }
  return fields;
}

}  // namespace

std::string_view trimmed(std::string_view words) {
  words.remove_prefix(std::min(words.find_first_not_of(" \t\r"), words.size()));
  return words.substr(0, words.find_last_not_of(" \t\r") + 1);
}

std::size_t comment_in(std::string_view line) {
  const auto is_gap = [&](std::size_t place) {
    return place >= line.size() || line[place] == ' ' || line[place] == '\t';
  };
  for (std::size_t place = 0; place < line.size(); ++place) {
    if (line[place] == '#' && (place == 0 || is_gap(place - 1) || is_gap(place + 1))) return place;
  }
  return line.size();
}

std::vector<TableRow> read_table(const TableKind& kind, const std::string& path) {
  std::ifstream file(path);
  if (!file) throw_invalid_argument("cannot open '", path, "': ", std::strerror(errno));
  const std::string title = title_of(kind);
  std::string first = next_line(file).value_or("");
  if (first.starts_with("\xef\xbb\xbf")) first.erase(0, 3);
  if (!first.starts_with(title))
    throw_invalid_argument("'", path, "' is no ", kind.name, " file of polygemm's");
  const std::string_view version = without_comment(std::string_view(first).substr(title.size()));
  if (version != kind.version)
    throw_invalid_argument("'", path, "' has version ", version, ", and this release reads ",
                           kind.version);

  std::vector<TableRow> rows;
  bool has_columns = false;
  bool is_whole = false;
  int number = 2;
  for (; const std::optional<std::string> line = next_line(file); ++number) {
    const std::string_view content = without_comment(*line);
    if (content.empty()) {
      // The last line looks like a comment, and may have one of its own.
      is_whole = is_whole || (has_columns && line->starts_with(last_line) &&
                              without_comment(line->substr(last_line.size())).empty());
    } else if (content == kind.columns) {
      has_columns = true;
    } else {
      rows.push_back(fields_of(content, std::ranges::count(kind.columns, ',')));
      if (!has_columns || rows.back().empty()) break;
    }
  }
  const bool is_read_to_its_end = file.eof() && file.fail();
  if (!is_whole || !is_read_to_its_end)
    throw_invalid_argument("'", path, "' is damaged or cut short at line ", number);
  return rows;
}

std::string spell_table(const TableKind& kind, const std::vector<TableRow>& rows) {
  std::string lines = text(title_of(kind), kind.version, '\n', kind.columns, '\n');
  for (const TableRow& row : rows) {
    for (const std::string& field : row) lines += field + (&field == &row.back() ? '\n' : ',');
  }
  return text(lines, last_line, '\n');
}

}  // namespace polygemm::core
