#include "interop/files/layer.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "interop/files/conventions.hpp"
#include "interop/files/words.hpp"

namespace polygemm::inline files {
namespace {

/// The last two are what PyTorch's pruning and weight norms leave of one, beside their own tensors.
constexpr auto names_of_a_weight =
    std::to_array<std::string_view>({"weight", "qweight", "weight_orig", "weight_v"});

}  // namespace

std::string values_of(const Archive& archive, const std::string& weight) {
  if (archive.has(weight)) return weight;
  for (const Convention& convention : conventions) {
    if (std::string name = weight + std::string(convention.values.substr(1)); archive.has(name))
      return name;
  }
  return {};
}

Layer::Layer(std::string weight)
    : weight_(std::move(weight)),
      prefix_(weight_.substr(0, weight_.rfind('.') + 1)),
      is_the_only_weight_(std::ranges::count(names_of_a_weight, weight_.substr(prefix_.size())) >
                          0) {}

bool Layer::is_a_models() const {
  return !prefix_.empty() || weight_.ends_with("weight") || weight_.ends_with("proj") ||
         weight_.starts_with("weight");
}

std::string Layer::name_of(std::string_view pattern) const {
  if (pattern.starts_with('W')) return weight_ + std::string(pattern.substr(1));
  return is_the_only_weight_ && !pattern.empty() ? prefix_ + std::string(pattern.substr(2)) : "";
}

bool Layer::is_extended_by(const std::string& other) const {
  return other.starts_with(weight_ + "_") || other.starts_with(weight_ + ".");
}

std::vector<std::string> Layer::members(Archive& archive, bool is_quantised) const {
  std::vector<std::string> names = archive.names(prefix_);
  std::erase_if(names, [&](const std::string& other) {
    return is_bystander(other) || !has_member(archive, other, is_quantised);
  });
  // PEFT moves a layer into this child, and keeps its adapters beside that.
  constexpr std::string_view wrapped = "base_layer.";
  if (!prefix_.ends_with(wrapped)) return names;
  for (const std::string& other :
       archive.names(prefix_.substr(0, prefix_.size() - wrapped.size()))) {
    if (!other.starts_with(prefix_)) names.push_back(other);
  }
  return names;
}

bool Layer::has_member(Archive& archive, const std::string& other, bool is_quantised) const {
  const std::string rest = other.substr(prefix_.size());
  const bool extends = is_extended_by(other);
  const bool is_nested = !extends && rest.find('.') != std::string::npos;

  // A module with one weight owns all that is under its name, but for the layers nested in it.
  if (is_the_only_weight_ && !prefix_.empty()) {
    if (!is_nested) return true;
    const std::string child = rest.substr(0, rest.find('.') + 1);
    return speaks_of_quantisation(child) || values_of(archive, prefix_ + child + "weight").empty();
  }

  // Otherwise several weights share the prefix, as fused experts do, or a user's matrices.
  if (is_nested)
    return is_the_only_weight_ && speaks_of_quantisation(rest.substr(0, rest.find('.')));
  if (is_of_another_weight(archive, other)) return false;
  if (speaks_of_quantisation(rest)) return extends || is_quantised || is_the_only_weight_;
  const bool is_suspect = is_quantised && is_a_models();
  if (is_suspect && extends) return true;
  if (!is_the_only_weight_ && !is_suspect && !(is_quantised && extends)) return false;
  // A matrix is an operand in its own right, unless it could hold a number for each row.
  const std::optional<Extents> shape = archive.shape_of(other);
  return shape && (shape->size() < 2 || (is_quantised && shape->back() == 1));
}

bool Layer::is_of_another_weight(const Archive& archive, const std::string& other) const {
  // Of the names that extend this weight's, only a longer one can have a better claim.
  const std::size_t shortest = (is_extended_by(other) ? weight_.size() : prefix_.size()) + 1;
  for (std::size_t end = other.find_first_of("_.", shortest); end != std::string::npos;
       end = other.find_first_of("_.", end + 1)) {
    const std::string owner = other.substr(0, end);
    const std::string values = values_of(archive, owner);
    if (!values.empty() && archive.rank_of(values) >= 2 &&
        !speaks_of_quantisation(owner.substr(prefix_.size())))
      return true;
  }
  return false;
}

bool Layer::is_bystander(const std::string& other) const {
  const std::string rest = other.substr(prefix_.size());
  if (is_the_only_weight_ && is_extended_by(other)) return false;
  if (rest == "bias" || rest.ends_with("_bias")) return true;
  // Where weights share a prefix, each puts its own name in front, as in `down_proj_input_scale`.
  return std::ranges::any_of(bystanders, [&](std::string_view known) {
    return rest == known || (!is_the_only_weight_ && rest.ends_with("_" + std::string(known)));
  });
}

}  // namespace polygemm::inline files
