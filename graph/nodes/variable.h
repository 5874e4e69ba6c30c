// A variable is a chain of immutable versions, of which it holds the last. Thread-safe.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "graph/nodes/node.h"

class lull::internal::VariableState : public std::enable_shared_from_this<VariableState> {
 public:
  static std::shared_ptr<VariableState> Create(Node* initial, bool trainable, std::string name,
                                               std::weak_ptr<ParameterStore> store = {});

  const std::string& name() const { return name_; }
  // The store of its Parameters, if it has any.
  std::shared_ptr<ParameterStore> store() const { return store_.lock(); }
  const graph::Type& type() const { return type_; }
  graph::Handle Current() const;
  uint64_t version() const { return NumberOf(Current().get()); }
  bool trainable() const { return Current()->tracked; }
  void SetTrainable(bool trainable);

  // Writes next(current version), which must have the variable's type, and returns the new version.
  // If another thread writes first, next is called again, so no write is lost. See VersionDetail
  // for the owner.
  graph::Handle Write(const std::function<graph::Handle(Node* current)>& next,
                      const graph::ThreadGraphs* owner = nullptr);
  // Writes a value of the same shape, and any type or device. No other thread may use the variable
  // meanwhile.
  void Replace(Node* value);
  // Takes back a write that a flush has dropped, unless another has followed it.
  void Undo(Node* write);
  bool WrittenSince(const Node* version) const { return this->version() > NumberOf(version); }
  // Whether this thread has written it since any of the given versions.
  bool WrittenHereSince(std::span<Node* const> versions) const;

  // What an optimizer must know of a gradient.
  struct GradStatus {
    uint64_t number = 0;       // Counts the backward passes that have reached the variable.
    bool accumulated = false;  // It was asked to add up with others.
    bool stale = false;        // It is for a value that the variable no longer had.
    bool applied = false;      // By some optimizer.
  };
  graph::Handle grad() const;
  GradStatus grad_status() const;
  // Like Write. The gradient may be null.
  void UpdateGrad(const std::function<graph::Handle(Node* grad, GradStatus& status)>& next);
  // Marks as stale a gradient that was returned, rather than stored. Only the last is known.
  void NoteStaleGradient(Node* gradient);
  bool IsStaleGradient(const Node* gradient) const;
  // Returns the gradient's number.
  uint64_t MarkGradApplied();

  // The variable that a kVersion node belongs to, or null if that is gone.
  static std::shared_ptr<VariableState> OwnerOf(const Node* version);

  // The name of the variable that the node is a version of, or empty.
  static std::string NameOf(const Node* node);

 private:
  static uint64_t NumberOf(const Node* version);
  graph::Handle NewVersion(Node* value, Node* previous, uint64_t number, bool trainable,
                           const graph::ThreadGraphs* owner = nullptr);

  std::string name_;
  std::weak_ptr<ParameterStore> store_;
  graph::Type type_;
  mutable std::mutex mutex_;
  graph::Handle current_, grad_;
  GradStatus grad_status_;
  std::optional<graph::WeakNode> stale_gradient_;
  // The numbers of each thread's last two writes, or 0.
  struct Writer {
    uint64_t last = 0, before = 0;
  };
  std::map<std::thread::id, Writer> writers_;
};

namespace lull::graph {
using VariableState = internal::VariableState;

// Gives a pending write the value of the version before it. Needs GraphMutex().
inline void FallBackOnPrevious(Node* write) noexcept {
  Retain(write->inputs[1], kEdge);
  Release(std::exchange(write->inputs[0], write->inputs[1]), kEdge);
}
}  // namespace lull::graph
