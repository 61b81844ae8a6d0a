#pragma once

#include <nanobind/nanobind.h>

namespace polygemm::python {

/// Adds the reader and the writer of safetensors files that the command has too.
void bind_checkpoints(nanobind::module_& module);

}  // namespace polygemm::python
