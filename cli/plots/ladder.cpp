#include "cli/plots/ladder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>
#include <numbers>
#include <string_view>
#include <utility>

#include "cli/plots/svg.hpp"

namespace polygemm::cli {
namespace {

constexpr double page_width = 1100;
constexpr double page_height = 650;
constexpr double margin = 24;
constexpr double marker_radius = 4.5;
constexpr double line_height = 14;
/// Of a label's letters, in the widest of the usual sans-serif fonts.
constexpr double letter_width = 7;
/// The oracle sums in 64 bits, so it cannot tell a smaller error from none.
constexpr double least_error = 1e-19;

constexpr const char* quiet_colour = "#5a6775";
constexpr const char* grid_colour = "#e6e9ed";

const char* colour_of(Element element) { return element == Element::f64 ? "#0072b2" : "#c25400"; }

using svg::Point;

double distance(const Point& a, const Point& b) { return std::hypot(a.x - b.x, a.y - b.y); }

Point between(const Point& a, const Point& b, double share) {
  return {std::lerp(a.x, b.x, share), std::lerp(a.y, b.y, share)};
}

struct Box {
  double left;
  double top;
  double right;
  double bottom;

  static Box around(const Point& centre, double half_width, double half_height) {
    return {centre.x - half_width, centre.y - half_height, centre.x + half_width,
            centre.y + half_height};
  }
  [[nodiscard]] Point centre() const { return {(left + right) / 2, (top + bottom) / 2}; }
  [[nodiscard]] Point nearest_to(const Point& point) const {
    return {std::clamp(point.x, left, right), std::clamp(point.y, top, bottom)};
  }
  [[nodiscard]] bool overlaps(const Box& other) const {
    return left < other.right && other.left < right && top < other.bottom && other.top < bottom;
  }
  [[nodiscard]] bool contains(const Box& other) const {
    return left <= other.left && other.right <= right && top <= other.top && other.bottom <= bottom;
  }
};

/// Logarithmic, between two powers of ten that need not be whole.
struct Axis {
  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();

  void include(double value, double spare_decades) {
    low = std::min(low, std::log10(value) - spare_decades);
    high = std::max(high, std::log10(value) + spare_decades);
  }
  [[nodiscard]] double share_of(double value) const {
    return (std::log10(value) - low) / (high - low);
  }
};

/// Names the rungs of one element whose markers cover each other.
struct Label {
  Element element;
  Point anchor;
  std::vector<std::string> names;
};

void add_name(std::vector<Label>& labels, const perf::Rung& rung, const Point& point) {
  const auto shared = std::ranges::find_if(labels, [&](const Label& label) {
    return label.element == rung.element && distance(label.anchor, point) < 1.5 * marker_radius;
  });
  if (shared == labels.end()) {
    labels.push_back({rung.element, point, {rung.label}});
  } else if (std::ranges::count(shared->names, rung.label) == 0) {
    shared->names.push_back(rung.label);
  }
}

/// One name a line, but counts of moduli share theirs, as in "7, 9, 10 moduli".
std::vector<std::string> lines_of(const Label& label) {
  constexpr std::string_view unit = " moduli";
  constexpr std::size_t longest_line = 20;
  std::vector<std::string> lines;
  for (const std::string& name : label.names) {
    if (!lines.empty() && lines.back().ends_with(unit) && name.ends_with(unit) &&
        lines.back().size() < longest_line) {
      lines.back().replace(lines.back().size() - unit.size(), unit.size(), ", " + name);
    } else {
      lines.push_back(name);
    }
  }
  return lines;
}

/// Finds each label the nearest place in a frame that covers no marker, label or leader line.
class LabelPlacer {
 public:
  explicit LabelPlacer(const Box& frame) : frame_(frame) {}

  void add_marker(const Point& point) {
    taken_.push_back(Box::around(point, marker_radius + 1, marker_radius + 1));
  }

