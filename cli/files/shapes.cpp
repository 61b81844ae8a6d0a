#include "cli/files/shapes.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <map>
#include <string_view>

#include "cli/files/sheet.hpp"
#include "cli/files/tensor.hpp"

namespace polygemm::cli {
namespace {

constexpr auto known_columns =
    std::to_array<std::string_view>({"group", "m", "n", "k", "batch", "format", "out_format",
                                     "stored_format", "layout", "accuracy", "emulation"});

/// One line of a sheet, by its columns' names.
class Cells {
 public:
  Cells(const Sheet& sheet, const Sheet::Line& line, const std::string& path)
      : place(fmt::format("{} line {}", path, line.number)),
        columns_(sheet.columns),
        cells_(line.cells) {
    for (std::size_t index = columns_.size(); index < cells_.size(); ++index) {
      if (!cells_[index].empty()) fail_for_its_length();
    }
  }

  std::string place;

  [[nodiscard]] std::string text(std::string_view column) const {
    const std::size_t index = std::ranges::find(columns_, column) - columns_.begin();
    if (index == columns_.size()) return {};
    if (index >= cells_.size()) fail_for_its_length();
    return cells_[index];
  }

  [[nodiscard]] std::string word(std::string_view column) const {
    return in_small_letters(text(column));
  }

  [[nodiscard]] std::int64_t count(std::string_view column) const {
    if (const auto value = parse_count(text(column))) return *value;
    bad_input("{}: {} is '{}', but must be a whole number in plain digits, such as 4000", place,
              column, text(column).substr(0, 80));
  }

  [[nodiscard]] perf::Shape shape(const std::string& group) const {
    return checked(
        {group, count("m"), count("n"), count("k"), text("batch").empty() ? 1 : count("batch")},
        place);
  }

 private:
  [[noreturn]] void fail_for_its_length() const {
    bad_input("{} has {} cells, but the header has {}", place, cells_.size(), columns_.size());
  }

  const std::vector<std::string>& columns_;
  const std::vector<std::string>& cells_;
};

std::vector<Product> listed_products(const Sheet& sheet, const std::string& path) {
  std::vector<Product> products;
  for (const Sheet::Line& line : sheet.lines) {
    const Cells cells(sheet, line, path);
    products.push_back({cells.shape(cells.text("group").empty() ? "custom" : cells.text("group")),
                        cells.word("format"), cells.word("out_format"), cells.word("stored_format"),
                        cells.word("layout"), cells.word("accuracy"), cells.word("emulation")});
    try {
      row_of(products.back());
    } catch (const std::runtime_error& error) {
      bad_input("{}: {}", cells.place, error.what());
    }
  }
  for (const std::string& column : sheet.columns) {
    if (!column.empty() && std::ranges::count(known_columns, column) == 0)
      fmt::print(stderr, "polygemm: the column '{}' of '{}' is ignored\n", column, path);
  }
  return products;
}

std::vector<Product> called_products(const Sheet& sheet, const std::string& path) {
  const std::map<std::string, const char*> formats{
      {"sgemm", "f32"}, {"dgemm", "f64"}, {"cgemm", "c32"}, {"zgemm", "c64"}};
  std::map<std::string, std::pair<double, Product>> by_name;
  for (const Sheet::Line& line : sheet.lines) {
    const Cells cells(sheet, line, path);
    const std::string routine = cells.word("routine");
    if (!formats.contains(routine))
      bad_input("{}: the routine is '{}', and not sgemm, dgemm, cgemm or zgemm", cells.place,
                routine);
    const auto letter = [&](const char* column) {
      return cells.word(column) == "n" || cells.word(column) == "r" ? 'n' : 't';
    };
    const Product product{.shape = cells.shape(routine),
                          .format = formats.at(routine),
                          .layout = {letter("trans_a"), letter("trans_b")}};
    if (std::min({product.shape.m, product.shape.n, product.shape.k}) == 0) continue;
    auto& [seconds, known] = by_name[routine + product.layout + spell_shape(product.shape)];
    seconds += std::max(0.0, std::strtod(cells.text("seconds").c_str(), nullptr));
    known = product;
  }
  std::multimap<double, Product, std::greater<>> by_cost;
  for (const auto& [name, entry] : by_name) by_cost.insert(entry);
  std::vector<Product> products;
  for (const auto& [seconds, product] : by_cost) products.push_back(product);
  return products;
}

}  // namespace

perf::Shape checked(perf::Shape shape, const std::string& owner) {
  bytes_of({shape.batch, shape.m, shape.k}, 1, owner);
  bytes_of({shape.batch, shape.k, shape.n}, 1, owner);
  bytes_of({shape.batch, shape.m, shape.n}, 1, owner);
  return shape;
}

perf::Shape parse_shape(const std::string& spelling) {
  std::array<std::int64_t, 3> extents{};
  const char* next = spelling.c_str();
  for (std::int64_t& extent : extents) {
    const auto [stop, status] = std::from_chars(next, spelling.c_str() + spelling.size(), extent);
    if (status != std::errc{} || extent < 0 || *stop != (&extent == &extents.back() ? '\0' : 'x'))
      bad_input("the shape '{}' must be MxNxK in whole numbers, as in 4096x4096x1024", spelling);
    next = stop + 1;
  }
  return checked({"custom", extents[0], extents[1], extents[2]}, spelling);
}

std::vector<Product> read_products(const std::string& path) {
  const Sheet sheet = read_sheet(path, {"m", "n", "k"});
  for (const std::string_view column : known_columns) {
    if (std::ranges::count(sheet.columns, column) > 1)
      bad_input("'{}' has two columns named {}", path, column);
  }
  const bool is_of_calls = std::ranges::count(sheet.columns, "routine") > 0 &&
                           std::ranges::count(sheet.columns, "trans_a") > 0;
  auto products = is_of_calls ? called_products(sheet, path) : listed_products(sheet, path);
  if (products.empty()) bad_input("'{}' lists no shapes", path);
  return products;
}

}  // namespace polygemm::cli
