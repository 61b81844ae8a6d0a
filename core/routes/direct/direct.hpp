// Quantises and packs the operands as its `Candidate` says, multiplies, and reduces the splits of
// K.
#pragma once

#include <optional>
#include <utility>

#include "core/routes/kernel_route.hpp"

namespace polygemm::core {

class Direct final : public KernelRoute {
 public:
  /// With `has_fallback`, data that fails the range check goes to the next route, and not to the
  /// last resort in double.
  Direct(Request request, const Candidate& candidate, bool has_fallback = false)
      : KernelRoute(summary_of(candidate)),
        request_(std::move(request)),
        candidate_(candidate),
        has_fallback_(has_fallback) {}

  [[nodiscard]] const Candidate& candidate() const override { return candidate_; }

  Handover multiply(const Execution& execution, const Problem& problem,
                    const Handover& from) const override;
  void scale_c(const Execution& execution, const Problem& problem) const override;

  void describe(const Site& site, Plan& plan) const override;
  [[nodiscard]] PlanStep guard_step(const std::string& fallback) const override;
  void describe_later_chances(Plan& plan) const override;

  [[nodiscard]] std::optional<SpanTile> span_tile() const override;

 private:
  Request request_;
  Candidate candidate_;
  bool has_fallback_;
};

/// Whether the kernel takes spans, and all its tiles have their full height for these operands,
/// packed or not.
bool takes_spans(const Request& request, const KernelDescriptor& kernel);

/// Leaves beta * C, real or complex, as an epilogue in double would round it.
void scale_c_in_double(const Execution& execution, const Problem& problem, bool swapped);

SpanTile span_tile_of(const Candidate& candidate);

}  // namespace polygemm::core
