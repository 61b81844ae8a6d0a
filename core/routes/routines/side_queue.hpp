// A second stream of high priority, on which a factorisation looks ahead.
#pragma once

#include <memory>

#include "core/runtime/placement.hpp"
#include "core/runtime/stock.hpp"

namespace polygemm::core {

/// Borrows a stream from the context's stock, since making one takes longer than a small call.
class SideQueue {
 public:
  explicit SideQueue(const Placement& main);
  /// If an exception has left work on it, this waits for that, which may still use the workspace.
  ~SideQueue();
  SideQueue(const SideQueue&) = delete;
  SideQueue& operator=(const SideQueue&) = delete;

  [[nodiscard]] const Placement& placement() const { return *own_; }

  /// Its later work follows what the main queue has so far.
  void fork();
  /// The main queue's later work follows what this one has so far.
  void join();

 private:
  const Placement& main_;
  Stock<SideStream>& stock_;
  SideStream stream_{};
  std::unique_ptr<Placement> own_;
  bool is_forked_ = false;
};

}  // namespace polygemm::core
