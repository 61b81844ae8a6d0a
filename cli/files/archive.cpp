#include "cli/files/archive.hpp"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <utility>

#include "cli/files/json_text.hpp"
#include "cli/files/sheet.hpp"

namespace polygemm::cli {

Archive::Archive(std::string path) : path_(std::move(path)) {
  if (in_small_letters(path_).ends_with(".json")) {
    read_index();
    return;
  }
  for (const std::string& name : open(path_).names()) paths_[name];
}

void Archive::read_index() {
  constexpr std::uint64_t most_bytes = 128 << 20;
  InputFile file(path_);
  if (file.size() > most_bytes) bad_input("'{}' is over 128 MiB, so it is no model's index", path_);
  const auto index =
      nlohmann::json::parse(read_json_text(file, 0, file.size(), "the index"), nullptr, false);
  if (!index.contains("weight_map") || !index["weight_map"].is_object())
    bad_input("'{}' is no index of shards: it must be JSON with a weight_map", path_);
  for (const auto& [name, shard] : index["weight_map"].items()) {
    const std::filesystem::path place = shard.is_string() ? shard.get<std::string>() : "";
    if (place.empty() || place.is_absolute() || std::ranges::count(place, "..") > 0)
      bad_input("'{}' names no file in its own folder for the tensor '{}'", path_, name);
    paths_[name] = place;
  }
}

std::vector<std::string> Archive::names() const {
  std::vector<std::string> all;
  all.reserve(paths_.size());
  for (const auto& entry : paths_) all.push_back(entry.first);
  return all;
}

std::size_t Archive::rank_of(const std::string& name) const {
  const auto whole = files_.find(path_);
  return whole == files_.end() ? 2 : whole->second.rank_of(name);
}

Safetensors& Archive::open(const std::string& path) {
  const auto [file, is_new] = files_.try_emplace(path, path);
  if (is_new) metadata_.merge(Metadata(file->second.metadata()));
  return file->second;
}

Safetensors& Archive::file_with(const std::string& name) {
  const std::string& shard = paths_.at(name);
  Safetensors& file =
      open(shard.empty() ? path_ : std::filesystem::path(path_).replace_filename(shard).string());
  if (!file.has(name))
    bad_input("'{}' places the tensor '{}' in '{}', which lacks it", path_, name, shard);
  return file;
}

}  // namespace polygemm::cli
