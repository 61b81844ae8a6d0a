#include "interop/blas/decision.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include "interop/blas/gpu.hpp"
#include "interop/blas/program_state.hpp"
#include "interop/blas/report.hpp"
#include "interop/blas/settings.hpp"

namespace polygemm::drop_in {
namespace {

/// A short program never earns back the start of a GPU, and no call tells how many will follow. So
/// the host keeps the calls until the GPU would have saved that much, and the program loses at most
/// one start either way. Only the first thread keeps this account, and only outside parallel
/// regions, because which of several threads' calls settled it would change from run to run.
bool repays_the_start(std::chrono::nanoseconds saving, const Host& host) {
  static std::chrono::nanoseconds forgone{};
  if (host.team > 1 || syscall(SYS_gettid) != getpid()) return true;
  if (forgone < settings().rates.start) forgone += saving;
  return forgone >= settings().rates.start;
}

}  // namespace

bool gains_from_gpu(const Call& call, const Host& host) {
  // Until it has started, the GPU is taken to be a fast one that serves this rank alone.
  const auto saving = saving_of(call, host, settings().rates.applied_to({}));
  if (saving.count() == 0) return false;
  if (!repays_the_start(saving, host)) {
    note({"some calls stayed on the host, as they had not yet earned the start of a GPU"});
    return false;
  }
  const KeptProgramState kept;
  const Gpu* const gpu = own_gpu();
  return gpu != nullptr && saving_of(call, host, gpu->rates).count() > 0;
}

}  // namespace polygemm::drop_in
