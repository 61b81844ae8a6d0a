// The zip container, with the 64-bit extensions that NumPy always uses.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "interop/files/file.hpp"

namespace polygemm::cli {

struct ZipEntry {
  std::string name;
  std::uint64_t flags;
  std::uint64_t method;
  std::uint64_t checksum;
  std::uint64_t stored_bytes;
  std::uint64_t bytes;
  std::uint64_t header_offset;
};

std::vector<ZipEntry> read_zip_directory(InputFile& file);

/// An entry's content. Constructing it reads all of that once, in little memory, and fails unless
/// the size and the checksum are right. So no memory is taken for a size that is only claimed.
class ZipMember final : public Input {
 public:
  ZipMember(InputFile& file, const ZipEntry& entry, std::string label);
  ~ZipMember() override;

  void fill(std::uint64_t offset, std::span<std::byte> bytes, std::string_view what) override;

 private:
  class Inflater;

  InputFile& file_;
  std::uint64_t data_offset_ = 0;
  std::unique_ptr<Inflater> inflater_;  ///< Null if the entry is stored as it is.
};

}  // namespace polygemm::cli
