#include "imperative/training/prefetcher.h"

#include <exception>
#include <utility>

#include "lull/runtime.h"

namespace lull::internal {

Prefetcher::Prefetcher(std::function<Tensors(int64_t)> make, int64_t first, int ahead)
    : make_(std::move(make)),
      next_(first),
      ahead_(ahead),
      thread_([this](const std::stop_token& stop) { Work(stop); }) {}

Tensors Prefetcher::Take() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !items_.empty(); });
  std::future<Tensors> item = std::move(items_.front());
  items_.pop_front();
  lock.unlock();
  changed_.notify_all();
  return item.get();
}

void Prefetcher::Work(const std::stop_token& stop) {
  while (true) {
    std::promise<Tensors> item;
    {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, stop, [&] { return items_.size() < ahead_; });
      if (stop.stop_requested()) return;
      items_.push_back(item.get_future());
    }
    changed_.notify_all();
    try {
      item.set_value(make_(next_++));
    } catch (const Cancelled&) {
      request_cancel();  // It was meant for the user's thread.
      return item.set_exception(std::current_exception());
    } catch (...) {
      return item.set_exception(std::current_exception());
    }
  }
}

}  // namespace lull::internal
