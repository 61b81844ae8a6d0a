#include "interop/python/recent_calls.hpp"

#include <nanobind/stl/complex.h>
#include <nanobind/stl/optional.h>

#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "interop/python/addresses.hpp"
#include "polygemm/raw.hpp"
#include "polygemm/result_type.hpp"

namespace polygemm::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

/// The places in the package's tuple of `Arguments`. Plain values lie between `out` and the
/// options.
enum Slot : std::uint8_t { a_slot, b_slot, c_slot, row_bias_slot, col_bias_slot, out_slot };
constexpr std::size_t array_slots = out_slot + 1;
constexpr std::size_t most_calls = 1024;
constexpr std::uintptr_t most_element_bytes = 16;

nb::object interned(const char* name) { return nb::steal(PyUnicode_InternFromString(name)); }

/// What is asked of PyTorch and of the package. `_recent.py` explains each.
struct Hooks {
  explicit Hooks(const nb::dict& given)
      : tensor(given["tensor"]),
        parameter(given["parameter"]),
        dtype_type(given["dtype"]),
        quantized(given["quantized"]),
        is_grad_enabled(given["is_grad_enabled"]),
        is_inference_mode(given["is_inference_mode"]),
        is_in_jit_trace(given["is_in_jit_trace"]),
        is_in_dispatch_mode(given["is_in_dispatch_mode"]),
        forward_ad(given["forward_ad"]),
        mark_written(given["mark_written"]) {}

  nb::object tensor, parameter, dtype_type, quantized, is_grad_enabled, is_inference_mode,
      is_in_jit_trace, is_in_dispatch_mode, forward_ad, mark_written;
  nb::object dtype = interned("dtype"), shape = interned("shape"), stride = interned("stride"),
             data_ptr = interned("data_ptr"), storage_offset = interned("storage_offset"),
             is_cpu = interned("is_cpu"), is_cuda = interned("is_cuda"),
             get_device = interned("get_device"), requires_grad = interned("requires_grad"),
             is_neg = interned("is_neg"), is_conj = interned("is_conj"),
             is_inference = interned("is_inference"), dual_level = interned("_current_level"),
             memory = interned("_memory"), layout = interned("_layout"),
             is_turned = interned("_is_turned"), range = interned("_range");
};

bool is_true(nb::handle value) { return value.ptr() == Py_True; }

/// A call's addresses, and as a key all else that its description depends on.
class Signature {
 public:
  /// Nothing for a call that needs more than its description, such as a gradient or a refusal.
  static std::optional<Signature> of(const Hooks& hooks, const nb::tuple& given) {
    Signature signature(hooks);
    try {
      if (signature.add_call(given)) return signature;
    } catch (const nb::python_error&) {
      // A sparse tensor, for one, has no address. The full check says so more clearly.
      return {};
    }
    return {};
  }

  std::string key;
  std::array<std::uintptr_t, array_slots> addresses{};

 private:
  explicit Signature(const Hooks& hooks) : hooks_(&hooks) { key.reserve(512); }

  template <class Word>
  void add(Word word) {
    key.append(reinterpret_cast<const char*>(&word), sizeof word);
  }

  void add_identity(nb::handle lasting) { add(reinterpret_cast<std::uintptr_t>(lasting.ptr())); }

  bool add_value(nb::handle value) {
    if (value.is_none() || PyBool_Check(value.ptr()) || value.type().is(hooks_->dtype_type)) {
      add_identity(value);
      return true;
    }
    add_identity(value.type());
    if (PyUnicode_CheckExact(value.ptr())) {
      Py_ssize_t size = 0;
      const char* text = PyUnicode_AsUTF8AndSize(value.ptr(), &size);
      if (text == nullptr) throw nb::python_error();
      add(size);
      key.append(text, size);
    } else if (PyFloat_CheckExact(value.ptr())) {
      add(PyFloat_AsDouble(value.ptr()));
    } else if (std::int64_t whole = 0;
               PyLong_CheckExact(value.ptr()) && nb::try_cast(value, whole)) {
      add(whole);
    } else {
      return false;
    }
    return true;
  }

