#include "interop/blas/transposition.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <new>

#include "core/base/crew.hpp"
#include "interop/blas/host.hpp"
#include "interop/blas/program_state.hpp"
#include "interop/blas/report.hpp"

namespace polygemm::drop_in {
namespace {

using Clock = std::chrono::steady_clock;

/// So many calls of a run go to the next BLAS, and are timed. They use up a line of the cache.
constexpr int timed_calls = 16;
/// Sharing a call costs a few microseconds, and the lines that the calling thread has cached.
constexpr std::chrono::microseconds slow_call{20};
constexpr std::int64_t piece = 128;

/// Calls that each take the line of a matrix beside that of the last.
struct Run {
  VectorCopy last{};
  int calls = 0;
  int slow_calls = 0;
  int threads = 1;

  [[nodiscard]] bool goes_on_with(const VectorCopy& copy) const {
    const bool gathers = copy.from_stride > copy.to_stride;
    return copy.count == last.count && copy.from_stride == last.from_stride &&
           copy.to_stride == last.to_stride &&
           (gathers ? copy.from - copy.element_bytes == last.from
                    : copy.to - copy.element_bytes == last.to);
  }
};

/// Otherwise the result may depend on the order of the elements.
bool has_separate_elements(const VectorCopy& copy) {
  const std::less<> is_before;
  const std::int64_t last = copy.count - 1;
  return copy.from_stride > 0 && copy.to_stride > 0 &&
         (is_before(copy.from + last * copy.from_stride + copy.element_bytes - 1, copy.to) ||
          is_before(copy.to + last * copy.to_stride + copy.element_bytes - 1, copy.from));
}

int threads_for(const Next& next) {
  try {
    const Host host = host_of(next);
    return host.team > 1 ? 1 : host.threads;
  } catch (const std::bad_alloc&) {
    return 1;
  }
}

bool is_shared_out(const VectorCopy& copy, int threads) {
  const KeptErrno kept;
  std::atomic<std::int64_t> next = 0;
  return core::run_with_crew(std::min<std::int64_t>(threads, copy.count / piece), [&](auto) {
    for (std::int64_t first = 0; (first = next.fetch_add(piece)) < copy.count;)
      copy.copy(first, std::min(first + piece, copy.count));
  });
}

}  // namespace

void copy_vector(const VectorCopy& copy, const Next& next, const PassOn& pass_on) {
  thread_local Run run;
  if (!run.goes_on_with(copy)) run = {};
  run.last = copy;
  if (run.calls == timed_calls) {
    if (run.threads < 2 || !has_separate_elements(copy) || !is_shared_out(copy, run.threads))
      pass_on();
    return;
  }
  const Clock::time_point start = Clock::now();
  pass_on();
  run.slow_calls += Clock::now() - start > slow_call ? 1 : 0;
  if (++run.calls < timed_calls || 2 * run.slow_calls <= timed_calls) return;
  run.threads = threads_for(next);
  if (run.threads > 1) note({"threads shared the strided copies that transposed a matrix"});
}

}  // namespace polygemm::drop_in
