#include "interop/files/words.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>

namespace polygemm::inline files {

std::string in_small_letters(std::string words) {
  for (char& letter : words)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return words;
}

std::vector<std::string> words_in(std::string_view name) {
  std::vector<std::string> words;
  bool is_in_a_word = false;
  for (const char letter : in_small_letters(std::string(name))) {
    const bool continues = is_in_a_word;
    is_in_a_word = std::isalnum(static_cast<unsigned char>(letter)) != 0;
    if (is_in_a_word) (continues ? words.back() : words.emplace_back()) += letter;
  }
  return words;
}

bool has_one_of(std::string_view name, std::span<const std::string_view> words) {
  const std::vector<std::string> own = words_in(name);
  return std::ranges::find_first_of(own, words) != own.end();
}

std::string listing(std::vector<std::string> names, std::string_view plural) {
  constexpr std::size_t most_listed = 6;
  const std::size_t count = names.size();
  if (count > most_listed) {
    names.resize(most_listed);
    names.emplace_back("...");
  }
  return fmt::format("{} {}{}{}", count, plural, count > 0 ? ": " : "", fmt::join(names, ", "));
}

bool speaks_of_quantisation(std::string_view name) {
  constexpr auto words = std::to_array<std::string_view>(
      {"absmax",       "amax",      "codebook", "codebooks", "dequant", "hadamard",
       "lora",         "nibble",    "packing",  "qscale",    "quant",   "quantisation",
       "quantization", "quantizer", "qzeros",   "scale",     "scales",  "scb",
       "swizzle",      "swizzled",  "zero",     "zeros",     "zp"});
  return has_one_of(name, words);
}

bool may_mark_weights(std::string_view key) {
  constexpr auto words = std::to_array<std::string_view>(
      {"fp4", "fp8", "interleave", "interleaved", "layout", "mxfp4", "mxfp8", "nibbles", "nvfp4",
       "packed", "preshuffled", "quantised", "quantized", "rotated", "rotation", "shuffled",
       "tiled"});
  return key == "format" || speaks_of_quantisation(key) || has_one_of(key, words);
}

}  // namespace polygemm::inline files
