// Atomic instructions would be half of what recording an op costs, and most programs record on one
// thread. So the first thread to touch a node counts references with plain instructions, until a
// second thread turns up; from then on all are atomic. The scheduler's workers never touch a node.
#pragma once

#include <atomic>
#include <cstdint>

namespace lull::graph {

// Guards a few instructions that change reference counts. It must not nest.
class RefCountGuard {
 public:
  [[gnu::always_inline]] RefCountGuard() {
    if (role_ == Role::kUnknown) [[unlikely]] {
      role_ = Introduce();
    }
    if (role_ != Role::kFirst) return;
    // Dekker's protocol. The newcomer's membarrier stands in for the fence that would go here.
    first_is_busy_.store(true, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    is_biased_ = !has_company_.load(std::memory_order_relaxed);
    if (!is_biased_) [[unlikely]] {
      first_is_busy_.store(false, std::memory_order_release);
      role_ = Role::kOneOfSeveral;
    }
  }
  RefCountGuard(const RefCountGuard&) = delete;
  RefCountGuard& operator=(const RefCountGuard&) = delete;
  ~RefCountGuard() {
    if (is_biased_) first_is_busy_.store(false, std::memory_order_release);
  }

  // Whether no other thread can touch a node or a variable until the section ends.
  bool is_biased() const { return is_biased_; }

  // Returns the new count.
  uint64_t Add(std::atomic<uint64_t>& count, uint64_t amount) const {
    if (!is_biased_) return count.fetch_add(amount, std::memory_order_acq_rel) + amount;
    const uint64_t sum = count.load(std::memory_order_relaxed) + amount;
    count.store(sum, std::memory_order_relaxed);
    return sum;
  }

 private:
  enum class Role : uint8_t { kUnknown, kFirst, kOneOfSeveral };

  static Role Introduce() noexcept;

  static inline constinit thread_local Role role_ = Role::kUnknown;
  static inline constinit std::atomic<bool> first_is_busy_ = false, has_company_ = false;
  bool is_biased_ = false;
};

}  // namespace lull::graph
