// A model's tensors by name, whether one file holds them or an index spreads them over many.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "interop/files/safetensors.hpp"

namespace polygemm::inline files {

/// Opens a shard only when one of its tensors is wanted, so the others may be absent.
class Archive {
 public:
  /// A path that ends in `.json` is an index.
  explicit Archive(std::string path);

  [[nodiscard]] const std::string& path() const { return path_; }
  /// That of the files which have been opened.
  [[nodiscard]] const Metadata& metadata() const { return metadata_; }
  [[nodiscard]] std::vector<std::string> names(const std::string& prefix = {}) const;
  [[nodiscard]] bool has(const std::string& name) const { return paths_.contains(name); }
  /// An index does not say, so the tensors of a shard that is not open pass for matrices.
  [[nodiscard]] std::size_t rank_of(const std::string& name) const;

  /// Nothing if its shard is absent.
  std::optional<Extents> shape_of(const std::string& name);

  /// Adds the tensors that may belong with this one, but were not listed: those of its shard that
  /// an index leaves out, or for a lone shard those of its model's index, if that lies beside it.
  void add_neighbours_of(const std::string& name);

  bool is_e8m0(const std::string& name) { return file_with(name).is_e8m0(name); }
  Tensor read(const std::string& name) { return file_with(name).read(name); }
  bool is_all_zeros(const std::string& name) { return file_with(name).is_all_zeros(name); }

 private:
  [[nodiscard]] std::string path_of(const std::string& name) const;
  Safetensors& open(const std::string& path);
  Safetensors& file_with(const std::string& name);

  std::string path_;
  std::map<std::string, std::string> paths_;  ///< Of each tensor's shard, or empty.
  std::map<std::string, Safetensors> files_;
  Metadata metadata_;
};

}  // namespace polygemm::inline files
