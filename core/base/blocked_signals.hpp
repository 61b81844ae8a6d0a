// Keeps the threads that the library or a vendor's runtime starts from taking the program's
// signals.
#pragma once

#include <pthread.h>

#include <csignal>
#include <initializer_list>

namespace polygemm::core {

/// Blocks this thread's signals for as long as it lives. A thread that starts meanwhile inherits
/// the mask, and so never takes a signal that the program means to handle or wait for.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t all;
    sigfillset(&all);
    // A blocked fault would end the process, even if the program has a handler for it.
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS})
      sigdelset(&all, fault);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;

 private:
  sigset_t before_{};
};

}  // namespace polygemm::core
