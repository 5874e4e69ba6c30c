#include "repl/interrupts.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <string_view>

#include "lull/runtime.h"

namespace lull::repl {
namespace {

std::atomic<bool> keeps_session = false;

void OnInterrupt(int) {
  const bool unanswered = withdraw_cancel();
  request_cancel();
  if (!unanswered) return;
  if (!keeps_session) _exit(kInterruptedStatus);
  constexpr std::string_view kAdvice =
      "\nIt stops once this kernel ends, or at its next flush. Ctrl-\\ quits lull.\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kAdvice.data(), kAdvice.size());
}

}  // namespace

void HandleInterrupts(bool interactive) {
  keeps_session = interactive;
  // This restarts reads, and the line editor takes an interrupted one for the end of its input.
  std::signal(SIGINT, OnInterrupt);
  // LLVM's handler would print a stack, and ask for a bug report.
  std::signal(SIGQUIT, [](int signal) { _exit(128 + signal); });
}

bool ClearInterrupts() { return withdraw_cancel(); }

}  // namespace lull::repl
