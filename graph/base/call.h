// The API call in progress on this thread, and errors that name it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <sstream>
#include <string>

#include "graph/base/fork.h"
#include "graph/base/scopes.h"
#include "lull/errors.h"
#include "lull/types.h"

namespace lull::graph {

// What to look for in the result of an op of the API. Each level includes those before it.
enum class DebugLevel : uint8_t { kOff, kBoundary, kNan, kInfinity };

// The guards around a call that its nodes remember.
struct CallModes {
  ScopeId scope = kRootScope;
  DebugLevel debug = DebugLevel::kOff;
  bool auto_checkpoint = false;  // Under AutoCheckpoint.
};

// An op's name in the API, and the user's line that called it.
struct Origin {
  const char* name = nullptr;
  Location location;
  uint32_t number = 0;  // Tells the calls of one thread apart.
  CallModes in;

  bool IsSameCall(const Origin& other) const {
    return number == other.number && name == other.name;
  }
};

inline constinit thread_local Origin current_call;
inline constinit thread_local CallModes call_modes;
inline constinit thread_local uint32_t call_count = 0;

// Runs a user's function once this thread is outside the API, and so holds none of lull's locks.
void RunOutsideCalls(std::function<void()> function) noexcept;
// Deletes the object outside the API, so a chain of them takes no recursion.
template <class T>
std::shared_ptr<T> DeletedOutsideCalls(T* object) {
  return {object, [](T* dying) { RunOutsideCalls([dying] { delete dying; }); }};
}
// For Call.
inline constinit thread_local bool has_postponed = false;
void RunPostponed() noexcept;

// Opens each function of the API. Only the outermost counts, so an op that is made of other ops
// reports its own name and its caller's line.
class Call {
 public:
  Call(const char* name, Location location) : outermost_(current_call.name == nullptr) {
    if (!outermost_) return;
    CheckNotOrphan();
    current_call = {name, location, ++call_count, call_modes};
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
// "name at file:line", or as much of that as is known.
std::string Describe(const Origin& origin);
// The problem, between the op's name and where it was called.
std::string ErrorMessage(const Origin& origin, const std::string& scope_path,
                         const std::string& problem);
// The message for a problem of the call in progress.
std::string ErrorMessage(const std::string& problem);

template <class ErrorType, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(const Parts&... parts) {
  throw ErrorType(ErrorMessage(Text(parts...)));
}

}  // namespace lull::graph
