// The ratios to the peer with which `bench` ends, by group and by kind of product.
#pragma once

#include <string>
#include <vector>

#include "cli/product.hpp"

namespace polygemm::cli {

class Summary {
 public:
  /// A ratio to the peer's substitute product stays out of the figures that mix kinds.
  void add(const Case& item, double ratio, bool is_to_a_substitute);
  /// Prints nothing if there are no ratios.
  void print() const;

 private:
  struct Ratio {
    std::string group;
    std::string kind;  ///< Without its layout.
    std::string name;
    double value;
    bool is_to_a_substitute;
  };

  std::vector<Ratio> ratios_;
};

}  // namespace polygemm::cli
