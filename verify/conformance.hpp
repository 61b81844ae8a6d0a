// The conformance suite. The tests and `polygemm selftest` run each check on each listed kernel, so
// a new kernel is covered by being listed.
#pragma once

#include <mutex>
#include <span>

#include "verify/trial.hpp"

namespace polygemm::verify {

struct Check {
  const char* name;
  /// Throws `Nonconformance`. Checks may run side by side, each with a machine of its own.
  void (*run)(const Subject& subject);
};

std::span<const Check> conformance_checks(const KernelInfo& kernel);

/// A check holds this while it has a buffer of gigabytes.
std::mutex& large_buffer_mutex();

/// These are run once for a device, on a subject whose kernel has no name.
std::span<const Check> format_checks();

}  // namespace polygemm::verify
