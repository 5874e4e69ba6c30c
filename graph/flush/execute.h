// Runs a captured flush, and works out which of its values a failure reaches.
#pragma once

#include <cstdint>
#include <memory>

#include "absl/container/inlined_vector.h"
#include "graph/flush/capture.h"
#include "graph/lowering/run.h"

namespace lull::graph {

// As in Node: a value, a failure, or both.
struct Outcome {
  kernels::Buffer value;
  Counted<Failure> failure;
};
using Outcomes = absl::InlinedVector<Outcome, 2>;

// What becomes of a failure that reaches a required node.
enum class OnFailure : uint8_t {
  kStore,  // It stays in the values that it reaches.
  kThrow,  // It is thrown, and there are no outcomes.
  kDrop,   // It is stored in the gradient and all targets, so that none of the writes happens.
};

// Runs the plan, which it notes in the capture. If it throws, no input has been overwritten.
RunResult Start(Capture& capture, const kernels::PendingChecks* after);
// Takes a run whose pending checks have been awaited, and gives an outcome for each of the
// program's outputs. If it throws, it may be called again.
Outcomes Finish(const Capture& capture, RunResult& run, OnFailure on_failure);

// Throws its error the first time for each check, or always.
void ThrowUnlessReported(const Failure& failure, bool always);

}  // namespace lull::graph
