// One gradient, from the survey of its history to its flush: what gradients, backward and minimize
// share.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "graph/flush.h"
#include "graph/history.h"
#include "imperative/record.h"

namespace lull::internal {

class GradientRequest {
 public:
  // Finds which of the tensors y depends on, and with `variables`, which variables.
  GradientRequest(const Tensor& y, std::span<Node* const> tensors, bool variables);

  bool Reaches(size_t tensor) const { return survey_.connected[tensor]; }
  // In the order in which they were found.
  const std::vector<std::shared_ptr<VariableState>>& variables() const { return variables_; }
  // The versions of the variable that y depends on.
  std::span<Node* const> VersionsOf(const VariableState& variable) const;

  // Records one backward pass. For each group of nodes it returns the sum of their gradients,
  // which is undefined for an empty group.
  Tensors Record(std::span<const std::span<Node* const>> groups, const Tensor& seed);
  // Computes y, the results, and the variables' writes, in one flush.
  std::shared_ptr<graph::OpenFlush> Run(const Tensors& results, bool release_history,
                                        std::span<Node* const> writes = {});

 private:
  // Not computing anything before Run is what makes it one flush, and all or nothing.
  graph::Override<bool> stay_lazy_{graph::modes.must_stay_lazy, true};
  Node* y_;
  graph::Survey survey_;
  std::vector<std::shared_ptr<VariableState>> variables_;
  absl::flat_hash_map<const VariableState*, absl::InlinedVector<Node*, 1>> versions_;
  graph::Edge gradient_;
};

// Throws GradientError, with the likely causes.
[[noreturn]] void FailUnreached(const std::string& what);

}  // namespace lull::internal