  Box place(const Point& anchor, double half_width, double half_height) {
    constexpr int directions = 24;
    constexpr int rings = 60;
    constexpr double ring_spacing = 6;
    Box best = Box::around(anchor, half_width, half_height);
    double least_cost = std::numeric_limits<double>::infinity();
    for (int place = 0; place < rings * directions; ++place) {
      const int ring = place / directions;
      const double gap = marker_radius + 3 + ring * ring_spacing;
      if (gap >= least_cost) break;
      const double angle = 2 * std::numbers::pi * (place % directions) / directions;
      // Stretched from a circle to a square, so that the box's edge or corner keeps the gap.
      const double stretch = 1 / std::max(std::abs(std::cos(angle)), std::abs(std::sin(angle)));
      const Box box = Box::around({anchor.x + std::cos(angle) * (gap + stretch * half_width),
                                   anchor.y + std::sin(angle) * (gap + stretch * half_height)},
                                  half_width, half_height);
      if (!frame_.contains(box) || is_taken(box)) continue;
      const double cost = gap + confusion_of(anchor, box);
      if (cost < least_cost) {
        least_cost = cost;
        best = box;
      }
    }
    taken_.push_back(best);
    std::ranges::copy(leader_of(anchor, best), std::back_inserter(taken_));
    return best;
  }

 private:
  [[nodiscard]] bool is_taken(const Box& box) const {
    return std::ranges::any_of(taken_, [&](const Box& other) { return other.overlaps(box); });
  }

  /// Dots along the line from the edge of the marker to the box.
  static std::vector<Box> leader_of(const Point& anchor, const Box& box) {
    const Point end = box.nearest_to(anchor);
    const double length = distance(anchor, end);
    std::vector<Box> dots;
    for (int along = static_cast<int>(2 * marker_radius); along < length; along += 2) {
      dots.push_back(Box::around(between(anchor, end, along / length), 1, 1));
    }
    return dots;
  }

  /// In pixels of distance that are worth avoiding it: a leader that crosses something, or a box
  /// off to a corner.
  [[nodiscard]] double confusion_of(const Point& anchor, const Box& box) const {
    const auto crossings = std::ranges::count_if(leader_of(anchor, box),
                                                 [&](const Box& dot) { return is_taken(dot); });
    const Point centre = box.centre();
    return 40 * static_cast<double>(crossings) +
           std::min(std::abs(centre.x - anchor.x), std::abs(centre.y - anchor.y)) / 4;
  }

  Box frame_;
  std::vector<Box> taken_;
};

class Plot {
 public:
  explicit Plot(const std::array<LadderPanel, 2>& panels) : panels_(panels) {
    for (const LadderPanel& panel : panels) {
      for (const perf::Rung& rung : panel.rungs) {
        errors_.include(std::max(rung.worst_error, least_error), 1.5);
        speeds_.include(rung.tflops, 0.25);
      }
    }
  }

  std::string draw(const std::string& heading) {
    canvas_.text({margin, 36}, heading, {{"font-size", 18}, {"font-weight", "bold"}});
    key({margin, 62}, Element::f64);
    key({margin + 220, 62}, Element::f32);
    draw_panel(panels_[0], {84, 106, 548, 536});
    draw_panel(panels_[1], {612, 106, page_width - margin, 536});
    canvas_.upright_text({26, 321}, "TFLOP/s");
    const svg::Attributes quiet{{"fill", quiet_colour}};
    canvas_.text(
        {margin, 610},
        "Every point is measured. A label names the accuracy asked for, or the method that a "
        "tolerance is planned to take.",
        quiet);
    canvas_.text(
        {margin, 629},
        "On badly scaled data a guard may use more moduli, or the native kernel; the point shows "
        "what happened, and the label the plan.",
        quiet);
    return canvas_.file(page_width, page_height, heading);
  }

 private:
  void thin_line(const Point& from, const Point& to, std::string_view colour) {
    canvas_.line(from, to, {{"stroke", colour}, {"stroke-width", 0.8}});
  }
  /// A dot and an open square, so that neither hides the other and the colours are not needed.
  void marker(const Point& at, Element element) {
    if (element == Element::f64) {
      canvas_.circle(at, marker_radius,
                     {{"fill", colour_of(element)}, {"stroke", "white"}, {"stroke-width", 0.7}});
      return;
    }
    canvas_.rectangle(
        {at.x - marker_radius, at.y - marker_radius, 2 * marker_radius, 2 * marker_radius},
        {{"fill", "none"}, {"stroke", colour_of(element)}, {"stroke-width", 1.8}});
  }
  void key(const Point& at, Element element) {
    marker({at.x + marker_radius, at.y - marker_radius}, element);
    canvas_.text({at.x + 16, at.y}, fmt::format("{} operands and output", name(element)));
  }

  [[nodiscard]] double x_of(const Box& frame, double error) const {
    return std::lerp(frame.left, frame.right, errors_.share_of(std::max(error, least_error)));
  }
  [[nodiscard]] double y_of(const Box& frame, double tflops) const {
    return std::lerp(frame.bottom, frame.top, speeds_.share_of(tflops));
  }

