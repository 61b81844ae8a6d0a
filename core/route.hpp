// The planner's question and its answer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "core/catalogue.hpp"
#include "core/kernel_table.hpp"
#include "core/steps.hpp"
#include "polygemm/matrix.hpp"
#include "polygemm/plan.hpp"

namespace polygemm::core {

struct OperandRequest {
  ConstMatrix panel;  ///< Rows x K. Its pointer is cut down to the bits that show its alignment.
  Format stored;
  Format used;

  [[nodiscard]] bool converts() const { return used != stored; }
  friend bool operator==(const OperandRequest&, const OperandRequest&) = default;
};

/// Everything that a route may depend on. The planner sees nothing else, so a request is also a
/// safe key for caching its route.
struct Request {
  static constexpr int no_device = -1;

  OperandRequest a;
  OperandRequest b;
  std::int64_t batch = 1;
  Element output = Element::f32;
  bool output_runs_down_columns = false;
  bool output_is_scattered = false;  ///< Neither its rows nor its columns are contiguous.
  Accuracy accuracy;
  std::size_t workspace_limit_bytes = 0;
  Target target;
  std::string kernel;
  int device = no_device;  ///< The GPU that will run it, from which kernels may be withdrawn.

  [[nodiscard]] std::int64_t m() const { return a.panel.rows; }
  [[nodiscard]] std::int64_t n() const { return b.panel.rows; }
  [[nodiscard]] std::int64_t k() const { return a.panel.cols; }
  friend bool operator==(const Request&, const Request&) = default;
};

struct OperandRoute {
  NativeElement native{};
  bool narrowed = false;  ///< The kernel's element cannot hold the operand's exactly.
  bool widened = false;   ///< The kernel's element is wider than the operand's.
  Recoding recoding = Recoding::none;
  double flushed_below = 0;  ///< Smaller elements may lose some or all of their value.
  bool packs = false;
  Matrix packed;  ///< Its pointer is null until the workspace is known, as is that of `scales`.
  Matrix scales;  ///< Empty unless the pack finds scales.
  std::size_t packed_offset_bytes = 0;
  std::size_t scales_offset_bytes = 0;
};

struct Cost {
  double seconds = 0;
  double tile_efficiency = 1;
  double wave_efficiency = 1;
  double arithmetic_intensity = 0;
  bool limited_by_memory = false;
};

struct Route {
  const KernelRow* kernel = nullptr;
  Summation summation{};  ///< The kernel's, as it acts on these operands.
  OperandRoute a;
  OperandRoute b;
  /// Kernels write along rows, so a column-major D is computed as the transpose, from B and A.
  bool swapped = false;
  /// Integer sums that could wrap are taken in parts of `part_depth` and combined; 1 otherwise.
  std::int64_t parts = 1;
  std::int64_t part_depth = 0;
  std::size_t parts_offset_bytes = 0;
  bool may_wrap = false;
  std::size_t workspace_bytes = 0;
  ErrorBound bound;
  Cost cost;
};

/// Both are zero for an integer.
double least_positive(Element element);
double least_normal(Element element);

ErrorBound error_bound(const Request& request, const Route& route);
Cost predict_cost(const Request& request, const Route& route);

}  // namespace polygemm::core
