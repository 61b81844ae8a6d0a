#include "perf/routine_peer.hpp"

#include <cublas_v2.h>
#include <cusolverDn.h>
#include <dlfcn.h>

#include <array>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "core/base/text.hpp"

namespace polygemm::perf {
namespace {

void* symbol(const std::string& name) {
  const auto open = [](const std::string& file) {
    void* library = dlopen(file.c_str(), RTLD_NOW);
    if (library == nullptr)
      library = dlopen((POLYGEMM_PEER_LIBRARY_DIR "/" + file).c_str(), RTLD_NOW);
    if (library == nullptr) throw std::runtime_error(dlerror());
    return library;
  };
  static void* const blas = open(core::text("libcublas.so.", CUBLAS_VER_MAJOR));
  static void* const solver = open(core::text("libcusolver.so.", CUSOLVER_VER_MAJOR));
  void* const found = dlsym(name.starts_with("cublas") ? blas : solver, name.c_str());
  if (found == nullptr) throw std::runtime_error("the peer lacks " + name);
  return found;
}

/// Looks the function up now. Its parameters are the types of the arguments.
template <class... Arguments>
std::function<void()> bound(const std::string& name, Arguments... arguments) {
  return [=, function = reinterpret_cast<int (*)(Arguments...)>(symbol(name))] {
    if (const int status = function(arguments...); status != 0)
      throw std::runtime_error(core::text(name, " failed with status ", status));
  };
}

void* made_handle(const std::string& name) {
  void* handle = nullptr;
  bound(name, &handle)();
  return handle;
}

}  // namespace

template <class T>
T* RoutinePeer::borrow(const verify::Machine& machine, std::size_t bytes) {
  return reinterpret_cast<T*>(memory_.emplace_back(machine.allocate(bytes + sizeof(T))).get());
}

template <class Number, class Real>
void RoutinePeer::prepare(const verify::Machine& machine, const RoutineCall& call, bool refines) {
  static void* const blas = made_handle("cublasCreate_v2");
  static void* const solver = made_handle("cusolverDnCreate");
  bound("cublasSetStream_v2", blas, machine.queue().stream)();
  bound("cusolverDnSetStream", solver, machine.queue().stream)();
  // As a real number, each is its own first part.
  static const std::array<Real, 2> one{1, 0};
  static const std::array<Real, 2> zero{0, 0};
  const Real* const beta = (call.beta == 0 ? zero : one).data();
  const char* const letter = std::is_same_v<Number, Real> ? (sizeof(Real) == 8 ? "D" : "S")
                             : sizeof(Real) == 8          ? "Z"
                                                          : "C";
  const auto side = call.side == Side::left ? CUBLAS_SIDE_LEFT : CUBLAS_SIDE_RIGHT;
  const auto fill =
      call.triangle == Triangle::lower ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER;
  const auto operation = static_cast<cublasOperation_t>(call.transpose);
  const auto diagonal = static_cast<cublasDiagType_t>(call.diagonal);
  const auto lda = static_cast<int>(call.a.col_stride);
  const auto ldb = static_cast<int>(call.b.col_stride);
  const auto ldc = static_cast<int>(call.c.col_stride);
  const auto rows = static_cast<int>(call.b.rows);
  const auto cols = static_cast<int>(call.b.cols);
  const void* const a = call.a.data;
  const void* const b = call.b.data;
  const void* const c = call.c.data;
  const std::string name = core::text("cublas", letter, to_string(call.routine), "_v2");
  const int k = call.transpose == Transpose::none ? cols : rows;
  if (call.routine <= Routine::herk) {
    run_ = bound(name, blas, fill, operation, ldc, k, one.data(), a, lda, beta, c, ldc);
  } else if (call.routine <= Routine::her2k) {
    run_ = bound(name, blas, fill, operation, ldc, k, one.data(), a, lda, b, ldb, beta, c, ldc);
  } else if (call.routine <= Routine::hemm) {
    run_ = bound(name, blas, side, fill, rows, cols, one.data(), a, lda, b, ldb, beta, c, ldc);
  } else if (call.routine == Routine::trmm) {
    run_ = bound(name, blas, side, fill, operation, diagonal, rows, cols, one.data(), a, lda, b,
                 ldb, b, ldb);
  } else if (call.routine == Routine::trsm) {
    run_ =
        bound(name, blas, side, fill, operation, diagonal, rows, cols, one.data(), a, lda, b, ldb);
  }
  if (run_) return;

  auto* const info = borrow<int>(machine, 0);
  const void* const pivots = call.pivots.data;
  const std::string prefix = core::text("cusolverDn", letter);
  std::vector<std::function<void()>> steps;
  if (refines) {
    std::size_t bytes = 0;
    bound("cusolverDnDSgesv_bufferSize", solver, lda, cols, a, lda, pivots, b, ldb, c, ldc, nullptr,
          &bytes)();
    static int iterations = 0;
    steps = {bound("cusolverDnDSgesv", solver, lda, cols, a, lda, pivots, b, ldb, c, ldc,
                   borrow<std::byte>(machine, bytes), bytes, &iterations, info)};
  } else if (call.routine <= Routine::posv || call.routine == Routine::posv_mixed) {
    int count = 0;
    bound(prefix + "potrf_bufferSize", solver, fill, lda, a, lda, &count)();
    steps = {bound(prefix + "potrf", solver, fill, lda, a, lda,
                   borrow<Number>(machine, count * sizeof(Number)), count, info)};
    if (call.routine != Routine::potrf)
      steps.push_back(bound(prefix + "potrs", solver, fill, lda, cols, a, lda, b, ldb, info));
  } else {
    int count = 0;
    bound(prefix + "getrf_bufferSize", solver, lda, lda, a, lda, &count)();
    steps = {bound(prefix + "getrf", solver, lda, lda, a, lda,
                   borrow<Number>(machine, count * sizeof(Number)), pivots, info)};
    if (call.routine != Routine::getrf)
      steps.push_back(
          bound(prefix + "getrs", solver, CUBLAS_OP_N, lda, cols, a, lda, pivots, b, ldb, info));
  }
  run_ = [=, &machine] {
    for (const auto& step : steps) step();
    int failed = 0;
    machine.copy(&failed, info, sizeof failed);
    if (failed != 0) throw std::runtime_error(core::text("the peer's info is ", failed));
  };
}

RoutinePeer::RoutinePeer(const verify::Machine& machine, const RoutineCall& call, bool refines) {
  const Element element = call.a.element;
  if (element == Element::f32) prepare<float, float>(machine, call, refines);
  if (element == Element::f64) prepare<double, double>(machine, call, refines);
  if (element == Element::c32) prepare<cuFloatComplex, float>(machine, call, refines);
  if (element == Element::c64) prepare<cuDoubleComplex, double>(machine, call, refines);
}

}  // namespace polygemm::perf
