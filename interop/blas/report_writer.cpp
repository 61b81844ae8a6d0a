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

#include "core/base/blocked_signals.hpp"

namespace polygemm::drop_in {
namespace {

constexpr std::string_view heading =
    "# polygemm BLAS report, version 2\n"
    "rank,routine,trans_a,trans_b,m,n,k,batch,ran_on,calls,seconds\n";

constexpr int longest_row = 256;

/// Integers need neither the program's locale nor its rounding mode.
std::string line_of(int rank, const Kind& kind, const Total& total) {
  constexpr std::int64_t per_second = 1'000'000'000;
  const std::int64_t nanoseconds = total.time.count();
  std::array<char, longest_row> line{};
  std::snprintf(line.data(), line.size(),
                "%d,%c%.*s,%c,%s,%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 ",%s,%" PRId64
                ",%" PRId64 ".%09" PRId64 "\n",
                rank, letter_of(kind.element), static_cast<int>(kind.stem.size()), kind.stem.data(),
                static_cast<char>(kind.a_operation), kind.other_choices.data(), kind.m, kind.n,
                kind.k, kind.batch, kind.ran_on.c_str(), total.calls, nanoseconds / per_second,
                nanoseconds % per_second);
  return line.data();
}

/// The rows, with the costliest first, and then the notes. What `before` has is left out.
std::string lines_of(int rank, const Tally& tally, const Tally& before) {
  std::vector<std::pair<Kind, Total>> rows(tally.rows.begin(), tally.rows.end());
  for (auto& [kind, total] : rows) {
    if (const auto known = before.rows.find(kind); known != before.rows.end())
      total = {total.calls - known->second.calls, total.time - known->second.time};
  }
  std::ranges::sort(rows, {}, [](const auto& row) { return -row.second.time; });
  std::string lines;
  for (const auto& [kind, total] : rows) {
    if (total.calls > 0) lines += line_of(rank, kind, total);
  }
  const auto add_note = [&](const std::string& words) {
    lines += "# rank " + std::to_string(rank) + ": " + words + "\n";
  };
  for (const std::string& words : tally.notes) {
    if (!before.notes.contains(words)) add_note(words);
  }
  if (tally.has_predictions && !before.has_predictions)
    add_note("the seconds of calls to cuBLAS and rocBLAS are predicted, as those do not wait");
  const EmulationCounts& counts = tally.emulation;
  if (counts != before.emulation && counts.total() != counts[EmulationOutcome::not_planned])
    add_note(counts.explain());
  return lines;
}

/// Takes as many whole lines as fit in a block of that size. An empty note fills the rest.
std::string take_block(std::string_view& lines, std::size_t bytes) {
  const std::size_t taken = lines.substr(0, bytes - 2).rfind('\n') + 1;
  std::string block = std::string(lines.substr(0, taken)) + "#";
  lines.remove_prefix(taken);
  block.resize(bytes, ' ');
  block.back() = '\n';
  return block;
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

bool ReportWriter::update(const File& file, const Tally& tally, bool is_last) {
  // Someone may have deleted or emptied the file since.
  std::erase_if(blocks_, [&](const Block& block) {
    return file.read(block.offset, block.text.size()) != block.text;
  });
  const std::string lines = lines_of(rank_, tally, {});
  std::string_view left = lines;
  for (Block& block : blocks_) {
    std::string text = take_block(left, block.text.size());
    if (text != block.text && !file.overwrite(block.offset, text)) return false;
    block.text = std::move(text);
  }
  if (left.empty()) return true;
  if (is_last) return file.append(std::string(left)) >= 0;
  // Room in proportion to the whole keeps the blocks few.
  const std::size_t room = longest_row / 4 + lines.size() / 8;
  // It is listed first, as a block that was written and then forgotten would count its calls twice.
  Block& added = blocks_.emplace_back(Block{0, take_block(left, left.size() + room)});
  added.offset = file.append(added.text);
  return added.offset >= 0;
}

void ReportWriter::print(const Tally& tally, int stream) {
  const std::string lines = lines_of(rank_, tally, printed_);
  if (lines.empty()) return;
  const std::string text = has_printed_heading_ ? lines : std::string(heading) + lines;
  printed_ = Tally(tally);
  has_printed_heading_ = true;
  write_all(stream, text);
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
