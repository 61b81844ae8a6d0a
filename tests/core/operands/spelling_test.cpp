#include "tests/support/support.hpp"

namespace polygemm::test {
namespace {

TEST(Spelling, EveryFormatReadsBack) {
  for (const char* spelling :
       {"f64",    "f32",        "tf32",       "f16",          "bf16",
        "e4m3",   "e5m2",       "e4m3fnuz",   "e5m2fnuz",     "e3m2",
        "e2m3",   "e2m1",       "i8",         "u8",           "i4",
        "b1",     "pm1",        "c32",        "c64",          "e4m3:tensor",
        "i8:row", "f16:row",    "e4m3:1x128", "e4m3:128x128", "e2m1:1x16:ue5m3",
        "mxfp8",  "mxfp8-e5m2", "mxfp6",      "mxfp6-e2m3",   "mxfp4",
        "mxint8", "nvfp4",      "bf16+2:4",   "e4m3:row+2:4"}) {
    EXPECT_EQ(to_string(parse_format(spelling)), spelling);
  }
}

TEST(Spelling, NamedFormatsAreOrdinaryValues) {
  EXPECT_EQ(parse_format("e2m1:1x32:e8m0"), mxfp4);
  EXPECT_EQ(parse_format("i8:row"), i8.per_row());
  EXPECT_EQ(parse_format("e4m3:2x128").block, (Block{2, 128}));
  EXPECT_NE(parse_format("e2m1:1x16:ue4m3"), nvfp4);
}

TEST(Spelling, TheNamesOfPyTorchAndNumPyAreOurs) {
  for (const auto& [theirs, ours] : {std::pair{"fp16", "f16"},
                                     {"torch.float16", "f16"},
                                     {"Half", "f16"},
                                     {"bfloat16", "bf16"},
                                     {"BF16", "bf16"},
                                     {"np.float32", "f32"},
                                     {"torch.float", "f32"},
                                     {"float64", "f64"},
                                     {"numpy.double", "f64"},
                                     {"complex64", "c32"},
                                     {"torch.cfloat", "c32"},
                                     {"complex128", "c64"},
                                     {"int8:row", "i8:row"},
                                     {"uint8", "u8"},
                                     {"np.ubyte", "u8"},
                                     {"float8_e4m3fn:1x32:torch.float8_e8m0fnu", "mxfp8"},
                                     {"int32", "i32"},
                                     {"float8_e4m3fn:row+2:4", "e4m3:row+2:4"},
                                     {"torch.float8_e5m2fnuz", "e5m2fnuz"},
                                     {"ml_dtypes.float4_e2m1fn:1x32:e8m0", "mxfp4"}}) {
    EXPECT_EQ(to_string(parse_format(theirs)), ours);
  }
}

TEST(Spelling, MistakesAreNamed) {
  EXPECT_THAT([] { parse_format("fp17"); }, is_rejected("unknown format 'fp17'"));
  EXPECT_THAT([] { parse_format("float"); }, is_rejected("use float32 or float64"));
  // Each has several meanings, or one that no format of ours has.
  for (const char* word :
       {"fp8", "float8_e4m3", "np.float", "np.cfloat", "np.i8", "int", "torch."}) {
    EXPECT_THAT([&] { parse_format(word); }, is_rejected("unknown format"));
  }
  EXPECT_THAT([] { parse_format(""); }, is_rejected("unknown format"));
  EXPECT_THAT([] { parse_format("e4m3:"); }, is_rejected("block ''"));
  EXPECT_THAT([] { parse_format("e4m3:0x32"); }, is_rejected("block '0x32'"));
  EXPECT_THAT([] { parse_format("e4m3:row:f8"); }, is_rejected("scale encoding 'f8'"));
  for (const char* word : {"exact", "0", "-1", "inf", "nan", "1e-3x"}) {
    EXPECT_THAT([&] { parse_accuracy(word); }, is_rejected("unknown accuracy"));
  }
}

TEST(Spelling, AnAccuracyIsALevelOrANumber) {
  EXPECT_EQ(parse_accuracy("fast"), fast);
  EXPECT_EQ(parse_accuracy("1e-4"), tolerance(1e-4));
  EXPECT_EQ(to_string(reproducible), "reproducible");
}

}  // namespace
}  // namespace polygemm::test
