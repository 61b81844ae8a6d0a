// Brings one process's rows of the report up to date, in a file that many may share.
//
// A process adds its lines at the end of the file, in blocks with room to grow, and from then on
// overwrites those where they stand. So no call is counted twice, the costliest rows stay first,
// the file does not grow with time, and no rank reads or moves another's rows. A stream cannot be
// overwritten, and gets the calls since the last write instead.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "interop/blas/call.hpp"
#include "polygemm/emulation_counts.hpp"

namespace polygemm::drop_in {

struct Kind {
  Element element;
  std::string_view stem;
  Operation a_operation;
  std::array<char, 4> other_choices;  ///< Their letters, ended by a zero.
  std::int64_t m;                     ///< Zero for the shapes that found no row of their own.
  std::int64_t n;
  std::int64_t k;
  std::int64_t batch;
  std::string ran_on;

  friend auto operator<=>(const Kind&, const Kind&) = default;
};

struct Total {
  std::int64_t calls = 0;
  std::chrono::nanoseconds time{};
};

struct Tally {
  std::map<Kind, Total> rows;
  std::set<std::string> notes;
  EmulationCounts emulation;
  bool has_predictions = false;
};

class ReportWriter {
 public:
  /// `destination` is a path, or `1` for standard error.
  ReportWriter(std::string destination, int rank) : path_(std::move(destination)), rank_(rank) {}

  /// If the file cannot be written, the last write goes to standard error.
  void write(const Tally& tally, bool is_last);

  /// Adds a note that belongs to no rank, unless the file has it already.
  void remark(const std::string& words);

  [[nodiscard]] bool is_file() const { return path_ != "1"; }
  /// Whether no process has written to the file.
  [[nodiscard]] bool is_empty() const;

 private:
  class File;

  /// Lines of ours as they stand in the file.
  struct Block {
    std::int64_t offset;
    std::string text;
  };

  bool update(const File& file, const Tally& tally, bool is_last);
  void print(const Tally& tally, int stream);

  std::string path_;
  int rank_;
  std::vector<Block> blocks_;
  Tally printed_;
  bool has_printed_heading_ = false;
};

}  // namespace polygemm::drop_in
