#include "core/targets/cost_table.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "core/base/lifetime.hpp"
#include "core/base/text.hpp"
#include "core/targets/costs_text.hpp"
#include "core/targets/ini_file.hpp"

namespace polygemm::core {
namespace {

using CostEntry = std::pair<const std::string_view, double>;

const CostEntry* find_constant(const CostTable* table, std::string_view key) {
  for (; table != nullptr; table = table->like) {
    if (const auto entry = table->own.find(key); entry != table->own.end()) return &*entry;
  }
  return nullptr;
}

[[noreturn]] void refuse_constant(const CostTable& table, std::string_view key) {
  throw_invalid_argument("the cost model has no constant '", key, "' for ", table.architecture);
}

CostTable& table_named(std::vector<CostTable>& tables, std::string_view architecture) {
  const auto found = std::ranges::find(tables, architecture, &CostTable::architecture);
  if (found != tables.end()) return *found;
  std::string known;
  for (const CostTable& table : tables) known += text(" ", table.architecture);
  throw_invalid_argument("there is no table '", architecture, "'; use one of", known);
}

/// Their names point into the library's text, and the tables at each other.
std::vector<CostTable> built_in_tables() {
  int number = 0;
  const std::vector<IniSection> sections = ini_sections(costs_text, number);
  std::vector<CostTable> tables;
  tables.reserve(sections.size());
  for (const IniSection& section : sections) {
    CostTable table{section.heading.key};
    for (const IniLine& line : section.lines) {
      if (line.key == "like") {
        table.like = &table_named(tables, line.value);
      } else if (line.key != "source") {
        table.own[line.key] = ini_number(line.value);
      }
    }
    tables.push_back(std::move(table));
  }
  return tables;
}

/// A user's file changes values only, so no constant can be missing afterwards.
void change_constant(CostTable& table, const IniLine& line) {
  if (line.key == "source") return;
  if (line.key == "like") {
    if (table.like != nullptr && table.like->architecture == line.value) return;
    throw_invalid_argument("a file cannot change which table ", table.architecture, " is like");
  }
  const CostEntry* const known = find_constant(&table, line.key);
  if (known == nullptr) refuse_constant(table, line.key);
  table.own[known->first] = ini_number(line.value);
}

std::vector<CostTable> tables_changed_by(const std::string& path) {
  std::vector<CostTable> tables = built_in_tables();
  const std::string content = read_ini_text(path, "costs");
  int number = 0;
  try {
    for (const IniSection& section : ini_sections(content, number)) {
      number = section.heading.number;
      CostTable& table = table_named(tables, section.heading.key);
      for (const IniLine& line : section.lines) {
        number = line.number;
        change_constant(table, line);
      }
    }
  } catch (const Error& error) {
    throw_invalid_argument("'", path, "' line ", number, ": ", error.what());
  }
  return tables;
}

std::vector<CostTable> process_tables() {
  const char* const path = std::getenv("POLYGEMM_COSTS");
  if (path == nullptr || *path == '\0') return built_in_tables();
  try {
    return tables_changed_by(path);
  } catch (const Error& error) {
    std::fprintf(stderr, "polygemm: POLYGEMM_COSTS is ignored: %s\n", error.what());
    return built_in_tables();
  }
}

}  // namespace

double CostTable::operator[](std::string_view key) const {
  const CostEntry* const entry = find_constant(this, key);
  if (entry == nullptr) refuse_constant(*this, key);
  return entry->second;
}

const Costs& costs_of(std::string_view architecture) {
  static const auto& tables = immortal(process_tables());
  static const auto& all = immortal([] {
    std::vector<Costs> listed;
    listed.reserve(tables.size());
    for (const CostTable& table : tables) listed.push_back({table});
    return listed;
  }());
  const auto found = std::ranges::find(tables, architecture, &CostTable::architecture);
  return found == tables.end() ? all.front() : all[found - tables.begin()];
}

}  // namespace polygemm::core
