#include "cli/files/npz.hpp"

#include <algorithm>
#include <map>

#include "cli/files/npy.hpp"
#include "cli/files/scipy_sparse.hpp"
#include "cli/files/zip.hpp"
#include "interop/files/layer.hpp"
#include "interop/files/words.hpp"

namespace polygemm::cli {

Tensor read_npz(const std::string& path, const std::string& name, bool may_lack_scales) {
  constexpr std::string_view extension = ".npy";
  InputFile file(path);
  std::map<std::string, ZipEntry> arrays;
  for (const ZipEntry& entry : read_zip_directory(file)) {
    if (!entry.name.ends_with(extension)) continue;
    const std::string key = entry.name.substr(0, entry.name.size() - extension.size());
    if (!arrays.try_emplace(key, entry).second)
      bad_input("'{}' is damaged: it has two arrays '{}'", path, key);
  }
  std::vector<std::string> names;
  names.reserve(arrays.size());
  for (const auto& array : arrays) names.push_back(array.first);

  if (name.empty() && arrays.contains("format") && arrays.contains("shape") &&
      arrays.contains("data")) {
    return read_scipy_sparse(path, [&](const std::string& part) -> std::unique_ptr<Input> {
      if (!arrays.contains(part)) return nullptr;
      return std::make_unique<ZipMember>(file, arrays.at(part), path + ":" + part);
    });
  }
  if (name.empty() && arrays.size() != 1) {
    bad_input("name an array, as in '{}:NAME'; the file holds {}", path, listing(names, "arrays"));
  }
  const auto found = std::ranges::find_if(arrays, [&](const auto& array) {
    return name.empty() || array.first == name || array.second.name == name;
  });
  if (found == arrays.end())
    bad_input("'{}' has no array '{}'; it holds {}", path, name, listing(names, "arrays"));

  const std::string label = path + ":" + found->first;
  const Layer layer(found->first);
  for (const std::string& other : names) {
    const bool is_its =
        layer.is_extended_by(other) || (layer.is_a_models() && other.starts_with(layer.prefix()));
    if (!may_lack_scales && is_its && other != found->first &&
        speaks_of_quantisation(other.substr(layer.prefix().size()))) {
      bad_input(
          "'{}' stands beside '{}', but scales are applied only in safetensors files; if that "
          "leaves its values alone, give --unscaled",
          label, other);
    }
  }
  ZipMember member(file, found->second, label);
  return read_npy(member);
}

}  // namespace polygemm::cli
