#include "interop/blas/silence.hpp"

#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <initializer_list>
#include <string>
#include <string_view>

#include "interop/blas/engine.hpp"

namespace polygemm::drop_in {
namespace {

bool file_has_any(const std::string& path, std::initializer_list<std::string_view> words) {
  constexpr std::size_t chunk_bytes = 1 << 16;
  // Each chunk starts with the end of the one before, so that no word is cut.
  constexpr std::size_t kept_bytes = 32;
  std::ifstream file(path, std::ios::binary);
  std::string chunk(kept_bytes + chunk_bytes, '\0');
  while (file.read(&chunk[kept_bytes], chunk_bytes).gcount() > 0) {
    const std::string_view text(chunk.data(), kept_bytes + static_cast<std::size_t>(file.gcount()));
    for (const std::string_view word : words) {
      if (text.find(word) != std::string_view::npos) return true;
    }
    std::copy(text.end() - kept_bytes, text.end(), chunk.begin());
  }
  return false;
}

/// A BLAS leaves its routines' names in the code that has it: as symbols, or, where it is linked
/// statically and stripped, in its messages about bad arguments.
bool has_a_blas() {
  const auto names_gemm = [](const std::string& path) {
    return file_has_any(path,
                        {"sgemm", "dgemm", "cgemm", "zgemm", "SGEMM", "DGEMM", "CGEMM", "ZGEMM"});
  };
  if (names_gemm("/proc/self/exe")) return true;
  for (const link_map* loaded = _r_debug.r_map; loaded != nullptr; loaded = loaded->l_next) {
    const bool is_ours = std::string_view(basename(loaded->l_name)).starts_with("libpolygemm");
    if (!is_ours && names_gemm(loaded->l_name)) return true;
  }
  return false;
}

/// Whether this is the command that the user preloaded, and not one that it started.
bool is_outermost() {
  return !file_has_any("/proc/" + std::to_string(getppid()) + "/maps", {own_stem});
}

bool has_run_children() { return faults_of_children() > program_start().faults_of_children; }

}  // namespace

void explain_silence(ReportWriter& writer, bool saw_idle_call) {
  const std::string program = program_invocation_short_name;
  if (saw_idle_call) return writer.remark("no call in " + program + " had anything to compute.");
  // A launcher cannot know what its children printed, but it can see that they wrote no file.
  const bool is_all_that_ran =
      is_outermost() && (!has_run_children() || (writer.is_file() && writer.is_empty()));
  if (!is_all_that_ran && !has_a_blas()) return;
  writer.remark("no call of a level-3 routine, LU or Cholesky was seen in " + program +
                ". It may have made none, linked its BLAS statically or ahead of this library, "
                "or taken the routines from one library by dlsym.");
}

}  // namespace polygemm::drop_in
