// The kernels of a program without loops, for one device. Any number of threads may run one at
// once.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/lowering/run.h"
#include "graph/memo/units.h"
#include "kernels/backend.h"
#include "lull/runtime.h"

namespace lull::graph {

struct Planning {
  Config config;
  // A plan that is only to be explained compiles nothing, and cannot run.
  bool only_explains = false;
  std::span<const uint64_t> arguments;  // Of the run that it is first made for.
};

// What is known of a run before it starts. A value that only the run can give is empty.
struct KnownValues {
  std::vector<kernels::Buffer> inputs;
  std::optional<std::vector<uint64_t>> arguments;  // Without them, nothing is known.
  std::vector<kernels::Buffer> outputs;            // Explain adds those that the memo has.
};

struct Stage {
  struct Output {
    Id slot;
    int32_t input;  // The input that it hands on, or kNone.
  };

  DeviceIndex device = kHost;
  memo::Units units;

  // To run it.
  std::shared_ptr<kernels::Sequence> sequence;
  std::vector<KernelLabel> labels;
  std::vector<kernels::Timetable::Optional> optional;
  int32_t first_commit = 0;
  int64_t elements = 0;  // What all its kernels compute.
  int64_t arena_bytes = 0, new_output_bytes = 0;

  // To explain it.
  std::vector<std::string> lines;  // For each kernel. An optional one's is empty.
  std::vector<Output> outputs;
};

// The program is optimized. With `names_device`, each line starts with the device.
Stage MakeStage(Program program, DeviceIndex device, const Planning& planning,
                bool names_device = false);

// See Sequence::Run. It may also throw Cancelled.
RunResult Run(const Stage& stage, const RunRequest& request);
// The kernels, one on each line, and as a note where the memo spares one.
std::string Explain(const Stage& stage, KnownValues& known);

}  // namespace lull::graph
