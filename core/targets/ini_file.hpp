// The syntax that the files of devices and of costs share: `version = 1`, and then sections, each a
// `[name]` and its lines of `key = value`.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace polygemm::core {

struct IniLine {
  int number;
  std::string_view key;
  std::string_view value;
};

struct IniSection {
  IniLine heading;  ///< Its key is the name.
  std::vector<IniLine> lines;
};

/// Throws if the file cannot be read, or is too large to be one of `contents`, such as "devices".
std::string read_ini_text(const std::string& path, std::string_view contents);

/// The sections point into `content`. If this throws, `line` is the number of the line at fault.
std::vector<IniSection> ini_sections(std::string_view content, int& line);

/// Throws unless it is from 0.001 to 1e9, which keeps the cost model's arithmetic finite.
double ini_number(std::string_view digits);

/// Removes all up to the first `separator` from `rest`, and returns that.
std::string_view take_until(std::string_view& rest, char separator);

}  // namespace polygemm::core
