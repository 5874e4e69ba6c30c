#include "bench/scheduler/runner.h"

#include <vector>

#include "scheduler/task_graph.h"
#include "scheduler/threads.h"

namespace lull::bench {
namespace {

using scheduler::TaskGraph;

class SerialRunner : public Runner {
 public:
  explicit SerialRunner(Work& work) : work_(work) {}

  void Build() override {}
  void Run(int times) override {
    const int32_t tasks = work_.dag().tasks();
    for (int i = 0; i < times; ++i) {
      for (int32_t task = 0; task < tasks; ++task) work_.Do(task);
    }
  }

 private:
  Work& work_;
};

class LullRunner : public Runner {
 public:
  LullRunner(std::string_view name, Work& work, int threads)
      : dag_(work.dag()),
        body_([&work](int32_t task) { work.Do(task); }),
        options_{.may_inline = name != "lull-no-inline"} {
    scheduler::SetThreads(threads);
    if (name == "lull-no-costs") return;
    const double error = name == "lull-costs-low" ? 0.01 : name == "lull-costs-high" ? 100 : 1;
    // An empty task costs a call; zero could not be wrong by a factor.
    const double task_ns = work.task_ns() == 0 ? 2 : work.task_ns();
    for (const double weight : dag_.weights) costs_ns_.push_back(weight * task_ns * error);
  }

  void Build() override {
    graph_ = costs_ns_.empty() ? TaskGraph::WithoutCosts(dag_.tasks(), dag_.edges)
                               : TaskGraph(costs_ns_, dag_.edges);
  }
  void Run(int times) override {
    for (int i = 0; i < times; ++i) graph_.Run(body_, options_);
  }

 private:
  const Dag& dag_;
  TaskGraph::Body body_;
  scheduler::RunOptions options_;
  std::vector<double> costs_ns_;
  TaskGraph graph_;
};

}  // namespace

std::unique_ptr<Runner> MakeRunner(std::string_view name, Work& work, int threads) {
  if (name == "serial") return std::make_unique<SerialRunner>(work);
  if (name == "tbb-flow") return MakeTbbFlowRunner(work, threads);
  if (name == "taskflow") return MakeTaskflowRunner(work, threads);
  return std::make_unique<LullRunner>(name, work, threads);
}

}  // namespace lull::bench
