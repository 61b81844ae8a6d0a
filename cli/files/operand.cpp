#include "cli/files/operand.hpp"

#include "cli/files/checkpoint.hpp"
#include "cli/files/npy.hpp"

namespace polygemm::cli {

StoredOperand read_operand(const std::string& source, bool may_widen, bool may_lack_scales) {
  constexpr std::string_view extension = ".safetensors";
  const std::size_t named = source.find(fmt::format("{}:", extension));
  if (named != std::string::npos || source.ends_with(extension)) {
    const std::size_t end = named == std::string::npos ? source.size() : named + extension.size();
    InputFile file(source.substr(0, end));
    return read_checkpoint(file, end < source.size() ? source.substr(end + 1) : "",
                           may_lack_scales);
  }
  if (source.ends_with(".mtx")) {
    bad_input("'{}' is a Matrix Market file; this release reads .npy and .safetensors", source);
  }
  InputFile file(source);
  StoredOperand operand{read_npy(file, may_widen)};
  require_matrix(operand.values, source);
  return operand;
}

}  // namespace polygemm::cli
