// Computes the next items of a sequence on a thread of its own.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>

#include "lull/tensor.h"

namespace lull::internal {

class Prefetcher {
 public:
  // Starts on make(first), make(first + 1) and so on. It never holds more than `ahead` of them.
  Prefetcher(std::function<Tensors(int64_t)> make, int64_t first, int ahead);

  // Waits for the next item, and throws what making it threw. No item comes after that.
  Tensors Take();

 private:
  void Work(const std::stop_token& stop);

  std::function<Tensors(int64_t)> make_;
  int64_t next_;
  size_t ahead_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  // No futures: they use libstdc++'s thread-locals, with which dlopen may refuse this library.
  std::deque<Tensors> items_;
  std::exception_ptr error_;  // It follows the items.
  std::jthread thread_;       // Last, so that it ends first.
};

}  // namespace lull::internal
