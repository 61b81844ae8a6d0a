// The oracle's own reading of scaled operands, and of the documented rules for making them.
#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "polygemm/operand.hpp"

namespace polygemm::verify {

/// A number is the product of the three.
struct Factors {
  double element = 0;
  double block_scale = 1;
  double outer_scale = 1;  ///< Per tensor or per row.

  [[nodiscard]] double value() const { return element * block_scale * outer_scale; }
};

/// How many blocks of `extent` cover `length`.
std::int64_t block_count(std::int64_t length, std::int32_t extent);

/// `panel` has K along its rows.
Factors stored_factors(const Operand& panel, std::int64_t batch, std::int64_t row, std::int64_t k);

/// Whether a format can store a NaN or an infinity without spoiling another row.
bool can_report_non_finite(const Format& format);

/// What one matrix of a panel becomes in another format. Where the format cannot report a NaN or an
/// infinity, its element reads as NaN, as it must act in a product.
class ReferenceQuantizer {
 public:
  ReferenceQuantizer(const Operand& panel, std::int64_t batch, const Format& format,
                     const Rounding& rounding);

  Factors at(std::int64_t row, std::int64_t k);

 private:
  [[nodiscard]] double largest_in(const Block& block, std::int64_t row, std::int64_t k,
                                  bool only_finite) const;
  [[nodiscard]] double scale_of_block(double largest) const;

  Operand panel_;
  std::int64_t batch_;
  Format format_;
  Rounding rounding_;
  float gain_ = 1;
  float tensor_scale_ = 1;
  std::map<std::pair<std::int64_t, std::int64_t>, double> scales_;
};

}  // namespace polygemm::verify
