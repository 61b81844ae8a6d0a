// A place's name is short enough for a string to hold without the heap, so nothing can throw
// between the end of a call's work and the return from `take`.
#include "interop/blas/take.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "interop/blas/gpu.hpp"
#include "interop/blas/matrices.hpp"
#include "interop/blas/plain_loop.hpp"
#include "interop/blas/program_state.hpp"
#include "interop/blas/report.hpp"
#include "interop/blas/settings.hpp"
#include "polygemm/raw.hpp"

namespace polygemm::drop_in {
namespace {

using Place = std::optional<std::string>;

const char* cause_of(const std::exception& failure) {
  return dynamic_cast<const std::bad_alloc*>(&failure) != nullptr ? "there was no memory"
                                                                  : failure.what();
}

bool is_of_the_device(const std::exception& failure) {
  const auto* const error = dynamic_cast<const Error*>(&failure);
  return error != nullptr && error->code() == ErrorCode::device;
}

using Copies = std::array<std::optional<Copy>, roles.size()>;

void copy_outputs_back(const Copies& copies, const Call& call) {
  for (std::size_t index = 0; index < roles.size(); ++index) {
    const std::optional<Copy>& copy = copies[index];
    if (copy && call.signature->writes(roles[index].letter))
      copy->copy_to(matrix_of(call, roles[index]));
  }
}

/// Says why the next BLAS gets work that polygemm wanted, unless it cannot do that work.
void leave_to_next(const Task& task, const char* cause) {
  const bool has_no_heir = !task.next.exists() && task.call.family() != Family::general;
  if (task.owner || has_no_heir) give_up(task.call, cause);
  note({"a call went to ", task.next.exists() ? "the next BLAS: " : "a plain loop: ", cause});
  if (settings().must_reproduce()) warn_of_accuracy(task.call, cause);
}

/// If that threw, the whole call could not be passed on, as part of C has been written.
void finish_in_next(const Task& task, const Call& block) noexcept { task.next(block); }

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

/// Returns whether it succeeded. The backend may run out of memory with a result half written, so
/// what is still needed of the old values is saved first.
bool run_on_cpu(const Task& task, const Call& block) {
  Copies saved;
  try {
    for (std::size_t index = 0; index < roles.size(); ++index) {
      const Role& role = roles[index];
      if (block.signature->writes(role.letter) && reads_output(block))
        saved[index].emplace(matrix_of(block, role), true, triangle_of(block, role));
    }
    Options options = settings().options;
    options.workspace = {};
    compute(cpu_queue(), block, options);
    return true;
  } catch (const std::exception& failure) {
    copy_outputs_back(saved, block);
    leave_to_next(task, cause_of(failure));
    return false;
  }
}

bool prefers_next(const Task& task, bool prefers_cpu) {
  return !prefers_cpu && !settings().must_reproduce() && task.next.exists();
}

/// Computes a window of a GEMM's C on the host. If `may_decline`, and the next BLAS would have to
/// do all of it, this returns null instead.
const char* run_on_host(const Task& task, const Window& window, bool prefers_cpu,
                        bool may_decline) {
  if (prefers_next(task, prefers_cpu)) {
    if (may_decline) return nullptr;
    finish_in_next(task, block_of(task.call, window));
    return "next";
  }
  // C may fill most of the memory, so it is saved a block at a time.
  constexpr std::int64_t side = 2048;
  const char* place = "cpu";
  for (std::int64_t col = 0; col < window.size[2]; col += side) {
    for (std::int64_t row = 0; row < window.size[1]; row += side) {
      const Call block = block_of(task.call, {{0, window.first[1] + row, window.first[2] + col},
                                              {1, std::min(side, window.size[1] - row),
                                               std::min(side, window.size[2] - col)}});
      if (run_on_cpu(task, block)) continue;
      if (may_decline && row + col == 0) return nullptr;
      finish_in_next(task, block);
      place = task.next.place();
    }
  }
  return place;
}

Place run_all_on_host(const Task& task, bool prefers_cpu) {
  if (task.call.family() != Family::general)
    return !prefers_next(task, prefers_cpu) && run_on_cpu(task, task.call) ? "cpu" : Place();
  const char* const place =
      run_on_host(task, {{}, {1, task.call.m, task.call.n}}, prefers_cpu, true);
  return place == nullptr ? Place() : place;
}

/// Only a GEMM can be taken up where it stopped. Another routine is interrupted only in place.
void require_the_rest(const Call& call, const Interrupted& failure) {
  if (call.family() != Family::general || (failure.is_spoilt() && reads_output(call)))
    give_up(call, failure.what());
}

Place run_on_own_gpu(const Gpu& gpu, const Task& task) {
  const auto take_over = [&](const std::exception& failure) {
    note({gpu.label, " failed, and the host took over: ", cause_of(failure)});
    if (is_of_the_device(failure)) give_up_own_gpu();
  };
  try {
    compute(gpu.queue, task.call, gpu.options);
    return gpu.label;
  } catch (const Interrupted& failure) {
    require_the_rest(task.call, failure);
    take_over(failure);
    const char* rest = "next";
    for (const Window& window : failure.unfinished())
      rest = run_on_host(task, window, false, false);
    return gpu.label + "+" + rest;
  } catch (const std::exception& failure) {
    take_over(failure);
  }
  return run_all_on_host(task, false);
}

/// The same GPU without the limit on its memory, or else without the accuracy that was asked for.
Gpu with_less_asked(Gpu gpu, const Call& call, const std::exception& failure) {
  if (is_of_the_device(failure)) give_up(call, failure.what());
  if (gpu.options.workspace != Workspace{}) {
    gpu.options.workspace = {};
  } else if (gpu.options.accuracy != standard) {
    gpu.options.accuracy = standard;
    warn_of_accuracy(call, cause_of(failure));
  } else {
    give_up(call, cause_of(failure));
  }
  note({gpu.label, " tried again with less asked of it: ", cause_of(failure)});
  return gpu;
}

/// The host cannot take over, as it does not reach the matrices.
// NOLINTNEXTLINE(misc-no-recursion): there is less to ask for only twice.
void run_on_owner(const Gpu& gpu, const Call& call) {
  try {
    compute(gpu.queue, call, gpu.options);
  } catch (const Interrupted& failure) {
    require_the_rest(call, failure);
    const Gpu again = with_less_asked(gpu, call, failure);
    for (const Window& window : failure.unfinished()) run_on_owner(again, block_of(call, window));
  } catch (const std::exception& failure) {
    run_on_owner(with_less_asked(gpu, call, failure), call);
  }
}

/// For matrices that the library takes as they are.
Place run(const Task& task) {
  if (task.owner) {
    const Gpu gpu = gpu_of(*task.owner);
    run_on_owner(gpu, task.call);
    return gpu.label;
  }
  if (!task.is_large) return run_all_on_host(task, false);
  if (const Gpu* const gpu = own_gpu()) return run_on_own_gpu(*gpu, task);
  return run_all_on_host(task, settings().threshold == 0 && !has_lost_runtime());
}

/// The result is that of reading every input before anything is written.
Place run_on_copies(const Task& given) {
  Task task = given;
  Copies copies;
  for (std::size_t index = 0; index < roles.size(); ++index) {
    const Role& role = roles[index];
    const Matrix matrix = matrix_of(given.call, role);
    const bool is_written = given.call.signature->writes(role.letter);
    if (!is_used(given.call, role.letter) || (!is_written && is_aligned(matrix))) continue;
    const Copy& copy = copies[index].emplace(matrix, !is_written || reads_output(given.call),
                                             triangle_of(given.call, role));
    task.call.*role.data = copy.matrix().data;
    task.call.*role.leading = copy.matrix().col_stride;
  }
  Place place = run(task);
  if (place) copy_outputs_back(copies, given.call);
  return place;
}

Place run_if_possible(Task task) {
  if (task.call.info != nullptr) task.call.integer_bytes = task.next.integer_bytes(task.call);
  try {
    const char* const obstacle = obstacle_in(task.call);
    if (obstacle == nullptr) return run(task);
    if (task.owner || settings().must_reproduce() || !task.next.exists())
      return run_on_copies(task);
    leave_to_next(task, obstacle);
  } catch (const std::exception& failure) {
    leave_to_next(task, cause_of(failure));
  }
  return {};
}

}  // namespace

void warn_of_accuracy(const Call& call, const char* cause) {
  static std::atomic<bool> has_warned = false;
  if (has_warned.exchange(true)) return;
  std::fprintf(stderr, "polygemm: %c%.*s has only a BLAS's usual accuracy, and is not %s: %s\n",
               letter_of(call.element), static_cast<int>(call.signature->name.size()),
               call.signature->name.data(),
               settings().must_reproduce() ? "reproducible" : "as POLYGEMM_ACCURACY asks", cause);
}

std::optional<std::string> take(const Task& task) noexcept {
  const KeptProgramState kept;
  const bool reports = !settings().report.empty();
  if (reports) count_emulation();
  Place place = run_if_possible(task);
  if (reports && place) record_emulation();
  return place;
}

}  // namespace polygemm::drop_in
