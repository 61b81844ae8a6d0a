// The words in the name of a tensor, a key or a column.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace polygemm::inline files {

std::string in_small_letters(std::string words);

/// Its runs of letters and digits, in small letters.
std::vector<std::string> words_in(std::string_view name);

bool has_one_of(std::string_view name, std::span<const std::string_view> words);

/// As in "9 matrices: a, b, c, d, e, f, ...".
std::string listing(std::vector<std::string> names, std::string_view plural);

/// Whether a tensor or a key of that name is likely to be part of some weight's quantisation. This
/// only widens what must be understood, in files whose names do not group their tensors in layers.
bool speaks_of_quantisation(std::string_view name);

/// Whether a key of a file's metadata may be about how its quantised weights are stored.
bool may_mark_weights(std::string_view key);

}  // namespace polygemm::inline files
