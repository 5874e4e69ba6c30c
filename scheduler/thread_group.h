// Stands in for tbb::task_group under ThreadSanitizer, which cannot see the order that the prebuilt
// TBB gives. Each task gets a thread of its own, whose start and end it does see.
#pragma once

#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace lull::scheduler {

class ThreadGroup {
 public:
  // Tasks may add tasks.
  void run(std::function<void()> task) {
    const std::lock_guard lock(mutex_);
    threads_.emplace_back([this, task = std::move(task)] { Guard(task); });
  }

  // Rethrows the first exception.
  void RunAndWait(const std::function<void()>& task) {
    Guard(task);
    for (std::unique_lock lock(mutex_); !threads_.empty(); lock.lock()) {
      std::vector<std::thread> started = std::exchange(threads_, {});
      lock.unlock();
      for (std::thread& thread : started) thread.join();
    }
    if (error_) std::rethrow_exception(error_);
  }

 private:
  void Guard(const std::function<void()>& task) {
    try {
      task();
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (!error_) error_ = std::current_exception();
    }
  }

  std::mutex mutex_;
  std::vector<std::thread> threads_;
  std::exception_ptr error_;
};

}  // namespace lull::scheduler
