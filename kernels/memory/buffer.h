// Host memory, drawn from one thread-safe pool, or a GPU's.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

namespace lull::kernels {

// A GPU's number, or kHost.
using DeviceIndex = int8_t;
inline constexpr DeviceIndex kHost = -1;

// What a GPU's back end knows of a buffer. Destroying it frees the memory.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;
  virtual DeviceIndex device() const = 0;
};

// A counted reference to bytes.
class Buffer {
 public:
  Buffer() = default;
  // Uninitialized, and aligned to a cache line. Throws MemoryError.
  explicit Buffer(int64_t bytes);
  // Someone else's, which must not be written and count against no limit. The last reference calls
  // `release`.
  Buffer(const void* data, int64_t bytes, std::function<void()> release);
  // On a GPU, where the host cannot read it.
  Buffer(std::byte* data, int64_t bytes, std::unique_ptr<DeviceMemory> memory);
  Buffer(const Buffer& other) : block_(other.block_) {
    if (block_ != nullptr) block_->references.fetch_add(1, std::memory_order_relaxed);
  }
  Buffer(Buffer&& other) noexcept : block_(std::exchange(other.block_, nullptr)) {}
  Buffer& operator=(Buffer other) noexcept {
    std::swap(block_, other.block_);
    return *this;
  }
  ~Buffer() {
    if (block_ != nullptr && block_->references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      Recycle(block_);
    }
  }

  explicit operator bool() const { return block_ != nullptr; }
  std::byte* data() const { return block_->data; }
  bool borrowed() const { return block_->release != nullptr; }
  DeviceMemory* device_memory() const { return block_->device_memory; }  // Null on the host.
  DeviceIndex device() const {
    return device_memory() != nullptr ? device_memory()->device() : kHost;
  }
  int64_t bytes() const { return block_->bytes; }
  int64_t references() const { return block_->references.load(std::memory_order_acquire); }

  // Equal only for the same allocation, however long ago another one used its memory.
  uint64_t identity() const { return block_->identity; }
  // The number of times that the contents have been overwritten.
  uint32_t version() const { return block_->version; }
  void MarkOverwritten() const;

  // A hash of where the contents come from. Buffers that were computed alike may share it.
  uint64_t lineage() const {
    return block_->lineage != 0 ? block_->lineage : block_->identity << 24 ^ block_->version;
  }
  // Only before anyone else can see the buffer.
  void SetLineage(uint64_t hash) const { block_->lineage = hash; }
  // Whether the BufferCache may hold these contents.
  bool cached() const { return block_->cached.load(std::memory_order_relaxed); }
  void MarkCached() const { block_->cached.store(true, std::memory_order_relaxed); }
  // Asks for a call of the BufferCache's `forget` once these contents are gone.
  void Watch() const { block_->watched.store(true, std::memory_order_relaxed); }

 private:
  class Pool;
  friend struct BufferPool;

  // The header that precedes the pool's data.
  struct alignas(64) Block {
    std::atomic<int64_t> references;
    int64_t bytes;
    uint64_t identity;
    uint32_t version;
    std::atomic<bool> watched, cached;
    std::byte* data;
    std::function<void()>* release;
    DeviceMemory* device_memory;
    union {
      uint64_t lineage;
      Block* next_free;
    };
  };

  static void Recycle(Block* block) noexcept;

  Block* block_ = nullptr;
};

// What keeps values that were computed from buffers. Any thread may call it, under any other lock.
struct BufferCache {
  void (*forget)(uint64_t identity) noexcept;
  bool (*make_room)() noexcept;  // Before a MemoryError. Returns whether it has freed anything.
};

struct BufferPool {
  struct Usage {
    int64_t buffers, bytes, peak_bytes, pooled_bytes, system_allocations;

    Usage& operator+=(const Usage& other);
  };
  static Usage usage();
  static void ResetPeak();
  // Caps the bytes in use; 0 lifts the cap.
  static void SetLimit(int64_t bytes);
  static void SetCache(const BufferCache* cache);
  // Returns the free buffers to the system.
  static void Clear();
};

// For memory that is not yet touched. A large range then faults 512 times less often.
void AdviseHugePages(void* memory, int64_t bytes);

}  // namespace lull::kernels
