// Measurements and predictions, lined up by product.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/files/results.hpp"
#include "polygemm/catalogue.hpp"

namespace polygemm::cli::report {

/// A product, which any of the devices may have a figure for.
struct Line {
  Product product;
  std::optional<Case> item;  ///< Empty if this release does not know one of its words.
  std::string kind;
  std::size_t kind_index;  ///< In order of first appearance.
  bool is_sparse;
};

/// In a prediction, the error is the plan's bound.
struct Figure : CaseResult {
  double peak_tflops = 0;  ///< Dense, of `peak_format`.
  bool needs_selftest = false;

  [[nodiscard]] bool is_emulated() const { return !emulation.empty() && emulation != "off"; }
};

/// One file of results, or one target's predictions. It is never both.
struct Column {
  std::string label;
  bool is_predicted;
  Results about;                     ///< Without its cases.
  std::optional<TargetInfo> target;  ///< If the catalogue describes what ran.
  std::vector<std::string> notes{};
  std::map<std::size_t, Figure> figures{};  ///< By line.

  [[nodiscard]] const char* basis() const { return is_predicted ? "predicted" : "measured"; }
  [[nodiscard]] const Figure* figure_of(std::size_t line) const {
    const auto found = figures.find(line);
    return found == figures.end() ? nullptr : &found->second;
  }
};

class Comparison {
 public:
  void add_results(Results results, const std::string& path);
  /// For the predictions that follow.
  void add_product(const Product& product);
  /// For every product so far.
  void add_prediction(const std::string& target);

  [[nodiscard]] const std::vector<Line>& lines() const { return lines_; }
  [[nodiscard]] const std::vector<Column>& columns() const { return columns_; }

 private:
  /// A product that a file repeats gets a line each time. `taken` counts that file's.
  std::size_t line_for(const Product& product, std::map<std::string, std::size_t>& taken);

  std::vector<Line> lines_;
  std::map<std::string, std::vector<std::size_t>> lines_by_key_;
  std::map<std::string, std::size_t> kinds_;
  std::vector<Column> columns_;
};

/// With the kernels that `selftest` would unlock. Throws if the target refuses the product.
Figure predict(Case item, const std::string& target);

}  // namespace polygemm::cli::report
