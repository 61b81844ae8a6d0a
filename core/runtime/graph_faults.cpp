#include "core/runtime/graph_faults.hpp"

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

#include "core/base/text.hpp"

namespace polygemm::core {
namespace {

struct GraphFlags {
  std::mutex mutex;
  std::map<std::pair<const GpuBackend*, Context>, std::int32_t*> by_context;
};

GraphFlags& graph_flags() {
  static auto* const flags = new GraphFlags();
  return *flags;
}

}  // namespace

Matrix graph_fault_flag(const Placement& placement) {
  GraphFlags& flags = graph_flags();
  const std::scoped_lock lock(flags.mutex);
  std::int32_t*& flag = flags.by_context[{placement.gpu(), placement.context()}];
  if (flag == nullptr) {
    flag = static_cast<std::int32_t*>(placement.gpu()->open_copy_channel(sizeof *flag).second);
    *flag = 0;
  }
  return row_major(flag, 1, 1);
}

void report_graph_fault(const Placement& placement) {
  GraphFlags& flags = graph_flags();
  const std::scoped_lock lock(flags.mutex);
  const auto entry = flags.by_context.find({placement.gpu(), placement.context()});
  if (entry == flags.by_context.end() || entry->second == nullptr ||
      std::atomic_ref(*entry->second).exchange(0) == 0)
    return;
  throw_invalid_argument(
      "a graph that ran earlier rounded a NaN or an infinity to a format that cannot store one, so "
      "its output is invalid; use an element that has NaN, or scales for each row, as in i8:row");
}

}  // namespace polygemm::core
