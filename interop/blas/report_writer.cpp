#include "interop/blas/report_writer.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "core/blocked_signals.hpp"

namespace polygemm::drop_in {
namespace {

constexpr std::string_view heading =
    "# polygemm BLAS report, version 1\n"
    "rank,routine,trans_a,trans_b,m,n,k,ran_on,calls,seconds\n";

/// The spaces after a row that may be overwritten: its count of calls can gain 15 digits in
/// centuries, and its seconds 9.
constexpr std::size_t room_to_grow = 24;
constexpr int longest_row = 256;

/// Without the line's end. Integers need neither the program's locale nor its rounding mode.
std::string line_of(int rank, const Kind& kind, const Total& total) {
  constexpr std::int64_t per_second = 1'000'000'000;
  const std::int64_t nanoseconds = total.time.count();
  std::array<char, longest_row> line{};
  std::snprintf(line.data(), line.size(),
                "%d,%cgemm,%c,%c,%" PRId64 ",%" PRId64 ",%" PRId64 ",%s,%" PRId64 ",%" PRId64
                ".%09" PRId64,
                rank, letter_of(kind.element), static_cast<char>(kind.a_operation),
                static_cast<char>(kind.b_operation), kind.m, kind.n, kind.k, kind.ran_on.c_str(),
                total.calls, nanoseconds / per_second, nanoseconds % per_second);
  return line.data();
}

using Rows = std::vector<std::pair<Kind, Total>>;

Rows costliest_first(const Tally& tally) {
  Rows rows(tally.rows.begin(), tally.rows.end());
  std::ranges::sort(rows, {}, [](const auto& row) { return -row.second.time; });
  return rows;
}

/// A closed pipe or a limit on the size of files fails a write, and must not end the program too.
class WithoutSignals {
 public:
  WithoutSignals() = default;
  ~WithoutSignals() {
    sigset_t raised;
    sigemptyset(&raised);
    sigaddset(&raised, SIGPIPE);
    sigaddset(&raised, SIGXFSZ);
    const int cause = errno;
    const timespec no_wait{};
    if (cause == EPIPE || cause == EFBIG) sigtimedwait(&raised, nullptr, &no_wait);
    errno = cause;
  }
  WithoutSignals(const WithoutSignals&) = delete;
  WithoutSignals& operator=(const WithoutSignals&) = delete;

