// What the emulator catches, shown on the real tile loop with one fault put in.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>

#include <vector>

#include "backends/hip/emulator/banks.hpp"
#include "backends/hip/skinny/table.hpp"
#include "backends/hip/wave/kernel.hpp"
#include "polygemm/detail/warp_product.hpp"
#include "tests/backends/hip/one_tile.hpp"
#include "verify/exact_number.hpp"

namespace polygemm::test {
namespace {

constexpr int instance_of(std::string_view architecture, Element element, int tile_m) {
  return static_cast<int>(
      std::ranges::find_if(wave::instances,
                           [&](const warp::Instance& known) {
                             return wave::families[known.family].architecture.name ==
                                        architecture &&
                                    known.a.element == element && known.shape.m == tile_m;
                           }) -
      wave::instances.begin());
}

constexpr int subject = instance_of("gfx942", Element::bf16, 128);
using Atom = wave::Atom<wave::Instruction<subject>>;
using Geometry = wave::GeometryOf<subject>;
using Staging = wave::RegisterStaging<Geometry, wave::Instruction<subject>>;

template <class SomeGeometry,
          class SomeStaging = wave::RegisterStaging<SomeGeometry, wave::Instruction<subject>>>
Launch launch_of(int blocks, const warp::Arguments& arguments) {
  using Loop = warp::TileLoop<SomeGeometry, SomeStaging>;
  return {"gfx942", blocks, Loop::threads, Loop::shared_bytes, [&] { Loop::run(arguments, {}); }};
}

template <class SomeAtom>
using GeometryWith = warp::Geometry<SomeAtom, wave::instances[subject].shape>;

auto is_stopped_for(const char* words) { return fails_with(ErrorCode::device, words); }

TEST(Emulator, FindsNoBankConflictInAnyKernelsLoop) { expect_no_bank_conflict_in_any_loop(); }

Report run_skinny(int index, int k_tiles) {
  const skinny::amd::Instance& instance = skinny::amd::instances.at(index);
  const Format& format = instance.weights;
  core::KernelDescriptor kernel{};
  kernel.tile = {instance.block.m, instance.block.n, instance.tile_k()};
  kernel.kind = core::KernelKind::weight_only;
  const auto [m, n, k] = std::array{kernel.tile.m, kernel.tile.n, k_tiles * kernel.tile.k};
  const std::vector<std::uint16_t> zeros(static_cast<std::size_t>(n) * k);
  std::vector<float> d(static_cast<std::size_t>(m) * n);
  core::MultiplyStep step{
      {zeros.data(), Element::bf16, m, k, k, 1}, {zeros.data(), format.element, n, k, k, 1}, {}};
  step.epilogue.d = row_major(d.data(), m, n);
  step.b_blocks = {zeros.data(), k / format.block.depth, 1, 0, format.block, format.scale};
  Report report;
  warp::for_each_launch(kernel, step, {}, [&](int blocks, const warp::Arguments& arguments) {
    report += emulator::run(emulator::skinny_launch(index, blocks, arguments),
                            emulator::bounds_of(kernel, step));
  });
  return report;
}

TEST(Emulator, FindsNoBankConflictInAWeightOnlyLoop) {
  for (int index = 0; index < std::ssize(skinny::amd::instances); ++index) {
    const Report shorter = run_skinny(index, 1);
    const Report longer = run_skinny(index, 3);
    EXPECT_GT(longer.lds_instructions, shorter.lds_instructions);
    EXPECT_EQ(longer.conflict_cycles, shorter.conflict_cycles)
        << skinny::amd::instances.at(index).name();
  }
}

struct Unswizzled : Geometry {
  static constexpr int offset_of(int row, int byte) { return row * warp::tile_k_bytes + byte; }
};

TEST(Emulator, CountsTheConflictsOfAnUnswizzledTile) {
  // Each of a read's eight phases has four lanes on one chunk's banks, and two in three are reads.
  const Report report = in_the_loop(subject, launch_of<Unswizzled>);
  EXPECT_EQ(report.conflict_cycles, report.lds_instructions * 2 / 3 * 8 * 3);
}

TEST(Emulator, KnowsABroadcastFromAConflict) {
  emulator::WaveAccess access{4, false, {}};
  EXPECT_EQ(emulator::conflict_cycles("gfx942", access), 0);
  for (int lane = 0; lane < emulator::wave_lanes; ++lane) access.offsets[lane] = 128 * lane;
  EXPECT_EQ(emulator::conflict_cycles("gfx942", access), 2 * 31);
  access.bytes = 16;
  EXPECT_EQ(emulator::conflict_cycles("gfx942", access), 8 * 7);
  EXPECT_EQ(emulator::conflict_cycles("gfx950", access), 4 * 7);
}

/// Takes the sums to lie as those of FP64 do.
struct WrongSums : Atom {
  static constexpr int run = 1;
  static constexpr int runs = 4;
  static warp::Place place_of(int index) {
    return {simt::lane() % side, index * groups + simt::lane() / side};
  }
};

/// Takes neighbouring lanes to share a row.
struct WrongOperand : Atom {
  template <class Rows>
  static A read_a(const Rows& rows, int step) {
    const int chunk = step * step_chunks + simt::lane() % groups;
    return {{rows.template load<simt::Chunk>(simt::lane() / groups, chunk * core::chunk_bytes)}};
  }
};

TEST(Emulator, ExposesAWrongLaneMapping) {
  EXPECT_EQ(multiply(subject, 2, launch_of<Geometry>).wrong, 0);
  EXPECT_GT(multiply(subject, 2, launch_of<GeometryWith<WrongSums>>).wrong, 0);
  EXPECT_GT(multiply(subject, 2, launch_of<GeometryWith<WrongOperand>>).wrong, 0);
}

template <int Dropped>
struct WithoutBarrier : Staging {
  using Staging::Staging;
  void at(int tick) {  // NOLINT(bugprone-derived-method-shadowing-base-method)
    if (tick != Dropped) meet_at(tick);
    move_at(tick);
  }
};

TEST(Emulator, CatchesEitherBarrierOfTheLoopBeingDropped) {
  const Launcher overwrites = launch_of<Geometry, WithoutBarrier<Staging::emptied_tick>>;
  const Launcher reads_early = launch_of<Geometry, WithoutBarrier<Staging::filled_tick>>;
  EXPECT_THAT([&] { multiply(subject, 3, overwrites); }, is_stopped_for("a barrier is missing"));
  EXPECT_THAT([&] { multiply(subject, 3, reads_early); }, is_stopped_for("a barrier is missing"));
}

struct Unstarted : Staging {
  using Staging::Staging;
  static void start() {}
};

TEST(Emulator, CatchesUninitialisedLds) {
  const Launcher unstarted = launch_of<Geometry, Unstarted>;
  EXPECT_THAT([&] { multiply(subject, 1, unstarted); }, is_stopped_for("uninitialised LDS"));
}

TEST(Emulator, LetsNoWaveSeeALoadToLdsBeforeItIsAwaitedAndPublished) {
  const std::vector<std::uint32_t> words(128, 7);
  emulator::Bounds bounds;
  bounds.allow({words.data(), Element::f32, 1, 128, 128, 1}, false);
  const auto run = [&](bool awaits_first, bool awaits_last) {
    const auto body = [&] {
      // The second wave's last lane is beyond the buffer.
      const simt::Buffer from{reinterpret_cast<const std::byte*>(words.data()), 4 * 127};
      simt::load_to_lds<4>({}, 256 * simt::warp(), from, 4 * simt::thread_index());
      if (awaits_first) simt::await_loads_to_lds();
      simt::barrier();
      if (awaits_last) simt::await_loads_to_lds();
      simt::warp_barrier();
      const int other = 127 - simt::thread_index();
      // The first wave runs first, so only the second can meet a load that was awaited too late.
      if (simt::warp() == 0 && awaits_last) return;
      EXPECT_EQ(simt::Shared{}.load<std::uint32_t>(4 * other), other == 127 ? 0 : 7);
    };
    emulator::run({"gfx950", 1, 128, 512, body}, bounds);
  };
  run(true, false);
  EXPECT_THAT([&] { run(false, false); }, is_stopped_for("nobody has awaited"));
  EXPECT_THAT([&] { run(false, true); }, is_stopped_for("a barrier is missing"));
}

TEST(Emulator, CatchesAccessesOutOfBounds) {
  EXPECT_THAT([] { multiply(subject, 1, launch_of<Geometry>, 1); },
              is_stopped_for("out of bounds, reading 16 bytes"));
  const auto run_wave = [](const std::function<void()>& body) {
    return [=] { emulator::run({"gfx942", 1, 64, 252, body}, {}); };
  };
  EXPECT_THAT(run_wave([] { simt::Shared{}.store(4 * simt::lane(), 1); }),
              is_stopped_for("thread 63 of block 0 went out of bounds, at byte 252"));
  int word = 0;
  EXPECT_THAT(run_wave([&] { core::store_global(&word, 0, 1); }),
              is_stopped_for("out of bounds, writing"));
  EXPECT_EQ(word, 0);
}

TEST(Emulator, CatchesLanesThatPartAtABarrier) {
  const auto part = [] { simt::lane() < 8 ? simt::barrier() : simt::warp_barrier(); };
  EXPECT_THAT([&] { emulator::run({"gfx942", 1, 64, 0, part}, {}); }, is_stopped_for("parted"));
}

/// An instruction of gfx942, in the layout that the team call takes it to have.
template <Element E>
struct TeamInstruction {
  using Mfma = wave::Instruction<instance_of("gfx942", E, 128)>;
  using Layout = detail::MfmaLayout<Mfma::depth, typename Mfma::Sum>;