  void draw_error_axis(const Box& frame) {
    const int step = errors_.high - errors_.low > 9 ? 2 : 1;
    const double low = std::max(errors_.low, std::log10(least_error));
    for (int power = static_cast<int>(std::ceil(low)); power <= errors_.high; ++power) {
      if (power % step != 0) continue;
      const double x = x_of(frame, std::pow(10.0, power));
      thin_line({x, frame.top}, {x, frame.bottom}, grid_colour);
      canvas_.text({x, frame.bottom + 18}, power == 0 ? "1" : fmt::format("1e{}", power),
                   {{"text-anchor", "middle"}, {"font-size", 11}});
    }
    canvas_.text({frame.centre().x, frame.bottom + 40}, "worst sampled error, relative to |A||B|",
                 {{"text-anchor", "middle"}});
  }

  void draw_speed_axis(const Box& frame) {
    for (int power = static_cast<int>(std::floor(speeds_.low)); power <= speeds_.high; ++power) {
      for (const int digit : {1, 2, 5}) {
        const double tflops = digit * std::pow(10.0, power);
        const double y = y_of(frame, tflops);
        if (y < frame.top || y > frame.bottom) continue;
        thin_line({frame.left, y}, {frame.right, y}, grid_colour);
        canvas_.text({frame.left - 6, y + 4}, fmt::format("{:g}", tflops),
                     {{"text-anchor", "end"}, {"font-size", 11}});
      }
    }
  }

  void draw_label(const Label& label, LabelPlacer& placer) {
    const std::vector<std::string> lines = lines_of(label);
    const std::size_t letters = std::ranges::max(lines, {}, &std::string::size).size();
    const Box box = placer.place(label.anchor, static_cast<double>(letters) * letter_width / 2 + 5,
                                 static_cast<double>(lines.size()) * line_height / 2);
    const Point end = box.nearest_to(label.anchor);
    const double hidden = marker_radius / std::max(distance(label.anchor, end), marker_radius);
    thin_line(between(label.anchor, end, hidden), end, colour_of(label.element));
    // A narrower font must leave its slack on the side away from the marker.
    const auto [x, alignment] = label.anchor.x <= box.left    ? std::pair{box.left + 2, "start"}
                                : label.anchor.x >= box.right ? std::pair{box.right - 2, "end"}
                                                              : std::pair{box.centre().x, "middle"};
    double y = box.top - 3;
    for (const std::string& words : lines) {
      y += line_height;
      canvas_.text(
          {x, y}, words,
          {{"text-anchor", alignment}, {"font-size", 12}, {"fill", colour_of(label.element)}});
    }
  }

  void draw_panel(const LadderPanel& panel, const Box& frame) {
    canvas_.text({frame.left, frame.top - 10}, panel.title,
                 {{"font-size", 14}, {"font-weight", "bold"}});
    draw_error_axis(frame);
    draw_speed_axis(frame);
    canvas_.rectangle({frame.left, frame.top, frame.right - frame.left, frame.bottom - frame.top},
                      {{"fill", "none"}, {"stroke", "#8a96a3"}});
    const auto point_of = [&](const perf::Rung& rung) {
      return Point{x_of(frame, rung.worst_error), y_of(frame, rung.tflops)};
    };
    LabelPlacer placer(frame);
    std::vector<Label> labels;
    for (const perf::Rung& rung : panel.rungs) {
      placer.add_marker(point_of(rung));
      add_name(labels, rung, point_of(rung));
    }
    // Those with the most neighbours choose first, while there is still a way out for them.
    const std::vector<Label> all = labels;
    std::ranges::sort(labels, {}, [&](const Label& label) {
      const auto neighbours = std::ranges::count_if(all, [&](const Label& other) {
        return distance(label.anchor, other.anchor) < 2 * line_height;
      });
      return std::pair{-neighbours, label.anchor.x};
    });
    for (const Label& label : labels) draw_label(label, placer);
    for (const perf::Rung& rung : panel.rungs) marker(point_of(rung), rung.element);
  }

  const std::array<LadderPanel, 2>& panels_;
  Axis errors_;
  Axis speeds_;
  svg::Canvas canvas_;
};

}  // namespace

std::string draw_ladder(const std::string& heading, const std::array<LadderPanel, 2>& panels) {
  return Plot(panels).draw(heading);
}

}  // namespace polygemm::cli
