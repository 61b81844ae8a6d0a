// Reading with bounds checks, and writing that is all or nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

namespace polygemm::cli {

class InputFile {
 public:
  explicit InputFile(std::string path);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::uint64_t size() const { return size_; }

  void require(std::uint64_t offset, std::uint64_t count, std::string_view what) const;

  /// These fail, naming `what`, before allocating anything that the file cannot fill.
  std::vector<std::byte> read_bytes(std::uint64_t offset, std::uint64_t count,
                                    std::string_view what);
  std::string read_text(std::uint64_t offset, std::uint64_t count, std::string_view what);
  std::uint64_t read_little_endian(std::uint64_t offset, std::uint64_t count,
                                   std::string_view what);

 private:
  template <class Bytes>
  Bytes read(std::uint64_t offset, std::uint64_t count, std::string_view what);

  std::string path_;
  std::ifstream stream_;
  std::uint64_t size_ = 0;
};

/// Replaces its path only on `commit`. Constructing it checks that the path can be written.
class OutputFile {
 public:
  explicit OutputFile(const std::string& path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void write(std::string_view bytes);
  void commit();

 private:
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;  ///< Empty when the path is a device or pipe, written in place.
  std::ofstream stream_;
};

}  // namespace polygemm::cli
