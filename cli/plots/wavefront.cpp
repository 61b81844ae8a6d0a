#include "cli/plots/wavefront.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "cli/chip.hpp"
#include "cli/plots/svg.hpp"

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
    canvas_.text({border, 40}, heading, {{"font-size", 20}, {"font-weight", "bold"}});
    canvas_.text({border, 64},
                 fmt::format("{}. Predicted: {} cycles, {:.3g}% of the peak.", describe(chip_),
                             timing_.cycles, 100 * timing_.utilization));
    draw_moments(104);
    draw_timeline(440);
    draw_breakdown(722);
    return canvas_.file(1000, 850, heading);
  }

 private:
  void title(double y, std::string_view words) {
    canvas_.text({border, y}, words, {{"font-size", 15}, {"font-weight", "bold"}});
  }
  void key(double x, double y, std::string_view colour, std::string_view words) {
    canvas_.rectangle({x, y - 11, 13, 13},
                      {{"fill", colour}, {"stroke", "#8a96a3"}, {"stroke-width", 0.5}});
    canvas_.text({x + 19, y}, words);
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
      canvas_.text({x, top + frame_side + 36}, moment.name);
      canvas_.text({x, top + frame_side + 53}, fmt::format("cycle {}", moment.cycle),
                   {{"fill", "#5a6775"}});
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
        const svg::Rectangle box{x + col * unit, y + row * unit, cols * unit, rows * unit};
        const std::array colours{idle_colour, padding_colour, tile_colours.at(shown.load % 2)};
        canvas_.rectangle(
            box, {{"fill", colours.at(rank(shown))}, {"stroke", "white"}, {"stroke-width", 0.4}});
        if (loads)
          canvas_.circle({box.x + box.width / 2, box.y + box.height / 2},
                         std::min(box.width, box.height) / 3, {{"fill", weight_colour}});
      }
    }
    canvas_.rectangle({x, y, chip_.cols * unit, chip_.rows * unit},
                      {{"fill", "none"}, {"stroke", "#8a96a3"}});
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
    canvas_.text({border, top + 33}, "weights");
    canvas_.text({border, y + 12}, "first cell");
    canvas_.text({border, y + height - 2}, "last cell");
    canvas_.rectangle({x_of(0), y, x_of(end) - x_of(0), height}, {{"fill", idle_colour}});
    for (std::int64_t load = 0; load < loads; ++load) {
      const std::int64_t start = chip_.rows + load * schedule_.interval;
      const std::int64_t stop = start + schedule_.streamed_rows;
      const std::int64_t loading = load == 0 ? 0 : start - schedule_.interval;
      canvas_.rectangle({x_of(loading), top + 20,
                         std::max(x_of(loading + chip_.rows) - x_of(loading) - 1, 1.0), 18},
                        {{"fill", weight_colour}});
      const char* const colour = tile_colours.at(load % 2);
      canvas_.polygon({{x_of(start), y},
                       {x_of(stop), y},
                       {x_of(stop + crossing_), y + height},
                       {x_of(start + crossing_), y + height}},
                      {{"fill", colour}, {"stroke", colour}, {"stroke-width", 0.6}});
    }
    constexpr int ticks = 4;
    for (int tick = 0; tick <= ticks; ++tick) {
      const std::int64_t cycle = end * tick / ticks;
      canvas_.rectangle({x_of(cycle) - 0.5, y + height, 1, 6}, {{"fill", "#5a6775"}});
      canvas_.text({x_of(cycle), y + height + 22}, fmt::format("{}", cycle),
                   {{"text-anchor", tick == ticks ? "end" : "middle"}});
    }
    canvas_.text({x_of(0) / 2 + x_of(end) / 2, y + height + 42}, "cycle",
                 {{"text-anchor", "middle"}, {"fill", "#5a6775"}});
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
      canvas_.rectangle({x, top + 16, share * width, 30}, {{"fill", colours.at(index)}});
      x += share * width;
      const std::size_t line = index / keys_per_line;
      key(border + width / keys_per_line * static_cast<double>(index % keys_per_line),
          top + 74 + 24 * static_cast<double>(line), colours.at(index),
          fmt::format("{} {:.1f}%", shares.at(index).label, 100 * share));
    }
    canvas_.rectangle({border, top + 16, width, 30}, {{"fill", "none"}, {"stroke", "#8a96a3"}});
  }

  const systolic::Chip& chip_;
  const systolic::Product& product_;
  const systolic::Timing& timing_;
  const systolic::Schedule& schedule_;
  std::int64_t crossing_;  ///< The cycles from the first cell to the last.
  svg::Canvas canvas_;
};

}  // namespace

std::string draw_wavefront(const std::string& heading, const systolic::Chip& chip,
                           const systolic::Product& product, const systolic::Timing& timing) {
  return Picture(chip, product, timing).draw(heading);
}

}  // namespace polygemm::cli
