#include "core/api/first_use.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>
#include <random>
#include <utility>
#include <vector>

#include "core/base/lifetime.hpp"
#include "core/base/precision.hpp"
#include "core/base/text.hpp"
#include "core/base/tiling.hpp"
#include "core/runtime/counters.hpp"
#include "core/steps/portable/access.hpp"
#include "polygemm/raw.hpp"

namespace polygemm::core {
namespace {

/// Runs the products of a check. Their matrices are in host memory, and have no gaps.
struct Bench {
  Queue queue;  ///< A host queue.
  /// If set, the matrices are copied to this GPU's pinned memory. Otherwise they are offloaded
  /// through the pool.
  const Placement* without_pool = nullptr;

  void multiply(ConstMatrix a, ConstMatrix b, const Scalar& beta, const Matrix& d,
                Options options) const {
    if (without_pool == nullptr) return gemm(queue, 1, a, b, beta, d, options);
    constexpr std::size_t alignment = 256;
    // The workspace of an offloaded plan includes the copies of the matrices.
    const std::size_t bytes = plan(queue, a, b, d, options).workspace_bytes + 4 * alignment;
    const GpuBackend& gpu = *without_pool->gpu();
    gpu.with_pinned_memory(bytes, [&](void* data) {
      auto* next = static_cast<std::byte*>(data);
      const auto copy_in = [&](const ConstMatrix& matrix) {
        const auto size = static_cast<std::size_t>(span_bytes(matrix));
        return std::memcpy(std::exchange(next, next + round_up(size, alignment)), matrix.data,
                           size);
      };
      a.data = copy_in(a);
      b.data = copy_in(b);
      Matrix result = d;
      result.data = copy_in(d);
      options.workspace = {next, bytes - (next - static_cast<std::byte*>(data))};
      const Queue on_gpu{without_pool->queue().platform, queue.stream, queue.device};
      gemm(on_gpu, 1, a, b, beta, result, options);
      gpu.wait(on_gpu);
      std::memcpy(d.data, result.data, span_bytes(d));
    });
  }
};

/// E2M1's largest number. A block that holds it gets a power of two as its scale in any encoding.
constexpr float largest_e2m1 = 6;

/// Neighbouring blocks get different powers of two, which exposes a scale applied to the wrong
/// block. A and B are row-major.
void vary_by_block(Block block, std::int64_t k, std::vector<float>& a, std::vector<float>& b) {
  const auto [cols, depth] = block;
  if (depth == Block::whole) return;
  const std::int64_t m = std::ssize(a) / k;
  const std::int64_t n = std::ssize(b) / k;
  for (std::int64_t inner = 0; inner < k; ++inner) {
    for (std::int64_t row = 0; row < m; ++row)
      a[row * k + inner] *= static_cast<float>(1 + (row + inner / depth) % 3 % 2);
    for (std::int64_t col = 0; col < n; ++col)
      b[inner * n + col] *= static_cast<float>(1 + (col / cols + inner / depth) % 5 % 2);
  }
}

/// Small integers, which every element holds and every kernel must sum exactly, on a shape that
/// crosses each edge of the tile.
template <class Output>
std::string exact_product_failure(const Bench& bench, const Options& options, const Tile& tile) {
  const std::int64_t m = tile.m + 5;
  const std::int64_t n = tile.n + 8;
  const std::int64_t k = 3 * tile.k + 5;
  std::minstd_rand engine(static_cast<unsigned>(k));
  const auto draw = [&]<class T>(std::vector<T> values) {
    for (T& value : values) value = static_cast<T>(engine() % 9) - 4;
    return values;
  };
  auto a = draw(std::vector<float>(m * k));
  auto b = draw(std::vector<float>(k * n));
  // Unsigned bytes get numbers on both sides of 128.
  for (const auto& [values, format] : {std::pair{&a, options.a_format}, {&b, options.b_format}}) {
    if (format != u8) continue;
    for (float& value : *values) value = 128 + 31 * value;
  }
  if (const Format format = options.b_format.value_or(f32); format.scale == ScaleEncoding::ue4m3) {
    for (std::int64_t inner = 0; inner < k; inner += format.block.depth)
      std::fill_n(&b[inner * n], n, largest_e2m1);
  }
  vary_by_block(options.b_format.value_or(f32).block, k, a, b);
  for (std::int64_t index = 0; index < m * k && options.a_format.value_or(f32).sparse(); ++index) {
    // All six 2:4 patterns occur.
    constexpr std::array masks{0b0011, 0b0101, 0b1001, 0b0110, 0b1010, 0b1100};
    if ((masks.at((index / k + index % k / 4) % masks.size()) >> index % k % 4 & 1) == 0)
      a[index] = 0;
  }
  auto d = draw(std::vector<Output>(m * n));
  auto expected = d;
  bench.multiply(row_major(a.data(), m, k), row_major(b.data(), k, n), 1, row_major(d.data(), m, n),
                 options);
  for (std::int64_t row = 0; row < m; ++row) {
    for (std::int64_t inner = 0; inner < k; ++inner) {
      for (std::int64_t col = 0; col < n; ++col) {
        expected[row * n + col] += a[row * k + inner] * b[inner * n + col];
      }
    }
  }
  for (std::int64_t index = 0; index < m * n; ++index) {
    if (d[index] == expected[index]) continue;
    return text("D(", index / n, ", ", index % n, ") was ", d[index], ", not ", expected[index]);
  }
  return {};
}

/// An emulator cannot show how wide the hardware's accumulators are. Narrow ones would lose the
/// ones that follow a large term.
std::string long_sum_failure(const Bench& bench, const Options& options) {
  constexpr std::int64_t k = 8192;
  constexpr float large = 127;
  std::vector<float> terms(k, 1);
  const Element element = options.a_format.value_or(f32).element;
  terms[0] = is_integer(element) ? large : size_bytes(element) == 0 ? 4 : large + 1;
  const ConstMatrix row = row_major(terms.data(), 1, k);
  double sum = 0;
  const Matrix d = row_major(&sum, 1, 1);
  // Narrow weights cannot hold the large term beside the ones, so they are all alike.
  const bool is_weighted = size_bits(options.b_format.value_or(f32).element) < size_bits(element);
  const std::vector<float> factors = is_weighted ? std::vector(k, largest_e2m1) : terms;
  const ConstMatrix column = col_major(factors.data(), k, 1);
  bench.multiply(row, column, 0, d, options);
  const std::int64_t kept = options.a_format.value_or(f32).sparse() ? k / 2 : k;
  const double exact = terms[0] * factors[0] + static_cast<double>(kept - 1) * factors[1];
  const double allowed = plan(bench.queue, row, column, d, options).error_bound.relative * exact;
  return std::abs(sum - exact) <= allowed ? "" : text("a long sum was ", sum, ", not ", exact);
}

using SmallIntegers = std::vector<std::complex<double>>;

/// As complex doubles, the codes are aligned for any element.
SmallIntegers encoded(const SmallIntegers& numbers, Element element) {
  const Element part = component_of(element);
  const int parts = is_complex(element) ? 2 : 1;
  SmallIntegers codes(numbers.size());
  for (std::int64_t index = 0; index < std::ssize(numbers) * parts; ++index) {
    const std::complex<double> number = numbers[index / parts];
    store_code(codes.data(), size_bytes(part), index,
               detail::encode(part, (index % parts == 0 ? number.real() : number.imag()) + 0.0));
  }
  return codes;
}

/// A product for a kernel that takes only its own elements, which may be complex. Both operands
/// have their rows along K.
struct OwnProduct {
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  SmallIntegers a;
  SmallIntegers b;
  SmallIntegers c;

