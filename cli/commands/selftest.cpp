// This process never touches a device. Each kernel is tested in another, and so are the questions
// of what there is to test.
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <optional>

#include "cli/arguments.hpp"
#include "cli/bad_input.hpp"
#include "cli/files/file.hpp"
#include "cli/isolated.hpp"
#include "cli/progress.hpp"
#include "core/runtime/selftest_file.hpp"
#include "verify/conformance.hpp"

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
  for (const KernelInfo& kernel : inventory().kernels) {
    if (verify::device_for({device}, kernel) != nullptr && kernel.name.starts_with(choices.kernel))
      kernels.push_back({{"name", kernel.name}, {"is_new", kernel.evidence == "compiled"}});
  }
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

}  // namespace

int run_selftest(const Choices& choices, double patience_seconds) {
  Json found;
  const std::string mishap =
      run_isolated([&](const Messages& send) { send(survey(choices)); },
                   [&](const Json& message) { found = message; }, patience_seconds);
  if (!mishap.empty()) bad_input("{}", mishap);
  const Record record(found);
  int passed = 0;
  int unlocked = 0;
  for (const Json& kernel : found["kernels"]) {
    const bool has_passed = passes(choices, kernel["name"], patience_seconds);
    record.add(kernel["name"], has_passed);
    passed += has_passed ? 1 : 0;
    unlocked += has_passed && kernel["is_new"] ? 1 : 0;
  }
  const bool formats_pass = !choices.kernel.empty() || passes(choices, "", patience_seconds);
  fmt::print("{} of {} kernels passed all their checks on {}\n", passed, found["kernels"].size(),
             found["device"].get<std::string>());
  if (unlocked > 0 && !record.path().empty())
    fmt::print("{} that had never run may now be chosen; the record is {}\n", unlocked,
               record.path());
  return passed == std::ssize(found["kernels"]) && formats_pass ? success : failed_check;
}

}  // namespace polygemm::cli
