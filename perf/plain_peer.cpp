// The routines of cuBLAS or hipBLAS that a program would call: gemm, gemv and dot, and cuBLAS's own
// emulation. Both libraries take the same arguments. The signatures are spelled out here, so that
// a build needs only the headers of the Lt library.
#include <algorithm>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "perf/vendor.hpp"

namespace polygemm::perf::VENDOR {
namespace {

using Handle = void*;
using Stride = long long;

using Gemm = Status(Handle, Operation, Operation, int m, int n, int k, const void* alpha,
                    const void* a, DataType, int lda, const void* b, DataType, int ldb,
                    const void* beta, void* c, DataType, int ldc, ComputeType, int algorithm);
using BatchedGemm = Status(Handle, Operation, Operation, int m, int n, int k, const void* alpha,
                           const void* a, DataType, int lda, Stride, const void* b, DataType,
                           int ldb, Stride, const void* beta, void* c, DataType, int ldc, Stride,
                           int batch, ComputeType, int algorithm);
using Gemv = Status(Handle, Operation, int m, int n, const void* alpha, const void* a, int lda,
                    const void* x, int incx, const void* beta, void* y, int incy);
using BatchedGemv = Status(Handle, Operation, int m, int n, const void* alpha, const void* a,
                           int lda, Stride, const void* x, int incx, Stride, const void* beta,
                           void* y, int incy, Stride, int batch);
using Dot = Status(Handle, int n, const void* x, DataType, int incx, const void* y, DataType,
                   int incy, void* result, DataType, DataType execution);

int narrow(std::int64_t extent) { return static_cast<int>(extent); }
int leading_of(const ConstMatrix& matrix) { return narrow(as_stored(matrix).col_stride); }

class PlainPeer final : public Peer {
 public:
  explicit PlainPeer(const verify::Machine& machine)
      : machine_(machine),
        library_(blas_prefix, blas_major_versions),
        native_(open_session(workspace_bytes)) {
    int version = 0;
    // hipBLAS tells its version only by the name of its file.
    if (has("GetVersion"))
      require_success(function<Status(Handle, int*)>("GetVersion")(native_.handle.get(), &version));
    name_ = std::string(blas_title) + " " +
            (version > 0 ? std::to_string(version)
                         : library_.file().substr(library_.file().rfind('.') + 1));
  }

  [[nodiscard]] std::string name() const override { return name_; }

  std::vector<Routine> routines_for(const Task& task, const Call& sample,
                                    const Liberties& liberties) override {
    const auto& [group, m, n, k, batch] = task.shape;
    const std::optional<Arithmetic> arithmetic = arithmetic_of(task, sample, liberties);
    if (!arithmetic || sample.a.format.scaled() || sample.b.format.scaled() ||
        std::max({m, n, k, batch}) > std::numeric_limits<int>::max())
      return {};
    const bool is_of_one_type =
        arithmetic->a_type == arithmetic->d_type && arithmetic->b_type == arithmetic->d_type;
    const bool is_classic =
        is_of_one_type && task.output == arithmetic->scalar && !is_integer(task.output);
    const std::string batched = batch > 1 ? "strided batched " : "";
    // The special routines come first, as they set the time beside which others are hopeless.
    std::vector<Routine> routines;
    if (is_of_one_type && m == 1 && n == 1 && batch == 1 && task.beta == 0)
      routines.push_back({name_, "dot", dot(*arithmetic)});
    if (is_classic && std::min(m, n) == 1)
      routines.push_back({name_, batched + "gemv", gemv(arithmetic->scalar)});
    routines.push_back({name_, batched + "gemm", gemm(native_, *arithmetic)});
#if BLAS_HAS_EMULATION
    // Splitting the operands cannot pay where each of their elements has few uses.
    constexpr std::int64_t least_emulated_side = 64;
    if (is_classic && liberties.may_emulate && std::min({m, n, k}) >= least_emulated_side &&
        arithmetic->compute != CUBLAS_COMPUTE_32F_FAST_TF32 && open_emulating_session()) {
      Arithmetic emulated = *arithmetic;
      emulated.compute = emulated.compute == CUBLAS_COMPUTE_64F
                             ? CUBLAS_COMPUTE_64F_EMULATED_FIXEDPOINT
                             : CUBLAS_COMPUTE_32F_EMULATED_16BFX9;
      routines.push_back({name_, batched + "gemm, emulation allowed", gemm(emulating_, emulated)});
    }
#endif
    return routines;
  }

 private:
  using Run = std::function<void(const Call&)>;

  struct Session {
    verify::Memory workspace{nullptr, nullptr};
    std::shared_ptr<void> handle;
  };

  /// Where a library has two forms of a function, the current one ends in _v2.
  [[nodiscard]] std::string symbol_for(const std::string& name) const {
    const std::string first = blas_prefix + name;
    return library_.find(first + "_v2") != nullptr ? first + "_v2" : first;
  }

  [[nodiscard]] bool has(const std::string& name) const {
    return library_.find(symbol_for(name)) != nullptr;
  }

  template <class Function>
  [[nodiscard]] Function* function(const std::string& name) const {
    return reinterpret_cast<Function*>(library_.symbol(symbol_for(name)));
  }

