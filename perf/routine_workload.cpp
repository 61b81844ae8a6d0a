#include "perf/routine_workload.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <memory>
#include <regex>
#include <stdexcept>
#include <utility>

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

/// A column-major matrix on the host, whose columns may lie anywhere.
class HostMatrix {
 public:
  HostMatrix(const ConstMatrix& layout, const RoutineWorkload::Drawing& drawing)
      : layout_(layout), drawing_(&drawing) {}
  HostMatrix(const verify::Machine& machine, const ConstMatrix& on_device)
      : layout_(on_device),
        bytes_(std::make_unique_for_overwrite<std::byte[]>(span_bytes(on_device))) {
    // Threads touch the pages sooner than the copy would.
    constexpr std::int64_t piece = 1 << 22;
    const std::int64_t bytes = span_bytes(on_device);
    core::parallel_for({}, (bytes + piece - 1) / piece, [&](std::int64_t index) {
      std::fill_n(bytes_.get() + index * piece, std::min(piece, bytes - index * piece),
                  std::byte{});
    });
    machine.copy(bytes_.get(), on_device.data, bytes);
  }

  enum class Shape : std::uint8_t { whole, triangle, unit_triangle, strict_triangle };

  /// op(this) x, where a shape other than the whole keeps one triangle.
  [[nodiscard]] Column times(const Column& x, Transpose transpose, Shape shape = Shape::whole,
                             Triangle triangle = Triangle::lower) const {
    constexpr std::int64_t piece = 512;
    const bool is_plain = transpose == Transpose::none;
    Column y(is_plain ? layout_.rows : layout_.cols);
    // By Kahan's method. A plain sum along a wide B would err more than the routine may.
    Column lost(y.size());
    const auto add = [&](std::int64_t row, std::int64_t col) {
      if (shape != Shape::whole && (triangle == Triangle::lower ? row < col : row > col)) return;
      const Number number = entry_of(shape, row, col);
      const auto [own, other] = is_plain ? std::pair{row, col} : std::pair{col, row};
      const Number term =
          (transpose == Transpose::adjoint ? std::conj(number) : number) * x[other] + lost[own];
      const Number before = std::exchange(y[own], y[own] + term);
      lost[own] = term - (y[own] - before);
    };
    core::parallel_for({}, (std::ssize(y) + piece - 1) / piece, [&](std::int64_t index) {
      const std::pair own{index * piece, std::min((index + 1) * piece, std::ssize(y))};
      const std::pair all{std::int64_t{0}, std::ssize(x)};
      const auto [rows, cols] = is_plain ? std::pair{own, all} : std::pair{all, own};
      for (std::int64_t col = cols.first; col < cols.second; ++col) {
        for (std::int64_t row = rows.first; row < rows.second; ++row) add(row, col);
      }
    });
    return y;
  }

 private:
  [[nodiscard]] Number entry_of(Shape shape, std::int64_t row, std::int64_t col) const {
    if (row != col || shape <= Shape::triangle) return at(row, col);
    return shape == Shape::unit_triangle ? 1 : 0;
  }

  [[nodiscard]] Number at(std::int64_t row, std::int64_t col) const {
    const int bytes = size_bytes(layout_.element);
    const std::byte* const place = drawing_ == nullptr
                                       ? bytes_.get() + (row + col * layout_.col_stride) * bytes
                                   : row == col && !drawing_->diagonal.empty()
                                       ? &drawing_->diagonal[row * bytes]
                                       : &drawing_->pool[(drawing_->starts[col] + row) * bytes];
    const auto number_of = [&](const auto* parts) {
      return Number{parts[0], is_complex(layout_.element) ? parts[1] : 0};
    };
    return component_of(layout_.element) == Element::f64
               ? number_of(reinterpret_cast<const double*>(place))
               : number_of(reinterpret_cast<const float*>(place));
  }

  ConstMatrix layout_;
  const RoutineWorkload::Drawing* drawing_ = nullptr;
  std::unique_ptr<std::byte[]> bytes_;
};

