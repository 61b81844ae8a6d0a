#include "backends/hip/emulator/routine_kernels.hpp"

#include <array>
#include <thread>
#include <utility>
#include <vector>

#include "backends/common/routines/kernels.hpp"

namespace polygemm::emulator {

Launch routine_launch(int index, int blocks, const routines::Arguments& arguments) {
  static constexpr auto bodies = []<int... Index>(std::integer_sequence<int, Index...>) {
    return std::array{
        std::pair{&routines::Kernel<Index>::run, routines::Kernel<Index>::shared_bytes}...};
  }(std::make_integer_sequence<int, routines::entries.size()>());
  const auto [body, shared_bytes] = bodies.at(index);
  return {"", blocks, routines::block_threads, shared_bytes,
          [&arguments, body] { body(arguments, {}); }};
}

Report run_at_once(const Launch& launch, const Bounds& bounds, const Queue& /*queue*/) {
  const auto on_own_threads = [](const void* /*context*/, std::int64_t count,
                                 ParallelFor::Body body, const void* state) {
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (std::int64_t index = 0; index < count; ++index) threads.emplace_back(body, state, index);
  };
  return run(launch, bounds, Queue::host({on_own_threads}));
}

Bounds bounds_of(const core::RoutineStep& step) {
  Bounds bounds;
  const auto allow_bytes = [&](const void* data, std::int64_t bytes) {
    bounds.allow({data, Element::u8, 1, bytes, 0, 1}, true);
  };
  const auto allow = [&]<class Void>(const BasicMatrix<Void>& matrix) {
    bounds.allow(matrix, !std::is_const_v<Void>);
  };
  std::visit(
      [&](const auto& own) {
        if constexpr (requires { own.source; }) allow(own.source);
        if constexpr (requires { own.destination; }) allow(own.destination);
        if constexpr (requires { own.totals; }) allow(own.totals);
        if constexpr (requires { own.a; }) allow(own.a);
        if constexpr (requires { own.b; }) allow(own.b);
        if constexpr (requires { own.c; }) allow(own.c);
        if constexpr (requires { own.failure; })
          allow_bytes(own.failure.info, sizeof(std::int64_t));
        if constexpr (requires { own.pivots; })
          allow_bytes(own.pivots.data, own.a.rows * own.pivots.bytes_each);
        if constexpr (requires { own.exchange; })
          allow_bytes(own.exchange, core::panel_exchange_words(own.a.rows) * sizeof(std::uint64_t));
      },
      step);
  return bounds;
}

}  // namespace polygemm::emulator
