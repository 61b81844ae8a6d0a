#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace polygemm {

struct DenseMatrix {
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  bool is_complex = false;
  std::vector<double> values;  ///< Row by row. A complex number takes two.
};

/// Reads any kind of Matrix Market matrix. What a symmetry implies is filled in, a pattern's
/// entries are ones, and repeated entries add up. An error names the line. The file may be
/// compressed with gzip, if the library was built with zlib.
DenseMatrix read_matrix_market(const std::string& path);

}  // namespace polygemm
