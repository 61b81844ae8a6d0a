// Which tensors of a file belong to a weight. A file does not say, so their names must.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "interop/files/archive.hpp"

namespace polygemm::inline files {

class Layer {
 public:
  /// `weight` is the name without a suffix such as `_blocks`.
  explicit Layer(std::string weight);

  [[nodiscard]] const std::string& weight() const { return weight_; }
  /// All in front of the weight's last word, with the dot. It may be empty.
  [[nodiscard]] const std::string& prefix() const { return prefix_; }

  /// Whether the name is one that models give their weights, and not like a user's `a` or `x`.
  [[nodiscard]] bool is_a_models() const;

  /// The tensor that a name of conventions.hpp stands for. Empty if this layer can have none.
  [[nodiscard]] std::string name_of(std::string_view pattern) const;

  /// Whether the name is the weight's with a suffix.
  [[nodiscard]] bool is_extended_by(const std::string& other) const;

  /// The layer's tensors, except for the bystanders. More belong to a weight that `is_quantised`.
  [[nodiscard]] std::vector<std::string> members(Archive& archive, bool is_quantised) const;

 private:
  [[nodiscard]] bool has_member(Archive& archive, const std::string& other,
                                bool is_quantised) const;
  [[nodiscard]] bool is_of_another_weight(const Archive& archive, const std::string& other) const;
  [[nodiscard]] bool is_bystander(const std::string& other) const;

  std::string weight_;
  std::string prefix_;
  bool is_the_only_weight_;  ///< Its last word is `weight`, as in PyTorch's linear layers.
};

/// The tensor that holds the values of `weight`, under any convention. Empty if there is none.
std::string values_of(const Archive& archive, const std::string& weight);

}  // namespace polygemm::inline files
