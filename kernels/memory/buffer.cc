#include "kernels/memory/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <new>

#include "absl/strings/str_cat.h"
#include "lull/errors.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

namespace lull::kernels {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;
constexpr int64_t kMaxBytes = int64_t{1} << 56;
// The pool may always keep this much; beyond it, no more than the program has had in use at once.
constexpr int64_t kMinPoolBytes = int64_t{64} << 20;
// A size expires once the program has taken so many times the pool's bytes without it.
constexpr double kTurnoversKept = 4;
constexpr int kSizesPerDoubling = 4;

constinit std::atomic<const BufferCache*> buffer_cache = nullptr;

// Four capacities to each doubling, so that sizes that drift still share buffers.
struct SizeClass {
  explicit SizeClass(int64_t bytes) {
    const uint64_t last = std::max<int64_t>(bytes, 256) - 1;
    const int shift = static_cast<int>(std::bit_width(last)) - 3;
    index = kSizesPerDoubling * shift + static_cast<int>(last >> shift);
    capacity = static_cast<int64_t>(((last >> shift) + 1) << shift);
  }
  int index;
  int64_t capacity;
};

}  // namespace

void AdviseHugePages(void* memory, int64_t bytes) {
  auto space = static_cast<size_t>(bytes);
  // It is only advice, so it may fail.
  if (std::align(kHugePage, kHugePage, memory, space)) madvise(memory, space, MADV_HUGEPAGE);
}

class Buffer::Pool {
 public:
  // Never destroyed, so that a tensor with static lifetime can outlive everything else.
  static Pool& Get() {
    static Pool& pool = *new Pool;
    return pool;
  }

  Block* Take(int64_t bytes) {
    const std::lock_guard lock(mutex_);
    if (limit_ > 0 && bytes > limit_ - usage_.bytes) {
      throw MemoryError(absl::StrCat("cannot allocate ", bytes, " bytes: ", usage_.bytes,
                                     " are in use, and memory_limit is ", limit_));
    }
    Block* block = bytes < kMaxBytes ? Find(SizeClass(bytes)) : nullptr;
    if (block == nullptr) {
      throw MemoryError(absl::StrCat("the system cannot allocate ", bytes, " bytes; ", usage_.bytes,
                                     " are in use"));
    }
    ++usage_.buffers;
    clock_ += SizeClass(bytes).capacity;
    usage_.bytes += bytes;
    usage_.peak_bytes = std::max(usage_.peak_bytes, usage_.bytes);
    highest_bytes_ = std::max(highest_bytes_, usage_.bytes);
    ASAN_UNPOISON_MEMORY_REGION(block + 1, bytes);
    return new (block) Block{.references = 1,
                             .bytes = bytes,
                             .identity = ++last_identity_,
                             .data = reinterpret_cast<std::byte*>(block + 1)};
  }

  uint64_t NewIdentity() {
    const std::lock_guard lock(mutex_);
    return ++last_identity_;
  }

  void Give(Block* block) {
    const SizeClass size(block->bytes);
    ASAN_POISON_MEMORY_REGION(block + 1, size.capacity);
    const std::lock_guard lock(mutex_);
    --usage_.buffers;
    usage_.bytes -= block->bytes;
    usage_.pooled_bytes += size.capacity;
    Bin& bin = bins_[size.index];
    block->next_free = std::exchange(bin.first, block);
    bin.last_used = clock_;
  }

 private:
  friend BufferPool;

  struct Bin {
    Block* first = nullptr;
    uint64_t last_used = 0;  // By `clock_`.
    // It doubles when the size is needed again after all, or a cycle would fault for good.
    double turnovers = kTurnoversKept;
    bool has_expired = false;
  };

  Block* Find(SizeClass size) {
    if (bins_[size.index].first != nullptr) return Pop(bins_[size.index]);
    if (Bin& bin = bins_[size.index]; std::exchange(bin.has_expired, false)) bin.turnovers *= 2;
    FreeExpired(size);
    Trim(std::max(kMinPoolBytes, highest_bytes_));
    Block* block = FromSystem(size.capacity);
    if (block == nullptr) {
      Trim(0);
      block = FromSystem(size.capacity);
    }
    return block;
  }

  Block* Pop(Bin& bin) {
    usage_.pooled_bytes -= SizeClass(bin.first->bytes).capacity;
    return std::exchange(bin.first, bin.first->next_free);
  }

  Block* FromSystem(int64_t capacity) {
    const bool huge = capacity >= kHugePage;
    void* memory = nullptr;
    if (posix_memalign(&memory, huge ? kHugePage : alignof(Block), sizeof(Block) + capacity) != 0) {
      return nullptr;
    }
    AdviseHugePages(memory, capacity);
    ++usage_.system_allocations;
    return static_cast<Block*>(memory);
  }

