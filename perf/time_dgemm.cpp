// Times `dgemm_` on square matrices in ordinary host memory, in whichever BLAS is preloaded or else
// the system's. It links nothing of polygemm's. drop_in.sh compares the libraries with it.
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

namespace {

using Dgemm = void (*)(const char*, const char*, const int*, const int*, const int*, const double*,
                       const double*, const int*, const double*, const int*, const double*, double*,
                       const int*, std::size_t, std::size_t);

bool time_side(Dgemm dgemm, int side) {
  const auto size = static_cast<std::size_t>(side);
  std::vector<double> a(size * size);
  std::vector<double> c(a.size());
  std::mt19937_64 engine(size);
  std::ranges::generate(a, [&] { return static_cast<double>(engine() >> 11) * 0x1p-52 - 1; });
  const std::vector b(a.rbegin(), a.rend());

  const double operations = 2 * std::pow(side, 3);
  const int calls = static_cast<int>(std::clamp(1e9 / operations, 1.0, 1e5));
  const double one = 1;
  const double zero = 0;
  std::vector<double> seconds(8);
  for (double& each : seconds) {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) {
      dgemm("N", "N", &side, &side, &side, &one, a.data(), &side, b.data(), &side, &zero, c.data(),
            &side, 1, 1);
    }
    each = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
  }
  // The first round starts the library.
  std::sort(seconds.begin() + 1, seconds.end());
  const double median = seconds[seconds.size() / 2];

  bool is_right = true;
  for (int sample = 0; sample < 256; ++sample) {
    const std::size_t row = engine() % size;
    const std::size_t col = engine() % size;
    long double sum = 0;
    for (std::size_t k = 0; k < size; ++k)
      sum += static_cast<long double>(a[row + k * size]) * b[k + col * size];
    is_right = is_right && std::abs(sum - c[row + col * size]) <= side * 0x1p-50;
  }
  std::printf("%6d %12.4g s %10.4g TFLOP/s  %s\n", side, median, operations / median * 1e-12,
              is_right ? "checked" : "WRONG");
  return is_right;
}

}  // namespace

int main(int argc, char** argv) {
  dlopen("libblas.so.3", RTLD_NOW | RTLD_GLOBAL);
  const auto dgemm = reinterpret_cast<Dgemm>(dlsym(RTLD_DEFAULT, "dgemm_"));
  bool are_right = true;
  for (int index = 1; index < argc; ++index) {
    const long side = std::strtol(argv[index], nullptr, 10);
    if (dgemm == nullptr || side < 1 || side > 100'000) {
      std::fputs("usage: time_dgemm SIDE..., with a BLAS installed or preloaded\n", stderr);
      return 2;
    }
    are_right = time_side(dgemm, static_cast<int>(side)) && are_right;
  }
  return are_right ? 0 : 1;
}
