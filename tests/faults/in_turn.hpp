// Makes one product again and again, with each allocation or runtime call failing in turn.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "polygemm/raw.hpp"
#include "verify/machine.hpp"

namespace polygemm::test {

struct Faults {
  /// The event of that number, counted from now and from 1, fails. Returns whether the one that was
  /// named before has failed.
  std::function<bool(int number)> fail;
  /// Counts what could leak.
  std::function<std::int64_t()> resources;
  std::string words;  ///< That an error's message must have.
  int stride = 1;     ///< Between the numbers that are tried.
  std::function<void()> check_after_call = [] {};
};

/// Every element of its result is `alpha * expected`, and zero at first.
struct Product {
  std::function<void(double alpha)> multiply;
  std::function<std::vector<float>()> fetch;
  float expected;
  bool is_staged = false;
};

/// Of ones, in the machine's memory and on its queue.
Product product_on(const std::shared_ptr<verify::Machine>& machine, const Options& options,
                   std::int64_t side = 8, std::int64_t depth = 48);

/// Of ones, from the host's memory through `options.backend`.
Product staged_product(const Options& options);

/// Between them, these take every kind of step. `sliced` names a kernel for `f16`.
std::vector<Options> routes_of_many_steps(const std::string& sliced);

/// Each call must give the right result or a clear error, leak nothing, and leave the next to work.
/// Each attempt calls `set_up` in a process of its own, so that it meets what is set up only once.
void fail_in_turn(const Faults& faults, const std::function<Product()>& set_up);

/// Returns what `work` returned in a child process, or -1 if that crashed.
int in_a_child(const std::function<int()>& work);

}  // namespace polygemm::test
