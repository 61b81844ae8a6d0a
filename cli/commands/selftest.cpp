// This process never touches a device. Each kernel is tested in another, and so are the questions
// of what there is to test.
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <set>

#include "cli/arguments.hpp"
#include "cli/isolated.hpp"
#include "cli/progress.hpp"
#include "core/runtime/selftest_file.hpp"
#include "interop/files/bad_input.hpp"
#include "interop/files/file.hpp"
#include "perf/vendor_race.hpp"
#include "verify/conformance.hpp"
#include "verify/vendor_checks.hpp"

namespace polygemm::cli {
namespace {

std::string emulator_of(const DeviceInfo& device) {
  return is_on_the_cpu(device) ? device.backend : "";
}

/// Two targets are of one kind if they get the same kernel.
void require_target(const DeviceInfo& device, const std::string& target) {
  const std::string emulator = emulator_of(device);
  if (target.empty() || !(emulator.empty() || emulator == "cpu")) return;
  const auto kernel_for = [](const std::string& name) {
    const Matrix one{nullptr, Element::bf16, 1, 1, 1, 1};
    return plan(Queue::host(), one, one, one, {.target = name}).kernel;
  };
  if (kernel_for(target) != kernel_for(device.target))
    bad_input("target {} was named, but the device is {} ({})", target, device.name, device.target);
}

Json survey(const Choices& choices) {
  const DeviceInfo device = device_of(choices);
  require_target(device, choices.target);
  Json kernels = Json::array();
  std::string absence;
  for (const KernelInfo& kernel : inventory().kernels) {
    if (verify::device_for({device}, kernel) == nullptr || !kernel.name.starts_with(choices.kernel))
      continue;
    if (kernel.is_vendors) {
      absence = is_on_the_cpu(device)
                    ? "no CPU can stand in for it"
                    : verify::vendor_absence(*verify::open_machine(device), kernel);
      if (!absence.empty()) continue;
    }
    kernels.push_back(
        {{"name", kernel.name}, {"is_new", kernel.evidence == "compiled" && !kernel.is_vendors}});
  }
  if (kernels.empty() && !absence.empty())
    bad_input("the vendor's library cannot be tested: {}", absence);
  if (kernels.empty())
    bad_input("no kernel for {} has a name that starts with '{}'", device.name, choices.kernel);
  return {{"device", device.name},
          {"target", device.target},
          {"gpu_backend", is_on_the_cpu(device) ? "" : device.backend},
          {"kernels", kernels}};
}

/// With no name, the formats are checked on the kernels that the planner picks.
void run_checks(const Choices& choices, const std::string& name, const Messages& send) {
  const DeviceInfo device = device_of(choices);
  const auto machine = verify::open_machine(device);
  verify::Subject subject{*machine, {}, emulator_of(device), name.empty() ? device.target : ""};
  subject.kernel.elements = {Element::bf16};
  for (const KernelInfo& kernel : inventory().kernels) {
    if (kernel.name == name) subject.kernel = kernel;
  }
  for (const verify::Check& check :
       name.empty() ? verify::format_checks() : verify::conformance_checks(subject.kernel)) {
    send({{"check", check.name}});
    try {
      check.run(subject);
    } catch (const std::runtime_error& error) {
      send({{"failure", error.what()}});
    }
  }
}

bool passes(const Choices& choices, const std::string& kernel, double patience_seconds) {
  const std::string subject = kernel.empty() ? "every format" : kernel;
  std::string check = "starting";
  std::vector<std::string> failures;
  std::optional<Progress> progress;
  const std::string mishap = run_isolated(
      [&](const Messages& send) { run_checks(choices, kernel, send); },
      [&](const Json& message) {
        if (message.contains("failure"))
          return failures.push_back(check + ": " + message["failure"].get<std::string>());
        check = message["check"];
        progress.emplace(subject + " " + check);
      },
      patience_seconds);
  progress.reset();
  if (!mishap.empty()) failures.push_back(check + ": " + mishap);
  fmt::print("{:31} {}\n", subject, failures.empty() ? "passed" : "FAILED");
  for (const std::string& failure : failures) fmt::print("  {}\n", failure);
  return failures.empty();
}

/// Keeps the verdicts on one GPU, where the library will look for them.
class Record {
 public:
  explicit Record(const Json& found) : found_(found) {
    if (found_["gpu_backend"].get<std::string>().empty()) path_.clear();
    if (path_.empty()) return;
    read();
    std::error_code reported_below;
    std::filesystem::create_directories(std::filesystem::path(path_).parent_path(), reported_below);
    const OutputFile can_be_written(path_);
  }

