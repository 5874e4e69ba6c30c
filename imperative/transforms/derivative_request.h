// One derivative, from the survey of its history to its flush: what all the calls for one share.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/flush/flush.h"
#include "graph/nodes/history.h"
#include "graph/nodes/trace.h"
#include "imperative/core/record.h"
#include "kernels/memory/hash_map.h"
#include "lull/runtime.h"

namespace lull::internal {

// Tensors that seed one pass or many, each with the type of the node that it is for.
struct Seeds {
  // Each broadcasts to its node, after the extra axes. `what` names one in an error.
  static Seeds For(std::span<Node* const> nodes, std::span<const Tensor> given, int extra_axes,
                   const char* what);

  Shape extra;
  Tensors tensors;
};

class DerivativeRequest {
 public:
  using Groups = std::span<const std::span<Node* const>>;

  // Finds which of the tensors the ys depend on, and what else is sought. The caller holds both.
  DerivativeRequest(std::span<const Tensor> ys, std::span<Node* const> tensors, graph::Seek seek);

  std::span<Node* const> ys() const { return ys_; }
  const graph::Transform& transform() const { return transform_; }
  const graph::Survey& survey() const { return survey_; }
  // In the order in which they were found.
  const std::vector<std::shared_ptr<VariableState>>& variables() const { return variables_; }
  // The versions of the variable that the ys depend on.
  std::span<Node* const> VersionsOf(const VariableState& variable) const;

  // Records one backward pass. For each group of nodes it returns the sum of their gradients,
  // which is undefined for an empty group. With no seeds, they are ones.
  Tensors Gradients(Groups groups, Seeds seeds = {}, double clip = 0);
  // Records one forward pass, with a seed for each target. It returns a tangent for each y.
  Tensors Tangents(std::span<Node* const> targets, const Seeds& seeds);

  // Computes the ys, the results of Gradients, and the variables' writes, in one flush.
  std::shared_ptr<graph::InFlightFlush> Run(const Tensors& results, bool release_history,
                                            std::span<Node* const> writes = {});

 private:
  Tensors Record(Op op, std::span<Node* const> targets, const Seeds& seeds, double clip,
                 graph::DerivativeSpec spec);

  // Not computing anything before Run is what makes it one flush, and all or nothing.
  graph::Transform transform_;
  std::vector<Node*> ys_;
  graph::Survey survey_;
  std::vector<std::shared_ptr<VariableState>> variables_;
  HashMap<const VariableState*, absl::InlinedVector<Node*, 1>> versions_;
  graph::Edge derivative_;
};

// What a node's derivative is where nothing connects it.
Tensor ZerosFor(const Node* node, const Shape& extra);
// An alias that the transform can differentiate for. Throws ShapeError unless it is a float.
Tensor LeafOf(const graph::Transform& transform, const Tensor& x, graph::Detail* detail = nullptr);
// Throws GradientError, with the likely causes.
[[noreturn]] void FailUnreached(const std::string& what);

}  // namespace lull::internal
