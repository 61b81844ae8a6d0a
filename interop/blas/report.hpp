// Counts the calls, and has them written out soon afterwards and when the process exits.
// docs/blas.md has the format.
#pragma once

#include <chrono>
#include <initializer_list>
#include <string_view>

#include "interop/blas/call.hpp"

namespace polygemm::drop_in {

/// These do nothing unless a report was asked for, or if there is no memory to add to it.
void record(const Call& call, std::string_view ran_on, std::chrono::nanoseconds time) noexcept;
/// For a call that returns before its work is done, and so cannot be timed.
void record_enqueued(const Call& call, std::int64_t batch, std::string_view ran_on,
                     std::chrono::nanoseconds predicted) noexcept;
/// The parts are joined.
void note(std::initializer_list<std::string_view> parts) noexcept;

/// Brings the report's counts of emulation up to date. That is done after each call, because a GPU
/// may no longer answer when the process exits.
void record_emulation() noexcept;

/// A call that changes nothing gets no row, but it shows that calls arrive.
void record_idle_call() noexcept;

/// Writes what is left, or else why there is nothing.
void finish_report();

}  // namespace polygemm::drop_in
