#include "imperative/training/prefetcher.h"

#include <exception>
#include <utility>

#include "lull/errors.h"
#include "lull/runtime.h"

namespace lull::internal {

Prefetcher::Prefetcher(std::function<Tensors(int64_t)> make, int64_t first, int ahead)
    : make_(std::move(make)),
      next_(first),
      ahead_(ahead),
      thread_([this](const std::stop_token& stop) { Work(stop); }) {}

Tensors Prefetcher::Take() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !items_.empty() || error_; });
  if (items_.empty()) std::rethrow_exception(error_);
  Tensors item = std::move(items_.front());
  items_.pop_front();
  changed_.notify_all();
  return item;
}

void Prefetcher::Work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!error_ && changed_.wait(lock, stop, [&] { return items_.size() < ahead_; }) &&
         !stop.stop_requested()) {
    lock.unlock();
    Tensors item;
    std::exception_ptr error;
    try {
      item = make_(next_++);
    } catch (const Cancelled&) {
      request_cancel();  // It was meant for the user's thread.
      error = std::current_exception();
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    if (!error) items_.push_back(std::move(item));
    error_ = std::move(error);
    changed_.notify_all();
  }
}

}  // namespace lull::internal
