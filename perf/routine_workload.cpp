#include "perf/routine_workload.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <memory>
#include <regex>
#include <stdexcept>

#include "core/base/text.hpp"
#include "core/base/threads.hpp"

namespace polygemm::perf {
namespace {

using Number = std::complex<double>;
using Column = std::vector<Number>;

bool is_update(Routine routine) { return routine <= Routine::her2k; }
bool is_hermitian(Routine routine) {
  return routine != Routine::syrk && routine != Routine::syr2k && routine != Routine::symm;
}
bool has_pivots(Routine routine) {
  return routine == Routine::getrf || routine == Routine::gesv || routine == Routine::gesv_mixed;
}

RoutineCase drawn_case(Routine routine, std::mt19937_64& engine) {
  const auto side = [&] {
    return std::llround(std::exp2(std::uniform_real_distribution(6.0, 13.0)(engine)));
  };
  const bool needs_complex =
      routine == Routine::herk || routine == Routine::her2k || routine == Routine::hemm;
  constexpr std::array elements{Element::c64, Element::c32, Element::f64, Element::f32};
  RoutineCase own{routine, elements.at(engine() % (needs_complex ? 2 : 4)), side(), side()};
  own.triangle = static_cast<Triangle>(engine() % 2);
  if (routine > Routine::trsm) return own;
  if (!is_update(routine)) own.side = static_cast<Side>(engine() % 2);
  if (routine >= Routine::trmm) {
    own.transpose = static_cast<Transpose>(engine() % (is_complex(own.element) ? 3 : 2));
    own.diagonal = static_cast<Diagonal>(engine() % 2);
    return own;
  }
  if (is_update(routine) && engine() % 2 == 0)
    own.transpose = needs_complex ? Transpose::adjoint : Transpose::transpose;
  own.beta = static_cast<double>(engine() % 2);
  return own;
}

/// A column-major matrix on the host.
class HostMatrix {
 public:
  explicit HostMatrix(const ConstMatrix& layout)
      : layout_(layout), bytes_(std::make_unique_for_overwrite<std::byte[]>(span_bytes(layout))) {}
  HostMatrix(const verify::Machine& machine, const ConstMatrix& layout, const std::byte* from)
      : HostMatrix(layout) {
    machine.copy(bytes_.get(), from, span_bytes(layout));
  }

  [[nodiscard]] const std::byte* data() const { return bytes_.get(); }

  void set(std::int64_t row, std::int64_t col, Number number) {
    with_parts(row, col, [&](auto* parts) {
      parts[0] = number.real();
      if (is_complex(layout_.element)) parts[1] = number.imag();
    });
  }

  enum class Shape : std::uint8_t { whole, triangle, unit_triangle, strict_triangle };

  /// op(this) x, where a shape other than the whole keeps one triangle.
  [[nodiscard]] Column times(const Column& x, Transpose transpose, Shape shape = Shape::whole,
                             Triangle triangle = Triangle::lower) const {
    constexpr std::int64_t piece = 512;
    const bool is_plain = transpose == Transpose::none;
    Column y(is_plain ? layout_.rows : layout_.cols);
    core::parallel_for({}, (std::ssize(y) + piece - 1) / piece, [&](std::int64_t index) {
      const std::int64_t end = std::min((index + 1) * piece, std::ssize(y));
      for (std::int64_t col = is_plain ? 0 : index * piece; col < (is_plain ? layout_.cols : end);
           ++col) {
        for (std::int64_t row = is_plain ? index * piece : 0; row < (is_plain ? end : layout_.rows);
             ++row) {
          if (shape != Shape::whole && (triangle == Triangle::lower ? row < col : row > col))
            continue;
          Number number = at(row, col);
          if (row == col && shape > Shape::triangle) number = shape == Shape::unit_triangle ? 1 : 0;
          y[is_plain ? row : col] +=
              (transpose == Transpose::adjoint ? std::conj(number) : number) *
              x[is_plain ? col : row];
        }
      }
    });
    return y;
  }

 private:
  template <class Body>
  void with_parts(std::int64_t row, std::int64_t col, const Body& body) const {
    std::byte* const place =
        bytes_.get() + (row + col * layout_.col_stride) * size_bytes(layout_.element);
    component_of(layout_.element) == Element::f64 ? body(reinterpret_cast<double*>(place))
                                                  : body(reinterpret_cast<float*>(place));
  }
  [[nodiscard]] Number at(std::int64_t row, std::int64_t col) const {
    Number number;
    with_parts(row, col, [&](auto* parts) {
      number = {parts[0], is_complex(layout_.element) ? parts[1] : 0};
    });
    return number;
  }

