#include "core/routes/tuning.hpp"

#include <cstdio>
#include <cstdlib>

#include "core/base/lifetime.hpp"
#include "core/base/text.hpp"
#include "core/runtime/tuning_file.hpp"

namespace polygemm::core {
namespace {

/// It is read once, so that a process's results do not change while it runs.
const Tuning& process_tuning() {
  static const auto& tuning = immortal([]() -> Tuning {
    const char* const path = std::getenv("POLYGEMM_TUNING");
    if (path == nullptr || *path == '\0') return {};
    try {
      return read_tuning(path);
    } catch (const Error& error) {
      std::fprintf(stderr, "polygemm: POLYGEMM_TUNING is ignored: %s\n", error.what());
      return {};
    }
  }());
  return tuning;
}

TunedOperand as_stored(const OperandRequest& operand) {
  if (operand.original) return {operand.original->first, operand.original->second, operand.used};
  return {operand.panel, operand.stored, operand.used};
}

const std::string* tuned_kernel(const Placement& placement, const Request& request) {
  const Tuning& tuning = process_tuning();
  const bool is_left_to_us = request.kernel.empty() && !request.is_listed && !request.is_sparse() &&
                             !request.names_an_emulation();
  if (tuning.empty() || !is_left_to_us || placement.gpu() == nullptr) return nullptr;
  const auto row = tuning.find(
      {placement.gpu()->devices()[static_cast<std::size_t>(placement.queue().device)].name,
       tuning_key(as_stored(request.a), as_stored(request.b), request.batch, request.output,
                  request.output_runs_down_columns, request.accuracy)});
  return row == tuning.end() ? nullptr : &row->second;
}

}  // namespace

Choice tuned_or_planned_route(const Placement& placement, const Request& request,
                              const Vetting& failure_of) {
  const std::string* const kernel = tuned_kernel(placement, request);
  if (kernel == nullptr) return choose_route(request, failure_of);
  std::string failure;
  try {
    Request tuned = request;
    name_kernel(*kernel, tuned);
    Choice choice = choose_route(tuned, failure_of);
    // A kernel that the caller names is not vetted, but the caller did not name this one.
    failure = failure_of(*choice.route.kernel);
    choice.is_tuned = true;
    if (failure.empty()) return choice;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::device || error.code() == ErrorCode::memory) throw;
    failure = error.what();
  }
  Choice choice = choose_route(request, failure_of);
  choice.withdrawn.push_back({text(*kernel, " of the tuning file"), failure});
  return choice;
}

}  // namespace polygemm::core
