// Three ways to run a loop's body. Each takes the body's inputs, but with a whole sequence for each
// item, and gives what LoopBuffers::Finish does. None depends on the number of iterations.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graph/plans/loops/buffers.h"
#include "graph/plans/stage.h"

namespace lull::graph {

struct Plan;
struct HostLoop;

// One generated loop for all the iterations.
struct KernelLoop {
  LoopShape shape;
  std::shared_ptr<kernels::Sequence> sequence;
  int64_t per_launch = 0;  // Iterations.
  KernelLabel label;       // For one iteration.
  // For a body with checks. The kernel only finds that one fails, and this starts again to say how.
  std::shared_ptr<const HostLoop> reporter;
};

// For a body on the host, with no loop of its own. Its kernels run in the same memory each time. A
// state has two buffers, and goes back and forth between them unless it is updated in place.
struct HostLoop {
  // How an output gets from a buffer of the timetable to a state's spare, or to a row.
  struct Outlet {
    int32_t output, buffer;
    int64_t bytes;
  };

  LoopShape shape;
  Stage body;
  std::optional<Stage> test;
  std::vector<Outlet> direct, copied;
  std::vector<std::pair<Outlet, Outlet>> resident;  // A state, and the stack that it lives in.
  std::vector<int32_t> alternating;                 // The states that have a spare.
  // With two, `body` is for half of the rows, and two threads run the whole loop without meeting.
  int parts = 1;
  std::vector<int64_t> part_bytes;  // For each input, from one part's rows to the next's.
};

// For any body: a run of its own plan for each iteration.
struct PlanLoop {
  LoopShape shape;
  std::shared_ptr<const Plan> body, test;
};

// It takes the optimized body, and is empty unless that suits one kernel.
std::optional<KernelLoop> MakeKernelLoop(const Program& body, const Planning& planning);
HostLoop MakeHostLoop(const Program& body, const Planning& planning);
PlanLoop MakePlanLoop(const Program& body, const Planning& planning);

RunResult Run(const KernelLoop& loop, const RunRequest& request);
RunResult Run(const HostLoop& loop, const RunRequest& request);
RunResult Run(const PlanLoop& loop, const RunRequest& request);

// What follows the loop's title.
inline std::string Explain(const KernelLoop& /*loop*/, KnownValues& /*known*/) {
  return ", as one kernel\n";
}
std::string Explain(const HostLoop& loop, KnownValues& known);
std::string Explain(const PlanLoop& loop, KnownValues& known);
std::string AsLoopBody(const std::string& lines);

// The two parts of a body: the test, and all the rest.
Program TestOf(Program body);
Program WithoutTest(Program body);

}  // namespace lull::graph
