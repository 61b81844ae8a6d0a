#include "cli/plots/wavefront.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <string_view>
#include <vector>

#include "cli/chip.hpp"

namespace polygemm::cli {
namespace {

using systolic::Cell;

constexpr double border = 40;
constexpr double width = 920;
constexpr double frame_side = 200;

constexpr std::array tile_colours{"#0072b2", "#009e73"};
constexpr const char* weight_colour = "#e69f00";
constexpr const char* padding_colour = "#b9c2cc";
constexpr const char* idle_colour = "#f1f3f5";

struct Frame {
  double x;
  double y;
  double width;
  double height;
};

struct Moment {
  const char* name;
  std::int64_t cycle;
};

class Picture {
 public:
  Picture(const systolic::Chip& chip, const systolic::Product& product,
          const systolic::Timing& timing)
      : chip_(chip),
        product_(product),
        timing_(timing),
        schedule_(timing.schedule),
        crossing_(chip.rows + chip.cols - 2) {}

  std::string draw(const std::string& heading) {
    add(R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 1000 850" width="1000" height="850" )"
        R"(font-family="sans-serif" font-size="13" fill="#1c2733" role="img"><title>{}</title>)",
        heading);
    rectangle({0, 0, 1000, 850}, "white");
    text(border, 40, heading, R"(font-size="20" font-weight="bold")");
    text(border, 64,
         fmt::format("{}. Predicted: {} cycles, {:.3g}% of the peak.", describe(chip_),
                     timing_.cycles, 100 * timing_.utilization));
    draw_moments(104);
    draw_timeline(440);
    draw_breakdown(722);
    return svg_ + "</svg>\n";
  }

