#include "bench/scheduler/measure.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <memory>
#include <numeric>
#include <random>
#include <stdexcept>
#include <thread>

#include "absl/strings/str_cat.h"
#include "bench/scheduler/heap.h"
#include "bench/scheduler/host.h"
#include "bench/scheduler/runner.h"

namespace lull::bench {
namespace {

// A sample lasts at least this long: many clock reads, and many wakings of a thread.
constexpr double kSampleNs = 1e6;
// A run this long hides the waking of the workers, and needs no warming up.
constexpr double kLongRunNs = 5e6;

double TimeNs(const auto& body) {
  const double start = NowNs();
  body();
  return NowNs() - start;
}

// Calls turn(i) for each of `count` runners in each round, and returns the number of rounds. The
// order changes, so that no runner always inherits the caches of the same other.
int TakeTurns(size_t count, const Method& method, const std::function<void(size_t)>& turn) {
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 bits(1);
  const double deadline = NowNs() + method.ms_per_runner * 1e6 * static_cast<double>(count);
  int rounds = 0;
  for (; rounds < method.min_rounds || NowNs() < deadline; ++rounds) {
    std::ranges::shuffle(order, bits);
    for (const size_t i : order) turn(i);
  }
  return rounds;
}

// One runner's samples in one cell.
class Series {
 public:
  Series(const std::string& name, Work& work, int threads)
      : name_(name), runner_(MakeRunner(name, work, threads)) {
    runner_->Build();
    Settle();
    latest_ns_ = first_ns_ = Time(1);
  }

  void Sample() {
    Settle();
    const double from_idle_ns = Time(1);
    from_idle_ns_.push_back(from_idle_ns);
    if (std::min(latest_ns_, from_idle_ns) >= kLongRunNs) {
      latest_ns_ = from_idle_ns;
    } else {
      // Warms up, and finds how many runs fill a sample.
      int times = 1;
      for (latest_ns_ = from_idle_ns; latest_ns_ * times < kSampleNs / 4;) {
        latest_ns_ = Time(times *= 4);
      }
      latest_ns_ = Time(static_cast<int>(std::ceil(kSampleNs / latest_ns_)));
    }
    run_ns_.push_back(latest_ns_);
  }

  RunResult Result() const {
    RunResult result{.runner = name_, .run_ns = Median(run_ns_), .first_run_ns = first_ns_};
    result.spread = (Quantile(run_ns_, 0.75) - Quantile(run_ns_, 0.25)) / result.run_ns;
    if (result.run_ns < kLongRunNs) result.from_idle_ns = Median(from_idle_ns_);
    return result;
  }

  Runner& runner() { return *runner_; }

 private:
  double Time(int times) {
    return TimeNs([&] { runner_->Run(times); }) / times;
  }

  std::string name_;
  std::unique_ptr<Runner> runner_;
  double first_ns_, latest_ns_;
  std::vector<double> run_ns_, from_idle_ns_;
};

}  // namespace

Cell MeasureCell(const std::string& shape, const Dag& dag, double task_ns, int threads,
                 const Method& method) {
  Cell cell{shape, dag.tasks(), std::ssize(dag.edges), task_ns, threads};
  if (task_ns > 0) {
    cell.bound_ns = task_ns * LowerBound(dag, threads);
    cell.ideal_ns = task_ns * ListSchedule(dag, threads);
  }
  Work work(dag, task_ns);
  const auto check = [&](const std::string& name, Runner& runner) {
    const std::string problem = work.Check([&] { runner.Run(1); });
    if (problem.empty()) return;
    throw std::runtime_error(absl::StrCat(name, " on a ", shape, " of ", dag.tasks(), " tasks of ",
                                          task_ns, " ns, ", threads, " threads: ", problem));
  };

  std::vector<Series> all;
  all.reserve(method.runners.size());
  for (const std::string& name : method.runners) all.emplace_back(name, work, threads);
  cell.rounds = TakeTurns(all.size(), method, [&](size_t i) { all[i].Sample(); });

  // Watching and counting slow the tasks, and lull learns from their times, so both come last.
  for (Series& series : all) {
    RunResult result = series.Result();
    // A first run and a later one may take different paths; a long run is checked only once.
    if (result.run_ns < 10 * kLongRunNs) check(result.runner, series.runner());
    const std::unique_ptr<Runner> fresh = MakeRunner(result.runner, work, threads);
    result.bytes = PeakBytes([&] {
      fresh->Build();
      check(result.runner, *fresh);
    });
    cell.runs.push_back(result);
  }
  return cell;
}

std::vector<BuildResult> MeasureBuilds(const std::string& shape, const Dag& dag,
                                       const Method& method) {
  std::vector<std::string> names = method.runners;
  std::erase_if(names, [](const std::string& name) { return name != "lull" && !IsPeer(name); });
  Work work(dag, 1000);
  std::vector<std::vector<double>> samples(names.size());
  Settle();
  TakeTurns(names.size(), method, [&](size_t i) {
    const std::unique_ptr<Runner> runner = MakeRunner(names[i], work, 1);
    samples[i].push_back(TimeNs([&] { runner->Build(); }));
  });
  std::vector<BuildResult> results;
  results.reserve(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    results.push_back({shape, names[i], dag.tasks(), std::ssize(dag.edges), Median(samples[i])});
  }
  return results;
}

std::vector<IdleResult> MeasureIdle(int threads, const Method& method) {
  const Dag dag = MakeDag("fan", 64 * threads);
  Work work(dag, 1e5);
  constexpr std::chrono::nanoseconds kIdle = std::chrono::milliseconds(100);
  std::vector<IdleResult> results;
  for (const std::string& name : method.runners) {
    if (name != "lull" && !IsPeer(name)) continue;
    const std::unique_ptr<Runner> runner = MakeRunner(name, work, threads);
    runner->Build();
    std::vector<double> wind_down_ns, cores;
    for (int round = 0; round < method.min_rounds; ++round) {
      runner->Run(1);
      wind_down_ns.push_back(TimeNs(Settle));
      const double before = OtherThreadsCpuNs();
      std::this_thread::sleep_for(kIdle);
      cores.push_back(std::max(OtherThreadsCpuNs() - before, 0.0) / kIdle.count());
    }
    results.push_back({name, threads, Median(wind_down_ns), Median(cores)});
  }
  return results;
}

}  // namespace lull::bench