  ConstMatrix layout_;
  std::unique_ptr<std::byte[]> bytes_;
};

Column plus(Column x, const Column& y, double factor = 1) {
  for (std::size_t index = 0; index < x.size(); ++index) x[index] += factor * y[index];
  return x;
}

double norm_of(const Column& x) {
  double squares = 0;
  for (const Number& number : x) squares += std::norm(number);
  return std::sqrt(squares);
}

/// The two sides of an equation that a right result satisfies, each applied to one vector.
struct Residual {
  const RoutineCall& call;
  const std::vector<HostMatrix>& before;
  const std::vector<HostMatrix>& after;
  const std::vector<std::int32_t>& pivots;

  using Shape = HostMatrix::Shape;
  static constexpr Transpose none = Transpose::none;

  [[nodiscard]] Transpose mirror() const {
    return is_hermitian(call.routine) ? Transpose::adjoint : Transpose::transpose;
  }
  [[nodiscard]] Column symmetric(const HostMatrix& matrix, const Column& x) const {
    return plus(matrix.times(x, none, Shape::triangle, call.triangle),
                matrix.times(x, mirror(), Shape::strict_triangle, call.triangle));
  }
  [[nodiscard]] Column square(const Column& x) const {
    if (has_pivots(call.routine)) return before[0].times(x, none);
    if (call.routine != Routine::trmm && call.routine != Routine::trsm)
      return symmetric(before[0], x);
    return before[0].times(x, call.transpose,
                           call.diagonal == Diagonal::unit ? Shape::unit_triangle : Shape::triangle,
                           call.triangle);
  }
  [[nodiscard]] Column beside_square(const HostMatrix& other, const Column& x) const {
    return call.side == Side::left ? square(other.times(x, none)) : other.times(square(x), none);
  }
  [[nodiscard]] Column outer(int first, int second, const Column& x) const {
    return before[first].times(before[second].times(x, call.transpose == none ? mirror() : none),
                               call.transpose);
  }