  [[nodiscard]] Session open_session(std::size_t bytes) const {
    Session session;
    Handle handle = nullptr;
    require_success(function<Status(Handle*)>("Create")(&handle));
    session.handle = {handle, function<Status(Handle)>("Destroy")};
    require_success(function<Status(Handle, void*)>("SetStream")(handle, machine_.queue().stream));
    if (!has("SetWorkspace")) return session;
    session.workspace = machine_.allocate(bytes);
    require_success(function<Status(Handle, void*, std::size_t)>("SetWorkspace")(
        handle, session.workspace.get(), bytes));
    return session;
  }

#if BLAS_HAS_EMULATION
  /// It emulates wherever it can, as the benchmark finds out for itself whether that is faster.
  /// With too little workspace, each call would allocate its own.
  bool open_emulating_session() {
    if (emulating_.handle) return true;
    if (!has("SetFixedPointEmulationMantissaControl")) return false;
    emulating_ = open_session(std::min(std::size_t{8} << 30, machine_.free_bytes() / 8));
    require_success(function<Status(Handle, cublasEmulationStrategy_t)>("SetEmulationStrategy")(
        emulating_.handle.get(), CUBLAS_EMULATION_STRATEGY_EAGER));
    return true;
  }
#endif

  [[nodiscard]] Run gemm(const Session& session, const Arithmetic& its) const {
    return [its, handle = session.handle.get(), single = function<Gemm>("GemmEx"),
            batched = function<BatchedGemm>("GemmStridedBatchedEx")](const Call& given) {
      const Call call = column_major(given);
      const ConstMatrix& a = call.a.values;
      const ConstMatrix& b = call.b.values;
      const Matrix& d = call.d;
      with_factors(its.scalar, call.beta, [&](const void* alpha, const void* beta) {
        if (d.batch == 1) {
          return single(handle, operation_on(a), operation_on(b), narrow(d.rows), narrow(d.cols),
                        narrow(a.cols), alpha, a.data, its.a_type, leading_of(a), b.data,
                        its.b_type, leading_of(b), beta, d.data, its.d_type, leading_of(d),
                        its.compute, default_gemm_algorithm);
        }
        return batched(handle, operation_on(a), operation_on(b), narrow(d.rows), narrow(d.cols),
                       narrow(a.cols), alpha, a.data, its.a_type, leading_of(a), a.batch_stride,
                       b.data, its.b_type, leading_of(b), b.batch_stride, beta, d.data, its.d_type,
                       leading_of(d), d.batch_stride, narrow(d.batch), its.compute,
                       default_gemm_algorithm);
      });
    };
  }

  [[nodiscard]] Run gemv(Element element) const {
    const std::map<Element, std::string> letters{
        {Element::f32, "S"}, {Element::f64, "D"}, {Element::c32, "C"}, {Element::c64, "Z"}};
    const std::string name = letters.at(element) + "gemv";
    return [element, handle = native_.handle.get(), single = function<Gemv>(name),
            batched = function<BatchedGemv>(name + "StridedBatched")](const Call& given) {
      const Call call = given.d.cols == 1 ? given : transposed_call(given);
      const Operation operation = operation_on(call.a.values);
      const ConstMatrix a = as_stored(call.a.values);
      const ConstMatrix& x = call.b.values;
      const Matrix& y = call.d;
      with_factors(element, call.beta, [&](const void* alpha, const void* beta) {
        if (y.batch == 1) {
          return single(handle, operation, narrow(a.rows), narrow(a.cols), alpha, a.data,
                        leading_of(a), x.data, narrow(x.row_stride), beta, y.data,
                        narrow(y.row_stride));
        }
        return batched(handle, operation, narrow(a.rows), narrow(a.cols), alpha, a.data,
                       leading_of(a), a.batch_stride, x.data, narrow(x.row_stride), x.batch_stride,
                       beta, y.data, narrow(y.row_stride), y.batch_stride, narrow(y.batch));
      });
    };
  }

  [[nodiscard]] Run dot(const Arithmetic& its) const {
    return [its, handle = native_.handle.get(), multiply = function<Dot>("DotEx"),
            set_pointer_mode = function<Status(Handle, int)>("SetPointerMode")](const Call& call) {
      // The result stays on the device, as that of a gemm does, so the call does not wait.
      constexpr int on_host = 0;
      constexpr int on_device = 1;
      const ConstMatrix& x = call.a.values;
      const ConstMatrix& y = call.b.values;
      require_success(set_pointer_mode(handle, on_device));
      const Status status =
          multiply(handle, narrow(x.cols), x.data, its.a_type, narrow(x.col_stride), y.data,
                   its.b_type, narrow(y.row_stride), call.d.data, its.d_type, its.scalar_type);
      require_success(set_pointer_mode(handle, on_host));
      require_success(status, ErrorCode::unsupported);
    };
  }

  const verify::Machine& machine_;
  Library library_;
  Session native_;
  Session emulating_;
  std::string name_;
};

}  // namespace

std::unique_ptr<Peer> open_plain(const verify::Machine& machine) {
  return std::make_unique<PlainPeer>(machine);
}

}  // namespace polygemm::perf::VENDOR
