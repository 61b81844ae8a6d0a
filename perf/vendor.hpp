// What the peers of a GPU share. NVIDIA's and AMD's libraries differ in little but spelling, so the
// build compiles the files that include this once for each, in a namespace of that vendor.
#pragma once

#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "perf/peer.hpp"
#include POLYGEMM_PEER_HEADER

namespace polygemm::perf::VENDOR {

using Status = BLAS_NAME(Status_t);
using Operation = BLAS_NAME(Operation_t);
using ComputeType = BLAS_NAME(ComputeType_t);

inline constexpr std::size_t workspace_bytes = std::size_t{256} << 20;

/// Loaded only when a peer is asked for, and never unloaded.
class Library {
 public:
  Library(const std::string& stem, std::span<const int> major_versions) {
    for (const int major : major_versions) {
      file_ = "lib" + stem + ".so." + std::to_string(major);
      for (const std::string& path : {file_, POLYGEMM_PEER_LIBRARY_DIR "/" + file_}) {
        handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
        if (handle_ != nullptr) return;
      }
    }
    throw Error(ErrorCode::device, "cannot load " + file_ + "; add its folder to LD_LIBRARY_PATH");
  }

  [[nodiscard]] const std::string& file() const { return file_; }

  /// Null if it has none of that name.
  [[nodiscard]] void* find(const std::string& name) const { return dlsym(handle_, name.c_str()); }

  [[nodiscard]] void* symbol(const std::string& name) const {
    if (void* found = find(name)) return found;
    throw Error(ErrorCode::device, file_ + " lacks " + name);
  }

 private:
  std::string file_;
  void* handle_ = nullptr;
};

inline void require_success(Status status, ErrorCode code = ErrorCode::device) {
  if (status == BLAS_CONSTANT(STATUS_SUCCESS)) return;
  throw Error(code, std::string(blas_title) + " failed with status " + std::to_string(status));
}

inline bool is_column_major(const ConstMatrix& matrix) {
  return matrix.row_stride == 1 && matrix.col_stride >= matrix.rows;
}

/// The column-major matrix in its memory, and what turns that into it.
inline ConstMatrix as_stored(const ConstMatrix& matrix) {
  return is_column_major(matrix) ? matrix : transposed(matrix);
}

inline Operation operation_on(const ConstMatrix& matrix) {
  return is_column_major(matrix) ? BLAS_CONSTANT(OP_N) : BLAS_CONSTANT(OP_T);
}

inline Call transposed_call(const Call& call) {
  return {transposed(call.b), transposed(call.a), call.beta, transposed(call.d)};
}

/// The libraries write column-major matrices, so a row-major D is computed as its transpose.
inline Call column_major(const Call& call) {
  return is_column_major(call.d) ? call : transposed_call(call);
}

inline std::optional<DataType> type_of(Element element) {
  for (const auto& [known, type] : types) {
    if (known == element) return type;
  }
  return std::nullopt;
}

/// The types of a call, after `column_major`.
struct Arithmetic {
  DataType a_type;
  DataType b_type;
  DataType d_type;
  Element scalar;  ///< Of alpha and beta.
  DataType scalar_type;
  ComputeType compute;
};

/// Empty if the vendor lacks one of the elements, or the task rounds its operands on the way in.
inline std::optional<Arithmetic> arithmetic_of(const Task& task, const Call& sample,
                                               const Liberties& liberties) {
  const Call call = column_major(sample);
  const auto a_type = type_of(call.a.values.element);
  const auto b_type = type_of(call.b.values.element);
  const auto d_type = type_of(call.d.element);
  const bool in_tf32 = sample.a.format == f32 && sample.b.format == f32 &&
                       (task.a_format == tf32 || (task.a_format == f32 && liberties.is_fast));
  const bool is_as_stored = sample.a.format == task.a_format && sample.b.format == task.b_format;
  if (!a_type || !b_type || !d_type || !(is_as_stored || in_tf32)) return std::nullopt;

  const Element input = call.a.values.element;
  const Element scalar = input == Element::f64 || is_complex(input) ? input
                         : call.d.element == Element::i32           ? Element::i32
                                                                    : Element::f32;
  const ComputeType compute = component_of(scalar) == Element::f64 ? BLAS_CONSTANT(COMPUTE_64F)
                              : scalar == Element::i32             ? BLAS_CONSTANT(COMPUTE_32I)
                              : in_tf32 ? BLAS_CONSTANT(COMPUTE_32F_FAST_TF32)
                                        : BLAS_CONSTANT(COMPUTE_32F);
  return Arithmetic{*a_type, *b_type, *d_type, scalar, type_of(scalar).value_or(*d_type), compute};
}

/// Calls `multiply` with the addresses of one and of `beta`, each as a `scalar`. Any status but
/// success counts as a refusal, as a fault of the device shows again at the next wait.
template <class Multiply>
void with_factors(Element scalar, double beta, const Multiply& multiply) {
  const auto as = [&]<class Real>(Real one) {
    // A real routine reads only the first part.
    alignas(16) const std::array<Real, 2> alpha_parts{one, 0};
    alignas(16) const std::array<Real, 2> beta_parts{static_cast<Real>(beta), 0};
    require_success(multiply(alpha_parts.data(), beta_parts.data()), ErrorCode::unsupported);
  };
  if (component_of(scalar) == Element::f64) return as(1.0);
  if (scalar == Element::i32) return as(std::int32_t{1});
  as(1.0F);
}

}  // namespace polygemm::perf::VENDOR
