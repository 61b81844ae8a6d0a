// A product to time or to predict, in the words of a command line, a list of shapes or a result.
#pragma once

#include <string>
#include <vector>

#include "perf/workload.hpp"

namespace polygemm::cli {

/// An empty word means the default.
struct Product {
  perf::Shape shape;
  std::string format{};  ///< Of both operands, or "A,B".
  std::string out_format{};
  std::string stored_format{};
  std::string layout{};
  std::string accuracy{};
  std::string emulation{};
  std::string kernel{};
  double beta = 0;
  std::string data{};  ///< The name of a family of matrices.
};

/// The same in the library's terms.
struct Case {
  Product product;
  perf::Task task;
  Options options;
};

/// Throws for a word that means nothing.
Case case_of(const Product& product);

/// Its format, and whatever else is not the default, as in "f64, emulation off". Two spellings of
/// one product give the same.
std::string kind_of(const Case& item);

/// Normal data, and then each family.
std::vector<std::string> data_names();

std::string spell_shape(const perf::Shape& shape);

Plan plan_of(const Case& item, const Queue& queue);

/// The shapes that show how speed falls where the last wave of tiles is not full.
std::vector<perf::Shape> sweep_shapes();

}  // namespace polygemm::cli
