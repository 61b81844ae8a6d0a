#include "interop/files/archive.hpp"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <regex>
#include <utility>

#include "interop/files/json_text.hpp"
#include "interop/files/words.hpp"

namespace polygemm::inline files {
namespace {

/// The shard of each tensor.
std::map<std::string, std::string> read_index(const std::string& path) {
  constexpr std::uint64_t most_bytes = 128 << 20;
  InputFile file(path);
  if (file.size() > most_bytes) bad_input("'{}' is over 128 MiB, so it is no model's index", path);
  const auto index =
      nlohmann::json::parse(read_json_text(file, 0, file.size(), "the index"), nullptr, false);
  if (!index.contains("weight_map") || !index["weight_map"].is_object())
    bad_input("'{}' is no index of shards: it must be JSON with a weight_map", path);
  std::map<std::string, std::string> shards;
  for (const auto& [name, shard] : index["weight_map"].items()) {
    const std::filesystem::path place = shard.is_string() ? shard.get<std::string>() : "";
    if (place.empty() || place.is_absolute() || std::ranges::count(place, "..") > 0)
      bad_input("'{}' names no file in its own folder for the tensor '{}'", path, name);
    shards[name] = place;
  }
  return shards;
}

}  // namespace

Archive::Archive(std::string path) : path_(std::move(path)) {
  if (in_small_letters(path_).ends_with(".json")) {
    paths_ = read_index(path_);
    return;
  }
  for (const std::string& name : open(path_).names()) paths_[name];
}

std::vector<std::string> Archive::names(const std::string& prefix) const {
  std::vector<std::string> all;
  for (auto entry = paths_.lower_bound(prefix);
       entry != paths_.end() && entry->first.starts_with(prefix); ++entry)
    all.push_back(entry->first);
  return all;
}

std::size_t Archive::rank_of(const std::string& name) const {
  const auto file = files_.find(path_of(name));
  return file != files_.end() && file->second.has(name) ? file->second.shape_of(name).size() : 2;
}

std::optional<Extents> Archive::shape_of(const std::string& name) {
  if (std::error_code unknown; !std::filesystem::exists(path_of(name), unknown))
    return std::nullopt;
  return file_with(name).shape_of(name);
}

void Archive::add_neighbours_of(const std::string& name) {
  const std::string shard = paths_.at(name);
  if (!shard.empty()) {
    for (const std::string& other : file_with(name).names()) paths_.try_emplace(other, shard);
    return;
  }
  // The index of model-00001-of-00002.safetensors is model.safetensors.index.json.
  static const std::regex numbering(R"(-\d+-of-\d+(\.safetensors)$)");
  const std::string index = std::regex_replace(path_, numbering, "$1") + ".index.json";
  if (std::error_code unknown; !std::filesystem::exists(index, unknown)) return;
  std::map<std::string, std::string> listed = read_index(index);
  if (listed[name] == std::filesystem::path(path_).filename()) paths_.merge(listed);
}

std::string Archive::path_of(const std::string& name) const {
  const std::string& shard = paths_.at(name);
  return shard.empty() ? path_ : std::filesystem::path(path_).replace_filename(shard).string();
}

Safetensors& Archive::open(const std::string& path) {
  const auto [file, is_new] = files_.try_emplace(path, path);
  if (is_new) metadata_.merge(Metadata(file->second.metadata()));
  return file->second;
}

Safetensors& Archive::file_with(const std::string& name) {
  Safetensors& file = open(path_of(name));
  if (!file.has(name))
    bad_input("'{}' places the tensor '{}' in '{}', which lacks it", path_, name, paths_.at(name));
  return file;
}

}  // namespace polygemm::inline files
