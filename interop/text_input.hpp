// A file's text, piece by piece. With zlib, the file may be compressed with gzip.
#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace polygemm::interop {

class TextInput {
 public:
  explicit TextInput(std::string path);

  /// Valid until the next call, and empty at the end. Throws if the file is damaged.
  std::string_view next();

 private:
  std::string path_;
  std::shared_ptr<void> file_;  ///< Of zlib, or else of the C library.
  std::string piece_ = std::string(1 << 16, '\0');
};

}  // namespace polygemm::interop
