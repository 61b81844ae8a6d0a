// Times `team_gemm` beside the loop that a Kokkos code would have in its place, on Kokkos's default
// space. For a GPU, compile it as any program of that Kokkos. It needs only polygemm's headers.
#include <Kokkos_Core.hpp>
#include <algorithm>
#include <array>
#include <cstdio>

#include "polygemm/team.hpp"

namespace {

using Policy = Kokkos::TeamPolicy<>;
constexpr bool is_on_the_host =
    Kokkos::SpaceAccessibility<Kokkos::DefaultExecutionSpace, Kokkos::HostSpace>::accessible != 0;

/// One team takes each matrix of the batch.
template <class Batch, bool IsPlain>
struct Multiply {
  Batch a;
  Batch b;
  Batch c;

  KOKKOS_INLINE_FUNCTION void operator()(const Policy::member_type& team) const {
    const auto own = [&](const Batch& all) {
      return Kokkos::subview(all, team.league_rank(), Kokkos::ALL(), Kokkos::ALL());
    };
    const auto first = own(a);
    const auto second = own(b);
    const auto result = own(c);
    using Value = typename Batch::value_type;
    if constexpr (IsPlain) {
      const int side = result.extent_int(0);
      Kokkos::parallel_for(Kokkos::TeamThreadRange(team, side), [&](int row) {
        Kokkos::parallel_for(Kokkos::ThreadVectorRange(team, side), [&](int col) {
          Value sum = 0;
          for (int k = 0; k < side; ++k) sum += first(row, k) * second(k, col);
          result(row, col) = sum;
        });
      });
      team.team_barrier();
    } else if (!polygemm::team_gemm(team, Value{1}, first, second, Value{0}, result)) {
      Kokkos::abort("the extents do not match");
    }
  }
};

template <class Functor>
double seconds_of(const Policy& policy, const Functor& functor) {
  const Kokkos::Timer timer;
  Kokkos::parallel_for(policy, functor);
  Kokkos::fence();
  return timer.seconds();
}

/// Returns false if the two results differ.
template <class Value, class Layout>
bool compare(const char* name) {
  using Batch = Kokkos::View<Value***, Layout>;
  bool agrees = true;
  std::printf("%-12s", name);
  for (const int side : {3, 4, 5, 8, 12, 16, 24, 32}) {
    const int count = (is_on_the_host ? 200'000 : 20'000'000) / (side * side);
    const auto batch = [&] { return Batch("batch", count, side, side); };
    const Batch a = batch();
    const auto numbers = Kokkos::create_mirror_view(a);
    for (std::size_t index = 0; index < numbers.span(); ++index)
      numbers.data()[index] = static_cast<Value>(index * index % 7) - 3;
    Kokkos::deep_copy(a, numbers);
    const Multiply<Batch, true> plain{a, a, batch()};
    const Multiply<Batch, false> ours{a, a, batch()};
    int lanes = 1;
    while (lanes < side) lanes *= 2;
    const Policy policy =
        is_on_the_host ? Policy(count, 1) : Policy(count, std::min(side, 128 / lanes), lanes);
    std::array<double, 9> ratios{};
    for (double& ratio : ratios) {
      ratio = seconds_of(policy, plain);
      ratio /= seconds_of(policy, ours);
    }
    std::ranges::sort(ratios);
    std::printf(" %2d: %.2f", side, ratios[ratios.size() / 2]);
    const auto expected = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), plain.c);
    const auto got = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), ours.c);
    agrees = agrees && std::equal(got.data(), got.data() + got.span(), expected.data());
  }
  std::puts(agrees ? "" : "  WRONG");
  return agrees;
}

}  // namespace

int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape): Kokkos reports it.
  const Kokkos::ScopeGuard guard(count, arguments);
  std::puts("The plain loop's time over team_gemm's, by the side of the matrices");
  const std::array agree{compare<double, Kokkos::LayoutRight>("f64 right"),
                         compare<float, Kokkos::LayoutRight>("f32 right"),
                         compare<double, Kokkos::LayoutLeft>("f64 left")};
  return std::ranges::count(agree, false) == 0 ? 0 : 1;
}
