#include "core/routes/routines/side_queue.hpp"

#include <mutex>

namespace polygemm::core {

SideQueue::SideQueue(const Placement& main) : main_(main), stock_(Stock<SideStream>::of(main)) {
  const std::scoped_lock lock(Stock<SideStream>::mutex);
  if (stock_.idle.empty()) {
    // The destructor must be able to return a stream without allocating.
    stock_.idle.reserve(stock_.made + 1);
    stock_.idle.push_back(main.gpu()->open_side_stream());
    ++stock_.made;
  }
  stream_ = stock_.idle.back();
  own_ = std::make_unique<Placement>(
      Queue{main.queue().platform, stream_.stream, main.queue().device}, Options{});
  stock_.idle.pop_back();
}

SideQueue::~SideQueue() {
  try {
    if (is_forked_) main_.gpu()->wait(own_->queue());
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the first failure says more.
  }
  const std::scoped_lock lock(Stock<SideStream>::mutex);
  stock_.idle.push_back(stream_);
}

void SideQueue::fork() {
  main_.gpu()->order(main_.queue(), own_->queue(), stream_.event);
  is_forked_ = true;
}

void SideQueue::join() {
  main_.gpu()->order(own_->queue(), main_.queue(), stream_.event);
  is_forked_ = false;
}

}  // namespace polygemm::core
