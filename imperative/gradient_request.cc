#include "imperative/gradient_request.h"

#include <array>
#include <mutex>
#include <utility>

namespace lull::internal {

GradientRequest::GradientRequest(const Tensor& y, std::span<Node* const> tensors, bool variables)
    : y_(NodeOf(y)) {
  {
    const std::lock_guard lock(graph::GraphMutex());
    survey_ = graph::SurveyHistory(y_, tensors, variables);
  }
  for (const graph::Edge& version : survey_.versions) {
    std::shared_ptr<VariableState> variable = VariableState::OwnerOf(version.get());
    if (variable == nullptr) continue;
    auto& versions = versions_[variable.get()];
    if (versions.empty()) variables_.push_back(std::move(variable));
    versions.push_back(version.get());
  }
}

std::span<Node* const> GradientRequest::VersionsOf(const VariableState& variable) const {
  const auto found = versions_.find(&variable);
  return found == versions_.end() ? std::span<Node* const>() : found->second;
}

Tensors GradientRequest::Record(std::span<const std::span<Node* const>> groups,
                                const Tensor& seed) {
  const auto& [shape, dtype] = y_->type;
  const Tensor cotangent =
      seed.defined() ? broadcast_to(Cast(seed, dtype), shape) : ones(shape, dtype);
  if (NodeOf(cotangent)->device != y_->device) {
    Fail<ShapeError>("the seed must be on y's device, ", graph::DeviceAt(y_->device),
                     ", but is on ", seed.device());
  }
  std::vector<Node*> inputs = {y_, NodeOf(cotangent)};
  for (const auto group : groups) inputs.insert(inputs.end(), group.begin(), group.end());
  Tensors sums(groups.size());
  if (inputs.size() == 2) return sums;

  graph::Detail detail = graph::GradientDetail{survey_.floor};
  gradient_ = graph::Edge(
      graph::Record(
          {.op = Op::kGradient, .inputs = inputs, .detail = &detail, .device = y_->device}, {})
          .get());
  int64_t result = 0;
  for (size_t i = 0; i < groups.size(); ++i) {
    for (const Node* target : groups[i]) {
      const Tensor part = Wrap(graph::Record({.op = Op::kResult,
                                              .inputs = std::array{gradient_.get()},
                                              .attribute = result++,
                                              .device = target->device},
                                             target->type));
      sums[i] = sums[i].defined() ? sums[i] + part : part;
    }
  }
  return sums;
}

std::shared_ptr<graph::OpenFlush> GradientRequest::Run(const Tensors& results, bool release_history,
                                                       std::span<Node* const> writes) {
  // These references would keep the old versions from being updated in place.
  survey_.versions.clear();
  versions_.clear();
  std::vector<Node*> targets = {y_};
  for (const Tensor& result : results) {
    if (result.defined()) targets.push_back(NodeOf(result));
  }
  std::shared_ptr<graph::OpenFlush> open = graph::Flush({.targets = targets,
                                                         .gradient = gradient_.get(),
                                                         .releases = survey_.releases,
                                                         .release_history = release_history,
                                                         .transaction = writes});
  if (open == nullptr) graph::ThrowIfFailed(y_);
  return open;
}

void FailUnreached(const std::string& what) {
  Fail<GradientError>(what,
                      ". Gradients flow only through floats that were computed, outside NoGrad, "
                      "from a trainable variable or from the result of watch");
}

}  // namespace lull::internal
