// Applies the epilogue, real or complex, to a few adjacent sums in a row of D, and stores the
// results.
#pragma once

#include <cstdint>

#include "core/steps/emulation/numbers.hpp"
#include "core/steps/portable/complex_result.hpp"
#include "core/steps/portable/epilogue.hpp"

namespace polygemm::core {

/// The sums of `count` adjacent real columns of D. The first column is a multiple of `count`.
struct Neighbours {
  static constexpr int count = 4;
  static constexpr unsigned all = (1U << count) - 1;
  double sums[count];
};

/// Numbers the groups of `Neighbours` in a block of D, so that each can be an item of a sweep.
class BlockNeighbours {
 public:
  /// Each column of `block` stands for `width` real columns of D.
  explicit BlockNeighbours(const ConstMatrix& block, int width = 1)
      : places_(block.batch, block.rows, ceil_div(width * block.cols, Neighbours::count)) {}

  [[nodiscard]] POLYGEMM_HD std::int64_t count() const { return places_.count(); }
  [[nodiscard]] POLYGEMM_HD Position at(std::int64_t index) const {
    const Position place = places_.at(index);
    return {place.batch, place.row, place.col * Neighbours::count};
  }

 private:
  Places places_;
};

/// A bit for each of the `Neighbours` from `col` on that lies inside a row of `cols` columns.
POLYGEMM_HD unsigned neighbours_inside(std::int64_t col, std::int64_t cols) {
  return (1U << lesser(cols - col, Neighbours::count)) - 1;
}

class NeighboursEpilogue {
 public:
  POLYGEMM_HD explicit NeighboursEpilogue(const Epilogue& epilogue) : epilogue_(epilogue) {}

  /// Stores the elements whose bit is set in `wanted`. A complex number needs both of its bits.
  POLYGEMM_HD void finish(Position first, const Neighbours& neighbours, unsigned wanted) const {
    const Matrix& d = epilogue_.d;
    const Element element = component_of(d.element);
    const bool is_usual = wanted == Neighbours::all && d.col_stride == 1 &&
                          (!reads_c() || epilogue_.c.element == d.element);
    if (is_usual && element == Element::f64) return finish_as<Element::f64>(first, neighbours);
    if (is_usual && element == Element::f32) return finish_as<Element::f32>(first, neighbours);
    if (is_usual && element == Element::bf16) return finish_as<Element::bf16>(first, neighbours);
    POLYGEMM_ROLLED
    for (int i = 0; i < Neighbours::count; ++i) {
      if ((wanted >> i & 1) == 0) continue;
      // Both parts of a complex number are computed before either is stored, since C may be D.
      const Position at{first.batch, first.row, first.col + i};
      const double* const sums = neighbours.sums;
      const Pair pair = i < 2 ? Pair{sums[0], sums[1]} : Pair{sums[2], sums[3]};
      if (!is_complex(d.element)) {
        store(d, at, real_result(at, i % 2 == 0 ? pair.first : pair.second, any_c(at)));
      } else if (i % 2 == 0) {
        const Pair result =
            complex_result(pair, {any_c(at), any_c({at.batch, at.row, at.col + 1})});
        const std::int64_t offset = real_offset(d, at);
        store_code(d.data, size_bytes(element), offset, detail::encode(element, result.first));
        store_code(d.data, size_bytes(element), offset + 1, detail::encode(element, result.second));
      }
    }
  }

 private:
  struct Pair {
    double first;
    double second;
  };

  [[nodiscard]] POLYGEMM_HD bool reads_c() const {
    return epilogue_.beta != 0 || epilogue_.beta_imaginary != 0;
  }

  /// The offset of `at`, counted in real components.
  static POLYGEMM_HD std::int64_t real_offset(const ConstMatrix& matrix, Position at) {
    if (!is_complex(matrix.element)) return offset_of(matrix, at);
    return 2 * offset_of(matrix, {at.batch, at.row, at.col >> 1}) + (at.col & 1);
  }

