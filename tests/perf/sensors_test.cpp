#include "perf/sensors.hpp"

#include "tests/support/support.hpp"

namespace polygemm::test {
namespace {

/// Its counter steps by 100 J in each fourth burst of a hundred calls.
class CountingSensors final : public perf::Sensors {
 public:
  std::int64_t calls = 0;
  bool has_a_counter = true;

  [[nodiscard]] std::string driver() const override { return {}; }
  [[nodiscard]] double power_limit_watts() const override { return 0; }
  [[nodiscard]] double clock_mhz() const override { return 1000; }
  [[nodiscard]] double memory_clock_mhz() const override { return 0; }
  [[nodiscard]] double joules() const override {
    const std::int64_t steps = 1 + calls / 400;
    return has_a_counter ? 100 * static_cast<double>(steps) : 0;
  }
};

TEST(Sensors, BothLibrariesGiveTheSameUnits) {
  for (const Platform platform : {Platform::cuda, Platform::hip}) {
    const auto sensors = perf::open_sensors(platform, "0001:c1:02.3");
    ASSERT_NE(sensors, nullptr);
    EXPECT_EQ(sensors->driver(), "12.34");
    EXPECT_EQ(sensors->power_limit_watts(), 700);
    EXPECT_EQ(sensors->clock_mhz(), 1500);
    EXPECT_EQ(sensors->memory_clock_mhz(), 2600);
    const double before = perf::open_sensors(Platform::cuda, "0001:c1:02.3")->joules();
    const double own = sensors->joules();
    EXPECT_GT(own, before - 1);
    EXPECT_LT(own, perf::open_sensors(Platform::cuda, "0001:c1:02.3")->joules() + 1);
    EXPECT_EQ(perf::open_sensors(platform, "0001:c2:02.3"), nullptr);
  }
  EXPECT_EQ(perf::open_sensors(Platform::host, ""), nullptr);
}

TEST(Sensors, EnergyIsCountedBetweenStepsOfTheCounter) {
  const auto host = verify::open_machine({});
  CountingSensors sensors;
  const auto observed = [&](bool with_energy) {
    sensors.calls = 0;
    return perf::observe(*host, sensors, [&] { ++sensors.calls; }, 0.99999e-4, with_energy);
  };
  EXPECT_EQ(observed(true).joules, 0.25);
  EXPECT_EQ(observed(false).joules, 0);
  EXPECT_EQ(sensors.calls, 20);
  sensors.has_a_counter = false;
  EXPECT_EQ(observed(true).clock_mhz, 1000);
  EXPECT_EQ(sensors.calls, 100);
}

}  // namespace
}  // namespace polygemm::test
