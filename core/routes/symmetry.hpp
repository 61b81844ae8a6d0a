// A view times its own transpose or adjoint is exactly symmetric or Hermitian when every element is
// one sum in one order, and programs count on that. Some routes round an element and its mirror
// image differently, so they end by copying one triangle over the other.
#pragma once

#include <cstdint>

#include "core/routes/kernel_route.hpp"
#include "core/runtime/placement.hpp"

namespace polygemm::core {

enum class Symmetry : std::uint8_t { none, symmetric, hermitian };

/// The symmetry of alpha A B, where A and B are used in these formats. D has it too if C does.
Symmetry symmetry_of(const Problem& problem, const Format& a_used, const Format& b_used);

/// Whether the route may round an element and its mirror image differently.
bool may_break_symmetry(const Request& request, const KernelRoute& route);

/// Make one before the product, and call `finish` after it.
class Mirroring {
 public:
  /// If beta is not zero, D is mirrored only if C was symmetric, and `word` is where the backend
  /// keeps that answer. Without a word, such a D stays as the product leaves it.
  Mirroring(const Placement& placement, const Problem& problem, Symmetry symmetry,
            std::uint64_t* word);

  [[nodiscard]] bool is_needed() const { return is_needed_; }
  void finish() const;

 private:
  const Placement& placement_;
  MirrorStep step_;
  bool is_needed_;
};

}  // namespace polygemm::core
