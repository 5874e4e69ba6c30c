#include "bench/scheduler/grid.h"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "bench/scheduler/heap.h"
#include "bench/scheduler/host.h"
#include "bench/scheduler/runner.h"
#include "scheduler/threads.h"

namespace lull::bench {
namespace {

constexpr double kMaxWorkNs = 1e9;
// A run this long is checked only once, to save time.
constexpr double kLongRunNs = 5e7;

double TimeNs(const auto& body) {
  const double start = NowNs();
  body();
  return NowNs() - start;
}

struct Graph {
  // Made on first use, so that a filter spares the large ones.
  const Dag& dag() const {
    static std::map<std::pair<std::string_view, int32_t>, Dag> dags;
    const auto [entry, is_new] = dags.try_emplace({shape, tasks});
    if (is_new) entry->second = MakeDag(shape, tasks);
    return entry->second;
  }

  std::string_view shape;
  int32_t tasks;
};

void SetGraphCounters(benchmark::State& state, const Dag& dag, double ns) {
  state.counters["tasks"] = dag.tasks();
  state.counters["edges"] = static_cast<double>(dag.edges.size());
  state.counters["per_task_ns"] = ns / dag.tasks();
}

// One runner in one cell. Each repetition builds the graph again: the repetitions of all cells are
// interleaved, and their prepared graphs together would take gigabytes.
class RunBenchmark {
 public:
  RunBenchmark(Graph graph, int task_ns, int threads, std::string_view runner)
      : graph_(graph), task_ns_(task_ns), threads_(threads), runner_(runner) {}

  void operator()(benchmark::State& state) {
    const Dag& dag = graph_.dag();
    Work work(dag, task_ns_);
    const std::unique_ptr<Runner> runner = MakeRunner(runner_, work, threads_);
    const auto run_ns = [&](int times) { return TimeNs([&] { runner->Run(times); }) / times; };
    runner->Build();
    Settle();
    state.counters["first_run_ns"] = run_ns(1);

    // A run that fills a repetition hides the waking of the workers, and needs no warming up.
    const auto times = static_cast<int>(state.max_iterations);
    if (times > 1) {
      Settle();
      state.counters["from_idle_ns"] = run_ns(1);
      runner->Run(times / 4 + 1);
    }
    // The iterations are one batch, since the peers have a faster way to repeat a run.
    double ns = 0;
    while (state.KeepRunningBatch(times)) {
      ns = run_ns(times);
      state.SetIterationTime(ns * times * 1e-9);
    }

    SetGraphCounters(state, dag, ns);
    state.counters["task_ns"] = task_ns_;
    if (task_ns_ > 0) {
      if (!ideal_) ideal_ = ListSchedule(dag, threads_);
      const double bound = LowerBound(dag, threads_);
      state.counters["efficiency"] = task_ns_ * bound / ns;
      state.counters["ideal_efficiency"] = bound / *ideal_;
    }

    // Watching and counting slow the tasks, and lull learns from their times, so both come last.
    // A first run and a later one may take different paths, so each is checked.
    if (ns < kLongRunNs) Check(state, work, *runner);
    if (ns < kLongRunNs || !bytes_) {
      const std::unique_ptr<Runner> fresh = MakeRunner(runner_, work, threads_);
      bytes_ = PeakBytes([&] {
        fresh->Build();
        Check(state, work, *fresh);
      });
    }
    state.counters["bytes"] = static_cast<double>(*bytes_);
  }

 private:
  // Throws, since the aggregates would hide a repetition that had called SkipWithError.
  static void Check(const benchmark::State& state, Work& work, Runner& runner) {
    const std::string problem = work.Check([&] { runner.Run(1); });
    if (!problem.empty()) throw std::runtime_error(absl::StrCat(state.name(), ": ", problem));
  }

  Graph graph_;
  int task_ns_, threads_;
  std::string_view runner_;
  std::optional<double> ideal_;
  std::optional<int64_t> bytes_;
};

// The time leaves out the runner's constructor and destructor.
void BuildBenchmark(benchmark::State& state, Graph graph, std::string_view name) {
  Work work(graph.dag(), 1000);
  Settle();
  double total_ns = 0;
  while (state.KeepRunning()) {
    const std::unique_ptr<Runner> runner = MakeRunner(name, work, 1);
    const double ns = TimeNs([&] { runner->Build(); });
    state.SetIterationTime(ns * 1e-9);
    total_ns += ns;
  }
  SetGraphCounters(state, work.dag(), total_ns / static_cast<double>(state.iterations()));
}

// The time is from the end of a run until the workers sleep. "cores" is what they use after that.
void IdleBenchmark(benchmark::State& state, int threads, std::string_view name) {
  constexpr std::chrono::nanoseconds kIdle = std::chrono::milliseconds(100);
  Work work(Graph{"fan", 64 * threads}.dag(), 1e5);
  const std::unique_ptr<Runner> runner = MakeRunner(name, work, threads);
  runner->Build();
  Settle();
  while (state.KeepRunning()) {
    runner->Run(1);
    state.SetIterationTime(TimeNs(Settle) * 1e-9);
    const double before = OtherThreadsCpuNs();
    std::this_thread::sleep_for(kIdle);
    state.counters["cores"] = std::max(OtherThreadsCpuNs() - before, 0.0) / kIdle.count();
  }
}

void RegisterGraph(Graph graph, const std::vector<int>& thread_counts) {
  const std::string name = absl::StrCat(graph.shape, "/tasks:", graph.tasks);
  for (const std::string_view runner : kLibraries) {
    benchmark::RegisterBenchmark(absl::StrCat("build/", name, "/", runner), BuildBenchmark, graph,
                                 runner)
        ->UseManualTime();
  }
  for (const int task_ns : {0, 100, 1000, 10000, 100000}) {
    if (static_cast<double>(task_ns) * graph.tasks > kMaxWorkNs) continue;
    for (const int threads : thread_counts) {
      for (const std::string_view runner : kRunners) {
        benchmark::RegisterBenchmark(
            absl::StrCat("run/", name, "/task_ns:", task_ns, "/threads:", threads, "/", runner),
            RunBenchmark(graph, task_ns, threads, runner))
            ->UseManualTime();
      }
    }
  }
}

}  // namespace

void RegisterGrid() {
  // With more threads than cores, lull would take fewer than the peers.
  const int cores = scheduler::Threads();
  std::vector<int> thread_counts;
  for (int threads = 1; threads < cores; threads *= 2) thread_counts.push_back(threads);
  thread_counts.push_back(cores);

  for (const std::string_view shape : kShapes) {
    for (const int32_t tasks : {16, 128, 1024, 16384, 1048576}) {
      RegisterGraph({shape, tasks}, thread_counts);
    }
  }
  for (const std::string_view runner : kLibraries) {
    benchmark::RegisterBenchmark(absl::StrCat("idle/threads:", cores, "/", runner), IdleBenchmark,
                                 cores, runner)
        ->Iterations(1)
        ->UseManualTime();
  }
}

}  // namespace lull::bench
