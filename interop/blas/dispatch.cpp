#include "interop/blas/dispatch.hpp"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include "interop/blas/gpu.hpp"
#include "interop/blas/owner.hpp"
#include "interop/blas/report.hpp"
#include "interop/blas/settings.hpp"
#include "polygemm/raw.hpp"

namespace polygemm::drop_in {
namespace {

/// Another BLAS may build one of its routines on another, and so come back here.
thread_local bool is_inside = false;

/// The side of the cube that does as much work for each element that it moves.
bool is_worth_taking(const Call& call) {
  const auto m = static_cast<double>(call.m);
  const auto n = static_cast<double>(call.n);
  const auto k = static_cast<double>(call.k);
  return 3 * m * n * k >= settings().threshold * (m * n + m * k + n * k);
}

void multiply(const Queue& queue, const Call& call, const Options& options) {
  const auto operand = [&](const void* data, Operation operation, std::int64_t rows,
                           std::int64_t cols, std::int64_t leading) -> Operand {
    const Operand laid = transposes(operation)
                             ? ConstMatrix{data, call.element, rows, cols, leading, 1}
                             : ConstMatrix{data, call.element, rows, cols, 1, leading};
    const bool conjugates = operation == Operation::adjoint || operation == Operation::conjugate;
    return conjugates ? conjugated(laid) : laid;
  };
  gemm(queue, factor_at(call.alpha, call.element),
       operand(call.a, call.a_operation, call.m, call.k, call.lda),
       operand(call.b, call.b_operation, call.k, call.n, call.ldb),
       factor_at(call.beta, call.element),
       Matrix{call.c, call.element, call.m, call.n, 1, call.ldc}, options);
}

Call block_of(Call call, const Window& window) {
  const auto [matrix, row, col] = window.first;
  const std::int64_t bytes = size_bytes(call.element);
  call.m = window.size[1];
  call.n = window.size[2];
  call.a = static_cast<const char*>(call.a) +
           bytes * row * (transposes(call.a_operation) ? call.lda : 1);
  call.b = static_cast<const char*>(call.b) +
           bytes * col * (transposes(call.b_operation) ? 1 : call.ldb);
  call.c = static_cast<char*>(call.c) + bytes * (row + col * call.ldc);
  return call;
}

/// A BLAS that the user names may call this one, and only the calling thread knows that it is
/// inside.
Queue cpu_queue() {
  static const bool is_named = std::getenv("POLYGEMM_BLAS") != nullptr;
  const auto in_turn = [](const void* /*context*/, std::int64_t count, ParallelFor::Body body,
                          const void* state) {
    for (std::int64_t index = 0; index < count; ++index) body(state, index);
  };
  return is_named ? Queue::host({in_turn}) : Queue::host();
}

const char* run_on_host(const Call& call, const Next& next, bool prefers_ours) {
  if (prefers_ours || settings().must_reproduce() || !next.exists()) {
    try {
      Options options = settings().options;
      options.workspace = {};
      multiply(cpu_queue(), call, options);
      return "cpu";
    } catch (const Error& error) {
      if (!next.exists() || settings().must_reproduce() || error.code() == ErrorCode::memory) throw;
      note({error.what()});
    }
  }
  next(call);
  return "next";
}

std::string run_on_own_gpu(const Gpu& gpu, const Call& call, const Next& next) {
  const auto take_note = [&](const char* cause) {
    note({gpu.label, " failed, and the host took over: ", cause});
  };
  const auto take_over = [&](const Error& error) {
    take_note(error.what());
    if (error.code() == ErrorCode::device) give_up_own_gpu();
  };
  try {
    multiply(gpu.queue, call, gpu.options);
    return gpu.label;
  } catch (const Interrupted& error) {
    if (error.is_spoilt()) throw;
    take_over(error);
    const char* rest = "next";
    for (const Window& window : error.unfinished())
      rest = run_on_host(block_of(call, window), next, false);
    return gpu.label + "+" + rest;
  } catch (const Error& error) {
    take_over(error);
  } catch (const std::bad_alloc&) {
    take_note("it had no memory for staging");
  }
  return run_on_host(call, next, false);
}

/// Returns where it ran.
std::string run(const Call& call, const Next& next) {
  if (const std::optional<Queue> owner = owner_of(call)) {
    const Gpu gpu = gpu_of(*owner);
    multiply(gpu.queue, call, gpu.options);
    return gpu.label;
  }
  if (!is_worth_taking(call)) {
    const char* const ran_on = run_on_host(call, next, false);
    note_end_on_host(call);
    return ran_on;
  }
  if (const Gpu* const gpu = own_gpu()) return run_on_own_gpu(*gpu, call, next);
  return run_on_host(call, next, settings().threshold == 0 && !has_lost_runtime());
}

/// The reference BLAS then reads no matrix.
bool changes_nothing(const Call& call) {
  return call.m == 0 || call.n == 0 ||
         ((call.k == 0 || factor_at(call.alpha, call.element) == 0) &&
          factor_at(call.beta, call.element) == 1);
}

[[noreturn]] void give_up(const Call& call, const char* cause) {
  std::fprintf(stderr,
               "polygemm: %cgemm cannot compute its product, and has no way to say so: %s\n",
               letter_of(call.element), cause);
  std::abort();
}

}  // namespace

void dispatch(const Call& call, const Next& next) noexcept {
  if (changes_nothing(call)) return;
  if (is_inside) {
    if (!next.exists()) give_up(call, "POLYGEMM_BLAS names a BLAS that calls this one");
    return next(call);
  }
  is_inside = true;
  try {
    if (settings().report.empty()) {
      run(call, next);
    } else {
      const auto start = std::chrono::steady_clock::now();
      const std::string ran_on = run(call, next);
      record(call, ran_on,
             std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
  } catch (const std::exception& error) {
    give_up(call, error.what());
  }
  is_inside = false;
}

}  // namespace polygemm::drop_in
