#include "kernels/cuda/device/memory.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "lull/errors.h"

namespace lull::kernels::cuda {
namespace {

constexpr int64_t kMaxBytes = int64_t{1} << 48;
// The pool may always keep this much; beyond it, no more than the program has had in use at once.
constexpr int64_t kMinPoolBytes = int64_t{256} << 20;
// Pinned memory cannot be swapped, so past this the host waits for some to come back.
constexpr int64_t kMaxPinnedBytes = int64_t{256} << 20;
constexpr int64_t kMinPinnedBytes = 4096;

constinit std::atomic<int64_t> memory_limit = 0;

// Sixteen to each doubling, so that sizes that drift share ranges and little is wasted.
int64_t CapacityFor(int64_t bytes) {
  const auto step = std::max<int64_t>(kAlignment, std::bit_floor(uint64_t(bytes)) / 16);
  return RoundUp(std::max<int64_t>(bytes, 1), step);
}

// Memory comes back from any thread, so the pool has a mutex of its own, and makes no call to the
// driver then.
struct Pool {
  std::mutex mutex;
  // By capacity and address: the last mark that was placed when the range was freed. Taking the
  // lowest address gives a repeated step the same ones each time.
  std::map<std::pair<int64_t, std::byte*>, uint64_t> free;
  std::byte* workspace = nullptr;
  int64_t workspace_bytes = 0;
  BufferPool::Usage usage{};
  int64_t highest_bytes = 0;

  std::multimap<int64_t, std::byte*> free_pinned;
  int64_t pinned_bytes = 0;

