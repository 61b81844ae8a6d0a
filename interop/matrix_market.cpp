#include "polygemm/matrix_market.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <initializer_list>
#include <limits>
#include <string_view>

#include "core/base/float_environment.hpp"
#include "core/base/text.hpp"
#include "interop/text_input.hpp"

namespace polygemm {
namespace {

/// Gives a file's lines as words in lower case.
class Lines {
 public:
  explicit Lines(const std::string& path) : path_(path), input_(path) {}

  template <class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    core::throw_invalid_argument("'", path_, "', line ", number_, ": ", parts...);
  }

  /// Moves to the banner, whose words are then those after "MatrixMarket". The standard has two
  /// percent signs in front of that, but well-known collections have one.
  bool find_banner() {
    constexpr std::string_view mark = "matrixmarket";
    while (read_line()) {
      std::string_view rest = line_;
      if (number_ == 1 && rest.starts_with("\xef\xbb\xbf")) rest.remove_prefix(3);
      const std::size_t start = std::min(rest.find_first_not_of("% \t\r"), rest.size());
      if (rest.substr(start).starts_with(mark)) {
        split(rest.substr(start + mark.size()));
        return true;
      }
      split(rest);
      if (!words_.empty()) break;
    }
    return false;
  }

  /// Passes over blank lines and comments.
  bool advance() {
    while (read_line()) {
      split(line_);
      if (!words_.empty()) return true;
    }
    return false;
  }

  /// At least as many as are left. Counting them takes far less time and memory than reading them.
  [[nodiscard]] std::int64_t most_left() const {
    // A pipe can be read only once.
    if (std::error_code unknown; !std::filesystem::is_regular_file(path_, unknown))
      return std::numeric_limits<std::int64_t>::max();
    interop::TextInput again(path_);
    std::int64_t count = 0;
    char last = '\n';
    for (std::string_view piece = again.next(); !piece.empty(); piece = again.next()) {
      count += std::ranges::count(piece, '\n');
      last = piece.back();
    }
    return count + (last == '\n' ? 0 : 1) - number_;
  }

  [[nodiscard]] const std::vector<std::string_view>& words() const { return words_; }

  void require_words(std::size_t count, const char* what) const {
    if (words_.size() != count) fail("expected ", what, ", but found ", words_.size(), " words");
  }

  template <class Number>
  [[nodiscard]] Number number(std::size_t index, const char* what) const {
    std::string word(words_.at(index).substr(words_.at(index).starts_with('+') ? 1 : 0));
    // Fortran writes a double's exponent with a D.
    std::ranges::replace(word, 'd', 'e');
    Number value{};
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    if (error != std::errc{} || end != word.data() + word.size()) {
      fail("'", words_.at(index).substr(0, 40),
           error == std::errc::result_out_of_range ? "' is out of range for " : "' is not ", what);
    }
    return value;
  }

  /// The position of a word among `choices`.
  [[nodiscard]] std::ptrdiff_t choice(std::size_t index,
                                      std::initializer_list<std::string_view> choices) const {
    const auto* const found = std::ranges::find(choices, words_.at(index));
    if (found != choices.end()) return found - choices.begin();
    std::string known;
    for (const std::string_view word : choices) known += core::text(" ", word);
    fail("the header has '", words_.at(index).substr(0, 40), "' in place of one of:", known);
  }

 private:
  bool read_line() {
    constexpr std::size_t longest_line_bytes = 1 << 20;
    ++number_;
    line_.clear();
    while (!line_.ends_with('\n')) {
      if (unread_.empty()) unread_ = input_.next();
      if (unread_.empty()) break;
      const std::size_t length = std::min(unread_.find('\n'), unread_.size() - 1) + 1;
      line_ += unread_.substr(0, length);
      unread_.remove_prefix(length);
      if (line_.size() > longest_line_bytes + 1)
        fail("it is longer than ", longest_line_bytes, " bytes");
    }
    if (line_.empty()) return false;
    if (line_.ends_with('\n')) line_.pop_back();
    for (char& letter : line_) {
      if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
    }
    return true;
  }

  /// Takes the words in front of any comment.
  void split(std::string_view rest) {
    rest = rest.substr(0, rest.find('%'));
    constexpr std::string_view blanks = " \t\r";
    words_.clear();
    while (rest.find_first_not_of(blanks) != std::string_view::npos) {
      rest.remove_prefix(rest.find_first_not_of(blanks));
      words_.push_back(rest.substr(0, rest.find_first_of(blanks)));
      rest.remove_prefix(words_.back().size());
    }
  }

  std::string path_;
  interop::TextInput input_;
  std::string_view unread_;
  std::string line_;
  std::vector<std::string_view> words_;
  std::int64_t number_ = 0;
};

enum class Symmetry : std::uint8_t { general, symmetric, skew, hermitian };

struct Header {
  bool has_coordinates;
  std::size_t numbers_each;  ///< None for a pattern, and two for a complex number.
  bool has_integers;
  Symmetry symmetry;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::int64_t entries = 0;

