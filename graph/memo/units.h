// What the memo knows of a plan. It works on whole kernels, after every choice that could change a
// bit has been made, so a value from the memo is the one that the plan would have computed.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "graph/lowering/schedule.h"
#include "kernels/backend.h"
#include "lull/runtime.h"

namespace lull::graph::memo {

// All that decides what a kernel makes of its sources. Plans that have the same kernel agree on it.
using KernelKey = std::vector<int64_t>;

// A pure kernel whose sources may recur.
struct Unit {
  using Write = kernels::SlotWrite;

  int64_t bytes() const {
    int64_t total = 0;
    for (const Write& write : writes) total += write.bytes;
    return total;
  }

  int32_t task = 0;
  std::shared_ptr<const KernelKey> kernel_key;
  absl::InlinedVector<Write, 1> writes;
  double cost_ns = 0;        // With its share of the units before it.
  bool is_needed = false;    // Something other than a unit takes its result.
  bool is_optional = false;  // As for its Task.
  bool is_check = false, follows_check = false;
};

struct Units {
  // What every run goes through, kept small.
  struct Head {
    uint64_t seed;  // A hash of the key.
    int32_t sources_end;
    bool may_keep;  // Whether it saves enough to be looked for.
  };

  // Numbered through the arguments, then the inputs, and then the units.
  std::span<const int32_t> SourcesOf(size_t unit) const {
    return {sources.data() + (unit > 0 ? heads[unit - 1].sources_end : 0),
            sources.data() + heads[unit].sources_end};
  }
  int32_t first_unit() const { return argument_count + input_count; }

  std::vector<Unit> all;  // Sources first.
  std::vector<Head> heads;
  std::vector<int32_t> sources;
  std::vector<int32_t> with_outputs;  // The units that may be kept, and write one of the plan's.
  int32_t argument_count = 0, input_count = 0, task_count = 0;
  DeviceIndex device = kHost;
};

// With no demands, any unit may be kept. There are none if the memo is off.
Units FindUnits(const Schedule& schedule, std::span<const kernels::Demand> demands,
                DeviceIndex device, const Config& config);

// A whole loop as one unit, whose writes and cost only a run can tell.
Units UnitOfLoop(const Program& body, int32_t argument_count, const Config& config);

}  // namespace lull::graph::memo
