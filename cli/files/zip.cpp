// The offsets of fields are those of PKWARE's APPNOTE, section 4.3.
#include "cli/files/zip.hpp"

#include <zlib.h>

#include <algorithm>
#include <utility>

#include "interop/files/bad_input.hpp"

namespace polygemm::cli {
namespace {

constexpr std::uint64_t zip_piece_bytes = 1 << 20;

/// Little-endian fields of a record in memory.
struct ZipRecord {
  const std::string& path;
  std::string_view bytes;

  [[noreturn]] void fail() const { bad_input("'{}' is a zip file with a damaged directory", path); }

  [[nodiscard]] ZipRecord part(std::uint64_t offset, std::uint64_t count) const {
    if (offset > bytes.size() || count > bytes.size() - offset) fail();
    return {path, bytes.substr(offset, count)};
  }

  [[nodiscard]] std::uint64_t number(std::uint64_t offset, std::uint64_t count) const {
    const std::string_view digits = part(offset, count).bytes;
    std::uint64_t value = 0;
    while (count > 0) value = value << 8 | static_cast<unsigned char>(digits[--count]);
    return value;
  }
};

std::string read_directory_bytes(InputFile& file) {
  constexpr std::uint64_t end_bytes = 22;
  constexpr std::uint64_t locator_bytes = 20;
  constexpr std::uint64_t longest_comment_bytes = 0xffff;
  constexpr std::uint64_t most_directory_bytes = 16 << 20;
  const std::uint64_t count =
      std::min(file.size(), locator_bytes + end_bytes + longest_comment_bytes);
  const std::string tail = file.read_text(file.size() - count, count, "the directory");
  const std::size_t end =
      count < end_bytes ? std::string::npos : tail.rfind("PK\5\6", count - end_bytes);
  if (end == std::string::npos)
    bad_input("'{}' is not a .npz file, or is cut short: it lacks a zip directory", file.path());
  const ZipRecord record{file.path(), tail};
  std::uint64_t bytes = record.number(end + 12, 4);
  std::uint64_t offset = record.number(end + 16, 4);
  if (end >= locator_bytes && tail.compare(end - locator_bytes, 4, "PK\6\7") == 0) {
    const std::string wide =
        file.read_text(record.number(end - locator_bytes + 8, 8), 56, "the directory");
    if (!wide.starts_with("PK\6\6")) record.fail();
    bytes = ZipRecord{file.path(), wide}.number(40, 8);
    offset = ZipRecord{file.path(), wide}.number(48, 8);
  }
  if (bytes > most_directory_bytes)
    bad_input("'{}' claims a directory of {} bytes, over the limit of 16 MiB", file.path(), bytes);
  return file.read_text(offset, bytes, "the directory");
}

/// A field of 32 bits that is all ones has its value among the extra fields.
void widen_fields(ZipEntry& entry, const ZipRecord& extras) {
  for (std::uint64_t next = 0; next + 4 <= extras.bytes.size();) {
    const ZipRecord extra = extras.part(next + 4, extras.number(next + 2, 2));
    const bool is_zip64 = extras.number(next, 2) == 1;
    next += 4 + extra.bytes.size();
    std::uint64_t place = 0;
    for (std::uint64_t* field : {&entry.bytes, &entry.stored_bytes, &entry.header_offset}) {
      if (is_zip64 && *field == UINT32_MAX)
        *field = extra.number(std::exchange(place, place + 8), 8);
    }
  }
}

}  // namespace

std::vector<ZipEntry> read_zip_directory(InputFile& file) {
  constexpr std::uint64_t fixed_bytes = 46;
  const std::string directory = read_directory_bytes(file);
  std::vector<ZipEntry> entries;
  for (ZipRecord rest{file.path(), directory}; !rest.bytes.empty();) {
    if (!rest.bytes.starts_with("PK\1\2")) rest.fail();
    const std::uint64_t name_bytes = rest.number(28, 2);
    const std::uint64_t extra_bytes = rest.number(30, 2);
    entries.push_back({.name = std::string(rest.part(fixed_bytes, name_bytes).bytes),
                       .flags = rest.number(8, 2),
                       .method = rest.number(10, 2),
                       .checksum = rest.number(16, 4),
                       .stored_bytes = rest.number(20, 4),
                       .bytes = rest.number(24, 4),
                       .header_offset = rest.number(42, 4)});
    widen_fields(entries.back(), rest.part(fixed_bytes + name_bytes, extra_bytes));
    const std::uint64_t length = fixed_bytes + name_bytes + extra_bytes + rest.number(32, 2);
    rest.bytes.remove_prefix(rest.part(0, length).bytes.size());
  }
  return entries;
}

/// Deflated data can be read only in order, so going back means starting again.
class ZipMember::Inflater {
 public:
  Inflater(InputFile& file, std::uint64_t offset, std::uint64_t count)
      : file_(file), offset_(offset), count_(count) {
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  ~Inflater() { inflateEnd(&stream_); }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;

  /// Returns whether the data held that much.
  bool fill(std::uint64_t offset, std::span<std::byte> bytes) {
    if (offset < stream_.total_out) {
      inflateReset(&stream_);
      stream_.avail_in = 0;
    }
    while (stream_.total_out < offset) {
      std::vector<std::byte> skipped(std::min(zip_piece_bytes, offset - stream_.total_out));
      if (!fill_next(skipped)) return false;
    }
    return fill_next(bytes);
  }

 private:
  bool fill_next(std::span<std::byte> bytes) {
    while (!bytes.empty()) {
      if (stream_.avail_in == 0) {
        piece_ = file_.read_bytes(offset_ + stream_.total_in,
                                  std::min(zip_piece_bytes, count_ - stream_.total_in), "an array");
        stream_.next_in = reinterpret_cast<Bytef*>(piece_.data());
        stream_.avail_in = static_cast<uInt>(piece_.size());
      }
      const std::uint64_t wanted = std::min(zip_piece_bytes, bytes.size());
      stream_.next_out = reinterpret_cast<Bytef*>(bytes.data());
      stream_.avail_out = static_cast<uInt>(wanted);
      const int status = inflate(&stream_, Z_NO_FLUSH);
      bytes = bytes.subspan(wanted - stream_.avail_out);
      if (status != Z_OK) return status == Z_STREAM_END && bytes.empty();
    }
    return true;
  }

  InputFile& file_;
  std::uint64_t offset_;
  std::uint64_t count_;
  std::vector<std::byte> piece_;
  z_stream stream_{};
};

ZipMember::ZipMember(InputFile& file, const ZipEntry& entry, std::string label)
    : Input(std::move(label), entry.bytes), file_(file) {
  constexpr std::uint64_t fixed_bytes = 30;
  const bool is_encrypted = (entry.flags & 1) != 0;
  if (is_encrypted || (entry.method != 0 && entry.method != Z_DEFLATED)) {
    bad_input("'{}' is {}; save it with numpy.savez or savez_compressed", path(),
              is_encrypted ? "encrypted" : "compressed by a method other than deflate");
  }
  const std::string header = file.read_text(entry.header_offset, fixed_bytes, "an array's header");
  const ZipRecord record{file.path(), header};
  if (!header.starts_with("PK\3\4")) record.fail();
  data_offset_ = entry.header_offset + fixed_bytes + record.number(26, 2) + record.number(28, 2);
  file.require(data_offset_, entry.stored_bytes, entry.name);
  if (entry.method == Z_DEFLATED) {
    inflater_ = std::make_unique<Inflater>(file, data_offset_, entry.stored_bytes);
  } else if (entry.stored_bytes != entry.bytes) {
    record.fail();
  }
  uLong checksum = 0;
  for (std::uint64_t done = 0; done < size(); done += zip_piece_bytes) {
    const std::vector<std::byte> piece =
        read_bytes(done, std::min(zip_piece_bytes, size() - done), "the array");
    checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(piece.data()), piece.size());
  }
  if (checksum != entry.checksum) bad_input("'{}' is damaged: its checksum is wrong", path());
}

ZipMember::~ZipMember() = default;

void ZipMember::fill(std::uint64_t offset, std::span<std::byte> bytes, std::string_view what) {
  if (!inflater_) return file_.fill(data_offset_ + offset, bytes, what);
  if (!inflater_->fill(offset, bytes))
    bad_input("'{}' is cut short or damaged: it does not unpack to its {} bytes", path(), size());
}

}  // namespace polygemm::cli
