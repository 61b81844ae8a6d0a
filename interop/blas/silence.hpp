// Tells whoever asked for a report why a process has nothing to put in it.
#pragma once

#include "interop/blas/report_writer.hpp"

namespace polygemm::drop_in {

/// For a process that is exiting and has no row. It says nothing for the shells, launchers
/// and tools that are preloaded only because they surround the program.
void explain_silence(ReportWriter& writer, bool saw_idle_call);

}  // namespace polygemm::drop_in