 private:
  core::BlockedSignals blocked_;
};

bool write_all(int file, std::string_view text) {
  const WithoutSignals quiet;
  while (!text.empty()) {
    const ssize_t count = write(file, text.data(), text.size());
    if (count <= 0) return false;
    text.remove_prefix(static_cast<std::size_t>(count));
  }
  return true;
}

}  // namespace

/// The report's file, locked against the other ranks.
class ReportWriter::File {
 public:
  // Appending stays safe on a file system without locks, but such a descriptor cannot overwrite.
  explicit File(const std::string& path)
      : end_(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666)) {
    struct stat status{};
    if (end_ < 0 || fstat(end_, &status) != 0 || !S_ISREG(status.st_mode)) return;
    is_regular_ = true;
    while (flock(end_, LOCK_EX) != 0 && errno == EINTR) continue;
    inside_ = open(path.c_str(), O_RDWR | O_CLOEXEC);
  }
  ~File() {
    const int cause = errno;
    if (inside_ >= 0) close(inside_);
    // A child that was forked meanwhile has the descriptor too, and would keep the lock.
    if (is_regular_) flock(end_, LOCK_UN);
    if (end_ >= 0) close(end_);
    errno = cause;
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  [[nodiscard]] bool is_open() const { return end_ >= 0; }
  [[nodiscard]] bool can_overwrite() const { return inside_ >= 0; }
  /// That of a pipe or a terminal, or else -1.
  [[nodiscard]] int stream() const { return is_regular_ ? -1 : end_; }

  [[nodiscard]] std::string read(std::int64_t offset, std::size_t bytes) const {
    std::string text(bytes, '\0');
    text.resize(
        static_cast<std::size_t>(std::max<ssize_t>(pread(inside_, text.data(), bytes, offset), 0)));
    return text;
  }

  [[nodiscard]] bool overwrite(std::int64_t offset, std::string_view text) const {
    return pwrite(inside_, text.data(), text.size(), offset) == std::ssize(text);
  }

  /// Adds all of the lines or none. Returns their offset, or -1.
  [[nodiscard]] std::int64_t append(const std::string& lines) const {
    std::int64_t size = lseek(end_, 0, SEEK_END);
    if (size > 0 && can_overwrite() && read(size - 1, 1) != "\n") size += end_last_line(size);
    if (write_all(end_, size > 0 ? lines : std::string(heading) + lines))
      return lseek(end_, 0, SEEK_CUR) - std::ssize(lines);
    const int cause = errno;
    if (ftruncate(end_, size) != 0) errno = cause;
    return -1;
  }

 private:
  /// A rank that was killed in the middle of a write leaves part of a row, which becomes a comment.
  /// Returns the bytes added.
  [[nodiscard]] int end_last_line(std::int64_t size) const {
    constexpr int commas_of_a_row = 9;
    const std::int64_t start = std::max<std::int64_t>(size - longest_row, 0);
    const std::string tail = read(start, longest_row);
    const std::size_t before = tail.rfind('\n');
    if (before != std::string::npos &&
        std::ranges::count(tail.substr(before), ',') < commas_of_a_row)
      static_cast<void>(overwrite(start + static_cast<std::int64_t>(before) + 1, "#"));
    return write_all(end_, "\n") ? 1 : 0;
  }

  int end_;
  int inside_ = -1;
  bool is_regular_ = false;
};

std::string ReportWriter::new_notes(const Tally& tally) const {
  std::string lines;
  for (const std::string& words : tally.notes) {
    if (!written_notes_.contains(words))
      lines += "# rank " + std::to_string(rank_) + ": " + words + "\n";
  }
  return lines;
}

bool ReportWriter::update(const File& file, const Tally& tally, bool is_last) {
  std::map<Kind, Written> added;
  std::string lines;
  for (const auto& [kind, total] : costliest_first(tally)) {
    std::string line = line_of(rank_, kind, total);
    const auto known = written_.find(kind);
    // Someone may have deleted or emptied the file since.
    if (known != written_.end() &&
        file.read(known->second.offset, known->second.line.size()) == known->second.line) {
      Written& row = known->second;
      if (row.total.calls == total.calls) continue;
      line.resize(row.line.size(), ' ');
      if (!file.overwrite(row.offset, line)) return false;
      row = {total, row.offset, std::move(line)};
      continue;
    }
    if (!is_last) line.append(room_to_grow, ' ');
    added[kind] = {total, std::ssize(lines), line};
    lines += line + "\n";
  }
  lines += new_notes(tally);
  if (lines.empty()) return true;
  std::set<std::string> notes = tally.notes;
  const std::int64_t offset = file.append(lines);
  if (offset < 0) return false;
  // Nothing from here on can fail, or the same rows would be added again.
  for (auto& [kind, row] : added) row.offset += offset;
  added.merge(written_);
  written_.swap(added);
  written_notes_.swap(notes);
  return true;
}

void ReportWriter::print(const Tally& tally, int stream) {
  std::string lines;
  for (const auto& [kind, total] : costliest_first(tally)) {
    const Total before = std::exchange(written_[kind].total, total);
    if (total.calls > before.calls)
      lines += line_of(rank_, kind, {total.calls - before.calls, total.time - before.time}) + "\n";
  }
  lines += new_notes(tally);
  written_notes_ = tally.notes;
  if (lines.empty()) return;
  write_all(stream,
            std::exchange(has_printed_heading_, true) ? lines : std::string(heading) + lines);
}

void ReportWriter::write(const Tally& tally, bool is_last) {
  if (!is_file()) return print(tally, STDERR_FILENO);
  const File file(path_);
  if (file.stream() >= 0) return print(tally, file.stream());
  if (!is_last && !file.can_overwrite()) return;
  if ((file.is_open() && update(file, tally, is_last)) || !is_last) return;
  write_all(STDERR_FILENO,
            "polygemm: cannot write '" + path_ + "': " + std::strerror(errno) + "\n");
  print(tally, STDERR_FILENO);
}

void ReportWriter::remark(const std::string& words) {
  const std::string line = "# " + words + "\n";
  if (is_file()) {
    // The ranks of a job all say the same, and come first in a file that has no rows.
    constexpr std::size_t searched_bytes = 1 << 20;
    const File file(path_);
    if (file.stream() >= 0) return void(write_all(file.stream(), line));
    if (file.is_open() &&
        (file.read(0, searched_bytes).find(line) != std::string::npos || file.append(line) >= 0))
      return;
  }
  write_all(STDERR_FILENO, "polygemm: " + words + "\n");
}

bool ReportWriter::is_empty() const {
  struct stat status{};
  return stat(path_.c_str(), &status) != 0 || (S_ISREG(status.st_mode) && status.st_size == 0);
}

}  // namespace polygemm::drop_in
