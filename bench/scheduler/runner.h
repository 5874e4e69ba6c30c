// The ways to run a graph: lull's, a plain loop, and the peers'.
#pragma once

#include <array>
#include <memory>
#include <string_view>

#include "bench/scheduler/work.h"

namespace lull::bench {

inline constexpr std::array<std::string_view, 8> kRunners = {
    "lull",   "lull-no-inline", "lull-no-costs", "lull-costs-low", "lull-costs-high",
    "serial", "tbb-flow",       "taskflow"};
// lull as it is, and its peers.
inline constexpr std::array<std::string_view, 3> kLibraries = {"lull", "tbb-flow", "taskflow"};

inline bool IsLull(std::string_view runner) { return runner.starts_with("lull"); }

// Its constructor readies the threads and the inputs, which are not part of the build.
class Runner {
 public:
  virtual ~Runner() = default;
  // Prepares the graph. Call it once.
  virtual void Build() = 0;
  // Each run ends before the next starts.
  virtual void Run(int times) = 0;
};

// `name` is one of kRunners. lull's thread count is the process's, so runners that are alive
// together must agree on it.
std::unique_ptr<Runner> MakeRunner(std::string_view name, Work& work, int threads);

// Each peer has a file of its own, since its headers are slow to compile.
std::unique_ptr<Runner> MakeTbbFlowRunner(Work& work, int threads);
std::unique_ptr<Runner> MakeTaskflowRunner(Work& work, int threads);

}  // namespace lull::bench
