// Matrices as scientific codes have them. Normal random numbers flatter an emulation.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "verify/test_matrix.hpp"

namespace polygemm::test {

struct MatrixFamily {
  std::string name;
  verify::TestMatrix::Values a;
  verify::TestMatrix::Values b;
};

/// Normal numbers that depend only on the seed and the place.
verify::TestMatrix::Values normal_numbers(std::uint64_t seed);

/// Pairs of square matrices of `side` cubed rows.
std::vector<MatrixFamily> matrix_families(std::int64_t side, std::uint64_t seed);

}  // namespace polygemm::test
