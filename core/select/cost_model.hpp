// One cost model ranks every route. A multiply takes a little longer than the slowest of its waves
// of tiles, their waits, its loads from cache and its memory traffic; each other step is a pass
// over memory. The formulas are here, and their fitted constants in core/targets/costs.ini.
// docs/cost-model.md explains both.
#pragma once

#include <cstdint>

#include "core/select/candidate.hpp"

namespace polygemm::core {

/// The speed-up that justifies more workspace. Predictions are no more precise than this.
inline constexpr double gain_worth_workspace = 1.03;

/// The bytes of its elements, without any gaps between rows.
double bytes_of(const ConstMatrix& matrix);

/// The rows of an operand that TMA loads at once, if they are contiguous.
inline constexpr int box_rows = 64;

/// The least that a GPU moves to or from memory at once.
inline constexpr int sector_bytes = 32;

/// The bytes that reading it moves, which are more if neither its rows nor its columns are
/// contiguous.
double moved_bytes_of(const ConstMatrix& matrix);

/// The time of two things that overlap: a smooth maximum, the 4-norm. The shorter never hides
/// entirely, and two equal times take 1.19 times as long as one.
double overlapped(double first, double second);

/// The time of a call that takes `seconds` on the device, while the host makes its launches, and
/// allocates any partial sums.
double with_host_time(const Rates& rates, double seconds, int launches, int packs, bool has_sums);

/// The pass that adds the partial sums of split-K.
double reduction_seconds(const Rates& rates, Element sums, double outputs, double splits);

/// The time of a step that only moves `bytes`. It is zero for a target whose rates are not known.
double pass_seconds(const Rates& rates, double bytes);

/// The wider of the kernel's two elements, as 2:4 for a sparse kernel. A chain of FMA multiplies
/// in the element of its accumulators.
Format multiplied_format(const Candidate& candidate);

Cost predict_cost(const Request& request, const Candidate& candidate);

/// The depth of each split of K that is predicted to be fastest, among those whose partial sums fit
/// `most_bytes`. It depends on no address or stride, because it decides the bits of the result.
std::int64_t fastest_split_depth(const Request& request, const Candidate& candidate,
                                 double most_bytes);

/// The same for stream-K. It shares no tiles unless that beats splits of `split_depth` terms.
StreamK fastest_stream_k(const Request& request, const Candidate& candidate,
                         std::int64_t split_depth, double most_bytes);

}  // namespace polygemm::core
