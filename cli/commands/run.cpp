// Runs a program with the drop-in BLAS preloaded, and sums up its report.
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>

#include "cli/call_summary.hpp"
#include "cli/child.hpp"
#include "cli/commands/commands.hpp"
#include "core/base/module_path.hpp"
#include "interop/files/bad_input.hpp"

namespace polygemm::cli {
namespace {

std::string variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

void preload_drop_in(bool is_wide) {
  const std::filesystem::path library =
      core::library_folder() / (is_wide ? "libpolygemm_blas64.so" : "libpolygemm_blas.so");
  if (!std::filesystem::exists(library))
    bad_input("'{}' is missing; build with POLYGEMM_DROP_IN", library.string());
  if (library.string().find_first_of(" :") != std::string::npos) {
    bad_input("'{}' cannot be preloaded, as its path has a blank or a colon; install it elsewhere",
              library.string());
  }
  // What is there stays first, as a sanitizer's runtime must.
  const std::string earlier = variable("LD_PRELOAD");
  setenv("LD_PRELOAD", (earlier + (earlier.empty() ? "" : ":") + library.string()).c_str(), 1);
}

std::string new_scratch_file() {
  std::string path = std::filesystem::temp_directory_path() / "polygemm-calls-XXXXXX";
  const int file = mkstemp(path.data());
  if (file < 0) bad_input("cannot write '{}': {}; give --report FILE", path, std::strerror(errno));
  close(file);
  return path;
}

}  // namespace

int run_program(const RunArguments& arguments) {
  preload_drop_in(arguments.has_wide_integers);
  std::string kept = arguments.report.empty() ? variable("POLYGEMM_REPORT") : arguments.report;
  if (arguments.report.empty() && (kept == "0" || kept == "1")) kept.clear();
  const std::filesystem::path path =
      std::filesystem::absolute(kept.empty() ? new_scratch_file() : kept);
  if (!std::ofstream(path, std::ios::app))
    bad_input("cannot write '{}': {}", path.string(), std::strerror(errno));
  if (!std::filesystem::is_regular_file(path))
    bad_input("'{}' must be a plain file, as the report is read back", path.string());
  // A process adds its rows after those of earlier runs.
  const auto earlier_bytes = static_cast<std::streamoff>(std::filesystem::file_size(path));
  setenv("POLYGEMM_REPORT", path.c_str(), 1);
  setenv("POLYGEMM_REPORT_SECONDS", "2", 0);

  const auto start = std::chrono::steady_clock::now();
  const Ending ending = run_child(arguments.command);
  const std::chrono::duration<double> wall = std::chrono::steady_clock::now() - start;
  std::ifstream report(path);
  report.seekg(earlier_bytes);
  if (kept.empty()) unlink(path.c_str());
  // The program's status matters more than a summary that cannot be written.
  std::signal(SIGPIPE, SIG_IGN);
  if (ending.has_started) std::fputs(summary_of_calls(report, wall.count(), kept).c_str(), stderr);
  return end_like(ending);
}

}  // namespace polygemm::cli
