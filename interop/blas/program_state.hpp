// The state of the calling thread that the program's own BLAS would have left alone.
#pragma once

#include <pthread.h>

#include <cerrno>
#include <cfenv>

namespace polygemm::drop_in {

class KeptErrno {
 public:
  KeptErrno() = default;
  ~KeptErrno() { errno = before_; }
  KeptErrno(const KeptErrno&) = delete;
  KeptErrno& operator=(const KeptErrno&) = delete;

 private:
  int before_ = errno;
};

/// While it lives, the thread rounds to nearest, traps nothing and cannot be cancelled. Then the
/// program gets back its own modes, its flags and its `errno`. The library guards only its own
/// work, and not the dynamic linker's or another BLAS's. This costs as much as a small product, so
/// a call that is only passed on uses integer arithmetic instead.
class KeptProgramState {
 public:
  KeptProgramState() {
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation_);
    std::fegetenv(&floats_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~KeptProgramState() {
    std::fesetenv(&floats_);
    pthread_setcancelstate(cancellation_, nullptr);
  }
  KeptProgramState(const KeptProgramState&) = delete;
  KeptProgramState& operator=(const KeptProgramState&) = delete;

 private:
  KeptErrno errno_;
  std::fenv_t floats_{};
  int cancellation_ = PTHREAD_CANCEL_ENABLE;
};

}  // namespace polygemm::drop_in
