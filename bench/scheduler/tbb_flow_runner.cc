// A dependence graph of continue_nodes. They do not take the lightweight policy, under which a node
// runs inside its predecessor's call: a fan would be serial, and a long chain overflow the stack.
#include <oneapi/tbb/flow_graph.h>
#include <oneapi/tbb/task_arena.h>

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "bench/scheduler/runner.h"

namespace lull::bench {
namespace {

using tbb::flow::continue_msg;

tbb::task_arena& ArenaWith(int threads) {
  static auto& arenas = *new std::map<int, tbb::task_arena>;
  return arenas.try_emplace(threads, threads).first->second;
}

class TbbFlowRunner : public Runner {
 public:
  TbbFlowRunner(Work& work, int threads) : work_(work), arena_(ArenaWith(threads)) {
    std::vector<bool> waits(work.dag().tasks());
    for (const scheduler::Edge edge : work.dag().edges) waits[edge.after] = true;
    for (int32_t task = 0; task < work.dag().tasks(); ++task) {
      if (!waits[task]) roots_.push_back(task);
    }
    // A graph runs in the arena in which it was made.
    arena_.execute([&] { graph_.emplace(); });
  }

  void Build() override {
    for (int32_t task = 0; task < work_.dag().tasks(); ++task) {
      nodes_.emplace_back(*graph_, [&work = work_, task](const continue_msg&) { work.Do(task); });
    }
    for (const auto [before, after] : work_.dag().edges) make_edge(nodes_[before], nodes_[after]);
  }
  void Run(int times) override {
    arena_.execute([&] {
      for (int i = 0; i < times; ++i) {
        for (const int32_t root : roots_) nodes_[root].try_put(continue_msg());
        graph_->wait_for_all();
      }
    });
  }

 private:
  Work& work_;
  tbb::task_arena& arena_;
  std::vector<int32_t> roots_;
  std::optional<tbb::flow::graph> graph_;
  std::deque<tbb::flow::continue_node<continue_msg>> nodes_;
};

}  // namespace

std::unique_ptr<Runner> MakeTbbFlowRunner(Work& work, int threads) {
  return std::make_unique<TbbFlowRunner>(work, threads);
}

}  // namespace lull::bench
