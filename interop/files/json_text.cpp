#include "interop/files/json_text.hpp"

#include <algorithm>
#include <utility>

#include "interop/files/bad_input.hpp"

namespace polygemm::inline files {
namespace {

constexpr int deepest_nesting = 64;
constexpr std::uint64_t piece_bytes = 1 << 20;

struct Brackets {
  int open = 0;
  int most_open = 0;
  bool is_in_text = false;
  bool is_escaped = false;

  void take(char letter) {
    if (std::exchange(is_escaped, false)) return;
    if (letter == '"') is_in_text = !is_in_text;
    if (is_in_text) {
      is_escaped = letter == '\\';
    } else if (letter == '{' || letter == '[') {
      most_open = std::max(most_open, ++open);
    } else if (letter == '}' || letter == ']') {
      --open;
    }
  }
};

}  // namespace

bool is_sound_json(std::string_view text) {
  Brackets brackets;
  for (const char letter : text) brackets.take(letter);
  return brackets.most_open <= deepest_nesting && brackets.open == 0;
}

std::string read_json_text(InputFile& file, std::uint64_t offset, std::uint64_t count,
                           std::string_view what) {
  file.require(offset, count, what);
  Brackets brackets;
  for (std::uint64_t done = 0; done < count; done += piece_bytes) {
    for (const char letter :
         file.read_text(offset + done, std::min(piece_bytes, count - done), what))
      brackets.take(letter);
    if (brackets.most_open > deepest_nesting)
      bad_input("'{}' is nested over {} deep in {}", file.path(), deepest_nesting, what);
  }
  if (brackets.open > 0)
    bad_input("'{}' is not JSON, or is cut short: a bracket stays open in {}", file.path(), what);
  return file.read_text(offset, count, what);
}

}  // namespace polygemm::inline files
