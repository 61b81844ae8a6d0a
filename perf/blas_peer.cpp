// The host's BLAS, called directly, as the opponent of the backends that run on the CPU.

#include <algorithm>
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
    const bool is_plain = (own == f32 || own == f64) && task.a_format == own &&
                          task.b_format == own && sample.a.format == own && sample.b.format == own;
    if (!fits || !is_plain) return {};
    return {{name_, "gemm", [this](const Call& call) { run(call); }}};
  }

 private:
  void run(const Call& call) const {
    const bool turns = core::runs_down_columns(call.d);
    const auto multiply =
        call.d.element == Element::f32 ? &BlasPeer::multiply<float> : &BlasPeer::multiply<double>;
    (this->*multiply)(turns ? transposed(call.b.values) : call.a.values,
                      turns ? transposed(call.a.values) : call.b.values, call.beta,
                      turns ? transposed(call.d) : call.d);
  }

  /// The workload's matrices are dense.
  template <class Real>
  void multiply(const ConstMatrix& a, const ConstMatrix& b, double beta, const Matrix& d) const {
    for (std::int64_t batch = 0; batch < d.batch; ++batch) {
      const auto of = [&](const ConstMatrix& matrix) {
        const bool down = core::runs_down_columns(matrix);
        return cpu::BlasMatrix<Real>{
            static_cast<const Real*>(matrix.data) + batch * matrix.batch_stride,
            static_cast<int>(down ? matrix.rows : matrix.cols), down};
      };
      const auto n = static_cast<int>(d.cols);
      blas_.gemm<Real>(static_cast<int>(d.rows), n, static_cast<int>(a.cols), 1, of(a), of(b),
                       static_cast<Real>(beta), static_cast<Real*>(d.data) + batch * d.batch_stride,
                       n);
    }
  }

  cpu::Blas blas_;
  std::string name_ = "the BLAS in POLYGEMM_BLAS";
};

}  // namespace

std::unique_ptr<Peer> open_blas(int threads) { return std::make_unique<BlasPeer>(threads); }

}  // namespace polygemm::perf
