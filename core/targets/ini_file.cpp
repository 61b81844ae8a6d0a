#include "core/targets/ini_file.hpp"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <fstream>

#include "core/base/table_file.hpp"
#include "core/base/text.hpp"

namespace polygemm::core {
namespace {

/// Any # or ; starts a comment, except in the words of a product or a source. They may hold a
/// semicolon as a sentence does, or a # as an address does, and anything if they are in quotes.
std::string_view without_ini_comment(std::string_view line) {
  std::string_view value = line;
  const std::string_view key = take_until(value, '=');
  if (key != "product" && key != "source") return trimmed(line.substr(0, line.find_first_of("#;")));
  const std::size_t closing =
      trimmed(value).starts_with('"') ? line.find('"', line.find('"') + 1) : std::string_view::npos;
  const std::size_t kept = closing == std::string_view::npos ? 0 : closing;
  const std::string_view rest = line.substr(kept);
  return trimmed(
      line.substr(0, kept + std::min({comment_in(rest), rest.find(" ;"), rest.find("\t;")})));
}

std::string_view unquoted(std::string_view value) {
  const bool is_quoted = value.starts_with('"') && value.find('"', 1) == value.size() - 1;
  return is_quoted ? value.substr(1, value.size() - 2) : value;
}

}  // namespace

std::string read_ini_text(const std::string& path, std::string_view contents) {
  constexpr std::size_t most_bytes = 1 << 20;
  std::ifstream file(path, std::ios::binary);
  std::string content(most_bytes + 1, '\0');
  file.read(content.data(), std::ssize(content));
  if (!file && !file.eof())
    throw_invalid_argument("cannot read '", path, "': ", std::strerror(errno));
  content.resize(file.gcount());
  if (content.size() > most_bytes)
    throw_invalid_argument("'", path, "' is over 1 MiB, so it is no file of ", contents);
  return content;
}

std::vector<IniSection> ini_sections(std::string_view content, int& line) {
  if (content.starts_with("\xef\xbb\xbf")) content.remove_prefix(3);
  std::vector<IniSection> sections;
  for (line = 1; !content.empty(); ++line) {
    std::string_view words = without_ini_comment(take_until(content, '\n'));
    if (words.empty()) continue;
    if (words.starts_with('[') && words.ends_with(']')) {
      sections.push_back({{line, trimmed(words.substr(1, words.size() - 2)), {}}, {}});
      continue;
    }
    const IniLine own{line, take_until(words, '='), unquoted(trimmed(words))};
    if (own.key.empty() || own.value.empty())
      throw_invalid_argument("it must be '[name]' or 'key = value'");
    if (!sections.empty()) {
      sections.back().lines.push_back(own);
    } else if (own.key != "version" || own.value != "1") {
      throw_invalid_argument("only 'version = 1' may stand before the first '[name]', and not '",
                             own.key.substr(0, 40), " = ", own.value.substr(0, 40), "'");
    }
  }
  if (sections.empty()) throw_invalid_argument("it ends without any '[name]'");
  return sections;
}

double ini_number(std::string_view digits) {
  double value = 0;
  const auto [end, status] = std::from_chars(digits.begin(), digits.end(), value);
  if (status != std::errc{} || end != digits.end() || !(value >= 1e-3) || value > 1e9)
    throw_invalid_argument("'", digits, "' must be a plain number, from 0.001 to 1e9");
  return value;
}

std::string_view take_until(std::string_view& rest, char separator) {
  const std::string_view first = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(first.size() + 1, rest.size()));
  return trimmed(first);
}

}  // namespace polygemm::core
