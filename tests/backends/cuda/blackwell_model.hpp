// A model of one Blackwell processor, on which the roles of the `tcgen05` kernel run.
//
// No role's course depends on data, so each is first recorded as a script. The scripts then take
// turns at random with the asynchronous work that they have started. That work reads and writes
// memory only at the moment when it completes, so a missing wait spoils the product.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <vector>

#include "backends/cuda/tcgen05/roles.hpp"

namespace polygemm::test {

class BlackwellModel {
 public:
  /// The words that a warp has read, lane by lane, once its script has come that far.
  struct Slab {
    using Words = std::array<std::array<std::uint32_t, tcgen05::slab_cols>, tcgen05::warp_lanes>;
    std::shared_ptr<Words> words = std::make_shared<Words>();
  };

  /// What a tensor map tells the copy engine.
  struct Source {
    ConstMatrix panel;
    int box_rows;
    bool spreads_codes;
  };

  /// The waits on `ignored_barrier` are left out, to show that the model notices.
  BlackwellModel(const std::array<Source, 2>& sources, std::optional<int> ignored_barrier);

  /// The calls that follow are those of another role.
  void begin_role() { scripts_.emplace_back(); }
  void then(std::function<void()> act) { scripts_.back().push_back({{}, std::move(act)}); }
  /// Throws `std::runtime_error` on a deadlock, or on anything that the manual leaves undefined.
  void run(unsigned seed);

  // The `Machine` of roles.hpp.
  static std::uint32_t shared(int offset) { return shared_base + offset; }
  static std::uint32_t tensor(int col, int lane = 0) { return lane << 16 | col; }
  void wait(int barrier, std::uint32_t parity);
  void arrive(int barrier);
  void expect(int barrier, int bytes);
  void load_box(int to, int side, int k, int row, int batch, int barrier);
  void load_bytes(int to, const void* from, int bytes, int barrier);
  void copy_scales(std::uint32_t to, std::uint64_t from);
  template <tcgen05::Kind K>
  void multiply(const tcgen05::Product& product) {
    start_in_order([this, product] { complete_product(K, product); });
  }
  void commit(int barrier);
  void read_slab(std::uint32_t from, const Slab& slab);
  void before_sync();
  void after_sync();

 private:
  static constexpr std::uint32_t shared_base = 1024;

  struct Barrier {
    int pending;
    int bytes = 0;
    std::uint32_t parity = 0;
  };
  struct Action {
    std::function<bool()> is_ready;
    std::function<void()> act;
  };
  struct TensorWork {
    std::function<void()> act;
    bool may_overtake;
  };

  void start_in_order(const std::function<void()>& work);
  void require_fence() const;
  void count(int barrier, int arrivals, int bytes);
  int copy_box(int to, const Source& source, std::array<int, 3> corner);
  [[nodiscard]] std::uint8_t byte_at(std::uint64_t descriptor, int row, int byte) const;
  [[nodiscard]] std::vector<double> operand(tcgen05::Kind kind, const tcgen05::Product& product,
                                            int side, int rows) const;
  void complete_product(tcgen05::Kind kind, const tcgen05::Product& product);
  bool advance(std::size_t actor, std::mt19937& engine);

  std::array<Source, 2> sources_;
  std::optional<int> ignored_barrier_;
  std::vector<std::uint8_t> shared_;
  std::vector<std::array<std::uint32_t, tcgen05::tensor_cols>> tensor_;
  std::map<int, Barrier> barriers_;
  std::vector<std::deque<Action>> scripts_;
  std::vector<std::function<void()>> copies_;
  std::deque<TensorWork> tensor_work_;
  bool has_waited_unfenced_ = false;  ///< These two follow the role that is being recorded.
  bool has_read_unfenced_ = false;
};

}  // namespace polygemm::test
