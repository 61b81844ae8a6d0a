// Most calls are small and go straight on, and for those this file takes nothing from the heap and
// does no floating-point arithmetic, which could raise a flag or a trap of the program's.
#include "interop/blas/dispatch.hpp"

#include <algorithm>
#include <chrono>
#include <new>
#include <optional>
#include <string>

#include "interop/blas/checks.hpp"
#include "interop/blas/cost.hpp"
#include "interop/blas/decision.hpp"
#include "interop/blas/host.hpp"
#include "interop/blas/owner.hpp"
#include "interop/blas/report.hpp"
#include "interop/blas/settings.hpp"
#include "interop/blas/take.hpp"

namespace polygemm::drop_in {
namespace {

using Clock = std::chrono::steady_clock;

/// Another BLAS or LAPACK may build one of its routines on another, and so come back here.
thread_local bool is_inside = false;

struct Inside {
  Inside() { is_inside = true; }
  ~Inside() { is_inside = false; }
  Inside(const Inside&) = delete;
  Inside& operator=(const Inside&) = delete;
};

bool is_worth_a_gpu(const Call& call, const Next& next, const Settings& asked) {
  if (asked.threshold) return reaches_side(call, *asked.threshold);
  return !is_tiny(call.m, call.n, call.k) && gains_from_gpu(call, host_of(next));
}

const Settings* settings_if_readable() {
  try {
    return &settings();
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

/// Other threads keep reading the word, so it is written only once.
void open_the_shortcut() {
  if (open_heap.load(std::memory_order_relaxed) == 0) open_heap = program_start().heap;
}

}  // namespace

constinit std::atomic<std::uintptr_t> open_heap = 0;

void dispatch(const Call& call, const Next& next, const PassOn& pass_on) {
  const Settings* const asked = is_inside ? nullptr : settings_if_readable();
  if (is_inside && !next.exists())
    note({"a call went to a plain loop: POLYGEMM_BLAS names a BLAS that calls this one"});
  if (asked == nullptr) return hand_over(call, next, pass_on);
  const Inside inside;
  const bool is_needed = asked->threshold == 0 || asked->must_reproduce() || !next.exists();
  const bool reports = !asked->report.empty();
  if (!reports && !asked->threshold && !asked->must_reproduce()) open_the_shortcut();
  if (changes_nothing(call)) {
    record_idle_call();
    set_info(call, 0);
    // A BLAS may read the matrices though alpha is zero, which it cannot do in a GPU's memory. And
    // only LAPACK knows how wide its info is.
    const bool is_empty = call.m == 0 || call.n == 0;
    if (next.is_namesake && (!is_needed || call.info != nullptr) && (is_empty || !owner_of(call)))
      pass_on();
    return;
  }
  const Clock::time_point start = reports ? Clock::now() : Clock::time_point();
  const std::optional<Queue> owner = owner_of(call);
  const bool is_large = !owner && is_worth_a_gpu(call, next, *asked);
  const bool is_wanted = is_large || is_needed;
  const std::optional<std::string> ran_on =
      is_wanted || owner ? take({call, next, owner, is_large}) : std::nullopt;
  if (!ran_on) {
    hand_over(call, next, pass_on);
    note_end_on_host(call);
  }
  if (reports)
    record(call, ran_on ? *ran_on : std::string_view(next.place()), Clock::now() - start);
}

bool take_invalid(const Call& call, const Next& next, const PassOn& pass_on) {
  if (!is_inside) note({"some calls of ", next.name, " failed the reference BLAS's checks"});
  if (call.k != 0 || !call.signature->has('k') || !owner_of(call)) return false;
  // Some take any leading dimension for an empty matrix, but cannot write C in a GPU's memory.
  Call lenient = call;
  lenient.lda = lenient.ldb = std::max<std::int64_t>({call.m, call.n, 1});
  if (first_bad_argument(lenient) != 0) return false;
  dispatch(lenient, next, pass_on);
  return true;
}

}  // namespace polygemm::drop_in