  [[nodiscard]] const std::string& path() const { return path_; }

  /// The file is read again, in case another device was tested into it meanwhile.
  void add(const std::string& kernel, bool has_passed) const {
    if (path_.empty()) return;
    const core::SelftestPass own{kernel, core::build_of(found_["gpu_backend"].get<std::string>()),
                                 found_["target"], found_["device"]};
    core::SelftestPasses all = read();
    all.erase(own);
    if (has_passed) all.insert(own);
    OutputFile file(path_);
    file.write(core::spell_passes(all));
    file.commit();
  }

 private:
  core::SelftestPasses read() const {  // NOLINT(modernize-use-nodiscard): it also validates.
    try {
      return core::read_passes(path_);
    } catch (const Error& error) {
      bad_input("{}; remove it, or name another file in POLYGEMM_SELFTEST", error.what());
    }
  }

  const Json& found_;
  std::string path_ = core::selftest_path();
};

/// Returns false if the timing did not end.
bool race_vendor(const Choices& choices, const std::set<std::string>& kernels, const Record& record,
                 double patience_seconds) {
  const auto race = [&](const Messages& send) {
    const auto machine = verify::open_machine(device_of(choices));
    for (const auto& [kernel, standing] :
         perf::race_vendor(*machine, kernels, [&] { send(Json::object()); })) {
      send({{"kernel", kernel},
            {"mean", standing.mean},
            {"least", standing.least},
            {"is_faster", standing.is_faster()}});
    }
  };
  const auto keep = [&](const Json& message) {
    if (!message.contains("kernel")) return;
    const std::string kernel = message["kernel"];
    record.add(kernel + core::faster_than_vendor, message["is_faster"]);
    fmt::print("{:31} {:.3g} of the vendor's speed, and at least {:.3g}, so {}\n", kernel,
               message["mean"].get<double>(), message["least"].get<double>(),
               message["is_faster"] ? "it replaces the library" : "the library stays");
  };
  const std::string mishap = run_isolated(race, keep, patience_seconds);
  if (!mishap.empty()) fmt::print("timing against the vendor's library FAILED: {}\n", mishap);
  return mishap.empty();
}

}  // namespace

int run_selftest(const Choices& choices, double patience_seconds) {
  Json found;
  const std::string mishap =
      run_isolated([&](const Messages& send) { send(survey(choices)); },
                   [&](const Json& message) { found = message; }, patience_seconds);
  if (!mishap.empty()) bad_input("{}", mishap);
  const Record record(found);
  std::set<std::string> passed;
  int unlocked = 0;
  for (const Json& kernel : found["kernels"]) {
    const bool has_passed = passes(choices, kernel["name"], patience_seconds);
    record.add(kernel["name"], has_passed);
    record.add(kernel["name"].get<std::string>() + core::faster_than_vendor, false);
    if (has_passed) passed.insert(kernel["name"]);
    unlocked += has_passed && kernel["is_new"] ? 1 : 0;
  }
  const bool formats_pass = !choices.kernel.empty() || passes(choices, "", patience_seconds);
  const bool was_timed = record.path().empty() || passed.empty() ||
                         race_vendor(choices, passed, record, patience_seconds);
  fmt::print("{} of {} kernels passed all their checks on {}\n", passed.size(),
             found["kernels"].size(), found["device"].get<std::string>());
  if (unlocked > 0 && !record.path().empty())
    fmt::print("{} that had never run may now be chosen; the record is {}\n", unlocked,
               record.path());
  return passed.size() == found["kernels"].size() && formats_pass && was_timed ? success
                                                                               : failed_check;
}

}  // namespace polygemm::cli