  bool add_extents(const nb::object& extents) {
    add(PyTuple_Size(extents.ptr()));
    for (const nb::handle extent : nb::borrow<nb::tuple>(extents)) {
      if (!PyLong_CheckExact(extent.ptr())) return false;
      add(PyLong_AsLongLong(extent.ptr()));
    }
    return true;
  }

  bool add_tensor(nb::handle tensor, std::size_t slot) {
    const Hooks& hooks = *hooks_;
    if (!tensor.type().is(hooks.tensor) && !tensor.type().is(hooks.parameter)) return false;
    if (is_true(tensor.attr(hooks.requires_grad)) && is_true(hooks.is_grad_enabled())) return false;
    if (is_true(tensor.attr(hooks.is_neg)()) || is_true(tensor.attr(hooks.is_conj)())) return false;
    addresses.at(slot) = nb::cast<std::uintptr_t>(tensor.attr(hooks.data_ptr)());
    // The address of a tensor without memory is only its offset.
    const auto offset = nb::cast<std::uintptr_t>(tensor.attr(hooks.storage_offset)());
    if (addresses.at(slot) <= offset * most_element_bytes) return false;
    const bool is_on_gpu = is_true(tensor.attr(hooks.is_cuda));
    if (!is_on_gpu && !is_true(tensor.attr(hooks.is_cpu))) return false;
    add_identity(tensor.attr(hooks.dtype));
    add(is_on_gpu ? nb::cast<int>(tensor.attr(hooks.get_device)()) : -1);
    return add_extents(tensor.attr(hooks.shape)) && add_extents(tensor.attr(hooks.stride)());
  }

  bool add_array(nb::handle array, std::size_t slot) {
    const Hooks& hooks = *hooks_;
    if (array.is_none()) return add_value(array);
    if (!array.type().is(hooks.quantized)) return add_tensor(array, slot);
    add_identity(hooks.quantized);
    const nb::object range = array.attr(hooks.range);
    add(range.is_none() ? -1 : nb::cast<const NumberRange&>(range).largest.value_or(-1));
    return add_value(array.attr(hooks.layout)) && add_value(array.attr(hooks.is_turned)) &&
           add_tensor(array.attr(hooks.memory), slot);
  }

  bool add_call(const nb::tuple& given) {
    const Hooks& hooks = *hooks_;
    const std::size_t last = given.size() - 1;
    for (std::size_t slot = 0; slot < last; ++slot) {
      if (!(slot < array_slots ? add_array(given[slot], slot) : add_value(given[slot])))
        return false;
    }
    for (const auto [name, value] : nb::cast<nb::dict>(given[last])) {
      if (!add_value(name) || !add_value(value)) return false;
    }
    const nb::object out = given[static_cast<std::size_t>(out_slot)];
    if (out.type().is(hooks.quantized)) return false;
    if (!out.is_none() && is_true(out.attr(hooks.is_inference)()) &&
        !is_true(hooks.is_inference_mode()))
      return false;
    return !is_true(hooks.is_in_jit_trace()) && !is_true(hooks.is_in_dispatch_mode()) &&
           nb::cast<int>(hooks.forward_ad.attr(hooks.dual_level)) < 0;
  }

  const Hooks* hooks_;
};

struct Description {
  Queue queue;
  std::complex<double> alpha;
  MutableOperand a;
  MutableOperand b;
  std::complex<double> beta;
  std::optional<Matrix> c;
  Matrix d;
  Options options;
  bool is_searched;  ///< For overflow, as a result whose type the caller did not name.
};

struct RecentCall {
  Description description;
  std::array<std::uintptr_t, array_slots> addresses;
  nb::object allocate;      ///< Returns a new result.
  nb::object stream;        ///< Returns the current one. None on the host.
  nb::object is_capturing;  ///< None unless a capture would change the result's type.
};

