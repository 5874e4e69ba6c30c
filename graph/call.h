// The API call in progress on this thread, and errors that name it.
#pragma once

#include <functional>
#include <sstream>
#include <string>

#include "lull/errors.h"
#include "lull/types.h"

namespace lull::graph {

// An op's name in the API, and the user's line that called it.
struct Origin {
  const char* name = nullptr;
  Location location;
};

inline constinit thread_local Origin current_call;

// Runs a user's function once this thread is outside the API, and so holds none of lull's locks.
void RunOutsideCalls(std::function<void()> function) noexcept;
// For Call.
inline constinit thread_local bool has_postponed = false;
void RunPostponed() noexcept;

// Opens each function of the API. Only the outermost counts, so an op that is made of other ops
// reports its own name and its caller's line.
class Call {
 public:
  Call(const char* name, Location location) : outermost_(current_call.name == nullptr) {
    if (outermost_) current_call = {name, location};
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() {
    if (!outermost_) return;
    current_call.name = nullptr;
    if (has_postponed) [[unlikely]]
      RunPostponed();
  }

 private:
  bool outermost_;
};

template <class... Parts>
std::string Text(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

// "file:line"
std::string Describe(Location location);
// The problem, between the op's name and where it was called.
std::string ErrorMessage(const Origin& origin, const std::string& scope_path,
                         const std::string& problem);
// The same for the call in progress.
std::string ErrorMessage(const std::string& problem);

template <class ErrorType, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(const Parts&... parts) {
  throw ErrorType(ErrorMessage(Text(parts...)));
}

}  // namespace lull::graph