  /// Of a column that an array lists.
  [[nodiscard]] std::int64_t first_row(std::int64_t col) const {
    return symmetry == Symmetry::general ? 0 : col + (symmetry == Symmetry::skew ? 1 : 0);
  }
};

void require_room(const Lines& lines, const Header& header) {
  const double bytes = static_cast<double>(header.rows) * static_cast<double>(header.cols) *
                       (header.numbers_each == 2 ? 16 : 8);
  const double memory =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  if (bytes > memory) {
    lines.fail("as a dense matrix, ", header.rows, "x", header.cols, " takes ", bytes,
               " bytes, which is more than the host has");
  }
  // The size of a compressed file says little of how many entries it holds.
  const auto entry_bytes = static_cast<double>(8 * (2 + header.numbers_each));
  if (static_cast<double>(header.entries) * entry_bytes > memory)
    lines.fail(header.entries, " entries take more than the host has of memory");
}

Header read_header(Lines& lines) {
  if (!lines.find_banner()) lines.fail("a Matrix Market file starts with %%MatrixMarket");
  lines.require_words(4, "matrix, a layout, a field and a symmetry after %%MatrixMarket");
  static_cast<void>(lines.choice(0, {"matrix"}));
  const auto field =
      lines.choice(2, {"pattern", "complex", "real", "double", "integer", "unsigned-integer"});
  Header header{lines.choice(1, {"array", "coordinate"}) == 1,
                field == 0   ? 0U
                : field == 1 ? 2U
                             : 1U,
                lines.words()[2].ends_with("integer"),
                static_cast<Symmetry>(
                    lines.choice(3, {"general", "symmetric", "skew-symmetric", "hermitian"}))};
  if (!header.has_coordinates && header.numbers_each == 0)
    lines.fail("an array cannot be a pattern");

  if (!lines.advance()) lines.fail("the file ends before the size of its matrix");
  lines.require_words(header.has_coordinates ? 3 : 2,
                      header.has_coordinates ? "rows, columns and entries" : "rows and columns");
  header.rows = lines.number<std::int64_t>(0, "a count of rows");
  header.cols = lines.number<std::int64_t>(1, "a count of columns");
  if (header.has_coordinates) header.entries = lines.number<std::int64_t>(2, "a count of entries");
  if (std::min({header.rows, header.cols, header.entries}) < 0) lines.fail("a count is negative");
  if (header.symmetry != Symmetry::general && header.rows != header.cols)
    lines.fail("a matrix with a symmetry must be square, not ", header.rows, "x", header.cols);
  require_room(lines, header);
  if (header.has_coordinates) return header;
  header.entries = header.symmetry == Symmetry::general
                       ? header.rows * header.cols
                       : header.rows * (header.rows + 1 - 2 * header.first_row(0)) / 2;
  return header;
}

struct Entries {
  std::vector<std::int64_t> places;  ///< A row and a column for each, unless it is an array.
  std::vector<double> numbers;
};

double read_number(const Lines& lines, const Header& header, std::size_t word) {
  const auto value = lines.number<double>(word, "a number");
  if (header.has_integers && std::abs(value) >= 0x1p53 &&
      lines.number<long double>(word, "a number") != value)
    lines.fail("a double would round the integer ", lines.words()[word].substr(0, 40));
  return value;
}

/// They take no more memory than the file accounts for.
Entries read_entries(Lines& lines, const Header& header) {
  if (const std::int64_t left = lines.most_left(); left < header.entries)
    lines.fail("the file is cut short: it has ", left, " lines for ", header.entries, " entries");
  Entries entries;
  std::int64_t side = 0;
  const std::size_t indices = header.has_coordinates ? 2 : 0;
  const std::string expected =
      core::text(indices, " indices and ", header.numbers_each, " numbers");
  for (std::int64_t entry = 0; entry < header.entries; ++entry) {
    if (!lines.advance())
      lines.fail("the file is cut short, after ", entry, " of its ", header.entries, " entries");
    lines.require_words(indices + header.numbers_each, expected.c_str());
    for (std::size_t word = 0; word < indices; ++word) {
      const auto index = lines.number<std::int64_t>(word, "an index");
      const std::int64_t extent = word == 0 ? header.rows : header.cols;
      if (index < 1 || index > extent)
        lines.fail("the index ", index, " is not from 1 to ", extent);
      entries.places.push_back(index - 1);
    }
    if (header.has_coordinates && header.symmetry != Symmetry::general) {
      const std::int64_t own =
          std::clamp<std::int64_t>(entries.places.end()[-2] - entries.places.back(), -1, 1);
      if (own * side < 0) lines.fail("a matrix with a symmetry lists only one of its triangles");
      if (own != 0) side = own;
    }
    for (std::size_t word = indices; word < lines.words().size(); ++word)
      entries.numbers.push_back(read_number(lines, header, word));
  }
  if (lines.advance()) lines.fail("there are more than the ", header.entries, " entries declared");
  return entries;
}

}  // namespace

DenseMatrix read_matrix_market(const std::string& path) {
  const core::DefaultFloatEnvironment environment;
  Lines lines(path);
  const Header header = read_header(lines);
  const Entries entries = read_entries(lines, header);

  const std::int64_t parts = header.numbers_each == 2 ? 2 : 1;
  DenseMatrix matrix{header.rows, header.cols, parts == 2,
                     std::vector<double>(header.rows * header.cols * parts)};
  std::int64_t row = header.first_row(0);
  std::int64_t col = 0;
  for (std::int64_t entry = 0; entry < header.entries; ++entry) {
    if (header.has_coordinates) {
      row = entries.places[2 * entry];
      col = entries.places[2 * entry + 1];
    }
    for (std::int64_t part = 0; part < parts; ++part) {
      const double number = header.numbers_each == 0 ? 1 : entries.numbers[entry * parts + part];
      matrix.values[(row * header.cols + col) * parts + part] += number;
      if (header.symmetry == Symmetry::general || row == col) continue;
      const bool negates = header.symmetry == Symmetry::skew ||
                           (header.symmetry == Symmetry::hermitian && part == 1);
      matrix.values[(col * header.cols + row) * parts + part] += negates ? -number : number;
    }
    if (++row == header.rows) row = header.first_row(++col);
  }
  return matrix;
}

}  // namespace polygemm
