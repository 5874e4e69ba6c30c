#include "scheduler/threads.h"

#include <oneapi/tbb/info.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include "scheduler/arena.h"
#include "scheduler/tbb_version.h"

namespace lull::scheduler {
namespace {

// A fork and join costs 1 to 2.5 us, and moves data between the cores' caches.
constexpr double kMinWorkerNs = 6000;

std::atomic<tbb::task_arena*> current_arena = nullptr;
bool is_forked = false;  // Written only while the process has one thread.

// Arenas are never destroyed, since work may be in flight in one, even at exit.
tbb::task_arena* ArenaWith(int threads) {
  CheckTbbVersion();
  [[maybe_unused]] static const int kHandler =
      pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
  static std::mutex mutex;
  static auto& arenas = *new std::map<int, tbb::task_arena>;
  const int cores = tbb::info::default_concurrency();
  threads = threads <= 0 ? cores : std::min(threads, cores);
  const std::lock_guard lock(mutex);
  return &arenas.try_emplace(threads, threads).first->second;
}

// A worker's share of a loop, on a cache line of its own.
struct alignas(64) Share {
  std::atomic<int64_t> next;
  int64_t end;
};

}  // namespace

tbb::task_arena& Arena() {
  tbb::task_arena* arena = current_arena.load(std::memory_order_acquire);
  if (arena == nullptr) current_arena.compare_exchange_strong(arena, ArenaWith(0));
  return *current_arena.load(std::memory_order_acquire);
}

bool HasWorkers() { return !is_forked; }

int Threads() { return Arena().max_concurrency(); }

void SetThreads(int threads) { current_arena.store(ArenaWith(threads)); }

int WorkersFor(double cost_ns) {
  if (cost_ns < 2 * kMinWorkerNs) return 1;
  return static_cast<int>(std::min<double>(cost_ns / kMinWorkerNs, Threads()));
}

void ParallelFor(int64_t count, int workers, const std::function<void(int64_t, int)>& body) {
  workers = static_cast<int>(std::min<int64_t>(workers, count));
  if (workers <= 1 || !HasWorkers()) {
    for (int64_t index = 0; index < count; ++index) body(index, 0);
    return;
  }
  // A worker starts on the same share in every loop, which is still in its cache, then helps
  // others.
  std::vector<Share> shares(workers);
  for (int worker = 0; worker < workers; ++worker) {
    shares[worker].next.store(count * worker / workers, std::memory_order_relaxed);
    shares[worker].end = count * (worker + 1) / workers;
  }
  const auto work = [&](int worker) {
    for (int turn = 0; turn < workers; ++turn) {
      Share& share = shares[(worker + turn) % workers];
      for (int64_t index = share.next++; index < share.end; index = share.next++)
        body(index, worker);
    }
  };
  // Isolated, or while it waits it could take on a graph's worker, and hold up its own task.
  ForkAndJoin</*kIsolated=*/true>([&](Group& group) {
    for (int worker = 1; worker < workers; ++worker) group.run([&work, worker] { work(worker); });
    work(0);
  });
}

}  // namespace lull::scheduler
