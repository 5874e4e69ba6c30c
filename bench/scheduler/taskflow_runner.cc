// A static taskflow on a long-lived executor. Its caller only waits, so it gets `threads` workers.
#include <map>
#include <taskflow/taskflow.hpp>
#include <vector>

#include "bench/scheduler/runner.h"

namespace lull::bench {
namespace {

tf::Executor& ExecutorWith(int threads) {
  static std::map<int, tf::Executor> executors;
  return executors.try_emplace(threads, threads).first->second;
}

class TaskflowRunner : public Runner {
 public:
  TaskflowRunner(Work& work, int threads) : work_(work), executor_(ExecutorWith(threads)) {}

  void Build() override {
    std::vector<tf::Task> tasks(work_.dag().tasks());
    for (int32_t task = 0; task < work_.dag().tasks(); ++task) {
      tasks[task] = flow_.emplace([&work = work_, task] { work.Do(task); });
    }
    for (const auto [before, after] : work_.dag().edges) tasks[before].precede(tasks[after]);
  }
  // run_n spares it the waking of the caller between runs.
  void Run(int times) override { executor_.run_n(flow_, times).wait(); }

 private:
  Work& work_;
  tf::Executor& executor_;
  tf::Taskflow flow_;
};

}  // namespace

std::unique_ptr<Runner> MakeTaskflowRunner(Work& work, int threads) {
  return std::make_unique<TaskflowRunner>(work, threads);
}

}  // namespace lull::bench
