#include "cli/files/shapes.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <map>
#include <regex>
#include <set>
#include <string_view>
#include <utility>

#include "cli/files/sheet.hpp"
#include "interop/files/tensor.hpp"
#include "interop/files/words.hpp"

namespace polygemm::cli {
namespace {

/// Each column, and then its other names. A heading is matched by its words, whatever parts them.
constexpr auto known_columns = std::to_array<std::string_view>({
    "group",
    "m",
    "n",
    "k",
    "batch b bs batches batch_size batchsize batch_count batchcount num_batches",
    "format fmt dtype dtypes datatype data_type torch_dtype precision in_dtype input_dtype "
    "input_type",
    "a_format a_dtype a_type dtype_a type_a",
    "b_format b_dtype b_type dtype_b type_b",
    "out_format output_format out_dtype output_dtype out_type output_type d_type d_dtype",
    "stored_format",
    "layout trans transpose",
    "trans_a transa transpose_a ta a_t",
    "trans_b transb transpose_b tb b_t",
    "beta",
    "accuracy",
    "emulation",
    "data",
});

/// The first name of the column that a heading stands for, or else the heading.
std::string column_named(const std::string& heading) {
  const std::string wanted = fmt::format(" {} ", fmt::join(words_in(heading), "_"));
  for (const std::string_view names : known_columns) {
    if (fmt::format(" {} ", names).find(wanted) != std::string::npos)
      return std::string(names.substr(0, names.find(' ')));
  }
  return heading;
}

bool is_known_column(const std::string& column) {
  return std::ranges::any_of(known_columns, [&](std::string_view names) {
    return names.substr(0, names.find(' ')) == column;
  });
}

/// Ours, the vendors' as in CUDA_R_64F or f32_r, or the one that a routine's name implies.
bool is_a_format(const std::string& cell) {
  static const std::regex of_a_vendor(
      R"((cuda|hip)_[rc]_\w+|b?[fi]\d+_[rc]|(\w*blas_?)?[hsdcz]gemm\w*)", std::regex::icase);
  constexpr std::size_t longest_name = 64;
  if (cell.size() <= longest_name && std::regex_match(cell, of_a_vendor)) return true;
  try {
    // A name such as B1 is more often a label than our format of one bit.
    return parse_format(cell) != b1;
  } catch (const Error&) {
    return false;
  }
}

/// Passes over a column of notes or of measurements, but not one that may describe the product.
void ignore_column(const Sheet& sheet, std::size_t index, const std::string& path) {
  constexpr auto telling_words = std::to_array<std::string_view>(
      {"batch", "batched", "dtype", "layout", "major", "prec", "precision", "sparse", "sparsity",
       "trans", "transpose", "transposed"});
  const std::string& column = sheet.columns[index];
  const auto holds = [&](auto predicate) {
    return std::ranges::any_of(sheet.lines, [&](const Sheet::Line& line) {
      return index < line.cells.size() && predicate(line.cells[index]);
    });
  };
  if (!holds([](const std::string& cell) { return !cell.empty(); })) return;
  const std::string label = column.empty() ? fmt::format("{}, which has no heading,", index + 1)
                                           : fmt::format("'{}'", column);
  if (has_one_of(column, telling_words) || holds(is_a_format)) {
    bad_input(
        "the column {} of '{}' may change the product, but is not understood; remove it, or name "
        "it batch, format, a_format, b_format, out_format, layout, trans_a or trans_b",
        label, path);
  }
  fmt::print(stderr, "polygemm: the column {} of '{}' is ignored\n", label, path);
}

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

  /// Of both operands, or "A,B".
  [[nodiscard]] std::string formats() const {
    std::string both = word("format");
    const std::string a = word("a_format");
    const std::string b = word("b_format");
    if (a.empty() && b.empty()) return both;
    if (both.empty() && (a.empty() || b.empty()))
      bad_input("{} has a format for one operand only; give the other's too", place);
    return (a.empty() ? both : a) + "," + (b.empty() ? both : b);
  }

