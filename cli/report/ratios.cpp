#include "cli/report/ratios.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "cli/plots/svg.hpp"
#include "cli/report/plot.hpp"
#include "interop/files/bad_input.hpp"

namespace polygemm::cli::report {
namespace {

constexpr double letter_width = 7;
constexpr double axis_length = 640;
constexpr double strip_height = 40;

struct Dot {
  double octaves;      ///< The ratio's logarithm to base 2.
  std::size_t format;  ///< Its place in `Distribution::formats`.
};

struct Strip {
  std::string name;
  std::vector<Dot> dots{};
};

struct Distribution {
  std::vector<Strip> strips;
  std::vector<std::string> formats;
  // The axis ends on whole octaves.
  int low = -1;
  int high = 1;

  void add(const std::string& name, const std::string& format, double octaves) {
    auto strip = std::ranges::find(strips, name, &Strip::name);
    if (strip == strips.end()) strip = strips.insert(strip, {name});
    const auto place =
        static_cast<std::size_t>(std::ranges::find(formats, format) - formats.begin());
    if (place == formats.size()) formats.push_back(format);
    strip->dots.push_back({octaves, place});
    low = std::min(low, static_cast<int>(std::floor(octaves)));
    high = std::max(high, static_cast<int>(std::ceil(octaves)));
  }
};

Distribution distribution_of(const Comparison& comparison) {
  Distribution all;
  for (const Column& column : comparison.columns()) {
    const std::string device = comparison.columns().size() > 1 ? column.label + ": " : "";
    for (const auto& [index, figure] : column.figures) {
      const Line& line = comparison.lines()[index];
      const double octaves = std::log2(figure.tflops) - std::log2(figure.peer_tflops);
      if (!line.is_sparse && std::isfinite(octaves))
        all.add(device + line.product.shape.group, line.product.format, octaves);
    }
  }
  return all;
}

}  // namespace

std::string ratios_to_svg(const Comparison& comparison) {
  const Distribution all = distribution_of(comparison);
  if (all.strips.empty())
    bad_input("--ratios needs results of `bench --peer`, and these have none");
  double left = 0;
  for (const Strip& strip : all.strips)
    left = std::max(left, 30 + letter_width * static_cast<double>(strip.name.size()));
  const auto x_of = [&](double octaves) {
    return left + axis_length * (octaves - all.low) / (all.high - all.low);
  };
  svg::Canvas canvas;
  canvas.text({12, 22},
              "Measured speed over the peer's. A dot is one product, and a black tick is the "
              "geometric mean of its group.");
  double legend = 16;
  for (std::size_t format = 0; format < all.formats.size(); ++format) {
    const std::string& name = all.formats[format];
    canvas.circle({legend, 40}, 4, {{"fill", colour_of(format)}});
    canvas.text({legend + 9, 44}, name);
    legend += 30 + letter_width * static_cast<double>(name.size());
  }
  double y = 58;
  const double bottom = y + strip_height * static_cast<double>(all.strips.size());
  for (int octave = all.low; octave <= all.high; ++octave) {
    const double x = x_of(octave);
    canvas.line({x, y}, {x, bottom}, {{"stroke", octave == 0 ? "#555" : "#ddd"}});
    canvas.text({x, bottom + 16}, fmt::format("{:.3g}×", std::exp2(octave)),
                {{"text-anchor", "middle"}});
  }
  for (const Strip& strip : all.strips) {
    canvas.text({12, y + strip_height / 2 + 4}, strip.name);
    double sum = 0;
    for (const Dot& dot : strip.dots) {
      // Each format has a line of its own within the strip, so that few dots hide others.
      const auto line = static_cast<double>(dot.format);
      const double down =
          6 + (strip_height - 12) * (line + 0.5) / static_cast<double>(all.formats.size());
      canvas.circle({x_of(dot.octaves), y + down}, 2.5,
                    {{"fill", colour_of(dot.format)}, {"fill-opacity", 0.75}});
      sum += dot.octaves;
    }
    const double mean = x_of(sum / static_cast<double>(strip.dots.size()));
    canvas.line({mean, y + 4}, {mean, y + strip_height - 4},
                {{"stroke", "black"}, {"stroke-width", 2}});
    y += strip_height;
  }
  return canvas.file(std::max(left + axis_length + 30, legend), bottom + 28,
                     "Speed over the peer's");
}

}  // namespace polygemm::cli::report
