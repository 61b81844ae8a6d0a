#include "cli/child.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <system_error>

namespace polygemm::cli {
namespace {

/// `failures` is a pipe that a successful start closes.
[[noreturn]] void become(const std::vector<std::string>& command, int failures) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  // That is the one signal that cannot be passed on.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  execvp(words[0], words.data());
  const int cause = errno;
  std::fprintf(stderr, "polygemm: cannot run '%s': %s\n", words[0], std::strerror(cause));
  dprintf(failures, "!");
  _exit(cause == ENOENT ? 127 : 126);
}

int wait_and_pass_on(pid_t child, const sigset_t& awaited) {
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    siginfo_t sender{};
    const int signal = sigwaitinfo(&awaited, &sender);
    // A terminal signals the whole group, and so has reached the child already.
    const bool is_from_keys = sender.si_code == SI_KERNEL && signal != SIGHUP;
    if (signal > 0 && signal != SIGCHLD && !is_from_keys && sender.si_pid != child)
      kill(child, signal);
  }
  return status;
}

}  // namespace

Ending run_child(const std::vector<std::string>& command) {
  sigset_t awaited;
  sigset_t before;
  sigemptyset(&awaited);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM})
    sigaddset(&awaited, signal);
  // They stay blocked, so that a late one does not cut short what follows the child.
  sigprocmask(SIG_BLOCK, &awaited, &before);
  const auto on_children = std::signal(SIGCHLD, SIG_DFL);
  std::array<int, 2> failures{};
  std::fflush(nullptr);
  const pid_t child = pipe2(failures.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (child == 0) {
    std::signal(SIGCHLD, on_children);
    sigprocmask(SIG_SETMASK, &before, nullptr);
    become(command, failures[1]);
  }
  close(failures[1]);
  char mark = 0;
  const bool has_started = read(failures[0], &mark, 1) <= 0;
  close(failures[0]);
  return {wait_and_pass_on(child, awaited), has_started};
}

int end_like(const Ending& ending) {
  if (!WIFSIGNALED(ending.wait_status)) return WEXITSTATUS(ending.wait_status);
  const int signal = WTERMSIG(ending.wait_status);
  std::fflush(nullptr);
  // A core of this process would replace the program's.
  const rlimit none{0, 0};
  setrlimit(RLIMIT_CORE, &none);
  std::signal(signal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(signal);
  return 128 + signal;
}

}  // namespace polygemm::cli