  [[nodiscard]] std::string layout() const {
    if (text("trans_a").empty() && text("trans_b").empty()) return word("layout");
    const std::string letters{letter("trans_a"), letter("trans_b")};
    if (!text("layout").empty() && word("layout") != letters)
      bad_input("{} has the layout {}, but its transposes give {}", place, text("layout"), letters);
    return letters;
  }

  [[nodiscard]] double beta() const {
    const std::string cell = text("beta");
    char* end = nullptr;
    const double value = std::strtod(cell.c_str(), &end);
    if (*end != '\0' || !std::isfinite(value))
      bad_input("{}: beta is '{}', but must be a number, such as 0.5", place, cell.substr(0, 80));
    return value;
  }

 private:
  /// A conjugate takes no time of its own, so R counts as N, and C as T. True and false are
  /// refused, as they leave open whether the matrices are row-major.
  [[nodiscard]] char letter(const char* column) const {
    const std::string cell = word(column);
    if (cell == "n" || cell == "r") return 'n';
    if (cell == "t" || cell == "c") return 't';
    bad_input("{}: {} is '{}'; use N or T, as a column-major BLAS does, or a layout column", place,
              column, text(column).substr(0, 80));
  }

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
                        cells.formats(), cells.word("out_format"), cells.word("stored_format"),
                        cells.layout(), cells.word("accuracy"), cells.word("emulation"), "",
                        cells.beta(), cells.word("data")});
    try {
      case_of(products.back());
    } catch (const std::runtime_error& error) {
      bad_input("{}: {}", cells.place, error.what());
    }
  }
  for (std::size_t index = 0; index < sheet.columns.size(); ++index) {
    if (!is_known_column(sheet.columns[index])) ignore_column(sheet, index, path);
  }
  return products;
}

std::vector<Product> called_products(const Sheet& sheet, const std::string& path) {
  const std::map<std::string, const char*> formats{{"sgemm", "f32"}, {"dgemm", "f64"},
                                                   {"cgemm", "c32"}, {"zgemm", "c64"},
                                                   {"hgemm", "f16"}, {"bgemm", "bf16"}};
  const std::regex not_a_product("[sdcz]((sy|he)(rk|r2k|mm)|tr[ms]m|(po|ge)(trf|trs|sv))");
  std::set<std::string> others;
  std::map<std::string, std::pair<double, Product>> by_name;
  for (const Sheet::Line& line : sheet.lines) {
    const Cells cells(sheet, line, path);
    const std::string routine = cells.word("routine");
    if (routine.size() < 8 && std::regex_match(routine, not_a_product)) {
      others.insert(routine);
      continue;
    }
    if (!formats.contains(routine))
      bad_input("{}: the routine is '{}', which is none of the drop-in's", cells.place, routine);
    const Product product{
        .shape = cells.shape(routine), .format = formats.at(routine), .layout = cells.layout()};
    if (std::min({product.shape.m, product.shape.n, product.shape.k}) == 0) continue;
    auto& [seconds, known] = by_name[routine + product.layout + spell_shape(product.shape)];
    seconds += std::max(0.0, std::strtod(cells.text("seconds").c_str(), nullptr));
    known = product;
  }
  if (!others.empty()) {
    if (by_name.empty())
      bad_input("'{}' has no GEMM to time, but only {}", path, fmt::join(others, ", "));
    fmt::print(stderr, "polygemm: only GEMM is timed, so {} in '{}' is left out\n",
               fmt::join(others, ", "), path);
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
  Sheet sheet = read_sheet(path, {"m", "n", "k"});
  std::map<std::string, std::string> headings;
  for (std::string& column : sheet.columns) {
    const std::string heading = std::exchange(column, column_named(column));
    const auto [earlier, is_new] = headings.try_emplace(column, heading);
    if (!is_new && is_known_column(column)) {
      bad_input("'{}' has two columns named {}: '{}' and '{}'", path, column, earlier->second,
                heading);
    }
  }
  const bool is_of_calls = std::ranges::count(sheet.columns, "routine") > 0 &&
                           std::ranges::count(sheet.columns, "trans_a") > 0;
  auto products = is_of_calls ? called_products(sheet, path) : listed_products(sheet, path);
  if (products.empty()) bad_input("'{}' lists no shapes", path);
  return products;
}

}  // namespace polygemm::cli
