#include "bench/scheduler/heap.h"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

namespace lull::bench {
namespace {

std::atomic<bool> counting = false;
std::atomic<int64_t> live = 0, peak = 0;

void Count(int64_t bytes) {
  const int64_t now = live += bytes;
  for (int64_t most = peak; most < now && !peak.compare_exchange_weak(most, now);) {
  }
}

void CountBlock(void* block, int sign) {
  if (counting) Count(sign * static_cast<int64_t>(malloc_usable_size(block)));
}

// TBB's pool gives every small task a block of this size.
void CountTask(size_t bytes, int sign) {
  if (counting) Count(sign * std::max<int64_t>(static_cast<int64_t>(bytes), 256));
}

void* Adopt(void* block) {
  if (block == nullptr) throw std::bad_alloc();
  CountBlock(block, 1);
  return block;
}

void Release(void* block) {
  CountBlock(block, -1);
  std::free(block);
}

}  // namespace

int64_t PeakBytes(const std::function<void()>& body) {
  live = peak = 0;
  counting = true;
  body();
  counting = false;
  return peak;
}

// Tasks come from TBB's own allocator. The linker's --wrap (see BUILD.bazel) sends the calls to
// each of its entry points, which differ in their last arguments, through here.
#define LULL_WRAP(name, symbol, sign, Result, parameters, arguments) \
  Result Real##name parameters asm("__real_" symbol);                \
  Result Wrap##name parameters asm("__wrap_" symbol);                \
  Result Wrap##name parameters {                                     \
    CountTask(bytes, sign);                                          \
    return Real##name arguments;                                     \
  }
#define LULL_ALLOCATE "_ZN3tbb6detail2r18allocateERPNS0_2d117small_object_poolEm"
#define LULL_DEALLOCATE "_ZN3tbb6detail2r110deallocateERNS0_2d117small_object_poolEPvm"
#define LULL_IN_TASK "RKNS2_14execution_dataE"
LULL_WRAP(Allocate, LULL_ALLOCATE, 1, void*, (void* pool, size_t bytes), (pool, bytes))
LULL_WRAP(AllocateInTask, LULL_ALLOCATE LULL_IN_TASK, 1, void*,
          (void* pool, size_t bytes, void* data), (pool, bytes, data))
LULL_WRAP(Deallocate, LULL_DEALLOCATE, -1, void, (void* pool, void* task, size_t bytes),
          (pool, task, bytes))
LULL_WRAP(DeallocateInTask, LULL_DEALLOCATE LULL_IN_TASK, -1, void,
          (void* pool, void* task, size_t bytes, void* data), (pool, task, bytes, data))

}  // namespace lull::bench

// The array and nothrow forms call these.
void* operator new(size_t bytes) { return lull::bench::Adopt(std::malloc(bytes)); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  return lull::bench::Adopt(memalign(static_cast<size_t>(alignment), bytes));
}
void operator delete(void* block) noexcept { lull::bench::Release(block); }
void operator delete(void* block, size_t) noexcept { lull::bench::Release(block); }
void operator delete(void* block, std::align_val_t) noexcept { lull::bench::Release(block); }
void operator delete(void* block, size_t, std::align_val_t) noexcept {
  lull::bench::Release(block);
}