  struct Type : Layout {
    using Code = core::CodeOfSize<size_bytes(E)>;
    using Sum = typename Mfma::Sum;

    static void multiply(const auto& a, const auto& b, detail::LaneSlots<Sum, 4>& slots) {
      using Operand = typename Mfma::Operand;
      auto sums = std::bit_cast<typename Mfma::Sums>(slots);
      simt::mfma<Mfma>(std::bit_cast<Operand>(a), std::bit_cast<Operand>(b), sums);
      slots = std::bit_cast<detail::LaneSlots<Sum, 4>>(sums);
    }
  };
};

template <Element E>
void expect_exact_team_product() {
  using Instruction = typename TeamInstruction<E>::Type;
  static constexpr detail::ProductSize size{37, 19, 45};
  static constexpr auto value_at = [](int line, int k) { return (line * line + 3 * k) % 7 - 3; };
  const auto codes_from = [](int first) {
    return [=](int line, int k) {
      return static_cast<typename Instruction::Code>(
          verify::code_of_value(E, value_at(first + line, k)));
    };
  };
  std::vector<double> d(std::size_t{size.m} * size.n);
  const auto team = [&] {
    detail::WarpProduct<Instruction>::run(
        simt::thread_index(), 150, size, codes_from(0), codes_from(2),
        [&](int row, int col, double sum) { d.at(row * size.n + col) += sum; });
  };
  emulator::run({"gfx942", 1, 192, 0, team}, {});
  for (int index = 0; index < size.m * size.n; ++index) {
    int sum = 0;
    for (int k = 0; k < size.k; ++k)
      sum += value_at(index / size.n, k) * value_at(2 + index % size.n, k);
    ASSERT_EQ(d[index], sum) << name(E) << " at " << index;
  }
}

TEST(Emulator, RunsTheWarpsOfATeamCall) {
  expect_exact_team_product<Element::f64>();
  expect_exact_team_product<Element::f32>();
  expect_exact_team_product<Element::f16>();
  expect_exact_team_product<Element::bf16>();
}

TEST(Chiplets, GiveEachDieARunOfTilesAndEveryTileToOneBlock) {
  const core::Chiplets chiplets{8, 38};
  EXPECT_EQ(chiplets.tile_of(3, 1000), 3 * 38);
  EXPECT_EQ(chiplets.tile_of(3 + 8, 1000), 3 * 38 + 1);
  for (std::uint32_t blocks = 1; blocks < 700; ++blocks) {
    std::vector<int> visits(blocks);
    for (std::uint32_t block = 0; block < blocks; ++block)
      ++visits.at(chiplets.tile_of(block, blocks));
    ASSERT_THAT(visits, testing::Each(1));
  }
}

}  // namespace
}  // namespace polygemm::test