std::vector<std::byte> normal_numbers(std::mt19937_64& engine, Element element, std::int64_t count,
                                      double mean, double deviation, bool are_real) {
  constexpr std::int64_t piece = 1 << 14;
  const std::int64_t parts = is_complex(element) ? 2 : 1;
  std::vector<std::byte> bytes(count * size_bytes(element));
  const std::uint64_t seed = engine();
  core::parallel_for({}, (count * parts + piece - 1) / piece, [&](std::int64_t first) {
    std::mt19937_64 own(seed + first);
    std::normal_distribution normal(0.0, deviation);
    for (std::int64_t index = first * piece; index < std::min((first + 1) * piece, count * parts);
         ++index) {
      const double number = index % parts == 0 ? mean + normal(own) : are_real ? 0 : normal(own);
      if (component_of(element) == Element::f64) {
        reinterpret_cast<double*>(bytes.data())[index] = number;
      } else {
        reinterpret_cast<float*>(bytes.data())[index] = static_cast<float>(number);
      }
    }
  });
  return bytes;
}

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
  const bool has_b =
      own.routine > Routine::herk && own.routine != Routine::potrf && own.routine != Routine::getrf;
  const bool has_c = own.routine <= Routine::hemm || own.routine >= Routine::posv_mixed;
  std::mt19937_64 engine(seed);
  for (std::size_t index = 0; index < layouts.size(); ++index) {
    Stored& stored = stored_.at(index);
    const ConstMatrix& matrix = stored.matrix = layouts.at(index);
    if (!std::array{true, has_b, has_c}.at(index)) continue;
    const bool is_square = index == (updates ? 2U : 0U);
    // The diagonal is then near one, as a unit diagonal is.
    const double deviation = is_square && is_dominant ? 0.25 / std::sqrt(own.n) : 1;
    const std::int64_t gap = std::min<std::int64_t>(matrix.rows, 251);
    Drawing& drawing = stored.drawing;
    drawing.pool =
        normal_numbers(engine, own.element, matrix.cols * gap + matrix.rows, 0, deviation, false);
    for (std::int64_t col = 0; col < matrix.cols; ++col) drawing.starts.push_back(col * gap);
    std::ranges::shuffle(drawing.starts, engine);
    if (is_square && !has_pivots(own.routine))
      drawing.diagonal = normal_numbers(engine, own.element, own.n, is_dominant ? 1 : 0, deviation,
                                        !is_triangular);
    stored.is_written = index == 2 || (index == 1 ? own.routine >= Routine::trmm && !has_c
                                                  : own.routine > Routine::trsm);
    stored.current = machine.allocate(span_bytes(matrix));
    stored.matrix.data = stored.current.get();
    fill(stored);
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

void RoutineWorkload::fill(Stored& stored) const {
  const auto& [pool, starts, diagonal] = stored.drawing;
  const int bytes = size_bytes(stored.matrix.element);
  const std::int64_t column_bytes = stored.matrix.rows * bytes;
  const verify::Memory source = machine_.allocate(pool.size() + diagonal.size());
  machine_.copy(source.get(), pool.data(), pool.size());
  machine_.copy(source.get() + pool.size(), diagonal.data(), diagonal.size());
  for (std::int64_t col = 0; col < stored.matrix.cols; ++col) {
    std::byte* const column = stored.current.get() + col * column_bytes;
    machine_.start_copy(column, source.get() + starts[col] * bytes, column_bytes);
    if (!diagonal.empty())
      machine_.start_copy(column + col * bytes, source.get() + pool.size() + col * bytes, bytes);
  }
  machine_.wait();
  if (!stored.is_written) return;
  stored.original = machine_.allocate(span_bytes(stored.matrix));
  machine_.copy(stored.original.get(), stored.current.get(), span_bytes(stored.matrix));
}

double RoutineWorkload::time(const std::function<void()>& run, int calls) const {
  for (const Stored& stored : stored_) {
    if (stored.is_written)
      machine_.copy(stored.current.get(), stored.original.get(), span_bytes(stored.matrix));
  }
  return machine_.time([&] {
    for (int call = 0; call < calls; ++call) run();
  }) / calls;
}

double RoutineWorkload::error_share() const {
  std::vector<HostMatrix> before;
  std::vector<HostMatrix> after;
  for (const Stored& stored : stored_) {
    before.emplace_back(stored.matrix, stored.drawing);
    const bool is_checked = stored.is_written && (&stored != stored_.data() || !stored_[1].current);
    after.push_back(is_checked ? HostMatrix(machine_, stored.matrix)
                               : HostMatrix(stored.matrix, stored.drawing));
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
