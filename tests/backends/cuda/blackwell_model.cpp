// Descriptors are taken apart here by the PTX manual's tables, with nothing of the kernel's own
// encoders.
#include "tests/backends/cuda/blackwell_model.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include "polygemm/detail/codec.hpp"

namespace polygemm::test {
namespace {

using tcgen05::Kind;

constexpr int tensor_lanes = 128;
constexpr int product_bytes = 32;

void require(bool holds, const char* otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

int field(std::uint64_t word, int first_bit, int bits) {
  return static_cast<int>(word >> first_bit & ((std::uint64_t{1} << bits) - 1));
}

std::uint32_t swizzled(std::uint32_t address) { return address ^ (address >> 7 & 7) << 4; }

bool is_packed(Kind kind) { return kind == Kind::mxf4 || kind == Kind::mxf4nvf4; }
bool is_scaled(Kind kind) { return is_packed(kind) || kind == Kind::mxf8f6f4; }

Element element_of(Kind kind, int code) {
  using enum Element;
  const std::map<int, Element> narrow{{0, e4m3}, {1, e5m2}, {3, e2m3}, {4, e3m2}, {5, e2m1}};
  const std::map<Kind, std::map<int, Element>> by_kind{
      {Kind::f16, {{0, f16}, {1, bf16}}}, {Kind::tf32, {{2, tf32}}},
      {Kind::i8, {{0, u8}, {1, i8}}},     {Kind::f8f6f4, narrow},
      {Kind::mxf8f6f4, narrow},           {Kind::mxf4, {{1, e2m1}}},
      {Kind::mxf4nvf4, {{1, e2m1}}}};
  require(by_kind.at(kind).contains(code), "the kind has no such format");
  return by_kind.at(kind).at(code);
}

}  // namespace

BlackwellModel::BlackwellModel(const std::array<Source, 2>& sources,
                               std::optional<int> ignored_barrier)
    : sources_(sources),
      ignored_barrier_(ignored_barrier),
      shared_(tcgen05::Barriers::first, 0x7b),
      tensor_(tensor_lanes) {
  for (auto& lane : tensor_) lane.fill(~0U);
  for (int index = 0; index < tcgen05::Barriers::count; ++index) {
    const int barrier = tcgen05::Barriers::at(index);
    barriers_[barrier].pending = tcgen05::Barriers::arrivals(barrier);
  }
}

void BlackwellModel::count(int barrier, int arrivals, int bytes) {
  Barrier& own = barriers_.at(barrier);
  own.pending -= arrivals;
  own.bytes += bytes;
  require(own.pending >= 0, "a phase had too many arrivals");
  if (own.pending == 0 && own.bytes == 0)
    own = {tcgen05::Barriers::arrivals(barrier), 0, own.parity ^ 1};
}

void BlackwellModel::wait(int barrier, std::uint32_t parity) {
  has_waited_unfenced_ = true;
  if (barrier == ignored_barrier_) return;
  scripts_.back().push_back({[=, this] { return barriers_.at(barrier).parity != parity; }, [] {}});
}

void BlackwellModel::arrive(int barrier) {
  require(!has_read_unfenced_, "a read of tensor memory is not fenced before an arrival");
  then([=, this] { count(barrier, 1, 0); });
}

void BlackwellModel::expect(int barrier, int bytes) {
  then([=, this] { count(barrier, 1, bytes); });
}

void BlackwellModel::before_sync() { has_read_unfenced_ = false; }
void BlackwellModel::after_sync() { has_waited_unfenced_ = false; }
void BlackwellModel::require_fence() const {
  require(!has_waited_unfenced_, "a use of tensor memory is not fenced after a wait");
}

int BlackwellModel::copy_box(int to, const Source& source, std::array<int, 3> corner) {
  require(shared(to) % 1024 == 0, "a swizzled box is not aligned");
  const ConstMatrix& panel = source.panel;
  const int bits = size_bits(panel.element);
  const bool spreads = source.spreads_codes && bits < 8;
  // Each 16 bytes of the box start with 16 spread codes.
  const int used_bytes = spreads ? 2 * bits : 16;
  const int first = corner[0] * (spreads || bits >= 8 ? bits : 8) / 8;
  for (int row = 0; row < source.box_rows; ++row) {
    const std::int64_t start =
        (corner[2] * panel.batch_stride + (corner[1] + row) * panel.row_stride) * bits / 8;
    for (int byte = 0; byte < 128; ++byte) {
      if (byte % 16 >= used_bytes) continue;
      const int from = first + byte / 16 * used_bytes + byte % 16;
      const bool is_inside = corner[1] + row < panel.rows && from < (panel.cols * bits + 7) / 8;
      shared_.at(swizzled(shared(to) + row * 128 + byte) - shared_base) =
          is_inside ? static_cast<const std::uint8_t*>(panel.data)[start + from] : 0;
    }
  }
  return source.box_rows * 8 * used_bytes;
}

void BlackwellModel::load_box(int to, int side, int k, int row, int batch, int barrier) {
  then([=, this] {
    copies_.emplace_back(
        [=, this] { count(barrier, 0, -copy_box(to, sources_.at(side), {k, row, batch})); });
  });
}

void BlackwellModel::load_bytes(int to, const void* from, int bytes, int barrier) {
  require((to | bytes | reinterpret_cast<std::uintptr_t>(from)) % 16 == 0, "a copy is not aligned");
  require(to + bytes <= std::ssize(shared_), "a copy passes the end of the stages");
  then([=, this] {
    copies_.emplace_back([=, this] {
      std::memcpy(&shared_.at(to), from, bytes);
      count(barrier, 0, -bytes);
    });
  });
}

std::uint8_t BlackwellModel::byte_at(std::uint64_t descriptor, int row, int byte) const {
  require(field(descriptor, 46, 15) == 1, "a matrix descriptor has the wrong fixed bits");
  const int mode = field(descriptor, 61, 3);
  require(mode == 2 || (mode == 0 && byte < 16), "a matrix descriptor has another swizzle");
  const std::uint32_t address = 16 * field(descriptor, 0, 14) +
                                row / 8 * 16 * field(descriptor, 32, 14) +
                                row % 8 * (mode == 2 ? 128 : 16) + byte;
  return shared_.at((mode == 2 ? swizzled(address) : address) - shared_base);
}

void BlackwellModel::start_in_order(const std::function<void()>& work) {
  require_fence();
  then([=, this] { tensor_work_.push_back({work, false}); });
}

void BlackwellModel::copy_scales(std::uint32_t to, std::uint64_t from) {
  require_fence();
  const auto copy = [=, this] {
    for (int lane = 0; lane < tensor_lanes; ++lane) {
      for (int col = 0; col < 4; ++col) {
        std::uint32_t word = 0;
        for (int byte = 0; byte < 4; ++byte)
          word |= std::uint32_t{byte_at(from, lane % 32, 4 * col + byte)} << 8 * byte;
        tensor_.at(lane).at(to + col) = word;
      }
    }
  };
  // The manual orders a product after an earlier copy, but not a copy after an earlier product.
  then([=, this] { tensor_work_.push_back({copy, true}); });
}

void BlackwellModel::commit(int barrier) {
  start_in_order([=, this] { count(barrier, 1, 0); });
}

std::vector<double> BlackwellModel::operand(Kind kind, const tcgen05::Product& product, int side,
                                            int rows) const {
  const Element element = element_of(kind, field(product.instruction, side == 0 ? 7 : 10, 3));
  const int bits = size_bits(element);
  const int depth = 8 * product_bytes / (is_packed(kind) ? 4 : std::max(bits, 8));
  const int first_scale = field(product.instruction, side == 0 ? 29 : 4, 2);
  const int scale_depth = kind == Kind::mxf4nvf4 ? 16 : 32;
  require(!is_scaled(kind) || first_scale % (depth / scale_depth) == 0, "a scale ID is not valid");
  std::vector<double> values;
  for (int row = 0; row < rows; ++row) {
    std::array<std::uint8_t, product_bytes + 8> bytes{};
    for (int byte = 0; byte < product_bytes; ++byte)
      bytes.at(byte) = byte_at(side == 0 ? product.a : product.b, row, byte);
    for (int k = 0; k < depth; ++k) {
      const int bit = bits < 8 && !is_packed(kind) ? k / 16 * 128 + k % 16 * bits : k * bits;
      std::uint64_t code = 0;
      std::memcpy(&code, &bytes.at(bit / 8), sizeof code);
      values.push_back(detail::decode(element, code >> bit % 8 & ((std::uint64_t{1} << bits) - 1)));
      if (!is_scaled(kind)) continue;
      const std::uint32_t col = (side == 0 ? product.a_scales : product.b_scales) + row / 32;
      const int scale = field(tensor_.at(row).at(col), 8 * (first_scale + k / scale_depth), 8);
      values.back() *= field(product.instruction, 23, 1) == 1
                           ? std::ldexp(1.0, scale - 127)
                           : detail::decode(Element::e4m3, scale);
    }
  }
  return values;
}

void BlackwellModel::complete_product(Kind kind, const tcgen05::Product& product) {
  const std::uint32_t descriptor = product.instruction;
  const int m = 16 * field(descriptor, 24, 5);
  const int n = 8 * field(descriptor, 17, 6);
  require(m == tensor_lanes && n % 16 == 0 && n <= 256, "the instruction has no such shape");
  require(field(descriptor, 0, 4) == 0 && field(descriptor, 13, 4) == 0 && descriptor >> 31 == 0,
          "the product is sparse, saturated, negated, transposed or deeper");
  require(is_scaled(kind) || field(descriptor, 4, 2) == (kind == Kind::i8 ? 2 : 1),
          "the sums are of another format");
  const std::vector<double> a = operand(kind, product, 0, m);
  const std::vector<double> b = operand(kind, product, 1, n);
  const std::size_t depth = a.size() / m;
  for (int row = 0; row < m; ++row) {
    for (int col = 0; col < n; ++col) {
      double sum = 0;
      for (std::size_t k = 0; k < depth; ++k) sum += a[row * depth + k] * b[col * depth + k];
      std::uint32_t& word = tensor_.at(row).at(product.sums + col);
      if (!product.accumulates) word = 0;
      word =
          kind == Kind::i8
              ? word + static_cast<std::int32_t>(sum)
              : std::bit_cast<std::uint32_t>(static_cast<float>(std::bit_cast<float>(word) + sum));
    }
  }
}

void BlackwellModel::read_slab(std::uint32_t from, const Slab& slab) {
  require_fence();
  has_read_unfenced_ = true;
  const std::size_t warp = scripts_.size() - 1;
  require(from >> 16 == warp % 4 * tcgen05::warp_lanes, "a warp reads the lanes of another");
  then([=, this] {
    for (int lane = 0; lane < tcgen05::warp_lanes; ++lane) {
      for (int col = 0; col < tcgen05::slab_cols; ++col)
        slab.words->at(lane).at(col) = tensor_.at((from >> 16) + lane).at((from & 0xffff) + col);
    }
  });
}

bool BlackwellModel::advance(std::size_t actor, std::mt19937& engine) {
  std::function<void()> act;
  if (actor < scripts_.size()) {
    std::deque<Action>& script = scripts_[actor];
    if (script.empty() || (script.front().is_ready && !script.front().is_ready())) return false;
    act = std::move(script.front().act);
    script.pop_front();
  } else if (actor == scripts_.size()) {
    if (copies_.empty()) return false;
    std::swap(copies_[engine() % copies_.size()], copies_.back());
    act = std::move(copies_.back());
    copies_.pop_back();
  } else {
    if (tensor_work_.empty()) return false;
    auto next = tensor_work_.begin() + static_cast<int>(engine() % tensor_work_.size());
    if (!next->may_overtake) next = tensor_work_.begin();
    act = std::move(next->act);
    tensor_work_.erase(next);
  }
  act();
  return true;
}

void BlackwellModel::run(unsigned seed) {
  std::mt19937 engine(seed);
  // Even chances would seldom let one actor fall laps behind, so each seed has one that moves only
  // when no other can.
  std::vector<std::size_t> actors(scripts_.size() + 2);
  for (std::size_t index = 0; index < actors.size(); ++index)
    actors[index] = (seed + 1 + index) % actors.size();
  do {
    std::shuffle(actors.begin(), actors.end() - 1, engine);
  } while (std::ranges::any_of(actors, [&](std::size_t actor) { return advance(actor, engine); }));
  require(std::ranges::all_of(scripts_, &std::deque<Action>::empty), "the roles are deadlocked");
}

}  // namespace polygemm::test
