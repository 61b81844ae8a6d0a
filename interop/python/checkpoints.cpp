#include "interop/python/checkpoints.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <string>
#include <utility>

#include "interop/files/checkpoint.hpp"

namespace polygemm::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

/// `source` is in host memory, with K along its rows.
void save(const std::string& path, const std::string& name, const MutableOperand& source,
          bool is_batch) {
  OutputFile file(path);
  StoredOperand stored = storage_for(source.values, is_batch, source.format, path);
  stored.k_axis = KAxis::along_rows;
  stored.rotation = source.rotation;
  stored.name = name;
  quantize(Queue::host(), source, stored.operand());
  write_checkpoint(std::move(stored), file);
  file.commit();
}

}  // namespace

void bind_checkpoints(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> without_lock;
  nb::class_<StoredOperand>(module, "Stored")
      .def_prop_ro("operand", [](StoredOperand& self) { return self.operand(); })
      .def_prop_ro("shape", [](const StoredOperand& self) { return self.values.shape; })
      .def_prop_ro("is_turned",
                   [](const StoredOperand& self) { return self.k_axis == KAxis::down_columns; });
  module.def("read_checkpoint", &read_checkpoint, "path"_a, "name"_a, "may_lack_scales"_a,
             without_lock);
  module.def("write_checkpoint", &save, "path"_a, "name"_a, "source"_a, "is_batch"_a, without_lock);
}

}  // namespace polygemm::python