/// Returns whether the result stands, and need not be computed again in a wider type.
bool launch(const RecentCall& recent, const Signature& now, std::uintptr_t result, void* stream) {
  const auto moved = [&](Slot slot) { return now.addresses.at(slot) - recent.addresses.at(slot); };
  Description call = recent.description;
  call.queue.stream = stream;
  call.d.data = pointer_to(result);
  if (call.c) shift(call.c->data, moved(c_slot));
  EpilogueOptions& epilogue = call.options.epilogue;
  if (epilogue.row_bias) shift(epilogue.row_bias->data, moved(row_bias_slot));
  if (epilogue.col_bias) shift(epilogue.col_bias->data, moved(col_bias_slot));
  const nb::gil_scoped_release without_lock;
  gemm(call.queue, call.alpha, shifted(call.a, moved(a_slot)), shifted(call.b, moved(b_slot)),
       call.beta, call.c.value_or(call.d), call.d, call.options);
  return !call.is_searched || !result_element_to_retry(call.queue, call.d);
}

class RecentCalls {
 public:
  void connect(const nb::dict& hooks) {
    if (!hooks_) hooks_.emplace(hooks);
  }

  void remember(const nb::tuple& given, const Description& description, const nb::object& allocate,
                const nb::object& stream, const nb::object& is_capturing) {
    if (!hooks_) return;
    const std::optional<Signature> signature = Signature::of(*hooks_, given);
    if (!signature) return;
    if (calls_.size() == most_calls) calls_.clear();
    calls_[signature->key] = std::make_shared<const RecentCall>(
        RecentCall{description, signature->addresses, allocate, stream, is_capturing});
  }

  /// The result, or None if the call must be made in full.
  [[nodiscard]] nb::object repeat(const nb::tuple& given) const {
    if (!hooks_) return nb::none();
    const Hooks& hooks = *hooks_;
    const std::optional<Signature> signature = Signature::of(hooks, given);
    if (!signature) return nb::none();
    const auto found = calls_.find(signature->key);
    if (found == calls_.end()) return nb::none();
    // Another thread may clear the table while this one calls PyTorch or the library.
    const std::shared_ptr<const RecentCall> recent = found->second;
    if (!recent->is_capturing.is_none() && is_true(recent->is_capturing())) return nb::none();

    nb::object out = given[static_cast<std::size_t>(out_slot)];
    std::uintptr_t result = signature->addresses[out_slot];
    const bool is_given = !out.is_none();
    if (!is_given) {
      out = recent->allocate();
      result = nb::cast<std::uintptr_t>(out.attr(hooks.data_ptr)());
    }
    const auto stream = recent->stream.is_none() ? 0 : nb::cast<std::uintptr_t>(recent->stream());
    if (!launch(*recent, *signature, result, pointer_to(stream))) return nb::none();
    if (is_given) hooks.mark_written(out);
    return out;
  }

 private:
  std::optional<Hooks> hooks_;
  std::unordered_map<std::string, std::shared_ptr<const RecentCall>> calls_;
};

}  // namespace

void bind_recent_calls(nb::module_& module) {
  nb::class_<Description>(module, "Description")
      .def(nb::init<Queue, std::complex<double>, MutableOperand, MutableOperand,
                    std::complex<double>, std::optional<Matrix>, Matrix, Options, bool>(),
           "queue"_a, "alpha"_a, "a"_a, "b"_a, "beta"_a, "c"_a.none(), "d"_a, "options"_a,
           "is_searched"_a);
  nb::class_<RecentCalls>(module, "RecentCalls")
      .def(nb::init<>())
      .def("connect", &RecentCalls::connect, "hooks"_a)
      .def("remember", &RecentCalls::remember, "given"_a, "description"_a, "allocate"_a,
           "stream"_a.none(), "is_capturing"_a.none())
      .def("repeat", &RecentCalls::repeat);
}

}  // namespace polygemm::python
