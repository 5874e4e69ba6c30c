#include "kernels/memory/reserve.h"

#include <atomic>
#include <cstddef>
#include <new>

#include "kernels/memory/buffer.h"
#include "lull/errors.h"

namespace lull::kernels {
namespace {

// It is never touched, so it takes only addresses.
constexpr size_t kReserveBytes = size_t{8} << 20;

constinit std::atomic<void*> reserve = nullptr;

bool TakeReserve() noexcept {
  void* const taken = operator new(kReserveBytes, std::nothrow);
  if (taken != nullptr) operator delete(reserve.exchange(taken));
  return taken != nullptr;
}

[[maybe_unused]] const bool kTakenAtStart = TakeReserve();

}  // namespace

bool SpendReserve() noexcept {
  void* const spent = reserve.exchange(nullptr);
  operator delete(spent);
  return spent != nullptr;
}

void RequireReserve() {
  if (reserve.load(std::memory_order_relaxed) != nullptr || TakeReserve()) return;
  BufferPool::Clear();
  if (!TakeReserve()) throw MemoryError("the system is out of memory");
}

}  // namespace lull::kernels