  [[nodiscard]] bool is_exact(const Bench& bench, const KernelDescriptor& kernel,
                              Element output) const {
    const Element first = kernel.first_element.element;
    const Element own = kernel.elements.front().element;
    const double beta = is_integer(own) ? 0 : 1;
    SmallIntegers d = encoded(c, output);
    bench.multiply({encoded(a, first).data(), first, m, k, k, 1},
                   {encoded(b, own).data(), own, k, n, 1, k}, beta, {d.data(), output, m, n, n, 1},
                   {.accuracy = fast,
                    .backend = std::string(kernel.backend),
                    .kernel = kernel.name,
                    .emulation = Emulation::off});
    SmallIntegers expected(c.size());
    for (std::int64_t index = 0; index < m * n; ++index) {
      expected[index] = beta * c[index];
      for (std::int64_t term = 0; term < k; ++term)
        expected[index] += a[index / n * k + term] * b[index % n * k + term];
    }
    return std::memcmp(d.data(), encoded(expected, output).data(), m * n * size_bytes(output)) == 0;
  }
};

OwnProduct small_integers(const KernelDescriptor& kernel, std::int64_t m, std::int64_t n,
                          std::int64_t k) {
  std::minstd_rand engine(static_cast<unsigned>(k));
  const auto draw = [&](std::int64_t count, Element element) {
    const auto part = [&] { return static_cast<double>(engine() % 3) - 1; };
    SmallIntegers numbers(count);
    for (std::complex<double>& number : numbers)
      number = {part(), is_complex(element) ? part() : 0};
    return numbers;
  };
  const Element own = kernel.elements.front().element;
  return {m, n, k, draw(m * k, kernel.first_element.element), draw(n * k, own), draw(m * n, own)};
}

constexpr const char* wrong_integers = "a product of small integers was wrong";

std::string strided_product_failure(const Bench& bench, const KernelDescriptor& kernel) {
  // A tiny matrix must fit shared memory, and the others must pass the end of a tile.
  const std::int64_t k = kernel.strided.loop == StridedLoop::tiny ? 13 : kernel.tile.k + 69;
  return small_integers(kernel, 21, 19, k).is_exact(bench, kernel, kernel.elements.front().element)
             ? ""
             : wrong_integers;
}

/// A library's environment, or its next version, may break the settings that it was given. The
/// shape is one that it would give to the matrix cores.
std::string vendor_failure(const Bench& bench, const KernelDescriptor& kernel) {
  constexpr std::int64_t side = 128;
  const Element element = component_of(kernel.elements.front().element);
  const Element output =
      size_bytes(element) > 2 ? kernel.elements.front().element : kernel.arithmetic.accumulator;
  OwnProduct product = small_integers(kernel, side, side, side);
  if (!product.is_exact(bench, kernel, output)) return wrong_integers;
  if (is_integer(element)) return {};
  // With a diagonal B, each sum is one number of A times a power of two.
  const auto keeps = [&](double number, double factor) {
    std::ranges::fill(product.a, number);
    std::ranges::fill(product.c, 0);
    for (std::int64_t index = 0; index < side * side; ++index)
      product.b[index] = index / side == index % side ? factor : 0;
    return product.is_exact(bench, kernel, output);
  };
  if (!keeps(1 + 2 * unit_roundoff(element), 1)) return "an operand was narrowed";
  if (!keeps(least_normal(element) / 4, 256)) return "a subnormal number was flushed";
  std::ranges::fill(product.a, 1);
  std::ranges::fill(product.b, 1);
  product.a[0] = product.b[0] = 256;
  return product.is_exact(bench, kernel, output) ? "" : "a sum was too narrow";
}

/// The element with the smallest blocks of scales that the kernel takes for that operand.
Format format_for(const KernelDescriptor& kernel, Element element, bool is_second) {
  const ScaleFeed& feed = kernel.scales;
  if (kernel.is(KernelKind::weight_only) && !is_second) return {kernel.first_element.element};
  // Other scales are powers of two, under which small integers stay exact.
  const ScaleEncoding encoding =
      feed.encoding == ScaleEncoding::ue4m3 ? feed.encoding : ScaleEncoding::e8m0;
  // A 16-bit kernel with scales serves only narrower elements, which are widened for it.
  if (feed.depth > 0 && size_bytes(element) > 1) element = Element::i8;
  const Format format =
      feed.depth == 0
          ? Format{element}
          : Format{element}.per_block(is_second ? feed.second_rows : 1, feed.depth, encoding);
  return kernel.is(KernelKind::sparse) && !is_second ? format.two_of_four() : format;
}

std::string failure_of_pair(const Bench& bench, const KernelDescriptor& kernel, Element a,
                            Element b) {
  const Options options{.a_format = format_for(kernel, a, false),
                        .b_format = format_for(kernel, b, true),
                        .accuracy = fast,
                        .backend = std::string(kernel.backend),
                        .kernel = kernel.name,
                        .emulation = Emulation::off};
  const std::string failure = a == Element::f64
                                  ? exact_product_failure<double>(bench, options, kernel.tile)
                                  : exact_product_failure<float>(bench, options, kernel.tile);
  return failure.empty() ? long_sum_failure(bench, options) : failure;
}

std::string failure_of(const Bench& bench, const KernelDescriptor& kernel) {
  const Uncounted uncounted;
  try {
    if (kernel.is(KernelKind::strided)) return strided_product_failure(bench, kernel);
    if (kernel.is(KernelKind::vendor)) return vendor_failure(bench, kernel);
    for (const NativeElement& a : kernel.elements) {
      for (const NativeElement& b : kernel.elements) {
        std::string failure = failure_of_pair(bench, kernel, a.element, b.element);
        if (!failure.empty()) return failure;
      }
    }
    return {};
  } catch (const Error& error) {
    // Only the check's product was refused, and another kernel may still take the caller's.
    if (error.code() == ErrorCode::unsupported) return text("it was refused: ", error.what());
    // An `Interrupted` would list blocks of the check's D, which the caller would mistake for its
    // own.
    throw Error(error.code(), error.what());
  }
}

}  // namespace

std::string check_kernel(const Queue& queue, const KernelDescriptor& kernel) {
  return failure_of({queue}, kernel);
}

std::string first_use_failure(const Placement& placement, const KernelDescriptor& kernel) {
  if ((kernel.evidence != Evidence::emulated && !kernel.is(KernelKind::vendor)) ||
      placement.gpu() == nullptr)
    return {};
  static std::mutex mutex;
  static auto& failures =
      immortal(std::map<std::pair<const KernelDescriptor*, int>, std::string>());
  // The check names its kernel, so it never comes back here.
  const std::scoped_lock lock(mutex);
  const int device = placement.queue().device;
  if (!failures.contains({&kernel, device})) {
    placement.gpu()->with_private_stream([&](void* stream) {
      const Queue queue{Platform::host, stream, device};
      std::string failure;
      try {
        failure = check_kernel(queue, kernel);
      } catch (const Error& error) {
        if (error.code() != ErrorCode::memory) throw;
        // The pool is short, but the caller's product may need no workspace, so check in pinned
        // memory.
        failure = failure_of({queue, &placement}, kernel);
      }
      failures.emplace(std::pair{&kernel, device}, std::move(failure));
    });
  }
  return failures.at({&kernel, device});
}

}  // namespace polygemm::core
