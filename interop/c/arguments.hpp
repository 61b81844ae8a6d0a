// How the C interface reads its arguments, and turns exceptions into statuses.
#pragma once

#include <exception>
#include <new>
#include <string_view>

#include "core/base/text.hpp"
#include "polygemm/polygemm.h"
#include "polygemm/raw.hpp"

struct polygemm_context {
  polygemm::Queue queue;
  polygemm::Options options;
};

namespace polygemm::c_api {

/// Keeps the message as this thread's latest failure, and returns the status.
polygemm_status fail(polygemm_status status, std::string_view message);
const char* last_failure();

template <class Work>
polygemm_status status_of(const Work& work) noexcept {
  try {
    work();
    return POLYGEMM_SUCCESS;
  } catch (const Error& error) {
    return fail(static_cast<polygemm_status>(1 + static_cast<int>(error.code())), error.what());
  } catch (const std::bad_alloc&) {
    return fail(POLYGEMM_OUT_OF_MEMORY, "the host has no memory left");
  } catch (const std::exception& error) {
    return fail(POLYGEMM_DEVICE_FAILED, error.what());
  }
}

template <class T>
T& required(const char* role, T* pointer) {
  if (pointer == nullptr) core::throw_invalid_argument(role, " is NULL");
  return *pointer;
}

const polygemm_context& or_default(const polygemm_context* context);

/// Refuses a matrix that has a format or is conjugated.
Matrix plain(const char* role, const polygemm_matrix* pointer);
MutableOperand operand_of(const char* role, const polygemm_matrix* pointer);

/// Its explanation is valid until this thread calls this again.
polygemm_summary summary_of(const Plan& plan);

}  // namespace polygemm::c_api