  void Release(std::byte* data, int64_t capacity, uint64_t mark) {
    free.emplace(std::pair(capacity, data), mark);
    usage.pooled_bytes += capacity;
  }
};

Pool& PoolOf(const Gpu& gpu) {
  static std::mutex mutex;
  static auto& pools = *new std::map<int, Pool>;
  const std::lock_guard lock(mutex);
  return pools[gpu.index()];
}

[[noreturn]] void FailToAllocate(const Gpu& gpu, int64_t bytes, const std::string& why) {
  throw MemoryError(absl::StrCat("cuda:", gpu.index(), " cannot allocate ", bytes,
                                 " bytes: ", UsageOf(gpu.index()).bytes, " are in use, and ", why));
}

void CheckLimit(const Gpu& gpu, int64_t bytes) {
  const int64_t limit = memory_limit;
  if (limit > 0 && bytes > limit - UsageOf(gpu.index()).bytes) {
    FailToAllocate(gpu, bytes, absl::StrCat("memory_limit is ", limit));
  }
  if (bytes > kMaxBytes) FailToAllocate(gpu, bytes, "no GPU has that much");
}

std::byte* FromDriver(Gpu& gpu, int64_t capacity) {
  Pool& pool = PoolOf(gpu);
  std::unique_lock lock(pool.mutex);
  const bool bloated =
      pool.usage.pooled_bytes - pool.workspace_bytes > std::max(kMinPoolBytes, pool.highest_bytes);
  lock.unlock();
  if (bloated) ReleaseCachedMemory(gpu);
  const CUdeviceptr address = AllocateUnpooled(gpu, capacity);
  lock.lock();
  ++pool.usage.system_allocations;
  return std::bit_cast<std::byte*>(address);
}

// Null if there is none.
std::byte* FromPool(const Gpu& gpu, int64_t capacity, bool idle) {
  Pool& pool = PoolOf(gpu);
  const std::lock_guard lock(pool.mutex);
  for (auto entry = pool.free.lower_bound({capacity, nullptr});
       entry != pool.free.end() && entry->first.first == capacity; ++entry) {
    if (idle && entry->second > gpu.passed()) continue;
    pool.usage.pooled_bytes -= capacity;
    return pool.free.extract(entry).key().second;
  }
  return nullptr;
}

void NotePeak(Pool& pool, int64_t bytes) {
  pool.usage.peak_bytes = std::max(pool.usage.peak_bytes, bytes);
  pool.highest_bytes = std::max(pool.highest_bytes, bytes);
}

std::byte* TakePinned(Pool& pool, int64_t capacity) {
  const std::lock_guard lock(pool.mutex);
  const auto entry = pool.free_pinned.find(capacity);
  return entry == pool.free_pinned.end() ? nullptr : pool.free_pinned.extract(entry).mapped();
}

void ReleasePinned(Pool& pool) {
  std::unique_lock lock(pool.mutex);
  const auto ranges = std::exchange(pool.free_pinned, {});
  lock.unlock();
  for (const auto& [capacity, data] : ranges) {
    LULL_CUDA(cuMemFreeHost, data);
    pool.pinned_bytes -= capacity;
  }
}

}  // namespace

Allocation::~Allocation() {
  Pool& pool = PoolOf(gpu);
  const std::lock_guard lock(pool.mutex);
  --pool.usage.buffers;
  pool.usage.bytes -= bytes_;
  pool.Release(data_, CapacityFor(bytes_), gpu.placed());
}

Buffer Allocate(Gpu& gpu, int64_t bytes, bool idle) {
  CheckLimit(gpu, bytes);
  std::byte* data = FromPool(gpu, CapacityFor(bytes), idle);
  if (data == nullptr) data = FromDriver(gpu, CapacityFor(bytes));
  {
    Pool& pool = PoolOf(gpu);
    const std::lock_guard lock(pool.mutex);
    ++pool.usage.buffers;
    NotePeak(pool, pool.usage.bytes += bytes);
  }
  return {data, bytes, std::make_unique<Allocation>(gpu, data, bytes)};
}

CUdeviceptr AllocateUnpooled(Gpu& gpu, int64_t bytes) {
  CUdeviceptr address = 0;
  CUresult result = Driver().cuMemAlloc(&address, bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    ReleaseCachedMemory(gpu);
    result = Driver().cuMemAlloc(&address, bytes);
  }
  if (result == CUDA_ERROR_OUT_OF_MEMORY) FailToAllocate(gpu, bytes, "the GPU has no more room");
  Check(result, "cuMemAlloc");
  return address;
}

std::byte* Workspace(Gpu& gpu, int64_t bytes) {
  CheckLimit(gpu, bytes);
  Pool& pool = PoolOf(gpu);
  std::unique_lock lock(pool.mutex);
  if (bytes > pool.workspace_bytes) {
    if (pool.workspace != nullptr) {
      pool.usage.pooled_bytes -= pool.workspace_bytes;
      pool.Release(std::exchange(pool.workspace, nullptr), std::exchange(pool.workspace_bytes, 0),
                   gpu.placed());
    }
    lock.unlock();
    std::byte* const data = FromDriver(gpu, CapacityFor(bytes));
    lock.lock();
    pool.workspace = data;
    pool.workspace_bytes = CapacityFor(bytes);
    pool.usage.pooled_bytes += pool.workspace_bytes;
  }
  NotePeak(pool, pool.usage.bytes + bytes);
  return pool.workspace;
}

std::shared_ptr<std::byte> Pinned(Gpu& gpu, int64_t bytes) {
  Pool& pool = PoolOf(gpu);
  const auto capacity =
      static_cast<int64_t>(std::bit_ceil(uint64_t(std::max(bytes, kMinPinnedBytes))));
  gpu.Retire();
  void* data = TakePinned(pool, capacity);
  if (data == nullptr && pool.pinned_bytes + capacity > kMaxPinnedBytes) {
    gpu.Drain();
    data = TakePinned(pool, capacity);
    if (data == nullptr) ReleasePinned(pool);
  }
  if (data == nullptr) {
    LULL_CUDA(cuMemHostAlloc, &data, capacity, CU_MEMHOSTALLOC_DEVICEMAP);
    pool.pinned_bytes += capacity;
  }
  return {static_cast<std::byte*>(data), [&pool, capacity](std::byte* freed) {
            const std::lock_guard lock(pool.mutex);
            pool.free_pinned.emplace(capacity, freed);
          }};
}

void ReleaseCachedMemory(Gpu& gpu) {
  gpu.Drain();
  Pool& pool = PoolOf(gpu);
  std::unique_lock lock(pool.mutex);
  if (pool.workspace != nullptr) {
    pool.Release(std::exchange(pool.workspace, nullptr), std::exchange(pool.workspace_bytes, 0), 0);
  }
  const auto ranges = std::exchange(pool.free, {});
  pool.usage.pooled_bytes = 0;
  pool.highest_bytes = pool.usage.bytes;
  lock.unlock();
  for (const auto& [range, mark] : ranges) LULL_CUDA(cuMemFree, OnDevice(range.second));
  ReleasePinned(pool);
}

BufferPool::Usage UsageOf(DeviceIndex gpu) {
  BufferPool::Usage total{};
  for (const Gpu* started : Gpu::Started()) {
    if (gpu != kHost && gpu != started->index()) continue;
    Pool& pool = PoolOf(*started);
    const std::lock_guard lock(pool.mutex);
    total += pool.usage;
  }
  return total;
}

void ResetPeaks() {
  for (const Gpu* gpu : Gpu::Started()) {
    Pool& pool = PoolOf(*gpu);
    const std::lock_guard lock(pool.mutex);
    pool.usage.peak_bytes = pool.usage.bytes;
  }
}

void SetMemoryLimit(int64_t bytes) { memory_limit = bytes; }

}  // namespace lull::kernels::cuda