  [[nodiscard]] std::pair<Column, Column> sides(const Column& x) const {
    const Routine routine = call.routine;
    if (is_update(routine)) {
      const Column product =
          routine <= Routine::herk ? outer(0, 0, x) : plus(outer(0, 1, x), outer(1, 0, x));
      return {symmetric(after[2], x), plus(product, symmetric(before[2], x), call.beta.real)};
    }
    if (routine <= Routine::hemm)
      return {after[2].times(x, none),
              plus(beside_square(before[1], x), before[2].times(x, none), call.beta.real)};
    if (routine == Routine::trmm) return {after[1].times(x, none), beside_square(before[1], x)};
    if (routine == Routine::potrf) {
      const bool is_lower = call.triangle == Triangle::lower;
      const Column half =
          after[0].times(x, is_lower ? mirror() : none, Shape::triangle, call.triangle);
      return {after[0].times(half, is_lower ? none : mirror(), Shape::triangle, call.triangle),
              square(x)};
    }
    if (routine != Routine::getrf)
      return {beside_square(after[routine >= Routine::posv_mixed ? 2 : 1], x),
              before[1].times(x, none)};
    Column exchanged = square(x);
    for (std::size_t row = 0; row < pivots.size(); ++row)
      std::swap(exchanged[row], exchanged.at(pivots[row] - 1));
    return {after[0].times(after[0].times(x, none, Shape::triangle, Triangle::upper), none,
                           Shape::unit_triangle),
            exchanged};
  }
};

}  // namespace

std::string to_string(const RoutineCase& own) {
  return core::text(to_string(own.routine), ":", name(own.element), ":", own.n, "x", own.other, " ",
                    "LR"[static_cast<int>(own.side)], "LU"[static_cast<int>(own.triangle)],
                    "NTC"[static_cast<int>(own.transpose)], "NU"[static_cast<int>(own.diagonal)],
                    own.beta);
}

std::vector<RoutineCase> routine_cases(const std::string& spelling, std::mt19937_64& engine) {
  std::smatch parts;
  const bool matches = std::regex_match(
      spelling, parts,
      std::regex(R"((\w+):(?:([1-9]\d*)|([fc]32|[fc]64):([1-9]\d*)(?:x([1-9]\d*))?))"));
  for (int index = 0; matches && index <= static_cast<int>(Routine::gesv_mixed); ++index) {
    const auto routine = static_cast<Routine>(index);
    if (to_string(routine) != parts[1] || routine == Routine::potrs || routine == Routine::getrs)
      continue;
    if (!parts[2].matched)
      return {{routine, parse_format(parts[3].str()).element, std::stoll(parts[4]),
               parts[5].matched ? std::stoll(parts[5]) : 1}};
    std::vector<RoutineCase> cases(std::stoi(parts[2]));
    std::ranges::generate(cases, [&] { return drawn_case(routine, engine); });
    return cases;
  }
  throw std::invalid_argument(
      core::text("'", spelling, "' is no case; write one like syrk:f64:8192x8192 or syrk:100"));
}

RoutineWorkload::RoutineWorkload(const verify::Machine& machine, const RoutineCase& own,
                                 std::uint64_t seed)
    : machine_(machine), pivots_(machine.allocate(own.n * sizeof(std::int32_t))) {
  const auto layout = [&](std::int64_t rows, std::int64_t cols, bool turns) {
    return turns ? ConstMatrix{nullptr, own.element, cols, rows, 1, cols}
                 : ConstMatrix{nullptr, own.element, rows, cols, 1, rows};
  };
  const bool updates = is_update(own.routine);
  const ConstMatrix square = layout(own.n, own.n, false);
  const ConstMatrix oblong = layout(
      own.n, own.other, updates ? own.transpose != Transpose::none : own.side == Side::right);
  const std::array layouts{updates ? oblong : square, oblong, updates ? square : oblong};
  const bool is_triangular = own.routine == Routine::trmm || own.routine == Routine::trsm;
  const bool is_dominant = own.routine >= Routine::trmm && !has_pivots(own.routine);
  for (std::size_t index = 0; index < layouts.size(); ++index) {
    const ConstMatrix& matrix = layouts.at(index);
    const bool is_square = index == (updates ? 2 : 0);
    // The diagonal is then one, as a unit diagonal is.
    const double scale = is_square && is_dominant ? 0.25 / std::sqrt(own.n) : 1;
    HostMatrix host(matrix);
    core::parallel_for({}, matrix.cols, [&](std::int64_t col) {
      std::mt19937_64 engine(seed + 3 * col + index);
      std::normal_distribution normal(0.0, scale);
      for (std::int64_t row = 0; row < matrix.rows; ++row) {
        const bool is_real =
            !is_complex(own.element) || (is_square && row == col && !is_triangular);
        const Number number{normal(engine), is_real ? 0 : normal(engine)};
        host.set(row, col, is_square && is_dominant && row == col ? number + 1.0 : number);
      }
    });
    Stored& stored = stored_.at(index) = {matrix, machine.allocate(span_bytes(matrix)),
                                          machine.allocate(span_bytes(matrix))};
    machine.copy(stored.original.get(), host.data(), span_bytes(matrix));
    stored.matrix.data = stored.current.get();
  }
  call_ = {own.routine,
           own.side,
           own.triangle,
           own.transpose,
           own.diagonal,
           1,
           stored_[0].matrix,
           stored_[1].matrix,
           own.beta,
           stored_[2].matrix,
           reinterpret_cast<const std::int32_t*>(pivots_.get())};
}

double RoutineWorkload::time(const std::function<void()>& run, int calls) const {
  for (const Stored& stored : stored_)
    machine_.copy(stored.current.get(), stored.original.get(), span_bytes(stored.matrix));
  return machine_.time([&] {
    for (int call = 0; call < calls; ++call) run();
  }) / calls;
}

double RoutineWorkload::error_share() const {
  std::vector<HostMatrix> before;
  std::vector<HostMatrix> after;
  for (const Stored& stored : stored_) {
    before.emplace_back(machine_, stored.matrix, stored.original.get());
    after.emplace_back(machine_, stored.matrix, stored.current.get());
  }
  const bool is_square = is_update(call_.routine) || call_.routine == Routine::potrf ||
                         call_.routine == Routine::getrf;
  const std::int64_t n = is_update(call_.routine) ? call_.c.rows : call_.a.rows;
  std::vector<std::int32_t> pivots(n);
  if (has_pivots(call_.routine))
    machine_.copy(pivots.data(), pivots_.get(), n * sizeof(std::int32_t));
  std::mt19937_64 engine(n);
  std::normal_distribution normal;
  Column x(is_square ? n : call_.b.cols);
  std::ranges::generate(x, [&] { return normal(engine); });
  const auto [got, expected] = Residual{call_, before, after, pivots}.sides(x);
  // Errors add up like a random walk. With pivoting, the numbers in a factor or a solution also
  // grow.
  const auto terms = static_cast<double>(std::max({call_.a.rows, call_.a.cols, n}));
  const double growth =
      !has_pivots(call_.routine) ? 1
      : call_.routine == Routine::getrf
          ? std::sqrt(terms)
          : terms *
                norm_of(after[call_.routine == Routine::gesv ? 1 : 2].times(x, Transpose::none)) /
                norm_of(expected);
  const double roundoff = component_of(call_.a.element) == Element::f64 ? 0x1p-53 : 0x1p-24;
  return norm_of(plus(got, expected, -1)) /
         (norm_of(expected) * 4 * std::sqrt(terms) * growth * roundoff);
}

}  // namespace polygemm::perf
