#include "cli/bench/recorder.hpp"

#include <fmt/chrono.h>

#include <ctime>
#include <filesystem>

#include "cli/files/results.hpp"
#include "interop/files/file.hpp"

namespace polygemm::cli {
namespace {

namespace fs = std::filesystem;

void add_if_known(Json& json, const std::string& key, double value) {
  if (value > 0) json[key] = value;
}

void add_if_known(Json& json, const std::string& key, const std::string& value) {
  if (!value.empty()) json[key] = value;
}

void add_load(Json& json, const std::string& prefix, const perf::Load& load) {
  add_if_known(json, prefix + "clock_mhz", load.clock_mhz);
  add_if_known(json, prefix + "memory_clock_mhz", load.memory_clock_mhz);
  add_if_known(json, prefix + "watts", load.watts);
  add_if_known(json, prefix + "joules", load.joules);
}

Json to_json(const Case& item) {
  const Product& product = item.product;
  const perf::Shape& shape = product.shape;
  Json json{{"group", shape.group},
            {"m", shape.m},
            {"n", shape.n},
            {"k", shape.k},
            {"batch", shape.batch},
            {"format", product.format},
            {"sparse", item.task.is_sparse()},
            {"out_format", product.out_format},
            {"layout", product.layout},
            {"beta", product.beta},
            {"data", product.data}};
  if (item.task.seed != 0) json["data_seed"] = item.task.seed;
  add_if_known(json, "stored_format", product.stored_format);
  add_if_known(json, "named_emulation", product.emulation);
  add_if_known(json, "named_kernel", product.kernel);
  return json;
}

/// An earlier run's is never replaced.
std::string interim_path_for(const std::string& path) {
  std::error_code absent;
  if (!fs::exists(path, absent)) return path;
  if (!fs::is_regular_file(path, absent)) return {};
  for (int count = 1;; ++count) {
    const fs::path own = fs::path(path).replace_extension(
        count == 1 ? ".partial.json" : fmt::format(".partial-{}.json", count));
    if (!fs::exists(own, absent)) return own;
  }
}

}  // namespace

Recorder::Recorder(std::string path, const DeviceInfo& device, const verify::Machine& machine,
                   const perf::Peer* peer, const perf::Sensors* sensors)
    : path_(std::move(path)),
      results_{{"version", results_version},
               {"library", version()},
               {"date", fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)))},
               {"device", device.name},
               {"backend", device.backend},
               {"target", device.target},
               {"processors", device.processors},
               {"memory_bytes", device.memory_bytes}} {
  add_if_known(results_, "runtime", machine.runtime());
  if (peer != nullptr) results_["peer_libraries"] = peer->name();
  if (sensors != nullptr) {
    add_if_known(results_, "driver", sensors->driver());
    add_if_known(results_, "power_limit_watts", sensors->power_limit_watts());
  }
  results_["complete"] = false;
  for (const char* list : {"rows", "skipped"}) results_[list] = Json::array();
  if (path_.empty()) return;
  const OutputFile can_be_written(path_);
  interim_ = interim_path_for(path_);
}

void Recorder::add(const Case& item, const perf::Measurement& measured) {
  const Plan& plan = measured.plan;
  Json json = to_json(item);
  json.update(Json{{"accuracy", to_string(plan.accuracy)},
                   {"kernel", plan.kernel},
                   {"evidence", plan.evidence},
                   {"emulation", to_string(plan.emulation)},
                   {"peak_format", to_string(plan.peak_format)},
                   {"workspace_bytes", plan.workspace_bytes},
                   {"predicted_seconds", plan.predicted_seconds},
                   {"seconds", measured.seconds},
                   {"spread", measured.spread},
                   {"host_seconds", measured.host_seconds},
                   {"repeat_host_seconds", measured.repeat_host_seconds},
                   {"tflops", measured.tflops},
                   {"worst_error", measured.worst_error},
                   {"checked", measured.failure.empty()}});
  add_load(json, "", measured.load);
  for (const EmulationOutcome outcome : emulation_outcomes) {
    const std::uint64_t elements = measured.outcome[outcome].elements;
    if (plan.emulation == Emulation::off || elements == 0) continue;
    json["outcomes"][to_string(outcome)] =
        static_cast<double>(elements) / static_cast<double>(measured.outcome.total().elements);
  }
  if (measured.peer) {
    json["peer"] = measured.peer->name;
    json["peer_routine"] = measured.peer->routine;
    json["peer_tflops"] = measured.peer->tflops;
    json["peer_spread"] = measured.peer->spread;
    json["peer_host_seconds"] = measured.peer->host_seconds;
    if (measured.peer->worst_error) json["peer_worst_error"] = *measured.peer->worst_error;
    add_load(json, "peer_", measured.peer->load);
  }
  results_["rows"].push_back(json);
  save_if_due();
}

void Recorder::add(const Case& item, const perf::QuantizeMeasurement& measured) {
  results_["quantize_rows"].push_back(
      {{"m", item.task.shape.m},
       {"k", item.task.shape.k},
       {"stored_format", to_string(item.task.stored.value_or(bf16))},
       {"format", item.product.format},
       {"seconds", measured.seconds},
       {"bytes_per_second", measured.bytes_per_second},
       {"copy_bytes_per_second", measured.copy_bytes_per_second},
       {"checked", measured.checked}});
  save_if_due();
}

void Recorder::add_skipped(const Case& item, const std::string& reason) {
  results_["skipped"].emplace_back(to_json(item))["reason"] = reason;
}

void Recorder::save_if_due() {
  const Clock::time_point start = Clock::now();
  if (interim_.empty() || start < due_) return;
  save(interim_);
  // Hundreds of cases take a good part as long to write as one takes to time.
  due_ = start + 50 * (Clock::now() - start);
}

void Recorder::finish(bool has_succeeded) {
  results_["complete"] = true;
  const std::string& path = has_succeeded ? path_ : interim_;
  if (!path.empty()) save(path);
  std::error_code absent;
  if (path != interim_) fs::remove(interim_, absent);
}

void Recorder::save(const std::string& path) const {
  OutputFile file(path);
  file.write(results_.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
  file.commit();
}

}  // namespace polygemm::cli
