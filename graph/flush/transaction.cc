#include "graph/flush/transaction.h"

#include <utility>

#include "graph/flush/flush_run.h"
#include "graph/nodes/child_graphs.h"

namespace lull::graph {
namespace {

constinit std::mutex recording_mutex;

}  // namespace

Transaction::Transaction() : recording_(recording_mutex) {}

Transaction::~Transaction() {
  {
    const std::lock_guard lock(GraphMutex());
    for (const auto& [variable, write] : writes_) {
      if (!write) continue;
      std::get<VersionDetail>(*write->detail).owner = nullptr;
      if (!is_kept_ && !write->evaluated) FallBackOnPrevious(write.get());
    }
    ClaimsLifted().notify_all();
  }
  for (const auto& [variable, write] : writes_) {
    if (write && !is_kept_) variable->Undo(write.get());
  }
}

void Transaction::Write(VariableState& variable, const std::function<Handle(Node*)>& next) {
  // Its place comes first, so that no allocation can fail between a write and its note.
  Handle& write = writes_.emplace_back(&variable, Handle()).second;
  write = variable.Write(next, &ThisThread());
  nodes_.push_back(write.get());
}

std::unique_lock<std::mutex> Transaction::Exclude() { return std::unique_lock(recording_mutex); }

std::span<Node* const> Transaction::Seal() {
  recording_.unlock();
  return nodes_;
}

}  // namespace lull::graph
