#include "interop/files/file.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <system_error>
#include <utility>

#include "interop/files/bad_input.hpp"

namespace polygemm::inline files {

namespace fs = std::filesystem;

namespace {

std::uint64_t size_of_file(const std::string& path) {
  std::error_code error;
  const std::uint64_t size = fs::file_size(path, error);
  if (error) bad_input("cannot read '{}': {}", path, error.message());
  return size;
}

}  // namespace

void Input::require(std::uint64_t offset, std::uint64_t count, std::string_view what) const {
  if (offset > size_ || count > size_ - offset) {
    bad_input("'{}' is cut short or damaged: it has {} bytes, but {} needs {} from byte {}", path_,
              size_, what, count, offset);
  }
}

template <class Bytes>
Bytes Input::read(std::uint64_t offset, std::uint64_t count, std::string_view what) {
  require(offset, count, what);
  Bytes bytes(count, typename Bytes::value_type{});
  fill(offset, std::as_writable_bytes(std::span(bytes)), what);
  return bytes;
}

std::vector<std::byte> Input::read_bytes(std::uint64_t offset, std::uint64_t count,
                                         std::string_view what) {
  return read<std::vector<std::byte>>(offset, count, what);
}

std::string Input::read_text(std::uint64_t offset, std::uint64_t count, std::string_view what) {
  return read<std::string>(offset, count, what);
}

std::uint64_t Input::read_little_endian(std::uint64_t offset, std::uint64_t count,
                                        std::string_view what) {
  std::uint64_t value = 0;
  int shift = 0;
  for (const std::byte byte : read_bytes(offset, count, what)) {
    value |= std::to_integer<std::uint64_t>(byte) << shift;
    shift += 8;
  }
  return value;
}

InputFile::InputFile(const std::string& file_path)
    : Input(file_path, size_of_file(file_path)), stream_(file_path, std::ios::binary) {
  if (!stream_) bad_input("cannot read '{}': {}", path(), std::strerror(errno));
}

void InputFile::fill(std::uint64_t offset, std::span<std::byte> bytes, std::string_view what) {
  stream_.seekg(static_cast<std::streamoff>(offset));
  stream_.read(reinterpret_cast<char*>(bytes.data()), static_cast<std::streamsize>(bytes.size()));
  if (!stream_) bad_input("cannot read {} of '{}': {}", what, path(), std::strerror(errno));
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

}  // namespace polygemm::inline files
