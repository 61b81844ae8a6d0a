#include "cli/product.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "cli/arguments.hpp"
#include "interop/files/bad_input.hpp"
#include "perf/benchmark.hpp"

namespace polygemm::cli {
namespace {

/// The pairs of letters are those of a column-major BLAS.
constexpr auto layouts = std::to_array<std::pair<std::string_view, perf::Layouts>>({
    {"k-major", {true, true, false}},
    {"left", {false, true, true}},
    {"right", {true, false, false}},
    {"nn", {false, true, true}},
    {"nt", {false, false, true}},
    {"tn", {true, true, true}},
    {"tt", {true, false, true}},
});

perf::Layouts parse_layouts(const std::string& word) {
  for (const auto& [name, meaning] : layouts) {
    if (word == name || word.empty()) return meaning;
  }
  bad_input("the layout is '{}'; use k-major, left, right, or as a BLAS has it nn, nt, tn or tt",
            word);
}

const perf::Family* parse_family(const std::string& word) {
  if (word.empty() || word == "normal") return nullptr;
  const auto found = std::ranges::find(perf::families(), word, &perf::Family::name);
  if (found == perf::families().end())
    bad_input("the data is '{}'; use one of {}", word, fmt::join(data_names(), ", "));
  return &*found;
}

}  // namespace

std::vector<std::string> data_names() {
  std::vector<std::string> names{"normal"};
  for (const perf::Family& family : perf::families()) names.emplace_back(family.name);
  return names;
}

Case case_of(const Product& product) {
  const std::string format = product.format.empty() ? "bf16" : product.format;
  const std::size_t comma = format.find(',');
  const Format a = parse_format(format.substr(0, comma));
  const Format b = comma == std::string::npos ? a : parse_format(format.substr(comma + 1));
  std::optional<Format> stored;
  if (!product.stored_format.empty()) stored = parse_format(product.stored_format);
  if (stored && (stored->scaled() || stored->sparse() || size_bytes(stored->element) < 2))
    bad_input("the stored format is '{}'; use f64, f32, f16 or bf16", product.stored_format);
  const Choices choices{.out_format = product.out_format,
                        .accuracy = product.accuracy,
                        .emulation = product.emulation,
                        .kernel = product.kernel};
  const Element output = named_output(choices).value_or(perf::usual_output(a, b));
  Case item{product,
            {product.shape, a, b, output, parse_layouts(product.layout), product.beta, stored,
             parse_family(product.data)},
            options_of(choices)};
  // Results record our own names, however the formats were spelled.
  item.product.format = to_string(a) + (comma == std::string::npos ? "" : "," + to_string(b));
  if (stored) item.product.stored_format = to_string(*stored);
  item.product.out_format = name(output);
  if (product.layout.empty()) item.product.layout = layouts.front().first;
  if (product.data.empty()) item.product.data = "normal";
  item.options.a_format = a;
  item.options.b_format = b;
  return item;
}

std::string kind_of(const Case& item) {
  const perf::Task& task = item.task;
  std::string words = to_string(task.a_format);
  if (task.b_format != task.a_format) words += "," + to_string(task.b_format);
  if (task.stored) words += " from " + to_string(*task.stored);
  if (task.output != perf::usual_output(task.a_format, task.b_format))
    words += fmt::format(" to {}", name(task.output));
  if (item.options.accuracy.value_or(standard) != standard)
    words += ", " + to_string(item.options.accuracy.value_or(standard));
  const std::string& emulation = item.product.emulation;
  if (!emulation.empty() && emulation != "automatic") words += ", emulation " + emulation;
  if (task.family != nullptr) words += fmt::format(", {} data", task.family->name);
  const std::string& layout = item.product.layout;
  if (layout != layouts.front().first) words += ", layout " + (layout == "nn" ? "left" : layout);
  if (task.beta != 0) words += fmt::format(", beta {}", task.beta);
  if (!item.product.kernel.empty()) words += ", on " + item.product.kernel;
  return words;
}

std::string spell_shape(const perf::Shape& shape) {
  return fmt::format("{}x{}x{}{}", shape.m, shape.n, shape.k,
                     shape.batch > 1 ? fmt::format(" *{}", shape.batch) : "");
}

Plan plan_of(const Case& item, const Queue& queue) {
  const perf::Call call = perf::described_call(item.task);
  return plan(queue, call.a, call.b, call.d, item.options);
}

std::vector<perf::Shape> sweep_shapes() {
  std::vector<perf::Shape> shapes;
  for (std::int64_t n = 128; n <= 8192; n += 128) shapes.push_back({"sweep", 4096, n, 4096});
  return shapes;
}

}  // namespace polygemm::cli
