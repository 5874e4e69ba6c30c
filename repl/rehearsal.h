// Tries something in a copy of the process, where no mistake or crash can harm the session.
#pragma once

#include <functional>
#include <string>

namespace lull::repl {

struct Rehearsal {
  enum { kPassed, kFailed, kCrashed, kNotRun } result;
  std::string errors;  // What it wrote to standard error.
};

// The copy has only the calling thread, so `body` must not call lull. It returns whether it passed.
Rehearsal Rehearse(const std::function<bool()>& body);

// Ends a rehearsal early, from inside it.
[[noreturn]] void EndRehearsal(bool passed);

}  // namespace lull::repl
