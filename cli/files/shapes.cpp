#include "cli/files/shapes.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <sstream>

#include "cli/files/file.hpp"
#include "cli/files/tensor.hpp"

namespace polygemm::cli {
namespace {

/// Splits outside double quotes, and drops the quotes and any surrounding blanks.
std::vector<std::string> split(const std::string& line, char separator) {
  std::vector<std::string> cells(1);
  bool quoted = false;
  for (const char letter : line) {
    if (letter == '"') {
      quoted = !quoted;
    } else if (letter == separator && !quoted) {
      cells.emplace_back();
    } else {
      cells.back() += letter;
    }
  }
  for (std::string& cell : cells) {
    cell.erase(cell.find_last_not_of(" \t\r") + 1);
    cell.erase(0, cell.find_first_not_of(" \t"));
  }
  return cells;
}

std::optional<std::int64_t> parse_extent(const std::string& digits) {
  std::int64_t extent = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, status] = std::from_chars(digits.data(), end, extent);
  if (status != std::errc{} || stop != end || extent < 0) return std::nullopt;
  return extent;
}

perf::Shape checked(perf::Shape shape, const std::string& owner) {
  bytes_of({shape.batch, shape.m, shape.k}, 1, owner);
  bytes_of({shape.batch, shape.k, shape.n}, 1, owner);
  bytes_of({shape.batch, shape.m, shape.n}, 1, owner);
  return shape;
}

perf::Shape parse_row(const std::vector<std::string>& columns,
                      const std::vector<std::string>& cells, const std::string& place) {
  if (cells.size() != columns.size()) {
    bad_input("{} has {} cells, but the header has {}", place, cells.size(), columns.size());
  }
  const auto cell = [&](const char* column, const char* absent) -> std::string {
    const auto found = std::ranges::find(columns, column);
    return found == columns.end() ? absent : cells[found - columns.begin()];
  };
  const auto extent = [&](const char* column) {
    const auto value = parse_extent(cell(column, "1"));
    if (!value)
      bad_input("{}: {} is '{}', but must be a whole number", place, column, cell(column, ""));
    return *value;
  };
  return checked({cell("group", "custom"), extent("m"), extent("n"), extent("k"), extent("batch")},
                 place);
}

}  // namespace

perf::Shape parse_shape(const std::string& spelling) {
  const auto cells = split(spelling, 'x');
  std::vector<std::int64_t> extents;
  for (const std::string& cell : cells) {
    if (const auto extent = parse_extent(cell)) extents.push_back(*extent);
  }
  if (cells.size() != 3 || extents.size() != 3) {
    bad_input("the shape '{}' must be MxNxK in whole numbers, as in 4096x4096x1024", spelling);
  }
  return checked({"custom", extents[0], extents[1], extents[2]}, spelling);
}

std::vector<perf::Shape> read_shapes(const std::string& path) {
  InputFile file(path);
  std::string text = file.read_text(0, file.size(), "the table");
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  std::istringstream lines(text);
  std::vector<std::string> columns;
  std::vector<perf::Shape> shapes;
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    const auto cells = split(line, ',');
    if ((cells.size() == 1 && cells[0].empty()) || line.starts_with('#')) continue;
    if (!columns.empty()) {
      shapes.push_back(parse_row(columns, cells, fmt::format("{} line {}", path, number)));
      continue;
    }
    columns = cells;
    for (const std::string& column : columns) {
      constexpr std::array known{"group", "m", "n", "k", "batch"};
      if (std::ranges::count(known, column) == 0) {
        bad_input("'{}' has the column '{}'; its header should be group,m,n,k,batch", path, column);
      }
    }
    for (const char* needed : {"m", "n", "k"}) {
      if (std::ranges::count(columns, needed) != 1) {
        bad_input("'{}' needs one column named {}; its header should be group,m,n,k,batch", path,
                  needed);
      }
    }
  }
  if (shapes.empty()) bad_input("'{}' lists no shapes", path);
  return shapes;
}

}  // namespace polygemm::cli