  // A large new size mostly takes the place of a similar one, as when a plan's arena changes.
  void FreeExpired(SizeClass wanted) {
    const auto pooled = static_cast<double>(usage_.pooled_bytes);
    for (Bin& bin : bins_) {
      const bool is_replaced = wanted.capacity >= kMinPoolBytes &&
                               std::abs(&bin - &bins_[wanted.index]) <= kSizesPerDoubling &&
                               bin.turnovers == kTurnoversKept;
      const bool is_unused = static_cast<double>(clock_ - bin.last_used) > bin.turnovers * pooled;
      if (bin.first == nullptr || !(is_replaced || is_unused)) continue;
      bin.has_expired = true;
      while (bin.first != nullptr) std::free(Pop(bin));
    }
  }

  // Frees the sizes that have gone unused the longest.
  void Trim(int64_t pooled_bytes) {
    while (usage_.pooled_bytes > pooled_bytes) {
      Bin& oldest = *std::ranges::min_element(bins_, {}, [](const Bin& bin) {
        return bin.first == nullptr ? UINT64_MAX : bin.last_used;
      });
      while (oldest.first != nullptr && usage_.pooled_bytes > pooled_bytes) std::free(Pop(oldest));
    }
  }

  std::mutex mutex_;
  std::array<Bin, 256> bins_;
  BufferPool::Usage usage_{};
  int64_t highest_bytes_ = 0;
  int64_t limit_ = 0;
  uint64_t last_identity_ = 0;
  uint64_t clock_ = 0;  // The bytes that it has handed out.
};

Buffer::Buffer(int64_t bytes) {
  try {
    block_ = Pool::Get().Take(bytes);
  } catch (const MemoryError&) {
    const BufferCache* cache = buffer_cache;
    if (cache == nullptr || !cache->make_room()) throw;
    block_ = Pool::Get().Take(bytes);
  }
}

Buffer::Buffer(const void* data, int64_t bytes, std::function<void()> release)
    : block_(new Block{.references = 1,
                       .bytes = bytes,
                       .identity = Pool::Get().NewIdentity(),
                       .data = const_cast<std::byte*>(static_cast<const std::byte*>(data)),
                       .release = new std::function(std::move(release))}) {}

Buffer::Buffer(std::byte* data, int64_t bytes, std::unique_ptr<DeviceMemory> memory)
    : block_(new Block{.references = 1,
                       .bytes = bytes,
                       .identity = Pool::Get().NewIdentity(),
                       .data = data,
                       .device_memory = memory.release()}) {}

void Buffer::MarkOverwritten() const {
  ++block_->version;
  block_->lineage = 0;
  block_->cached.store(false, std::memory_order_relaxed);
  if (!block_->watched.load(std::memory_order_relaxed)) return;
  block_->watched.store(false, std::memory_order_relaxed);
  buffer_cache.load()->forget(block_->identity);
}

void Buffer::Recycle(Block* block) noexcept {
  if (block->watched.load(std::memory_order_relaxed)) buffer_cache.load()->forget(block->identity);
  if (block->device_memory != nullptr) {
    delete block->device_memory;
    delete block;
    return;
  }
  if (block->release == nullptr) return Pool::Get().Give(block);
  const std::unique_ptr<std::function<void()>> release(block->release);
  delete block;
  (*release)();
}

BufferPool::Usage& BufferPool::Usage::operator+=(const Usage& other) {
  buffers += other.buffers;
  bytes += other.bytes;
  peak_bytes += other.peak_bytes;
  pooled_bytes += other.pooled_bytes;
  system_allocations += other.system_allocations;
  return *this;
}

BufferPool::Usage BufferPool::usage() {
  Buffer::Pool& pool = Buffer::Pool::Get();
  const std::lock_guard lock(pool.mutex_);
  return pool.usage_;
}

void BufferPool::ResetPeak() {
  Buffer::Pool& pool = Buffer::Pool::Get();
  const std::lock_guard lock(pool.mutex_);
  pool.usage_.peak_bytes = pool.usage_.bytes;
}

void BufferPool::SetLimit(int64_t bytes) {
  Buffer::Pool& pool = Buffer::Pool::Get();
  const std::lock_guard lock(pool.mutex_);
  pool.limit_ = bytes;
}

void BufferPool::SetCache(const BufferCache* cache) { buffer_cache = cache; }

void BufferPool::Clear() {
  Buffer::Pool& pool = Buffer::Pool::Get();
  const std::lock_guard lock(pool.mutex_);
  pool.Trim(0);
  pool.bins_ = {};
  pool.highest_bytes_ = pool.usage_.bytes;
}

}  // namespace lull::kernels
