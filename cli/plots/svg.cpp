#include "cli/plots/svg.hpp"

#include <fmt/format.h>

#include <cmath>

#include "cli/plots/markup.hpp"

namespace polygemm::cli::svg {
namespace {

/// To a hundredth of a pixel, without zeros at the end.
std::string pixels(double number) { return fmt::format("{}", std::round(100 * number) / 100); }

/// `content` is markup already.
std::string element(std::string_view tag, Attributes attributes, const Attributes& style,
                    std::string_view content = {}) {
  attributes.insert(attributes.end(), style.begin(), style.end());
  std::string markup = fmt::format("<{}", tag);
  for (const auto& [name, value] : attributes) {
    if (!value.empty()) markup += fmt::format(R"( {}="{}")", name, escaped(value));
  }
  return markup + (content.empty() ? "/>\n" : fmt::format(">{}</{}>\n", content, tag));
}

std::string title_element(std::string_view words) {
  return words.empty() ? "" : fmt::format("<title>{}</title>", escaped(words));
}

Attribute view_box(double width, double height) {
  return {"viewBox", fmt::format("0 0 {} {}", width, height)};
}

}  // namespace

Attribute::Attribute(std::string_view key, double number) : name(key), value(pixels(number)) {}

void Canvas::line(const Point& from, const Point& to, const Attributes& style) {
  elements_ += element("line", {{"x1", from.x}, {"y1", from.y}, {"x2", to.x}, {"y2", to.y}}, style);
}

void Canvas::rectangle(const Rectangle& box, const Attributes& style) {
  elements_ += element(
      "rect", {{"x", box.x}, {"y", box.y}, {"width", box.width}, {"height", box.height}}, style);
}

void Canvas::circle(const Point& centre, double radius, const Attributes& style) {
  elements_ += element("circle", {{"cx", centre.x}, {"cy", centre.y}, {"r", radius}}, style);
}

void Canvas::polygon(const std::vector<Point>& corners, const Attributes& style) {
  std::string points;
  for (const auto& [x, y] : corners)
    points += fmt::format("{}{},{}", points.empty() ? "" : " ", pixels(x), pixels(y));
  elements_ += element("polygon", {{"points", points}}, style);
}

void Canvas::path(std::string_view outline, const Attributes& style, std::string_view tip) {
  elements_ += element("path", {{"d", outline}}, style, title_element(tip));
}

void Canvas::text(const Point& baseline, std::string_view words, const Attributes& style) {
  elements_ += element("text", {{"x", baseline.x}, {"y", baseline.y}}, style, escaped(words));
}

void Canvas::upright_text(const Point& middle, std::string_view words) {
  const std::string turn = fmt::format("rotate(-90 {} {})", pixels(middle.x), pixels(middle.y));
  text(middle, words, {{"text-anchor", "middle"}, {"transform", turn}});
}

std::string Canvas::file(double width, double height, std::string_view title) const {
  const std::string background =
      element("rect", {{"width", width}, {"height", height}}, {{"fill", "white"}});
  return element(
      "svg",
      {{"xmlns", "http://www.w3.org/2000/svg"},
       view_box(width, height),
       {"width", width},
       {"height", height}},
      {{"font-family", "sans-serif"}, {"font-size", 13}, {"fill", "#1c2733"}, {"role", "img"}},
      title_element(title) + "\n" + background + elements_);
}

std::string Canvas::embedded(double width, double height, const Attributes& more) const {
  std::string markup = element("svg", {view_box(width, height)}, more, elements_);
  // In HTML, the end of the line would show as a blank.
  markup.pop_back();
  return markup;
}

}  // namespace polygemm::cli::svg
