// Turns Ctrl-C into lull::request_cancel().
#pragma once

namespace lull::repl {

// Host code cannot be stopped safely. If a second Ctrl-C finds the first unanswered, the process
// ends, unless it is `interactive`: then it says how to quit.
void HandleInterrupts(bool interactive);

// Forgets any Ctrl-C, so that none cancels the next statement. Returns whether one was unanswered.
bool ClearInterrupts();

inline constexpr int kInterruptedStatus = 130;

}  // namespace lull::repl
