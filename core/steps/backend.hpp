// What the core needs from a backend. GPU backends implement this in a module that is loaded at
// run time, so one installation starts with any vendor's runtime or none.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "core/steps/blas_call.hpp"
#include "core/steps/conversion_steps.hpp"
#include "core/steps/emulation_steps.hpp"
#include "core/steps/group_steps.hpp"
#include "core/steps/kernel_descriptor.hpp"
#include "core/steps/launch.hpp"
#include "core/steps/outer_steps.hpp"
#include "core/steps/range_check_steps.hpp"
#include "core/steps/routine_steps.hpp"
#include "core/steps/row_shift_steps.hpp"
#include "core/steps/sparse_steps.hpp"
#include "core/steps/tile_verdict_steps.hpp"
#include "polygemm/queue.hpp"
#include "polygemm/systolic.hpp"

namespace polygemm::core {

struct Device {
  std::string name;
  std::string architecture;
  int processors;
  std::int64_t memory_bytes;
};

struct Location {
  enum class Kind : std::uint8_t {
    host,
    device,
    unified,  ///< Belongs to one device, and the host can use it too.
    shared,   ///< Usable by the host and by every device.
    pinned,   ///< Like `shared`, but it stays in host memory.
  };
  Kind kind = Kind::host;
  int device = 0;

  [[nodiscard]] bool is_reached_by(int gpu) const {
    return kind == Kind::shared || kind == Kind::pinned || (kind != Kind::host && device == gpu);
  }
};

/// Any unit of work that a backend runs, other than a GEMM kernel.
using Step = std::variant<
    ScaleStep, PackStep, SplitKReduceStep, QuantizeStep, WidenBothStep, FillStep, TensorScaleStep,
    HistoryStep, TallyStep, CopyScalesStep, ShiftRowsStep, RepairStep, RowStatisticsStep,
    DecideStep, SampleStep, ScreenStep, RateTilesStep, ChooseModuliStep, MagnitudesStep, ScoreStep,
    SpansStep, CountTilesStep, ResiduesStep, PartsStep, EmbedStep, DigitsStep, ReduceStep,
    ReconstructStep, GatherStep, ChainsStep, CountProductsStep, CountMarksStep, PostOpsStep,
    PointerBatchCopyStep, PruneStep, ExpandStep, CheckSparsityStep, MirrorStep, LowerSpansStep,
    DivideRowsStep, ExactGroupsStep, RangeCheckStep<ElementCheck>, RangeCheckStep<PartnerCheck>>;

/// Every method that takes a queue is ordered on it, and acts in the current context. None
/// disturbs a graph that is being captured on another stream.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  [[nodiscard]] virtual std::span<const Device> devices() const = 0;
  /// Why a built-in backend cannot multiply on this machine, or an empty string if it can.
  [[nodiscard]] virtual std::string absence() const { return {}; }

  /// Whether what is enqueued now may run more than once, as in a graph.
  [[nodiscard]] virtual bool may_replay(const Queue& /*queue*/) const { return true; }

  [[nodiscard]] virtual void* allocate(std::size_t bytes, const Queue& queue) const = 0;
  virtual void release(void* data, const Queue& queue) const noexcept = 0;

  virtual void run(const Step& step, const Queue& queue) const = 0;
  virtual void run_routine_step(const RoutineStep& step, const Queue& queue) const = 0;
  [[nodiscard]] virtual Launch bind(const KernelDescriptor& kernel, const MultiplyStep& step,
                                    const Queue& queue) const = 0;
};

/// Where a thread's GPU work goes. Streams, pinned memory and loaded kernels belong to one of
/// these, and end with it.
struct Context {
  int device = 0;
  /// The vendor's handle, where a device can have many contexts. It is null until the thread has
  /// used a device.
  void* handle = nullptr;
  /// A later context may get the same handle, but never the same serial.
  std::uint64_t serial = 0;

  friend auto operator<=>(const Context&, const Context&) = default;
};

/// A non-blocking stream of high priority, and an event with which to order it.
struct SideStream {
  void* stream;
  void* event;
};

class GpuBackend : public Backend {
 public:
  /// The calling thread's context. Asking does not initialise any device.
  [[nodiscard]] virtual Context current_context() const = 0;
  /// Makes the queue's context current, and returns it. That is its stream's, or else the thread's
  /// `current` one if that is on the queue's device, or else the device's primary one.
  [[nodiscard]] virtual Context enter(const Queue& queue, const Context& current) const = 0;
  virtual void make_current(const Context& context) const = 0;
  /// Must not start the runtime, because host-only callers reach it too.
  [[nodiscard]] virtual Location locate(const void* pointer) const = 0;
  /// Copies in either direction, and waits for the queue.
  virtual void copy(void* to, const void* from, std::size_t bytes, const Queue& queue) const = 0;
  virtual void wait(const Queue& queue) const = 0;
  /// Returns a non-blocking stream and `bytes` of pinned memory. Both last as long as the context.
  [[nodiscard]] virtual std::pair<void*, void*> open_copy_channel(std::size_t bytes) const = 0;
  /// It lasts as long as the context.
  [[nodiscard]] virtual SideStream open_side_stream() const = 0;
  /// Makes what `later` gets from now on wait for what `earlier` has so far.
  virtual void order(const Queue& earlier, const Queue& later, void* event) const = 0;
  /// Lends `work` pinned host memory, for when the device's pool is exhausted. The GPU can access
  /// it, but slowly.
  virtual void with_pinned_memory(std::size_t bytes,
                                  const std::function<void(void* data)>& work) const = 0;
  /// Lends `work` a non-blocking stream. `work` may allocate and synchronise even while the caller
  /// is capturing a graph.
  virtual void with_private_stream(const std::function<void(void* stream)>& work) const = 0;
  /// Why the vendor's library cannot be used, or an empty string. The first to ask loads it.
  [[nodiscard]] virtual std::string vendor_absence() const = 0;
  /// Returns false, having enqueued nothing, if that library has no kernel for the call.
  [[nodiscard]] virtual bool call_vendor(const BlasCall& call, const Queue& queue) const = 0;
};

/// A module exports a function of this type and name. It throws if there is no driver, and returns
/// a `GpuBackend` unless the module is an emulator.
using ModuleEntry = const Backend* (*)();
inline constexpr const char* module_entry_name = "polygemm_backend";

struct GpuModule {
  std::string_view backend;
  Platform platform;
  /// No pointer can be in device memory until this library is loaded.
  std::string_view driver_library;
  /// Set for an emulator, which runs the kernels of this target on host memory.
  std::string_view emulated_target{};
  /// It also runs those of every architecture that starts so.
  std::string_view emulated_architectures{};
  /// A later module of the same backend has another file, and serves other architectures.
  std::string_view file = backend;

  [[nodiscard]] bool is_emulator() const { return !emulated_target.empty(); }
};

std::span<const GpuModule> gpu_modules();
const Backend& cpu_backend();
const Backend& systolic_backend();

/// A backend that simulates each multiply of formats `a` and `b` on the chip's arrays cycle by
/// cycle, and adds the count to `cycles`. It keeps references to its last two arguments.
std::unique_ptr<Backend> stepping_backend(const systolic::Chip& chip, const Format& a,
                                          const Format& b, const systolic::Progress& progress,
                                          std::int64_t& cycles);

}  // namespace polygemm::core
