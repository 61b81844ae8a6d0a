// Runs another program so that whoever started this one can hardly tell the two apart.
#pragma once

#include <string>
#include <vector>

namespace polygemm::cli {

struct Ending {
  int wait_status = 0;
  bool has_started = true;
};

/// Signals that another process sends here go on to the program. One that cannot be started ends
/// with a message and a shell's status.
Ending run_child(const std::vector<std::string>& command);

/// Returns the child's exit status, or else dies of the same signal.
int end_like(const Ending& ending);

}  // namespace polygemm::cli
