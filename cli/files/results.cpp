#include "cli/files/results.hpp"

#include <nlohmann/json.hpp>

#include "cli/files/shapes.hpp"
#include "interop/files/bad_input.hpp"
#include "interop/files/file.hpp"
#include "interop/files/json_text.hpp"

namespace polygemm::cli {
namespace {

using nlohmann::json;

constexpr std::uint64_t most_results_bytes = 128 << 20;

/// An object, whose errors say where it is.
class Fields {
 public:
  Fields(const json& object, std::string its_place) : place(std::move(its_place)), object_(object) {
    if (!object.is_object()) bad_input("{} is not a JSON object", place);
  }

  std::string place;

  [[nodiscard]] bool has(const char* key) const {
    return object_.contains(key) && !object_[key].is_null();
  }

  void require(std::initializer_list<const char*> keys) const {
    for (const char* key : keys) {
      if (!has(key)) bad_input("{} has no '{}', so it is not from `polygemm bench`", place, key);
    }
  }

  [[nodiscard]] std::string text(const char* key) const {
    return get<std::string>(key, &json::is_string, "text", "");
  }
  [[nodiscard]] bool truth(const char* key) const {
    return get(key, &json::is_boolean, "true or false", true);
  }
  [[nodiscard]] double signed_number(const char* key) const {
    return get(key, &json::is_number, "a number", 0.0);
  }
  [[nodiscard]] double number(const char* key) const {
    const double value = signed_number(key);
    if (value != 0 && (value < 1e-100 || value > 1e100))
      bad_input("{}: '{}' is {}, which no measurement gives", place, key, value);
    return value;
  }
  [[nodiscard]] std::int64_t extent(const char* key) const {
    const auto value = get<std::int64_t>(key, &json::is_number_unsigned, "a whole number", 1);
    if (value < 1) bad_input("{}: '{}' must be a positive whole number", place, key);
    return value;
  }
  [[nodiscard]] const json& list(const char* key) const {
    static const json none = json::array();
    if (!object_.contains(key)) return none;
    if (!object_[key].is_array()) bad_input("{}: '{}' must be a list", place, key);
    return object_[key];
  }

 private:
  template <class T>
  T get(const char* key, bool (json::*suits)() const noexcept, const char* wanted, T absent) const {
    const auto found = object_.find(key);
    if (found == object_.end() || found->is_null()) return absent;
    if (!((*found).*suits)()) bad_input("{}: '{}' must be {}", place, key, wanted);
    return found->get<T>();
  }

  const json& object_;
};

CaseResult case_from(const Fields& item) {
  item.require({"m", "n", "k", "format", "tflops"});
  if (item.number("tflops") == 0) bad_input("{}: 'tflops' is zero", item.place);
  return {.product = {checked({item.text("group"), item.extent("m"), item.extent("n"),
                               item.extent("k"), item.extent("batch")},
                              item.place),
                      item.text("format"), item.text("out_format"), item.text("stored_format"),
                      item.text("layout"), item.text("accuracy"), item.text("named_emulation"),
                      item.text("named_kernel"), item.signed_number("beta"), item.text("data")},
          .kernel = item.text("kernel"),
          .emulation = item.text("emulation"),
          .peak_format = item.text("peak_format"),
          .is_checked = item.truth("checked"),
          .tflops = item.number("tflops"),
          .spread = item.number("spread"),
          .predicted_seconds = item.number("predicted_seconds"),
          .worst_error =
              item.has("worst_error") ? std::optional(item.number("worst_error")) : std::nullopt,
          .clock_mhz = item.number("clock_mhz"),
          .joules = item.number("joules"),
          .peer = item.text("peer"),
          .peer_tflops = item.number("peer_tflops"),
          .peer_spread = item.number("peer_spread")};
}

json parsed(const std::string& path) {
  InputFile file(path);
  if (file.size() > most_results_bytes)
    bad_input("'{}' is over 128 MiB, so it holds no results", path);
  try {
    return json::parse(read_json_text(file, 0, file.size(), "the results"));
  } catch (const json::exception& error) {
    const std::string words = error.what();
    bad_input("'{}' is not JSON, or is cut short: {}", path,
              words.substr(words.find(' ') + 1, 200));
  }
}

}  // namespace

Results read_results(const std::string& path) {
  const json whole = parsed(path);
  const Fields top(whole, "'" + path + "'");
  top.require({"version", "device", "rows"});
  if (top.number("version") != results_version) {
    bad_input("'{}' has version {}, and this release reads {}", path, top.number("version"),
              results_version);
  }
  Results results{
      top.text("device"),    top.text("backend"),        top.text("target"),
      top.text("library"),   top.text("driver"),         top.text("runtime"),
      top.text("date"),      top.number("processors"),   top.number("power_limit_watts"),
      top.truth("complete"), top.list("skipped").size(), {}};
  results.peer_libraries = top.text("peer_libraries");
  for (const json& item : top.list("rows"))
    results.cases.push_back(
        case_from({item, fmt::format("'{}' case {}", path, results.cases.size() + 1)}));
  return results;
}

}  // namespace polygemm::cli
