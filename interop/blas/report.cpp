#include "interop/blas/report.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <locale>
#include <map>
#include <mutex>
#include <set>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "interop/blas/settings.hpp"

namespace polygemm::drop_in {
namespace {

constexpr const char* heading =
    "# polygemm BLAS report, version 1\n"
    "rank,routine,trans_a,trans_b,m,n,k,ran_on,calls,seconds\n";

/// A job of weeks must not fill the memory.
constexpr std::size_t most_rows = 100'000;
constexpr std::size_t most_notes = 20;

struct Kind {
  Element element;
  Operation a_operation;
  Operation b_operation;
  std::int64_t m;  ///< Zero for the shapes that found no row of their own.
  std::int64_t n;
  std::int64_t k;
  std::string ran_on;

  friend auto operator<=>(const Kind&, const Kind&) = default;
};

struct Total {
  std::int64_t calls = 0;
  double seconds = 0;
};

struct Tally {
  std::mutex mutex;
  std::map<Kind, Total> rows;
  std::set<std::string> notes;
};

std::atomic<bool> has_tally = false;

Tally& tally() {
  static Tally& own = []() -> Tally& {
    Tally& made = *new Tally();
    // A child counts its own calls.
    pthread_atfork([] { tally().mutex.lock(); }, [] { tally().mutex.unlock(); },
                   [] {
                     tally().rows.clear();
                     tally().notes.clear();
                     tally().mutex.unlock();
                   });
    has_tally = true;
    return made;
  }();
  return own;
}

/// The costliest first.
std::string lines_of(const Tally& all) {
  std::vector<std::pair<Kind, Total>> rows(all.rows.begin(), all.rows.end());
  std::ranges::sort(rows, {}, [](const auto& row) { return -row.second.seconds; });
  const int rank = settings().rank.value_or(0);
  std::ostringstream out;
  out.imbue(std::locale::classic());
  for (const auto& [kind, total] : rows) {
    out << rank << ',' << letter_of(kind.element) << "gemm," << static_cast<char>(kind.a_operation)
        << ',' << static_cast<char>(kind.b_operation) << ',' << kind.m << ',' << kind.n << ','
        << kind.k << ',' << kind.ran_on << ',' << total.calls << ',' << total.seconds << '\n';
  }
  for (const std::string& words : all.notes) out << "# rank " << rank << ": " << words << '\n';
  return out.str();
}

/// Every rank of a job adds to one file, under a lock and in one write.
bool append(const std::string& path, const std::string& lines) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (file < 0) return false;
  flock(file, LOCK_EX);
  const off_t size = lseek(file, 0, SEEK_END);
  const std::string text = (size > 0 ? "" : heading) + lines;
  const bool is_whole = write(file, text.data(), text.size()) == std::ssize(text);
  const int cause = errno;
  if (!is_whole && ftruncate(file, size) != 0) errno = cause;
  return close(file) == 0 && is_whole;
}

void write_report() {
  const std::scoped_lock lock(tally().mutex);
  const std::string lines = lines_of(tally());
  const std::string& path = settings().report;
  if (lines.empty() || (path != "1" && append(path, lines))) return;
  if (path != "1")
    std::fprintf(stderr, "polygemm: cannot write '%s': %s\n", path.c_str(), std::strerror(errno));
  std::fputs((heading + lines).c_str(), stderr);
}

[[gnu::destructor]] void write_report_at_exit() {
  try {
    if (has_tally) write_report();
  } catch (const std::bad_alloc&) {
    std::fputs("polygemm: there was no memory to write the report\n", stderr);
  }
}

template <class Change>
void change_tally(const Change& change) noexcept {
  try {
    if (settings().report.empty()) return;
    const std::scoped_lock lock(tally().mutex);
    change(tally());
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the product matters more.
  }
}

}  // namespace

void record(const Call& call, std::string_view ran_on, double seconds) noexcept {
  change_tally([&](Tally& all) {
    Kind kind{call.element, call.a_operation, call.b_operation,   call.m,
              call.n,       call.k,           std::string(ran_on)};
    if (all.rows.size() >= most_rows && !all.rows.contains(kind)) kind.m = kind.n = kind.k = 0;
    Total& total = all.rows[kind];
    ++total.calls;
    total.seconds += seconds;
  });
}

void note(std::initializer_list<std::string_view> parts) noexcept {
  change_tally([&](Tally& all) {
    std::string words;
    for (const std::string_view part : parts) words += part;
    if (all.notes.size() < most_notes) all.notes.insert(words.substr(0, words.find('\n')));
  });
}

}  // namespace polygemm::drop_in
