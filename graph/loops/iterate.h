// Three ways to run a loop's body. Each plan takes the body's inputs, but with a whole sequence for
// each item, and gives what LoopBuffers::Finish does. None depends on the number of iterations.
#pragma once

#include "graph/plan.h"

namespace lull::graph {

// Whether the simplified body is elementwise over one shape, and so can be one kernel.
bool IsOneKernel(const Program& body, const Config& config);
Plan IterateInOneKernel(const Program& body, const Config& config);
// For a body on the host, with no loop of its own. Its kernels run in the same memory each time.
Plan IterateOnHost(const Program& body, const Config& config);
// For any body: a run of its own plan for each iteration.
Plan IterateByPlans(const Program& body, const Config& config);

// The two parts of a body: the test, and all the rest.
Program TestOf(Program body);
Program WithoutTest(Program body);

}  // namespace lull::graph
