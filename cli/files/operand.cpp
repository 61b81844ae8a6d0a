#include "cli/files/operand.hpp"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "cli/files/gzip.hpp"
#include "cli/files/npy.hpp"
#include "cli/files/npz.hpp"
#include "interop/files/checkpoint.hpp"
#include "interop/files/words.hpp"
#include "polygemm/matrix_market.hpp"

namespace polygemm::cli {
namespace {

/// Splits `path:name` after the extension, if the path has that. The name may be left out.
std::optional<std::pair<std::string, std::string>> path_and_name(const std::string& source,
                                                                 const std::string& extension) {
  const std::size_t start = (in_small_letters(source) + ":").find(extension + ":");
  if (start == std::string::npos) return std::nullopt;
  const std::size_t end = start + extension.size();
  return {{source.substr(0, end), source.substr(std::min(end + 1, source.size()))}};
}

StoredOperand operand_of_array(Tensor array, const std::string& source) {
  StoredOperand operand{std::move(array)};
  operand.is_vector = operand.values.shape.size() == 1;
  if (operand.is_vector) operand.values.shape.insert(operand.values.shape.begin(), 1);
  require_matrix(operand.values, source);
  return operand;
}

}  // namespace

StoredOperand read_operand(const std::string& source, bool may_lack_scales) {
  for (const char* extension : {".safetensors", ".index.json"}) {
    if (const auto parts = path_and_name(source, extension))
      return read_checkpoint(parts->first, parts->second, may_lack_scales);
  }
  if (const auto parts = path_and_name(source, ".npz"))
    return operand_of_array(read_npz(parts->first, parts->second, may_lack_scales), source);
  const std::string spelling = in_small_letters(source);
  if (spelling.ends_with(".mtx") || spelling.ends_with(".mtx.gz") || spelling.ends_with(".mm") ||
      spelling.ends_with(".mm.gz")) {
    const DenseMatrix matrix = read_matrix_market(source);
    const auto bytes = std::as_bytes(std::span(matrix.values));
    return {{matrix.is_complex ? Element::c64 : Element::f64,
             {matrix.rows, matrix.cols},
             false,
             {bytes.begin(), bytes.end()}}};
  }
  return operand_of_array(read_npy(*open_unpacked(source)), source);
}

}  // namespace polygemm::cli
