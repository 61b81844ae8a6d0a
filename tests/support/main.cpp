#include <gtest/gtest.h>

#include <cstdlib>

/// Exits with CTest's code for a skip when no test had its device or its data.
int main(int argc, char** argv) {
  constexpr int skipped = 77;
  // What the user has unlocked would change the plans.
  setenv("POLYGEMM_SELFTEST", "", 1);
  testing::InitGoogleTest(&argc, argv);
  if (RUN_ALL_TESTS() != 0) return 1;
  const testing::UnitTest& tests = *testing::UnitTest::GetInstance();
  if (tests.successful_test_count() > 0) return 0;
  return tests.skipped_test_count() > 0 ? skipped : 1;
}
