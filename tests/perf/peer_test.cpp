// A peer's speed means something only if it computes the same product.
#include "perf/peer.hpp"

#include <map>
#include <set>

#include "perf/finalists.hpp"
#include "perf/turns.hpp"
#include "tests/support/support.hpp"

namespace polygemm::test {
namespace {

/// Returns the names of those that took the product.
std::set<std::string> expect_exact_routines(const verify::Machine& machine, perf::Peer& peer,
                                            const perf::Task& task) {
  perf::Workload workload(machine, task, perf::Fill::small_integers);
  const perf::Call call = workload.next();
  const Plan formats = plan(machine.queue(), call.a, call.b, call.d);
  std::set<std::string> names;
  for (const perf::Routine& routine : peer.routines_for(task, call, {})) {
    try {
      EXPECT_EQ(workload.check(routine.run, formats).first_failure, "")
          << routine.name << " in " << to_string(task.a_format) << " at " << task.shape.m << "x"
          << task.shape.n << "x" << task.shape.k;
      names.insert(routine.name);
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::unsupported) << error.what();
    }
  }
  return names;
}

TEST(Peer, EveryRoutineOfAGpuIsExactOnSmallIntegers) {
  const DeviceInfo device = verify::find_device({});
  const auto machine = verify::open_machine(device);
  if (machine->queue().platform == Platform::host) GTEST_SKIP() << "needs a GPU";
  const auto peer = perf::open_peer(device, *machine);
  const std::vector<perf::Shape> shapes{{"gemm", 130, 70, 90},
                                        {"gemm", 9, 7, 1},
                                        {"gemv", 130, 1, 90},
                                        {"gemv", 1, 70, 90},
                                        {"dot", 1, 1, 200},
                                        {"strided batched gemm", 9, 7, 5, 3},
                                        {"strided batched gemv", 1, 7, 5, 3}};
  for (const perf::Shape& shape : shapes) {
    for (const Format& format : {f64, f32, c64, c32, bf16}) {
      for (const int bits : {0, 3, 5, 6}) {
        const perf::Layouts layouts{(bits & 1) != 0, (bits & 2) != 0, (bits & 4) != 0};
        const double beta = bits == 3 && shape.group != "dot" ? 2 : 0;
        const auto names = expect_exact_routines(
            *machine, *peer, {shape, format, format, format.element, layouts, beta});
        if (format != bf16) {
          EXPECT_THAT(names, testing::Contains(shape.group));
        }
        if (!is_complex(format.element)) {
          EXPECT_THAT(names, testing::Contains("heuristic 1"));
        }
      }
    }
  }
}

TEST(Peer, EveryRoutineOfTheBlasIsExactOnSmallIntegers) {
  const DeviceInfo device = verify::find_device("cpu");
  if (device.backend != "cpu") GTEST_SKIP() << "needs a BLAS";
  const auto machine = verify::open_machine(device);
  const auto peer = perf::open_peer(device, *machine);
  const std::vector<perf::Shape> shapes{
      {"gemm", 13, 7, 9, 2}, {"gemv", 13, 1, 9}, {"gemv", 1, 7, 9, 3}, {"dot", 1, 1, 200}};
  for (const perf::Shape& shape : shapes) {
    for (const Format& format : {f64, f32, c64, c32}) {
      for (const int bits : {0, 3, 5, 6}) {
        const perf::Layouts layouts{(bits & 1) != 0, (bits & 2) != 0, (bits & 4) != 0};
        const double beta = bits == 3 && shape.group != "dot" ? 2 : 0;
        EXPECT_THAT(expect_exact_routines(*machine, *peer,
                                          {shape, format, format, format.element, layouts, beta}),
                    testing::Contains(shape.group));
      }
    }
  }
}

/// Its clock advances only by what the routines say that they took.
class PretendedMachine final : public verify::Machine {
 public:
  double now = 0;

  [[nodiscard]] Queue queue() const override { return host_->queue(); }
  [[nodiscard]] verify::Memory allocate(std::size_t bytes) const override {
    return host_->allocate(bytes);
  }
  void start_copy(void* to, const void* from, std::size_t bytes) const override {
    host_->start_copy(to, from, bytes);
  }
  void wait() const override {}
  [[nodiscard]] double time(const std::function<void()>& enqueue) const override {
    const double start = now;
    enqueue();
    return now - start;
  }
  [[nodiscard]] std::size_t cache_bytes() const override { return 0; }

 private:
  std::unique_ptr<verify::Machine> host_ = verify::open_machine({});
};

TEST(Peer, TheFastestRoutinesAreFinalistsAndAHopelessOneIsCalledOnce) {
  PretendedMachine machine;
  perf::Workload workload(machine, {{"", 1, 1, 1}, f32, f32, Element::f32}, perf::Fill::normal);
  std::map<std::string, int> calls;
  const auto taking = [&](const std::string& name, double seconds) {
    return perf::Routine{"", name, [&, name, seconds](const perf::Call&) {
                           ++calls[name];
                           if (seconds == 0) throw Error(ErrorCode::unsupported, "refused");
                           machine.now += seconds;
                         }};
  };
  const auto finalists =
      perf::finalists_among(machine,
                            {taking("refusing", 0), taking("slower", 115), taking("close", 102),
                             taking("hopeless", 1e4), taking("best", 100)},
                            workload, 0.1);
  ASSERT_EQ(finalists.size(), 2);
  EXPECT_EQ(finalists[0].routine.name, "best");
  EXPECT_EQ(finalists[1].routine.name, "close");
  EXPECT_EQ(calls["hopeless"], 1);
  EXPECT_THAT(perf::finalists_among(machine, {taking("refusing", 0)}, workload, 0.1),
              testing::IsEmpty());
}

TEST(Peer, ItsRatioDoesNotDependOnWhoseTurnItIsWhenTheClockFalls) {
  PretendedMachine machine;
  int turns = 0;
  const auto taking = [&](double seconds) {
    return perf::Contender(
        machine, [&, seconds] { machine.now += seconds * (++turns > 5 ? 1.5 : 1); }, 1, 1);
  };
  std::vector contenders{taking(2), taking(4)};
  perf::take_turns(contenders, 5, 100);
  EXPECT_EQ(contenders[1].seconds() / contenders[0].seconds(), 3);
  EXPECT_EQ(contenders[1].seconds_beside(contenders[0]) / contenders[0].seconds(), 2);
}

}  // namespace
}  // namespace polygemm::test
