// Keeps a NaN or an infinity from being lost in a format that cannot store one.
//
// Most formats can: the element has a code for it, or else the row has a scale of its own, which
// becomes NaN. For the rest, such as `i8`, `e2m1` and `i8:tensor`, one more pass reads the source.
// A floating-point D then gets NaN wherever such a number contributes, and any other output is an
// error.
#pragma once

#include <cstdint>
#include <vector>

#include "core/runtime/placement.hpp"

namespace polygemm::core {

/// Finds the largest magnitude of each row, or of the whole source, and waits for the answer.
/// `goal` is `largest` or `largest_finite`.
std::vector<float> largest_magnitudes(const Placement& placement, const Source& source,
                                      ScaleStep::Goal goal, bool by_rows);

/// Whether `from` can store a NaN or an infinity, and `to` cannot without spoiling other rows.
bool hides_non_finite(const Format& from, const Format& to);

/// False while the queue is being captured in a graph.
bool can_wait(const Placement& placement);

/// Throws, naming the first row or column, if `source` holds a NaN or an infinity. It waits for the
/// queue, and so refuses one that cannot wait.
void require_finite(const Placement& placement, const Source& source, const char* role, KAxis axis,
                    const Format& format, const char* remedy);

/// Takes the place of that check in a graph, for a scaled result: the scale that covers a row of
/// `source` that is not finite becomes NaN.
void mark_scales(const Placement& placement, const Source& source, const MutableOperand& result);

/// For each row of `source` that is not finite, fills the matching row of `marked` with `code`.
void mark_rows(const Placement& placement, const Source& source, const Matrix& marked,
               std::uint64_t code, std::int32_t rows_per_mark = 1);

}  // namespace polygemm::core
