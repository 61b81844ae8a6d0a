#include "cli/files/file.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <system_error>
#include <utility>

#include "cli/bad_input.hpp"

namespace polygemm::cli {

namespace fs = std::filesystem;

InputFile::InputFile(std::string path) : path_(std::move(path)) {
  std::error_code error;
  size_ = fs::file_size(path_, error);
  if (error) bad_input("cannot read '{}': {}", path_, error.message());
  stream_.open(path_, std::ios::binary);
  if (!stream_) bad_input("cannot read '{}': {}", path_, std::strerror(errno));
}

void InputFile::require(std::uint64_t offset, std::uint64_t count, std::string_view what) const {
  if (offset > size_ || count > size_ - offset) {
    bad_input("'{}' is cut short or damaged: it has {} bytes, but {} needs {} from byte {}", path_,
              size_, what, count, offset);
  }
}

template <class Bytes>
Bytes InputFile::read(std::uint64_t offset, std::uint64_t count, std::string_view what) {
  require(offset, count, what);
  Bytes bytes(count, typename Bytes::value_type{});
  stream_.seekg(static_cast<std::streamoff>(offset));
  stream_.read(reinterpret_cast<char*>(bytes.data()), static_cast<std::streamsize>(count));
  if (!stream_) bad_input("cannot read {} of '{}': {}", what, path_, std::strerror(errno));
  return bytes;
}

std::vector<std::byte> InputFile::read_bytes(std::uint64_t offset, std::uint64_t count,
                                             std::string_view what) {
  return read<std::vector<std::byte>>(offset, count, what);
}

std::string InputFile::read_text(std::uint64_t offset, std::uint64_t count, std::string_view what) {
  return read<std::string>(offset, count, what);
}

std::uint64_t InputFile::read_little_endian(std::uint64_t offset, std::uint64_t count,
                                            std::string_view what) {
  std::uint64_t value = 0;
  int shift = 0;
  for (const std::byte byte : read_bytes(offset, count, what)) {
    value |= std::to_integer<std::uint64_t>(byte) << shift;
    shift += 8;
  }
  return value;
}

OutputFile::OutputFile(const std::string& path) : path_(path) {
  std::error_code ignored;
  if (fs::is_directory(path_, ignored)) bad_input("cannot write '{}': it is a folder", path);
  const bool exists = fs::exists(path_, ignored);
  if (exists && access(path.c_str(), W_OK) != 0) fail();
  if (exists && !fs::is_regular_file(path_, ignored)) return;
  // Replace what a link points to, not the link.
  if (exists) path_ = fs::canonical(path_);
  temporary_ = path_.parent_path() / fmt::format(".polygemm-{}.tmp", getpid());
  if (access(fs::absolute(temporary_).parent_path().c_str(), W_OK) != 0) fail();
}

OutputFile::~OutputFile() {
  std::error_code ignored;
  if (!temporary_.empty()) fs::remove(temporary_, ignored);
}

void OutputFile::write(std::string_view bytes) {
  if (!stream_.is_open()) stream_.open(temporary_.empty() ? path_ : temporary_, std::ios::binary);
  stream_.write(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  if (!stream_) fail();
}

void OutputFile::commit() {
  stream_.close();
  if (!stream_) fail();
  if (temporary_.empty()) return;
  if (fs::exists(path_)) fs::permissions(temporary_, fs::status(path_).permissions());
  fs::rename(temporary_, path_);
}

void OutputFile::fail() const {
  bad_input("cannot write '{}': {}", path_.string(), std::strerror(errno));
}

}  // namespace polygemm::cli
