#include "interop/blas/report.hpp"

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <memory>
#include <mutex>
#include <new>
#include <thread>
#include <utility>

#include "core/base/blocked_signals.hpp"
#include "interop/blas/program_state.hpp"
#include "interop/blas/report_writer.hpp"
#include "interop/blas/settings.hpp"
#include "interop/blas/silence.hpp"

namespace polygemm::drop_in {
namespace {

/// A job of weeks must not fill the memory.
constexpr std::size_t most_rows = 100'000;
constexpr std::size_t most_notes = 20;

/// Calls take only `counting`, so they never wait for a file.
struct Report {
  std::timed_mutex counting;
  Tally tally;
  bool is_write_due = false;

  std::mutex writing;
  ReportWriter writer{settings().report, settings().rank.value_or(0)};
  bool is_closed = false;
};

/// It is never destroyed, because a program may multiply while it exits.
std::atomic<Report*> current = nullptr;
std::atomic<bool> saw_idle_call = false;
/// A copy that made no call says nothing, since the original speaks for itself.
std::atomic<bool> is_a_fork = false;

Report& report() {
  if (Report* const known = current) return *known;
  auto made = std::make_unique<Report>();
  Report* known = nullptr;
  return current.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

/// A child counts its own calls. It leaves its parent's report alone, whose locks other threads may
/// have held.
[[gnu::constructor]] void start_anew_after_forks() {
  pthread_atfork(nullptr, nullptr, [] {
    current = nullptr;
    is_a_fork = true;
  });
}

void write(Report& own, bool is_last) {
  const std::scoped_lock writing(own.writing);
  if (std::exchange(own.is_closed, own.is_closed || is_last)) return;
  // A signal's handler that calls `exit` may have stopped this very thread while it was counting.
  std::unique_lock counting(own.counting, std::chrono::seconds(1));
  if (!counting) return;
  own.is_write_due = false;
  const Tally tally = own.tally;
  counting.unlock();
  own.writer.write(tally, is_last);
}

/// The thread ends after one write, so it cannot keep a process alive whose own threads have ended.
void write_soon(Report& own) {
  const KeptProgramState kept;
  const core::BlockedSignals blocked;
  std::thread([&own] {
    std::this_thread::sleep_for(settings().report_delay);
    try {
      write(own, false);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next write makes up.
    }
  }).detach();
}

template <class Change>
void change_tally(const Change& change) noexcept {
  const KeptErrno kept;
  try {
    if (settings().report.empty()) return;
    Report& own = report();
    const std::scoped_lock counting(own.counting);
    change(own.tally);
    if (!own.is_write_due) write_soon(own);
    own.is_write_due = true;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the product matters more.
  }
}

std::array<char, 4> other_choices_of(const Call& call) {
  std::array<char, 4> letters{};
  std::size_t count = 0;
  for (const auto& [role, letter] : {std::pair{'o', static_cast<char>(call.b_operation)},
                                     {'s', call.side},
                                     {'u', call.triangle},
                                     {'d', call.diagonal}}) {
    if (call.signature->has(role)) letters[count++] = letter;
  }
  return letters;
}

void add_row(Tally& all, const Call& call, std::int64_t batch, std::string_view ran_on,
             std::chrono::nanoseconds time) {
  Kind kind{call.element,
            call.signature->name,
            call.a_operation,
            other_choices_of(call),
            call.m,
            call.n,
            call.k,
            batch,
            std::string(ran_on)};
  if (all.rows.size() >= most_rows && !all.rows.contains(kind))
    kind.m = kind.n = kind.k = kind.batch = 0;
  Total& total = all.rows[kind];
  ++total.calls;
  total.time += time;
}

}  // namespace

void record(const Call& call, std::string_view ran_on, std::chrono::nanoseconds time) noexcept {
  change_tally([&](Tally& all) { add_row(all, call, 1, ran_on, time); });
}

void record_enqueued(const Call& call, std::int64_t batch, std::string_view ran_on,
                     std::chrono::nanoseconds predicted) noexcept {
  change_tally([&](Tally& all) {
    add_row(all, call, batch, ran_on, predicted);
    all.has_predictions = true;
  });
}

void note(std::initializer_list<std::string_view> parts) noexcept {
  change_tally([&](Tally& all) {
    std::string words;
    for (const std::string_view part : parts) words += part;
    if (all.notes.size() < most_notes) all.notes.insert(words.substr(0, words.find('\n')));
  });
}

void record_emulation() noexcept {
  // A child inherits this with the library's totals, and so reports only its own products.
  static EmulationCounts recorded;
  try {
    const EmulationCounts now = emulation_counts();
    change_tally([&](Tally& all) {
      // Another thread may have read later, and recorded first.
      if (now.total().products < recorded.total().products) return;
      all.emulation = all.emulation + (now - std::exchange(recorded, now));
    });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the product matters more.
  }
}

void record_idle_call() noexcept {
  if (!saw_idle_call) saw_idle_call = true;
}

void finish_report() {
  if (current == nullptr && is_a_fork) return;
  const KeptProgramState kept;
  try {
    if (Report* const own = current) {
      write(*own, true);
    } else if (!settings().report.empty()) {
      explain_silence(report().writer, saw_idle_call);
    }
  } catch (const std::bad_alloc&) {
    std::fputs("polygemm: there was no memory to write the report\n", stderr);
  }
}

}  // namespace polygemm::drop_in
