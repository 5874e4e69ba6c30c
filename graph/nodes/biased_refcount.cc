#include "graph/nodes/biased_refcount.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <mutex>
#include <thread>
#include <utility>

namespace lull::graph {
namespace {

bool Membarrier([[maybe_unused]] int command) {
#ifdef __SANITIZE_THREAD__
  return false;  // ThreadSanitizer cannot see the order that it gives.
#else
  return syscall(SYS_membarrier, command, 0, 0) == 0;
#endif
}

}  // namespace

RefCountGuard::Role RefCountGuard::Introduce() noexcept {
  static constinit std::mutex mutex;
  static bool is_first = true;
  const std::lock_guard lock(mutex);
  if (std::exchange(is_first, false)) {
    if (Membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)) return Role::kFirst;
    has_company_ = true;
  }
  if (!has_company_.exchange(true)) {
    // Afterwards the first thread is either seen to be busy, or sure to see that it has company.
    Membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    while (first_is_busy_.load(std::memory_order_acquire)) std::this_thread::yield();
  }
  return Role::kOneOfSeveral;
}

}  // namespace lull::graph