  [[nodiscard]] POLYGEMM_HD double any_c(Position at) const {
    if (!reads_c()) return 0;
    const Element element = component_of(epilogue_.c.element);
    return detail::decode(
        element, load_code(epilogue_.c.data, size_bytes(element), real_offset(epilogue_.c, at)));
  }

  [[nodiscard]] POLYGEMM_HD bool has_scales() const {
    return epilogue_.a_scales.data != nullptr || epilogue_.b_scales.data != nullptr;
  }

  [[nodiscard]] POLYGEMM_HD double unscaled_result(double sum, double c) const {
    return canonical(fma(epilogue_.beta, c, epilogue_.alpha * sum));
  }

  [[nodiscard]] POLYGEMM_HD double real_result(Position at, double sum, double c) const {
    if (has_scales()) {
      sum *= static_cast<double>(scale_of(epilogue_.a_scales, at.batch, at.row)) *
             scale_of(epilogue_.b_scales, at.batch, at.col);
    }
    return unscaled_result(sum, c);
  }

  [[nodiscard]] POLYGEMM_HD Pair complex_result(Pair sum, Pair c) const {
    const Complex result =
        core::complex_result({epilogue_.alpha, epilogue_.alpha_imaginary}, {sum.first, sum.second},
                             {epilogue_.beta, epilogue_.beta_imaginary}, {c.first, c.second});
    return {canonical(result.real), canonical(result.imaginary)};
  }

  template <Element E>
  POLYGEMM_HD void finish_as(Position first, const Neighbours& neighbours) const {
    using Code = CodeOfSize<size_bytes(E)>;
    struct alignas(lesser<int>(sizeof(Code) * Neighbours::count, chunk_bytes)) Codes {
      Code items[Neighbours::count];
    };
    Codes codes{};
    if (reads_c()) {
      const ConstMatrix& c = epilogue_.c;
      const Code* const from = static_cast<const Code*>(c.data) + real_offset(c, first);
      if (c.col_stride == 1 && reinterpret_cast<std::uintptr_t>(from) % alignof(Codes) == 0) {
        codes = load_global<Codes>(from, 0);
      } else {
        const std::int64_t to_odd = is_complex(c.element) ? 1 : c.col_stride;
        POLYGEMM_UNROLLED
        for (int i = 0; i < Neighbours::count; ++i)
          codes.items[i] = load_global<Code>(from, i / 2 * 2 * c.col_stride + i % 2 * to_odd);
      }
    }
    const auto finish_pairs = [&](const auto& result_of) {
      POLYGEMM_UNROLLED
      for (int i = 0; i < Neighbours::count; i += 2) {
        const Pair result = result_of(
            i, Pair{neighbours.sums[i], neighbours.sums[i + 1]},
            Pair{detail::decode(E, codes.items[i]), detail::decode(E, codes.items[i + 1])});
        codes.items[i] = static_cast<Code>(detail::encode(E, result.first));
        codes.items[i + 1] = static_cast<Code>(detail::encode(E, result.second));
      }
    };
    if (is_complex(epilogue_.d.element)) {
      finish_pairs([&](int /*i*/, Pair sum, Pair c) { return complex_result(sum, c); });
    } else if (!has_scales()) {
      finish_pairs([&](int /*i*/, Pair sum, Pair c) {
        return Pair{unscaled_result(sum.first, c.first), unscaled_result(sum.second, c.second)};
      });
    } else {
      finish_pairs([&](int i, Pair sum, Pair c) {
        return Pair{real_result({first.batch, first.row, first.col + i}, sum.first, c.first),
                    real_result({first.batch, first.row, first.col + i + 1}, sum.second, c.second)};
      });
    }
    Code* const to = static_cast<Code*>(epilogue_.d.data) + real_offset(epilogue_.d, first);
    if (reinterpret_cast<std::uintptr_t>(to) % alignof(Codes) == 0)
      return store_global(to, 0, codes);
    POLYGEMM_UNROLLED
    for (int i = 0; i < Neighbours::count; ++i) store_global(to, i, codes.items[i]);
  }

  const Epilogue& epilogue_;
};

}  // namespace polygemm::core
