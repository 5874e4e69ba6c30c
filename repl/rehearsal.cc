#include "repl/rehearsal.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

namespace lull::repl {
namespace {

constexpr int kFailedStatus = 1, kCrashedStatus = 2;

[[noreturn]] void RunCopy(const std::function<bool()>& body, int errors) {
  dup2(errors, STDERR_FILENO);
  close(STDOUT_FILENO);  // What is still buffered is the original's to write.
  for (const int signal : {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGTRAP, SIGFPE}) {
    std::signal(signal, [](int) { _exit(kCrashedStatus); });
  }
  try {
    EndRehearsal(body());
  } catch (...) {
    _exit(kCrashedStatus);
  }
}

}  // namespace

Rehearsal Rehearse(const std::function<bool()>& body) {
  Rehearsal rehearsal{Rehearsal::kNotRun, ""};
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return rehearsal;
  const pid_t copy = fork();
  if (copy == 0) RunCopy(body, ends[1]);
  close(ends[1]);
  std::array<char, 4096> block{};
  for (ssize_t size = 0; (size = read(ends[0], block.data(), block.size())) > 0;) {
    rehearsal.errors.append(block.data(), size);
  }
  close(ends[0]);
  int status = 0;
  if (copy < 0 || waitpid(copy, &status, 0) != copy) return rehearsal;
  const int code = WIFEXITED(status) ? WEXITSTATUS(status) : kCrashedStatus;
  rehearsal.result = code == 0               ? Rehearsal::kPassed
                     : code == kFailedStatus ? Rehearsal::kFailed
                                             : Rehearsal::kCrashed;
  return rehearsal;
}

void EndRehearsal(bool passed) { _exit(passed ? 0 : kFailedStatus); }

}  // namespace lull::repl
