// Writes SVG, for every picture that the command draws. All words and attributes are escaped here.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace polygemm::cli::svg {

/// In pixels from the top left corner.
struct Point {
  double x;
  double y;
};

struct Rectangle {
  double x;
  double y;
  double width;
  double height;
};

/// One with an empty value is left out.
struct Attribute {
  Attribute(std::string_view key, std::string_view words) : name(key), value(words) {}
  Attribute(std::string_view key, double number);

  std::string_view name;
  std::string value;
};

using Attributes = std::vector<Attribute>;

/// Later elements cover earlier ones.
class Canvas {
 public:
  void line(const Point& from, const Point& to, const Attributes& style);
  void rectangle(const Rectangle& box, const Attributes& style);
  void circle(const Point& centre, double radius, const Attributes& style);
  void polygon(const std::vector<Point>& corners, const Attributes& style);
  /// `outline` is in SVG's language of paths. A browser shows `tip` under the pointer.
  void path(std::string_view outline, const Attributes& style, std::string_view tip = {});
  void text(const Point& baseline, std::string_view words, const Attributes& style = {});
  /// Reads upwards, as the title of a vertical axis does.
  void upright_text(const Point& middle, std::string_view words);

  /// As a file of its own, on white.
  [[nodiscard]] std::string file(double width, double height, std::string_view title) const;
  /// As a part of an HTML page, whose styles give its size, fonts and colours.
  [[nodiscard]] std::string embedded(double width, double height, const Attributes& more) const;

 private:
  std::string elements_;
};

}  // namespace polygemm::cli::svg
