#include "polygemm/matrix_market.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <memory>

#include "tests/support/support.hpp"

namespace polygemm::test {
namespace {

using testing::ElementsAre;

DenseMatrix read(const std::string& text) {
  const std::string path = testing::TempDir() + "polygemm_" + std::to_string(getpid()) + ".mtx";
  std::ofstream(path, std::ios::binary) << text;
  const std::shared_ptr<void> remover(nullptr, [&](void*) { std::filesystem::remove(path); });
  return read_matrix_market(path);
}

std::vector<double> values_of(const std::string& rest) {
  return read("%%MatrixMarket matrix " + rest).values;
}

TEST(MatrixMarket, ReadsEachLayoutFieldAndSymmetry) {
  EXPECT_THAT(values_of("array real general\n2 3\n1\n2\n3\n4\n5\n6\n"),
              ElementsAre(1, 3, 5, 2, 4, 6));
  EXPECT_THAT(values_of("array integer symmetric\n2 2\n1\n2\n3"), ElementsAre(1, 2, 2, 3));
  EXPECT_THAT(values_of("array real skew-symmetric\n3 3\n1\n2\n3\n"),
              ElementsAre(0, -1, -2, 1, 0, -3, 2, 3, 0));
  EXPECT_THAT(values_of("coordinate complex hermitian\n2 2 2\n1 1 5 0\n2 1 1 2\n"),
              ElementsAre(5, 0, 1, -2, 1, 2, 0, 0));
  EXPECT_THAT(values_of("coordinate pattern symmetric\n2 2 1\n2 1\n"), ElementsAre(0, 1, 1, 0));
  EXPECT_THAT(values_of("coordinate real general\n1 2 2\n1 2 1\n1 2 2\n"), ElementsAre(0, 3));
  EXPECT_THAT(values_of("array real general\n0 4\n"), ElementsAre());
}

TEST(MatrixMarket, ReadsFilesAsPeopleHaveThem) {
  const DenseMatrix matrix = read(
      "\xef\xbb\xbf%%matrixmarket MATRIX Coordinate REAL General\r\n% A comment\r\n\r\n"
      " 1\t2  2\r\n1 1 +1.5D+2\r\n%\r\n1 2 -.25e0\r\n\r\n");
  EXPECT_EQ(matrix.cols, 2);
  EXPECT_THAT(matrix.values, ElementsAre(150, -0.25));
}

TEST(MatrixMarket, ReadsEachSpellingOfTheBanner) {
  for (const std::string banner :
       {"%MatrixMarket", "%% MatrixMarket", " %%%MatrixMarket", "% A title\n%%MatrixMarket"}) {
    EXPECT_THAT(read(banner + " matrix array unsigned-integer general\n1 1 % size\n7%x\n").values,
                ElementsAre(7));
  }
}

TEST(MatrixMarket, NamesTheLineAndTheFault) {
  const auto reading = [](const char* rest) { return [=] { values_of(rest); }; };
  EXPECT_THAT([] { read(""); }, is_rejected("starts with %%MatrixMarket"));
  EXPECT_THAT([] { read_matrix_market("/"); }, is_rejected("cannot"));
  EXPECT_THAT(reading("array real upper\n"), is_rejected("'upper' in place of"));
  EXPECT_THAT(reading("array real symmetric\n2 3\n"), is_rejected("must be square"));
  EXPECT_THAT(reading("array real general\n1 1\n1,5\n"), is_rejected("line 3: '1,5' is not a"));
  EXPECT_THAT(reading("array real general\n9000 9000\n1\n"),
              is_rejected("cut short: it has 1 lines"));
  EXPECT_THAT(reading("array real general\n2 1\n1\n%\n"), is_rejected("cut short, after 1"));
  EXPECT_THAT(reading("coordinate real symmetric\n2 2 2\n2 1 5\n1 2 5\n"),
              is_rejected("only one of its triangles"));
  EXPECT_THAT(reading("array integer general\n1 1\n9007199254740993\n"),
              is_rejected("would round"));
  EXPECT_THAT(reading("array real general\n1 1\n1\n2\n"), is_rejected("more than the 1"));
  EXPECT_THAT(reading("coordinate real general\n2 2 1\n0 1 1\n"), is_rejected("index 0"));
  EXPECT_THAT(reading("coordinate real general\n9999999 9999999 0\n"),
              is_rejected("more than the host"));
}

}  // namespace
}  // namespace polygemm::test
