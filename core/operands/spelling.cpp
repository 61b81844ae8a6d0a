// Formats and options to and from text.
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <utility>

#include "core/base/float_environment.hpp"
#include "core/base/text.hpp"
#include "polygemm/format.hpp"
#include "polygemm/options.hpp"

namespace polygemm {
namespace {

using core::text;
using core::throw_invalid_argument;

template <class Value, std::size_t Count>
using Names = std::array<std::pair<std::string_view, Value>, Count>;

constexpr Names<Format, 7> block_formats{{{"mxfp8", mxfp8},
                                          {"mxfp8-e5m2", mxfp8_e5m2},
                                          {"mxfp6", mxfp6},
                                          {"mxfp6-e2m3", mxfp6_e2m3},
                                          {"mxfp4", mxfp4},
                                          {"mxint8", mxint8},
                                          {"nvfp4", nvfp4}}};
/// The names that PyTorch, NumPy and ml_dtypes give to elements. They count all the bits of a
/// complex number, where polygemm counts those of each part. A name on which they disagree is
/// listed with its module.
constexpr auto other_element_names = std::to_array<std::pair<std::string_view, Element>>({
    {"float64", Element::f64},
    {"fp64", Element::f64},
    {"double", Element::f64},
    {"float32", Element::f32},
    {"fp32", Element::f32},
    {"single", Element::f32},
    {"torch.float", Element::f32},
    {"float16", Element::f16},
    {"fp16", Element::f16},
    {"half", Element::f16},
    {"bfloat16", Element::bf16},
    {"float8_e4m3fn", Element::e4m3},
    {"fp8_e4m3", Element::e4m3},
    {"fp8_e4m3fn", Element::e4m3},
    {"e4m3fn", Element::e4m3},
    {"float8_e5m2", Element::e5m2},
    {"fp8_e5m2", Element::e5m2},
    {"float8_e4m3fnuz", Element::e4m3fnuz},
    {"fp8_e4m3fnuz", Element::e4m3fnuz},
    {"float8_e5m2fnuz", Element::e5m2fnuz},
    {"fp8_e5m2fnuz", Element::e5m2fnuz},
    {"float6_e3m2fn", Element::e3m2},
    {"float6_e2m3fn", Element::e2m3},
    {"float4_e2m1fn", Element::e2m1},
    {"float4_e2m1fn_x2", Element::e2m1},
    {"int32", Element::i32},
    {"torch.int", Element::i32},
    {"intc", Element::i32},
    {"int8", Element::i8},
    {"np.byte", Element::i8},
    {"numpy.byte", Element::i8},
    {"uint8", Element::u8},
    {"ubyte", Element::u8},
    {"int4", Element::i4},
    {"complex64", Element::c32},
    {"torch.cfloat", Element::c32},
    {"csingle", Element::c32},
    {"complex128", Element::c64},
    {"cdouble", Element::c64},
});
/// Any of these may stand in front of such a name.
constexpr auto python_modules = std::to_array<std::string_view>(
    {"torch.", "numpy.", "np.", "cupy.", "cp.", "jax.numpy.", "jnp.", "ml_dtypes."});
constexpr Names<ScaleEncoding, 3> scale_encodings{{{"e8m0", ScaleEncoding::e8m0},
                                                   {"ue4m3", ScaleEncoding::ue4m3},
                                                   {"ue5m3", ScaleEncoding::ue5m3}}};
constexpr Names<ScaleEncoding, 2> other_scale_names{
    {{"float8_e8m0fnu", ScaleEncoding::e8m0}, {"float8_e4m3fn", ScaleEncoding::ue4m3}}};
constexpr Names<Block, 2> whole_blocks{
    {{"tensor", {Block::whole, Block::whole}}, {"row", {1, Block::whole}}}};
constexpr Names<Accuracy, 5> levels{{{"pedantic", pedantic},
                                     {"standard", standard},
                                     {"fast", fast},
                                     {"reproducible", reproducible},
                                     {"normwise", normwise()}}};
constexpr std::string_view normwise_prefix = "normwise:";
constexpr Names<Emulation, 4> emulations{{{"automatic", Emulation::automatic},
                                          {"off", Emulation::off},
                                          {"parts", Emulation::parts},
                                          {"residues", Emulation::residues}}};
constexpr Names<Activation, 6> activations{{{"none", Activation::none},
                                            {"relu", Activation::relu},
                                            {"gelu", Activation::gelu},
                                            {"gelu-tanh", Activation::gelu_tanh},
                                            {"gelu_tanh", Activation::gelu_tanh},
                                            {"silu", Activation::silu}}};
constexpr std::string_view sparse_suffix = "+2:4";

template <class Value, std::size_t Count>
std::optional<Value> value_named(const Names<Value, Count>& names, std::string_view wanted) {
  for (const auto& [name, value] : names) {
    if (name == wanted) return value;
  }
  return std::nullopt;
}

template <class Value, std::size_t Count>
std::optional<std::string> name_of(const Names<Value, Count>& names, const Value& wanted) {
  for (const auto& [name, value] : names) {
    if (value == wanted) return std::string(name);
  }
  return std::nullopt;
}

template <class Value>
std::optional<Value> positive_number(std::string_view digits) {
  Value value{};
  const char* first = std::to_address(digits.begin());
  const char* last = std::to_address(digits.end());
  const auto [stop, status] = std::from_chars(first, last, value);
  if (status != std::errc{} || stop != last || !(value > 0)) return std::nullopt;
  return value;
}

std::pair<std::string_view, std::optional<std::string_view>> split(std::string_view whole,
                                                                   char at) {
  const std::size_t position = whole.find(at);
  if (position == std::string_view::npos) return {whole, std::nullopt};
  return {whole.substr(0, position), whole.substr(position + 1)};
}

std::string_view without_module(std::string_view word) {
  for (const std::string_view prefix : python_modules) {
    if (word.starts_with(prefix)) return word.substr(prefix.size());
  }
  return word;
}

Element parse_element(std::string_view word, std::string_view spelling) {
  std::string known;
  for (int index = 0; index < detail::element_count; ++index) {
    const auto element = static_cast<Element>(index);
    if (word == name(element)) return element;
    known += text(name(element), " ");
  }
  for (const std::string_view other : {word, without_module(word)}) {
    if (const auto element = value_named(other_element_names, other)) return *element;
  }
  if (word == "float") {
    throw_invalid_argument(
        "unknown format '", spelling,
        "': float has 32 bits in PyTorch and 64 in NumPy; use float32 or float64");
  }
  for (const auto& named : block_formats) known += text(named.first, " ");
  throw_invalid_argument(
      "unknown format '", spelling, "'; use one of ", known,
      "or PyTorch's or NumPy's name for one, or an element with scales, as in e4m3:tensor or "
      "i8:row");
}

Block parse_block(std::string_view word, std::string_view spelling) {
  if (const auto block = value_named(whole_blocks, word)) return *block;
  const auto [first, second] = split(word, 'x');
  const auto rows = positive_number<std::int32_t>(first);
  const auto depth = positive_number<std::int32_t>(second.value_or(""));
  if (!rows || !depth) {
    throw_invalid_argument("format '", spelling, "' has the block '", word,
                           "'; use tensor, row, or two positive sizes such as 1x128");
  }
  return {*rows, *depth};
}

Format parse_dense_format(std::string_view dense, std::string_view spelling) {
  if (const auto named = value_named(block_formats, dense)) return *named;
  const auto [element, scaling] = split(dense, ':');
  Format format{parse_element(element, spelling)};
  if (!scaling) return format;
  const auto [block, encoding_name] = split(*scaling, ':');
  format.block = parse_block(block, spelling);
  format.scale = ScaleEncoding::f32;
  if (!encoding_name) return format;
  auto encoding = value_named(scale_encodings, *encoding_name);
  if (!encoding) encoding = value_named(other_scale_names, without_module(*encoding_name));
  if (!encoding) {
    throw_invalid_argument("format '", spelling, "' has the scale encoding '", *encoding_name,
                           "'; use e8m0, ue4m3 or ue5m3, or none for FP32");
  }
  format.scale = *encoding;
  return format;
}

std::string dense_spelling(const Format& format) {
  if (const auto named = name_of(block_formats, format)) return *named;
  std::string spelling = name(format.element);
  if (!format.scaled()) return spelling;
  spelling += ':';
  spelling += name_of(whole_blocks, format.block)
                  .value_or(text(format.block.rows, "x", format.block.depth));
  if (const auto encoding = name_of(scale_encodings, format.scale)) spelling += ':' + *encoding;
  return format.tensor_scale ? spelling + " with a tensor scale" : spelling;
}

}  // namespace

Format parse_format(std::string_view spelling) {
  std::string words(spelling);
  for (char& letter : words) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  if (!words.ends_with(sparse_suffix)) return parse_dense_format(words, spelling);
  words.resize(words.size() - sparse_suffix.size());
  Format format = parse_dense_format(words, spelling);
  format.sparsity = Sparsity::two_of_four;
  return format;
}

std::string to_string(const Format& format) {
  Format dense = format;
  dense.sparsity = Sparsity::dense;
  return text(dense_spelling(dense), format == dense ? "" : sparse_suffix);
}

Accuracy parse_accuracy(std::string_view spelling) {
  const core::DefaultFloatEnvironment environment;
  if (const auto level = value_named(levels, spelling)) return *level;
  const bool is_normwise = spelling.starts_with(normwise_prefix);
  const auto bound =
      positive_number<double>(spelling.substr(is_normwise ? normwise_prefix.size() : 0));
  if (!bound || !std::isfinite(*bound)) {
    throw_invalid_argument("unknown accuracy '", spelling,
                           "'; use pedantic, standard, fast, reproducible, normwise, a positive "
                           "tolerance such as 1e-4, or one in norms such as normwise:1e-14");
  }
  return is_normwise ? normwise(*bound) : tolerance(*bound);
}

std::string to_string(const Accuracy& accuracy) {
  const core::DefaultFloatEnvironment environment;
  return name_of(levels, accuracy)
      .value_or(text(accuracy.is_normwise ? normwise_prefix : "", accuracy.tolerance));
}

Emulation parse_emulation(std::string_view spelling) {
  if (const auto emulation = value_named(emulations, spelling)) return *emulation;
  throw_invalid_argument("unknown emulation '", spelling,
                         "'; use automatic, off, parts or residues");
}

std::string to_string(Emulation emulation) {
  return name_of(emulations, emulation).value_or("unknown");
}

Activation parse_activation(std::string_view spelling) {
  if (const auto activation = value_named(activations, spelling)) return *activation;
  throw_invalid_argument("unknown activation '", spelling,
                         "'; use none, relu, gelu, gelu-tanh or silu");
}

std::string to_string(Activation activation) {
  return name_of(activations, activation).value_or("unknown");
}

}  // namespace polygemm
