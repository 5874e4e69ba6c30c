// One trace of a Subgraph's body, as plain data that can be recorded again for any sizes.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "graph/size_solver.h"
#include "imperative/record.h"

namespace lull::internal {

// A tensor's shape may have codes for unknown sizes.
struct Form {
  Type type;
  Storage storage = Storage::dense;
  DeviceIndex device = graph::kHost;

  bool operator==(const Form&) const = default;
};
Form FormOf(const Tensor& x);

class SubgraphTrace {
 public:
  // Calls the body. A size of the inputs may be `unknown`.
  SubgraphTrace(const MultiFunction& body, std::vector<Form> forms);

  // Whether the body has looked at a size that was unknown, or at a value. What it recorded then
  // may not hold for another call. If it threw after that, there are no outputs.
  bool peeked() const { return peeked_; }
  // If not, each call must call the body.
  bool can_replay() const { return can_replay_; }
  // Whether a variable that it reads has since changed its type, its device or being trainable.
  bool IsStale() const;
  // The solver has the inputs' sizes.
  Tensors Replay(const Tensors& given, graph::SizeSolver& solver) const;

  graph::SizeRules rules;
  std::vector<Form> inputs;
  std::optional<std::vector<Form>> outputs;

 private:
  class Tracer;

  // One node. Inputs come first, and have no step.
  struct Step {
    graph::Recipe recipe;  // Without its inputs and detail.
    Type type;
    graph::Origin origin;
    std::vector<int32_t> inputs;
    std::optional<graph::Detail> detail;
    // In place of those: a captured tensor, a variable, or the seed of a draw.
    Tensor constant;
    std::shared_ptr<VariableState> variable;
    bool tracked = false;
    std::optional<size_t> seed_of, takes_draw;
    std::vector<int64_t> gives_sizes;  // Their codes, if its value is a size.
  };

  static Tensor Record(const Step& step, const Tensors& values, uint64_t argument,
                       const graph::SizeSolver& solver);

  std::vector<Step> steps_;
  std::vector<int32_t> results_;
  size_t draws_ = 0;
  bool peeked_ = false, can_replay_ = false;
};

// That i64 scalar as a size. It is read now, unless a Subgraph's body is being traced.
Size SizeFrom(const Tensor& count);

}  // namespace lull::internal
