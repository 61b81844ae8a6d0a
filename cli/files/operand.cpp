#include "cli/files/operand.hpp"

#include <span>

#include "cli/files/checkpoint.hpp"
#include "cli/files/npy.hpp"
#include "polygemm/matrix_market.hpp"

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
    const DenseMatrix matrix = read_matrix_market(source);
    const auto bytes = std::as_bytes(std::span(matrix.values));
    return {{matrix.is_complex ? Element::c64 : Element::f64,
             {matrix.rows, matrix.cols},
             false,
             {bytes.begin(), bytes.end()}}};
  }
  InputFile file(source);
  StoredOperand operand{read_npy(file, may_widen)};
  require_matrix(operand.values, source);
  return operand;
}

}  // namespace polygemm::cli
