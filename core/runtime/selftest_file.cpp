#include "core/runtime/selftest_file.hpp"

#include <cstdlib>
#include <filesystem>

#include "core/base/module_path.hpp"
#include "core/base/table_file.hpp"

namespace polygemm::core {
namespace {

constexpr TableKind kind{"selftest", "1", "kernel,build,target,device"};

}  // namespace

std::string selftest_path() {
  if (const char* named = std::getenv("POLYGEMM_SELFTEST")) return named;
  for (const auto& [variable, folder] : {std::pair{"XDG_CACHE_HOME", ""}, {"HOME", "/.cache"}}) {
    const char* const root = std::getenv(variable);
    if (root != nullptr && *root != '\0') return text(root, folder, "/polygemm/selftest.csv");
  }
  return {};
}

std::string build_of(std::string_view backend) {
  // Another toolkit changes the module's size. Hashing all of it would slow every start.
  std::error_code absent;
  const std::uintmax_t bytes = std::filesystem::file_size(module_path(backend), absent);
  return text(version(), '+', std::to_string(absent ? 0 : bytes));
}

SelftestPasses read_passes(const std::string& path) {
  SelftestPasses passes;
  std::error_code unreachable;
  if (!std::filesystem::exists(path, unreachable)) return passes;
  for (const TableRow& row : read_table(kind, path))
    passes.insert({row[0], row[1], row[2], row[3]});
  return passes;
}

std::string spell_passes(const SelftestPasses& passes) {
  std::vector<TableRow> rows;
  rows.reserve(passes.size());
  for (const auto& [kernel, build, target, device] : passes)
    rows.push_back({kernel, build, target, device});
  return spell_table(kind, rows);
}

}  // namespace polygemm::core
