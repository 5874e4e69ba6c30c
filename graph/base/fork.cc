#include "graph/base/fork.h"

#include <pthread.h>

#include <atomic>

#include "lull/errors.h"

namespace lull::graph {
namespace {

constinit std::atomic<int> counted_threads = 0;
constinit bool orphaned = false;  // Written only while the process has one thread.

void AfterForkInChild() {
  orphaned |= counted_threads > (standing == Standing::kCounted ? 1 : 0);
  if (orphaned) standing = Standing::kOrphan;
}

[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, AfterForkInChild);

struct CountedThread {
  CountedThread() { ++counted_threads; }
  CountedThread(const CountedThread&) = delete;
  CountedThread& operator=(const CountedThread&) = delete;
  ~CountedThread() { --counted_threads; }
};

}  // namespace

bool CountThisThread() noexcept {
  if (orphaned) return false;
  static thread_local const CountedThread counted;
  standing = Standing::kCounted;
  return true;
}

void CountOwnThread() noexcept { ++counted_threads; }

void FailAsOrphan() {
  throw Error(
      "lull cannot run in this process, which was forked while another thread was using lull. Fork "
      "before such threads start or after they end, and before any eval_async");
}

}  // namespace lull::graph
