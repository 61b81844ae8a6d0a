#include <cstdlib>

#include "tests/support/support.hpp"

namespace polygemm::test {
namespace {

float square_of_three() {
  const float three = 3;
  float d = 0;
  gemm(Queue::host(), 1, row_major(&three, 1, 1), row_major(&three, 1, 1), 0, row_major(&d, 1, 1));
  return d;
}

TEST(ExitDeathTest, TheLibraryWorksInExitHandlers) {
  const auto multiply_and_exit = [] {
    std::atexit([] { std::_Exit(static_cast<int>(square_of_three())); });
    square_of_three();
    std::exit(0);
  };
  EXPECT_EXIT(multiply_and_exit(), testing::ExitedWithCode(9), "");
}

}  // namespace
}  // namespace polygemm::test
