// The optimized, scheduled form of a Program: steps over numbered values, as plain data.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graph/plans/loops/iterate.h"
#include "graph/plans/stage.h"
#include "graph/program/argument_guard.h"

namespace lull::graph {

// Copies its one input to a device.
struct Transfer {
  DeviceIndex to;
};

// Hands its inputs on, but copies any that shares its buffer with one that will be overwritten. An
// earlier step may have handed on an input's own buffer, as a reshape does.
struct Separation {
  std::vector<uint8_t> overwritable;
};

// Runs a loop, unless the memo has its results.
struct LoopCall {
  std::shared_ptr<const Plan> body;  // From the cache, where other programs find it too.
  memo::Units units;
  int32_t count_argument;  // It is kNone if the count is the step's last input.
  int64_t rows;
  std::string title;  // Only to explain it.
};

// Runs a plan that other steps may have too.
struct LayerCall {
  std::shared_ptr<const Plan> plan;
};

struct PlanStep {
  // A KernelLoop, HostLoop or PlanLoop is the whole plan of a loop's body.
  std::variant<Stage, Transfer, Separation, LayerCall, LoopCall, KernelLoop, HostLoop, PlanLoop>
      work;
  std::vector<int32_t> inputs, outputs;
  // What its own arguments and captured instructions are in the whole program, if they differ.
  std::optional<std::vector<int32_t>> arguments;
  std::vector<Id> sources;
  // It starts only if the checks before it have passed, since it could do harm after a failed one:
  // overwrite an input, send to another rank, or loop for ever.
  bool awaits_checks = false;
};

// Values are numbered: first the program's inputs, then what steps give.
struct Plan {
  std::vector<PlanStep> steps;
  // Whether its one step takes its inputs and gives its outputs, and no value has a number.
  bool is_one_step = false;
  std::vector<int32_t> outputs;
  std::vector<size_t> last_uses;  // For each value, the last step that takes it.
  // The GPU that alone could stop what follows, so that the host need not wait for its checks.
  std::optional<DeviceIndex> speculates_on;
  std::vector<ArgumentGuard> guards;  // It may run only with arguments for which these hold.
  std::string notes;                  // Only to explain it.
};

// Any number of threads may run one at once. It overwrites inputs only if nothing has failed.
// Throws MemoryError, DeviceError or Cancelled.
RunResult Run(const Plan& plan, const RunRequest& request);

// Its kernels, one on each line. It must have been made to be explained.
std::string Explain(const Plan& plan, KnownValues& known);

}  // namespace lull::graph
