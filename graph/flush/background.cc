#include "graph/flush/background.h"

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "graph/base/modes.h"
#include "graph/flush/flush.h"
#include "graph/flush/flush_run.h"
#include "graph/nodes/child_graphs.h"

namespace lull::graph {
namespace {

struct Job {
  FlushRun run;
  std::vector<Edge> targets;
  std::shared_ptr<std::atomic<bool>> ended;
};

class Worker {
 public:
  // Leaked, and drained at exit, before the libraries that its kernels use shut down.
  static Worker& Get() {
    static Worker& worker = *new Worker;
    return worker;
  }

  void Add(Job job) {
    const std::lock_guard lock(mutex_);
    jobs_.push_back(std::move(job));
    changed_.notify_all();
  }

 private:
  Worker() {
    CountOwnThread();
    std::thread(&Worker::Serve, this).detach();
    std::atexit([] {
      // A kernel that calls exit would wait for itself.
      if (!IsOrphan() && !tracing.in_kernel) Get().Drain();
    });
  }

  static void Run(Job job) {
    try {
      job.run.Run({.pass_cancel_on = true});
      for (const Edge& node : job.targets) {
        if (node->value) Await(node.get());
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a read meets it again.
    }
    job.targets.clear();
    *job.ended = true;
    job.ended->notify_all();
  }

  [[noreturn]] void Serve() {
    for (std::unique_lock lock(mutex_);;) {
      changed_.wait(lock, [&] { return !jobs_.empty(); });
      Job job = std::move(jobs_.front());
      lock.unlock();
      {
        const Call call("eval_async", Location());  // Deleters wait for its end.
        Run(std::move(job));
      }
      lock.lock();
      jobs_.pop_front();
      changed_.notify_all();
    }
  }

  void Drain() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return jobs_.empty(); });
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> jobs_;  // The first stays here while it runs.
};

}  // namespace

std::shared_ptr<const std::atomic<bool>> FlushInBackground(std::span<Node* const> targets) {
  if (modes.safe) std::ranges::for_each(targets, CheckSafeToUse);
  Worker& worker = Worker::Get();
  const auto ended = std::make_shared<std::atomic<bool>>();
  FlushRun run({.targets = targets}, ClaimTakenAlong());
  ThisThread().pending_derivatives.clear();
  worker.Add({std::move(run), std::vector<Edge>(targets.begin(), targets.end()), ended});
  return ended;
}

}  // namespace lull::graph
