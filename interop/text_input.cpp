#include "interop/text_input.hpp"

#ifdef POLYGEMM_HAS_ZLIB
#include <zlib.h>
#endif

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <utility>

#include "core/base/text.hpp"

namespace polygemm::interop {

#ifdef POLYGEMM_HAS_ZLIB

// zlib passes on a file that is not compressed as it is.
TextInput::TextInput(std::string path) : path_(std::move(path)) {
  gzFile file = gzopen(path_.c_str(), "rb");
  if (file == nullptr)
    core::throw_invalid_argument("cannot open '", path_, "': ", std::strerror(errno));
  file_ = std::shared_ptr<gzFile_s>(file, gzclose);
}

std::string_view TextInput::next() {
  auto* const file = static_cast<gzFile>(file_.get());
  const int count = gzread(file, piece_.data(), static_cast<unsigned>(piece_.size()));
  int status = Z_OK;
  gzerror(file, &status);
  if (status == Z_ERRNO)
    core::throw_invalid_argument("cannot read '", path_, "': ", std::strerror(errno));
  if (status != Z_OK)
    core::throw_invalid_argument("'", path_, "' is a gzip file that is cut short or damaged");
  return {piece_.data(), static_cast<std::size_t>(count)};
}

#else

TextInput::TextInput(std::string path) : path_(std::move(path)) {
  std::FILE* const file = std::fopen(path_.c_str(), "rb");
  if (file == nullptr)
    core::throw_invalid_argument("cannot open '", path_, "': ", std::strerror(errno));
  file_ = std::shared_ptr<std::FILE>(file, [](std::FILE* open) { std::fclose(open); });
  constexpr int first_byte_of_gzip = 0x1f;
  if (std::ungetc(std::fgetc(file), file) == first_byte_of_gzip) {
    core::throw_invalid_argument(
        "'", path_,
        "' is compressed, and this polygemm was built without zlib; unpack it with gunzip");
  }
}

std::string_view TextInput::next() {
  auto* const file = static_cast<std::FILE*>(file_.get());
  const std::size_t count = std::fread(piece_.data(), 1, piece_.size(), file);
  if (std::ferror(file) != 0)
    core::throw_invalid_argument("cannot read '", path_, "': ", std::strerror(errno));
  return {piece_.data(), count};
}

#endif

}  // namespace polygemm::interop
