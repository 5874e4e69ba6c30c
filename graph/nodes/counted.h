// A shared pointer of one word, for fields of which there are millions. Thread-safe, as that is.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace lull::graph {

template <class T>
class Counted {
 public:
  Counted() = default;
  Counted(std::nullptr_t) {}
  template <class... Parts>
  static Counted Make(Parts&&... parts) {
    Counted made;
    made.box_ = new Box{T{std::forward<Parts>(parts)...}};
    return made;
  }
  Counted(const Counted& other) : box_(other.box_) {
    if (box_ != nullptr) box_->owners.fetch_add(1, std::memory_order_relaxed);
  }
  Counted(Counted&& other) noexcept : box_(std::exchange(other.box_, nullptr)) {}
  Counted& operator=(Counted other) noexcept {
    std::swap(box_, other.box_);
    return *this;
  }
  ~Counted() {
    if (box_ != nullptr && box_->owners.fetch_sub(1, std::memory_order_acq_rel) == 1) delete box_;
  }

  explicit operator bool() const { return box_ != nullptr; }
  bool operator==(const Counted&) const = default;
  const T& operator*() const { return box_->value; }
  const T* operator->() const { return &box_->value; }

 private:
  struct Box {
    T value;
    std::atomic<int64_t> owners = 1;
  };

  Box* box_ = nullptr;
};

}  // namespace lull::graph
