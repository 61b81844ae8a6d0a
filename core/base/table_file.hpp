// Text files of rows that the command writes and the library reads. Each has a title with its
// version, a line of column names, the rows, and a last line that shows that nothing was cut off.
// People may add comments and blank lines.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace polygemm::core {

struct TableKind {
  std::string_view name;
  std::string_view version;
  std::string_view columns;  ///< Only the last may hold commas.
};

using TableRow = std::vector<std::string>;

std::string_view trimmed(std::string_view words);
/// Where a line's comment starts, or its length. A # inside a word starts none.
std::size_t comment_in(std::string_view line);

/// Throws, with the cause, unless the file is whole and of that kind and version.
std::vector<TableRow> read_table(const TableKind& kind, const std::string& path);
std::string spell_table(const TableKind& kind, const std::vector<TableRow>& rows);

}  // namespace polygemm::core
