#include "cli/files/operand.hpp"

#include <algorithm>
#include <span>

#include "cli/files/checkpoint.hpp"
#include "cli/files/npy.hpp"
#include "cli/files/sheet.hpp"
#include "polygemm/matrix_market.hpp"

namespace polygemm::cli {

StoredOperand read_operand(const std::string& source, bool may_lack_scales) {
  const std::string spelling = in_small_letters(source);
  for (const std::string extension : {".safetensors", ".index.json"}) {
    const std::size_t named = (spelling + ":").find(extension + ":");
    if (named == std::string::npos) continue;
    const std::size_t end = named + extension.size();
    return read_checkpoint(source.substr(0, end), source.substr(std::min(end + 1, source.size())),
                           may_lack_scales);
  }
  if (spelling.ends_with(".mtx")) {
    const DenseMatrix matrix = read_matrix_market(source);
    const auto bytes = std::as_bytes(std::span(matrix.values));
    return {{matrix.is_complex ? Element::c64 : Element::f64,
             {matrix.rows, matrix.cols},
             false,
             {bytes.begin(), bytes.end()}}};
  }
  InputFile file(source);
  StoredOperand operand{read_npy(file)};
  operand.is_vector = operand.values.shape.size() == 1;
  if (operand.is_vector) operand.values.shape.insert(operand.values.shape.begin(), 1);
  require_matrix(operand.values, source);
  return operand;
}

}  // namespace polygemm::cli
