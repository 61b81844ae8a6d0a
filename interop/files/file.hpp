// Reading with bounds checks, and writing that is all or nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace polygemm::inline files {

/// Bytes of a known number: a file, or a member of an archive.
class Input {
 public:
  virtual ~Input() = default;
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::uint64_t size() const { return size_; }

  void require(std::uint64_t offset, std::uint64_t count, std::string_view what) const;

  /// These fail, naming `what`, before allocating anything that the file cannot fill.
  std::vector<std::byte> read_bytes(std::uint64_t offset, std::uint64_t count,
                                    std::string_view what);
  std::string read_text(std::uint64_t offset, std::uint64_t count, std::string_view what);
  std::uint64_t read_little_endian(std::uint64_t offset, std::uint64_t count,
                                   std::string_view what);

  /// Copies bytes that are known to be there.
  virtual void fill(std::uint64_t offset, std::span<std::byte> bytes, std::string_view what) = 0;

 protected:
  Input(std::string path, std::uint64_t size) : path_(std::move(path)), size_(size) {}

 private:
  template <class Bytes>
  Bytes read(std::uint64_t offset, std::uint64_t count, std::string_view what);

  std::string path_;
  std::uint64_t size_;
};

class InputFile final : public Input {
 public:
  explicit InputFile(const std::string& file_path);

  void fill(std::uint64_t offset, std::span<std::byte> bytes, std::string_view what) override;

 private:
  std::ifstream stream_;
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

}  // namespace polygemm::inline files
