#include "cli/files/gzip.hpp"

#include <zlib.h>

#include <cerrno>
#include <cstring>
#include <utility>
#include <vector>

#include "interop/files/bad_input.hpp"

namespace polygemm::cli {
namespace {

using GzipHandle = std::unique_ptr<gzFile_s, decltype(&gzclose)>;

class GzipFile final : public Input {
 public:
  GzipFile(const std::string& file_path, std::uint64_t bytes, GzipHandle file)
      : Input(file_path, bytes), file_(std::move(file)) {}

  void fill(std::uint64_t offset, std::span<std::byte> bytes, std::string_view what) override {
    if (gzseek(file_.get(), static_cast<z_off_t>(offset), SEEK_SET) < 0 ||
        gzfread(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size())
      bad_input("cannot read {} of '{}': it does not unpack as it did before", what, path());
  }

 private:
  GzipHandle file_;
};

}  // namespace

std::unique_ptr<Input> open_unpacked(const std::string& path) {
  auto plain = std::make_unique<InputFile>(path);
  if (plain->size() < 2 || plain->read_text(0, 2, "the signature") != "\x1f\x8b") return plain;
  GzipHandle file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) bad_input("cannot read '{}': {}", path, std::strerror(errno));
  std::vector<std::byte> piece(1 << 20);
  std::uint64_t bytes = 0;
  while (const std::size_t count = gzfread(piece.data(), 1, piece.size(), file.get()))
    bytes += count;
  int status = Z_OK;
  gzerror(file.get(), &status);
  if (status != Z_OK) bad_input("'{}' is a gzip file that is cut short or damaged", path);
  return std::make_unique<GzipFile>(path, bytes, std::move(file));
}

}  // namespace polygemm::cli
