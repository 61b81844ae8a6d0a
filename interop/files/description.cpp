#include "interop/files/description.hpp"

#include <nlohmann/json.hpp>

#include "polygemm/error.hpp"

namespace polygemm::inline files {
namespace {

using nlohmann::json;

/// Keys may be added within a version only if a reader that ignores them stays right.
constexpr const char* version = "1";
constexpr const char* version_key = "polygemm.version";

std::string key_of(const std::string& name) { return "polygemm.tensor." + name; }

}  // namespace

std::optional<Description> read_description(const Archive& archive, const std::string& name) {
  const Metadata& metadata = archive.metadata();
  if (const auto found = metadata.find(version_key);
      found != metadata.end() && found->second != version) {
    bad_input(
        "'{}' is a quantised file of version {}, and this release reads version {}; use a later "
        "one",
        archive.path(), found->second, version);
  }
  const auto found = metadata.find(key_of(name));
  if (found == metadata.end()) return std::nullopt;
  const auto damaged = [&](const char* cause) {
    bad_input("the metadata '{}' of '{}' is damaged: {}", found->first, archive.path(), cause);
  };
  constexpr std::size_t most_bytes = 4096;
  if (found->second.size() > most_bytes) damaged("it is over 4 KiB");
  try {
    const json fields = json::parse(found->second);
    const auto whole_number = [&](const char* key, std::uint64_t most) {
      const json value = fields.value(key, json(0U));
      if (!value.is_number_unsigned() || value.get<std::uint64_t>() > most) damaged(key);
      return value.get<std::uint64_t>();
    };
    return Description{parse_format(fields.at("format").get<std::string>()),
                       static_cast<std::int64_t>(whole_number("depth", std::uint64_t{1} << 48)),
                       {static_cast<std::int32_t>(whole_number("rotation_size", 1 << 30)),
                        whole_number("rotation_seed", UINT64_MAX)}};
  } catch (const json::exception& error) {
    damaged(error.what());
  } catch (const Error& error) {
    damaged(error.what());
  }
  return std::nullopt;
}

Metadata describing(const std::string& name, const Description& description) {
  json fields{{"format", to_string(description.format)}, {"depth", description.depth}};
  if (description.rotation.size > 0) {
    fields["rotation_size"] = description.rotation.size;
    fields["rotation_seed"] = description.rotation.seed;
  }
  // Model loaders refuse metadata that names no framework.
  return {{"format", "pt"}, {version_key, version}, {key_of(name), fields.dump()}};
}

}  // namespace polygemm::inline files