 private:
  template <class... Values>
  void add(fmt::format_string<Values...> format, Values&&... values) {
    fmt::format_to(std::back_inserter(svg_), format, std::forward<Values>(values)...);
    svg_ += '\n';
  }
  void rectangle(const Frame& box, std::string_view colour, std::string_view more = {}) {
    add(R"(<rect x="{:.2f}" y="{:.2f}" width="{:.2f}" height="{:.2f}" fill="{}" {}/>)", box.x,
        box.y, box.width, box.height, colour, more);
  }
  void text(double x, double y, std::string_view words, std::string_view more = {}) {
    add(R"(<text x="{:.1f}" y="{:.1f}" {}>{}</text>)", x, y, more, words);
  }
  void title(double y, std::string_view words) {
    text(border, y, words, R"(font-size="15" font-weight="bold")");
  }
  void key(double x, double y, std::string_view colour, std::string_view words) {
    rectangle({x, y - 11, 13, 13}, colour, R"(stroke="#8a96a3" stroke-width="0.5")");
    text(x + 19, y, words);
  }

  void draw_moments(double top) {
    title(top, "One array: rows of A enter from the left, and partial sums move down");
    const std::int64_t middle =
        schedule_.loads > 1 ? schedule_.interval : (schedule_.streamed_rows - 1) / 2;
    const std::array moments{Moment{"Loading weights", chip_.rows * 3 / 4},
                             Moment{"Filling", chip_.rows + crossing_ / 3},
                             Moment{schedule_.loads > 1 ? "The second tile enters" : "Midway",
                                    chip_.rows + middle + crossing_ / 2},
                             Moment{"Draining", schedule_.cycles - 1 - crossing_ / 3}};
    double x = border;
    for (const Moment& moment : moments) {
      draw_cells(x, top + 16, systolic::snapshot(chip_, product_, moment.cycle));
      text(x, top + frame_side + 36, moment.name);
      text(x, top + frame_side + 53, fmt::format("cycle {}", moment.cycle), R"(fill="#5a6775")");
      x += (width - frame_side) / (moments.size() - 1);
    }
    const double y = top + frame_side + 86;
    key(border, y, tile_colours[0], "multiplying");
    key(border + 120, y, tile_colours[1], "multiplying by the next tile");
    key(border + 340, y, weight_colour, "loading a shadow weight");
    key(border + 550, y, padding_colour, "padding");
    key(border + 660, y, idle_colour, "idle");
  }

  /// A large array is drawn in patches, each in the colour of the most notable of its cells.
  void draw_cells(double x, double y, const std::vector<Cell>& cells) {
    constexpr int most_patches = 32;
    const int longest = std::max(chip_.rows, chip_.cols);
    const int patch = (longest + most_patches - 1) / most_patches;
    const double unit = frame_side / longest;
    const auto rank = [](const Cell& cell) { return static_cast<int>(cell.state); };
    for (int row = 0; row < chip_.rows; row += patch) {
      for (int col = 0; col < chip_.cols; col += patch) {
        const int rows = std::min(patch, chip_.rows - row);
        const int cols = std::min(patch, chip_.cols - col);
        Cell shown;
        bool loads = false;
        for (int index = 0; index < rows * cols; ++index) {
          const Cell& cell = cells[(row + index / cols) * chip_.cols + col + index % cols];
          if (rank(cell) > rank(shown)) shown = cell;
          loads = loads || cell.loads_weight;
        }
        const Frame box{x + col * unit, y + row * unit, cols * unit, rows * unit};
        const std::array colours{idle_colour, padding_colour, tile_colours.at(shown.load % 2)};
        rectangle(box, colours.at(rank(shown)), R"(stroke="white" stroke-width="0.4")");
        if (loads)
          add(R"(<circle cx="{:.2f}" cy="{:.2f}" r="{:.2f}" fill="{}"/>)", box.x + box.width / 2,
              box.y + box.height / 2, std::min(box.width, box.height) / 3, weight_colour);
      }
    }
    rectangle({x, y, chip_.cols * unit, chip_.rows * unit}, "none", R"(stroke="#8a96a3")");
  }

  void draw_timeline(double top) {
    constexpr std::int64_t most_loads = 4;
    constexpr double label_width = 110;
    constexpr double height = 130;
    const std::int64_t loads = std::min(schedule_.loads, most_loads);
    title(top, loads == schedule_.loads
                   ? "The wavefront over time"
                   : fmt::format("The wavefront over time, for the first {} of {} tiles", loads,
                                 schedule_.loads));
    const std::int64_t end = schedule_.cycles - (schedule_.loads - loads) * schedule_.interval;
    const auto x_of = [&](std::int64_t cycle) {
      return border + label_width +
             (width - label_width) * static_cast<double>(cycle) / static_cast<double>(end);
    };
    const double y = top + 46;
    text(border, top + 33, "weights");
    text(border, y + 12, "first cell");
    text(border, y + height - 2, "last cell");
    rectangle({x_of(0), y, x_of(end) - x_of(0), height}, idle_colour);
    for (std::int64_t load = 0; load < loads; ++load) {
      const std::int64_t start = chip_.rows + load * schedule_.interval;
      const std::int64_t stop = start + schedule_.streamed_rows;
      const std::int64_t loading = load == 0 ? 0 : start - schedule_.interval;
      rectangle({x_of(loading), top + 20,
                 std::max(x_of(loading + chip_.rows) - x_of(loading) - 1, 1.0), 18},
                weight_colour);
      add(R"(<polygon points="{0:.2f},{4} {1:.2f},{4} {2:.2f},{5} {3:.2f},{5}" fill="{6}" stroke="{6}" stroke-width="0.6"/>)",
          x_of(start), x_of(stop), x_of(stop + crossing_), x_of(start + crossing_), y, y + height,
          tile_colours.at(load % 2));
    }
    constexpr int ticks = 4;
    for (int tick = 0; tick <= ticks; ++tick) {
      const std::int64_t cycle = end * tick / ticks;
      rectangle({x_of(cycle) - 0.5, y + height, 1, 6}, "#5a6775");
      text(x_of(cycle), y + height + 22, fmt::format("{}", cycle),
           tick == ticks ? R"(text-anchor="end")" : R"(text-anchor="middle")");
    }
    text(x_of(0) / 2 + x_of(end) / 2, y + height + 42, "cycle",
         R"(text-anchor="middle" fill="#5a6775")");
  }

  void draw_breakdown(double top) {
    constexpr std::array colours{tile_colours[0], padding_colour, idle_colour, "#56b4e9",
                                 weight_colour,   "#cc79a7",      "#d55e00",   "#5a6775"};
    constexpr std::size_t keys_per_line = 4;
    title(top, "Where the cycles of the whole chip go");
    const auto shares = shares_of(timing_);
    double x = border;
    for (std::size_t index = 0; index < shares.size(); ++index) {
      const double share = shares.at(index).cycles / static_cast<double>(timing_.cycles);
      rectangle({x, top + 16, share * width, 30}, colours.at(index));
      x += share * width;
      const std::size_t line = index / keys_per_line;
      key(border + width / keys_per_line * static_cast<double>(index % keys_per_line),
          top + 74 + 24 * static_cast<double>(line), colours.at(index),
          fmt::format("{} {:.1f}%", shares.at(index).label, 100 * share));
    }
    rectangle({border, top + 16, width, 30}, "none", R"(stroke="#8a96a3")");
  }

  const systolic::Chip& chip_;
  const systolic::Product& product_;
  const systolic::Timing& timing_;
  const systolic::Schedule& schedule_;
  std::int64_t crossing_;  ///< The cycles from the first cell to the last.
  std::string svg_;
};

}  // namespace

std::string draw_wavefront(const std::string& heading, const systolic::Chip& chip,
                           const systolic::Product& product, const systolic::Timing& timing) {
  return Picture(chip, product, timing).draw(heading);
}

}  // namespace polygemm::cli
