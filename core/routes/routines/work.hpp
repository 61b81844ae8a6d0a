// What the routines' algorithms are written against.
//
// An algorithm is ordinary code that hands products and steps to a `Work`. It is run once on the
// form of a call, where nothing is computed and a route is planned for each product, and then on
// each real call. So it may depend only on what a form keeps.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "core/routes/routines/blocks.hpp"
#include "core/steps/routine_steps.hpp"
#include "core/steps/strided_shape.hpp"

namespace polygemm::core {

/// C = alpha A B + beta C.
struct Update {
  Scalar alpha;
  Factor a;
  Factor b;
  Scalar beta;
  Matrix c;
  bool needs_only_lower = false;  ///< As in `Problem`.
  StoredHalf half{};  ///< So is this. A backend may have no kernel for it, so it must be a choice.
};

/// Tells apart the places where an algorithm has a choice.
struct Question {
  enum class Kind : std::uint8_t { update, double_update, symmetric, triangular };

  Kind kind;
  std::array<ConstMatrix, 2> matrices;
};

class Work {
 public:
  using Task = std::function<void()>;

  Work() = default;
  Work(const Work&) = delete;
  Work& operator=(const Work&) = delete;
  virtual ~Work() = default;

  virtual void multiply(const Update& update) = 0;
  virtual void run(const RoutineStep& step) = 0;

  /// Whether the options leave the arithmetic of a product open, so that a step may compute it.
  [[nodiscard]] virtual bool may_multiply_plainly() const = 0;

  /// Runs two tasks that touch different memory. A GPU runs them at once, and favours the first.
  virtual void beside(const Task& urgent, const Task& other) = 0;

  /// Runs one of `count` ways to do the same thing: that which is predicted to be fastest, of those
  /// that fit the workspace. Where the bits must be the same on every backend, it is the last.
  virtual void choose(const Question& question, int count, const std::function<void(int)>& way) = 0;

  /// Runs a task whose products keep the usual accuracy, even if the options ask for less.
  virtual void in_full_precision(const Task& task) = 0;

  /// Waits for the work so far, and copies from the backend's memory. A plan reads zeros.
  virtual void read(void* to, const void* from, std::size_t bytes) = 0;
  /// Sets each element of an `f32` matrix.
  virtual void fill(const Matrix& matrix, float value) = 0;

  /// Zeroes a matrix of any element, and any padding in it.
  void clear(const Matrix& matrix) {
    const auto words = static_cast<std::int64_t>(span_bytes(matrix) / sizeof(float));
    fill(row_major(static_cast<float*>(matrix.data), 1, words), 0);
  }

  /// While this holds, an algorithm whose course depends on the data must visit all of its parts.
  [[nodiscard]] virtual bool is_planning() const = 0;
  /// Runs a task once, and has a plan count its time so often.
  virtual void expect(double times, const Task& task) = 0;

  /// Borrows workspace. It is returned in the opposite order.
  [[nodiscard]] virtual std::byte* push(std::size_t bytes) = 0;
  virtual void pop(std::size_t bytes) noexcept = 0;
};

/// A matrix in the workspace, with any contents.
class Scratch {
 public:
  Scratch(Work& work, const Matrix& layout) : work_(work), matrix_(layout) {
    matrix_.data = work.push(span_bytes(layout));
  }
  ~Scratch() { work_.pop(span_bytes(matrix_)); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  [[nodiscard]] const Matrix& matrix() const { return matrix_; }

 private:
  Work& work_;
  Matrix matrix_;
};

}  // namespace polygemm::core
