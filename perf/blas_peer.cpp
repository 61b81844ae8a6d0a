// The host's BLAS, called directly, as the opponent of the backends that run on the CPU.

#include <algorithm>
#include <complex>
#include <limits>

#include "backends/cpu/blas.hpp"
#include "core/base/layout.hpp"
#include "perf/peer.hpp"

namespace polygemm::perf {
namespace {

class BlasPeer final : public Peer {
 public:
  explicit BlasPeer(int threads) {
    if (!blas_.failure().empty()) {
      throw Error(ErrorCode::unsupported, "the peer on a CPU is a BLAS, but " + blas_.failure());
    }
    if (blas_.use_threads(threads)) {
      name_ = "OpenBLAS on " + std::to_string(threads) + (threads == 1 ? " thread" : " threads");
    }
  }

  [[nodiscard]] std::string name() const override { return name_; }
  [[nodiscard]] Format substitute() const override { return f32; }

  std::vector<Routine> routines_for(const Task& task, const Call& sample,
                                    const Liberties& /*liberties*/) override {
    const Format own{task.output};
    const bool fits =
        std::max({task.shape.m, task.shape.n, task.shape.k}) <= std::numeric_limits<int>::max();
    const bool is_plain = task.a_format == own && task.b_format == own && sample.a.format == own &&
                          sample.b.format == own;
    if (!fits || !is_plain) return {};
    switch (task.output) {
      case Element::f32: return routines_in<float>(task);
      case Element::f64: return routines_in<double>(task);
      case Element::c32: return routines_in<std::complex<float>>(task);
      case Element::c64: return routines_in<std::complex<double>>(task);
      default: return {};
    }
  }

 private:
  /// One matrix of a batch, with a row-major D.
  template <class Number>
  struct Product {
    int m;
    int n;
    int k;
    cpu::BlasMatrix<Number> a;
    cpu::BlasMatrix<Number> b;
    Number beta;
    Number* d;
  };

  template <class Number>
  [[nodiscard]] std::vector<Routine> routines_in(const Task& task) const {
    std::vector<Routine> all;
    const auto add = [&](const char* name, auto multiply) {
      all.push_back({name_, name,
                     [multiply](const Call& call) { for_each_product<Number>(call, multiply); }});
    };
    if (blas_.has_gemm<Number>()) {
      add("gemm", [this](const Product<Number>& p) {
        blas_.gemm<Number>(p.m, p.n, p.k, 1, p.a, p.b, p.beta, p.d, p.n);
      });
    }
    const Shape& shape = task.shape;
    if (std::min(shape.m, shape.n) != 1 || !blas_.has_gemv_and_dot<Number>()) return all;
    add("gemv", [this](const Product<Number>& p) {
      if (p.n == 1)
        return blas_.gemv(p.m, p.k, p.a, first_row_of(p.b.transposed()), p.beta, p.d, 1);
      blas_.gemv(p.n, p.k, p.b.transposed(), first_row_of(p.a), p.beta, p.d, 1);
    });
    if (shape.m == shape.n && task.beta == 0) {
      add("dot", [this](const Product<Number>& p) {
        *p.d = blas_.dot(p.k, first_row_of(p.a), first_row_of(p.b.transposed()));
      });
    }
    return all;
  }

  /// The workload's matrices are dense.
  template <class Number, class Multiply>
  static void for_each_product(const Call& call, const Multiply& multiply) {
    const bool turns = core::runs_down_columns(call.d);
    const ConstMatrix a = turns ? transposed(call.b.values) : call.a.values;
    const ConstMatrix b = turns ? transposed(call.a.values) : call.b.values;
    const Matrix d = turns ? transposed(call.d) : call.d;
    const auto beta = static_cast<Number>(call.beta);
    for (std::int64_t batch = 0; batch < d.batch; ++batch) {
      const auto of = [&](const ConstMatrix& matrix) {
        const bool down = core::runs_down_columns(matrix);
        return cpu::BlasMatrix<Number>{
            static_cast<const Number*>(matrix.data) + batch * matrix.batch_stride,
            static_cast<int>(down ? matrix.rows : matrix.cols), down};
      };
      multiply({static_cast<int>(d.rows), static_cast<int>(d.cols), static_cast<int>(a.cols), of(a),
                of(b), beta, static_cast<Number*>(d.data) + batch * d.batch_stride});
    }
  }

  cpu::Blas blas_;
  std::string name_ = "the BLAS in POLYGEMM_BLAS";
};

}  // namespace

std::unique_ptr<Peer> open_blas(int threads) { return std::make_unique<BlasPeer>(threads); }

}  // namespace polygemm::perf
