// A forked child has only the thread that called fork. If another was using lull, its locks and
// claims may stand for ever, so the child is an orphan: calls throw, and nothing is freed.
#pragma once

#include <cstdint>

namespace lull::graph {

enum class Standing : uint8_t { kNew, kCounted, kOrphan };
inline constinit thread_local Standing standing = Standing::kNew;

// Counts this thread as one that uses lull, until it exits. False in an orphan.
bool CountThisThread() noexcept;
// For a thread of our own, before it starts. It never exits.
void CountOwnThread() noexcept;

inline bool IsOrphan() noexcept { return standing != Standing::kCounted && !CountThisThread(); }

[[noreturn]] void FailAsOrphan();
inline void CheckNotOrphan() {
  if (IsOrphan()) [[unlikely]]
    FailAsOrphan();
}

}  // namespace lull::graph
