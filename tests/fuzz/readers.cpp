// Feeds libFuzzer's bytes to the parser that POLYGEMM_FUZZ_READER names. It may refuse them, but
// only with the library's own error.
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>

#include "cli/arguments.hpp"
#include "cli/files/npy.hpp"
#include "cli/files/npz.hpp"
#include "cli/files/results.hpp"
#include "cli/files/shapes.hpp"
#include "core/runtime/selftest_file.hpp"
#include "core/runtime/tuning_file.hpp"
#include "core/targets/device_file.hpp"
#include "interop/files/checkpoint.hpp"
#include "polygemm/matrix_market.hpp"
#include "polygemm/raw.hpp"

namespace polygemm::cli {
namespace {

/// Reads every number, so that a sanitizer sees a shape that claims more than its bytes.
void use(StoredOperand stored) {
  const MutableOperand operand = stored.operand();
  const Matrix& values = operand.values;
  constexpr std::int64_t most = 1 << 12;
  if (std::max({values.batch, values.rows, values.cols}) > most) return;
  const std::int64_t size = values.rows * values.cols;
  std::vector<double> numbers(values.batch * size);
  dequantize(
      Queue::host(), operand,
      {numbers.data(), Element::f64, values.rows, values.cols, values.cols, 1, values.batch, size});
}

void read_array(const std::string& path) {
  InputFile file(path);
  StoredOperand stored{read_npy(file)};
  require_matrix(stored.values, path);
  use(std::move(stored));
}

/// The file is the configuration of a model with one quantised weight.
void read_configuration(const std::string& /*path*/) {
  const std::string model = "model.safetensors";
  if (!std::filesystem::exists(model)) {
    OutputFile file(model);
    write_safetensors(
        {{"l.weight", {Element::e4m3, {2, 2}, false, std::vector<std::byte>(4)}},
         {"l.weight_scale", {Element::f32, {2, 2}, false, std::vector<std::byte>(16)}}},
        {}, file);
    file.commit();
  }
  use(read_checkpoint(model, "", false));
}

void read_spelling(const std::string& path) {
  std::ifstream file(path);
  std::string kind;
  std::string word;
  file >> kind >> word;
  if (kind == "format" && parse_format(to_string(parse_format(word))) != parse_format(word))
    std::abort();
  if (kind == "accuracy") parse_accuracy(word);
  if (kind == "shape") parse_shape(word);
  if (kind == "scalar") parse_scalar("--alpha", word);
}

void read(const std::string& reader, const std::string& path) {
  using Path = const std::string&;
  static const std::map<std::string, void (*)(Path)> readers{
      {"npy", read_array},
      {"npz", [](Path file) { read_npz(file, "", false); }},
      {"configuration", read_configuration},
      {"safetensors", [](Path file) { use(read_checkpoint(file, "", false)); }},
      {"index", [](Path file) { Archive{file}; }},
      {"mtx", [](Path file) { read_matrix_market(file); }},
      {"shapes", [](Path file) { read_products(file); }},
      {"results", [](Path file) { read_results(file); }},
      {"devices", [](Path file) { core::read_devices(file); }},
      {"tuning", [](Path file) { core::read_tuning(file); }},
      {"selftest", [](Path file) { core::read_passes(file); }},
      {"spellings", read_spelling}};
  try {
    readers.at(reader)(path);
  } catch (const Error& error) {
    if (*error.what() == '\0') std::abort();
  }
}

}  // namespace
}  // namespace polygemm::cli

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const char* const named = std::getenv("POLYGEMM_FUZZ_READER");
  const std::string reader = named == nullptr ? "npy" : named;
  const std::string path = reader == "index"           ? "input.json"
                           : reader == "configuration" ? "config.json"
                                                       : "input";
  std::ofstream(path, std::ios::binary)
      .write(reinterpret_cast<const char*>(data), static_cast<std::streamsize>(size));
  polygemm::cli::read(reader, path);
  return 0;
}
