#include "graph/nodes/variable.h"

#include <array>
#include <utility>

#include "graph/base/modes.h"
#include "graph/nodes/child_graphs.h"
#include "graph/nodes/recorder.h"

namespace lull::internal {

using graph::Handle;

std::shared_ptr<VariableState> VariableState::Create(Node* initial, bool trainable,
                                                     std::string name,
                                                     std::weak_ptr<ParameterStore> store) {
  auto variable = std::make_shared<VariableState>();
  variable->name_ = std::move(name);
  variable->store_ = std::move(store);
  variable->type_ = initial->type;
  variable->current_ = variable->NewVersion(initial, initial, 0, trainable);
  return variable;
}

Handle VariableState::NewVersion(Node* value, Node* previous, uint64_t number, bool trainable,
                                 const graph::ThreadGraphs* owner) {
  if (graph::tracing.body != 0) {
    graph::Fail<ScopeError>(
        "a variable cannot be made or written inside vmap, a loop, a branch, a Subgraph or a "
        "gradient's rule");
  }
  if (value->op == graph::Op::kQuantized) {
    graph::QuantizedDetail parts = std::get<graph::QuantizedDetail>(*value->detail);
    parts.version = number;
    const graph::Override at_root(graph::ThisThread().step, uint64_t{0});
    const graph::Override unchecked(graph::modes.safe, false);
    return graph::RecordQuantized(value, std::move(parts));
  }
  const bool tracked = trainable && kernels::IsDifferentiable(type_.dtype);
  graph::Detail detail = graph::VersionDetail{weak_from_this(), number, owner};
  Handle version =
      graph::Record({.op = graph::Op::kVersion,
                     .inputs = std::array{value, previous},
                     .tracking = tracked ? graph::Tracking::kAlways : graph::Tracking::kNever,
                     .detail = &detail});
  if (!version->evaluated) graph::TakeAlong(version.get());
  return version;
}

Handle VariableState::Current() const {
  if (const graph::RefCountGuard section; section.is_biased()) {
    section.Add(current_->references, graph::kHandle);
    return Handle::Adopt(current_.get());
  }
  graph::CheckNotOrphan();
  const std::lock_guard lock(mutex_);
  return current_;
}

void VariableState::SetTrainable(bool trainable) {
  for (Handle seen = Current(); seen->tracked != trainable; seen = Current()) {
    if (seen->op == graph::Op::kQuantized) {
      graph::Fail<GradientError>(
          "a quantized variable cannot be trained. Assign it its dense value "
          "first, with to_storage");
    }
    Handle version = NewVersion(seen.get(), seen.get(), NumberOf(seen.get()), trainable);
    const std::lock_guard lock(mutex_);
    if (current_.get() != seen.get()) continue;
    current_ = std::move(version);
    return;
  }
}

Handle VariableState::Write(const std::function<Handle(Node*)>& next,
                            const graph::ThreadGraphs* owner) {
  for (;;) {
    const Handle seen = Current();
    const uint64_t number = NumberOf(seen.get()) + 1;
    Handle version = NewVersion(next(seen.get()).get(), seen.get(), number, seen->tracked, owner);
    const std::lock_guard lock(mutex_);
    if (current_.get() != seen.get()) continue;
    Writer& writer = writers_[std::this_thread::get_id()];  // First, since it may throw.
    current_ = version;
    writer = {number, writer.last};
    return version;
  }
}

// As at its creation, it has no earlier version to fall back on, since that has another type.
void VariableState::Replace(Node* value) {
  const Handle seen = Current();
  const uint64_t number = NumberOf(seen.get()) + 1;
  Handle version = NewVersion(value, value, number, seen->tracked);
  const std::lock_guard lock(mutex_);
  Writer& writer = writers_[std::this_thread::get_id()];
  type_.dtype = value->type.dtype;
  current_ = std::move(version);
  writer = {number, writer.last};
}

void VariableState::Undo(Node* write) {
  Handle previous;
  {
    const std::lock_guard lock(graph::GraphMutex());
    if (write->evaluated) return;
    previous = Handle(write->inputs[1]);
  }
  // A flush has passed it over, since it was no longer the current version.
  if (!previous->evaluated) graph::TakeAlong(previous.get());
  const std::lock_guard lock(mutex_);
  if (current_.get() != write) return;
  current_ = std::move(previous);
  Writer& writer = writers_[std::this_thread::get_id()];
  writer.last = writer.before;
}

bool VariableState::WrittenHereSince(std::span<Node* const> versions) const {
  const std::lock_guard lock(mutex_);
  const auto writer = writers_.find(std::this_thread::get_id());
  return writer != writers_.end() && std::ranges::any_of(versions, [&](const Node* version) {
           return writer->second.last > NumberOf(version);
         });
}

Handle VariableState::grad() const {
  const std::lock_guard lock(mutex_);
  return grad_;
}

VariableState::GradStatus VariableState::grad_status() const {
  const std::lock_guard lock(mutex_);
  return grad_status_;
}

void VariableState::UpdateGrad(const std::function<Handle(Node*, GradStatus&)>& next) {
  for (;;) {
    const Handle seen = grad();
    GradStatus status = grad_status();
    Handle updated = next(seen.get(), status);
    const std::lock_guard lock(mutex_);
    if (grad_.get() != seen.get()) continue;
    grad_ = std::move(updated);
    grad_status_ = status;
    return;
  }
}

void VariableState::NoteStaleGradient(Node* gradient) {
  const std::lock_guard lock(mutex_);
  stale_gradient_.emplace(gradient);
}

bool VariableState::IsStaleGradient(const Node* gradient) const {
  const std::lock_guard lock(mutex_);
  return (grad_status_.stale && gradient == grad_.get()) ||
         (stale_gradient_ && stale_gradient_->is(gradient));
}

uint64_t VariableState::MarkGradApplied() {
  const std::lock_guard lock(mutex_);
  grad_status_.applied = true;
  return grad_status_.number;
}

std::shared_ptr<VariableState> VariableState::OwnerOf(const Node* version) {
  if (version->op != graph::Op::kVersion || version->detail == nullptr) return nullptr;
  return std::get<graph::VersionDetail>(*version->detail).variable.lock();
}

std::string VariableState::NameOf(const Node* node) {
  const auto variable = OwnerOf(node);
  return variable != nullptr ? variable->name() : "";
}

uint64_t VariableState::NumberOf(const Node* version) {
  const auto* quantized = std::get_if<graph::QuantizedDetail>(&*version->detail);
  return quantized != nullptr ? quantized->version
                              : std::get<graph::VersionDetail>(*version->detail).number;
}

}  // namespace lull::internal
