// Keeps a NaN or an infinity from being lost in a format that cannot store one.
//
// Most formats can: the element has a code for it, or else the row has a scale of its own, which
// turns NaN. For the rest, such as `i8`, `e2m1` and `i8:tensor`, one more pass reads the source. A
// floating-point D then gets NaN wherever such a number meets it, and any other output is an error.
#pragma once

#include <string>
#include <vector>

#include "core/runtime/placement.hpp"
#include "core/select/candidate.hpp"

namespace polygemm::core {

/// Searches a source for one of the two `largest` goals, and waits for the answer. That is one
/// number for each row, or else one for them all.
std::vector<float> largest_magnitudes(const Placement& placement, const Source& source,
                                      ScaleStep::Goal goal, bool by_rows);

/// Whether `from` can store a NaN or an infinity, and `to` cannot without spoiling other rows.
bool hides_non_finite(const Format& from, const Format& to);

/// The same for the rounding of an operand on its way into a product.
bool hides_non_finite(const OperandRequest& operand);

/// Throws, naming the first row or column, if `source` holds a NaN or an infinity. It waits for the
/// queue. A queue that is being captured cannot wait, so it then leaves the check to the graph,
/// which raises a fault, and returns false.
bool require_finite(const Placement& placement, const Source& source, const char* role, KAxis axis,
                    const Format& format, const char* remedy);

/// In a graph, makes the output of a failed check look as invalid as it is: the scale that a row of
/// `source` shares turns NaN if that row is not finite.
void mark_scales(const Placement& placement, const Source& source, const MutableOperand& result);

/// Before a product. Throws if D is `i32`, and rounding an operand would hide a NaN or an infinity.
void require_finite_for_integers(const Placement& placement, const Problem& problem,
                                 const Request& request);

/// After a product. Fills the rows and columns of a floating-point D with NaN, where rounding an
/// operand hid a NaN or an infinity.
void mark_product(const Placement& placement, const Problem& problem, const Request& request);

/// Adds the passes of those two to the steps of a plan.
void add_non_finite_steps(const Request& request, std::vector<std::string>& steps);

}  // namespace polygemm::core
