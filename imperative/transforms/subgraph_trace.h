// One trace of a Subgraph's body, as a Program that can be recorded again for any sizes.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/base/size_solver.h"
#include "imperative/core/record.h"
#include "imperative/ops/random.h"
#include "lull/runtime.h"
#include "lull/subgraph.h"
#include "lull/transforms.h"

namespace lull::internal {

// A tensor's shape may have codes for unknown sizes.
struct TensorSpec {
  Type type;
  Storage storage = Storage::dense;
  DeviceIndex device = graph::kHost;

  bool operator==(const TensorSpec&) const = default;
};
TensorSpec SpecOf(const Tensor& x);

class SubgraphTrace {
 public:
  // Calls the body. A size of the inputs may be `unknown`.
  SubgraphTrace(const MultiFunction& body, std::vector<TensorSpec> specs, bool for_view = false);

  // Whether the body has looked at a size that was unknown, or at a value. What it recorded then
  // may not hold for another call. If it threw after that, there are no outputs.
  bool peeked() const { return peeked_; }
  // If not, each call must call the body.
  bool can_replay() const { return can_replay_; }
  // Whether a variable that it reads has since changed its type, its device or being trainable.
  bool IsStale() const;
  // The solver has the inputs' sizes.
  Tensors Replay(const Tensors& given, graph::SizeSolver& solver) const;
  // Throws if the trace does not hold all that the body does.
  TraceView View() const;

  graph::SizeRules rules;
  std::vector<TensorSpec> inputs;
  std::optional<std::vector<TensorSpec>> outputs;

 private:
  class Tracer;

  // What an input of the program stands for: one of these.
  struct Source {
    std::optional<size_t> given;  // The number of one of the call's tensors.
    std::optional<size_t> seed;   // The number of the draw whose seed it is.
    std::shared_ptr<VariableState> variable;
    Tensor constant;
  };
  // What a node has beside its instruction.
  struct Site {
    graph::Origin origin;
    uint64_t argument;
    graph::Counted<graph::Detail> detail;
    std::vector<int64_t> gives_sizes;  // Their codes, if its value is a size.
  };

  Tensor Record(graph::Id id, const Tensors& values, std::span<const ReservedDraw> draws,
                const graph::SizeSolver& solver) const;

  TraceView::Op ViewOf(graph::Id id) const;
  TraceView::Size ViewOfSize(int64_t code) const;

  graph::Program program_;  // Its last outputs are the body's results.
  std::vector<Source> sources_;
  std::vector<Site> sites_;
  std::vector<DeviceIndex> draws_;  // The device of each.
  bool peeked_ = false, can_replay_ = false;
  std::string why_no_view_;
};

}  // namespace lull::internal
