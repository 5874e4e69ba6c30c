#include "graph/nodes/collectives.h"

#include <algorithm>
#include <array>
#include <deque>
#include <mutex>

#include "graph/base/modes.h"
#include "graph/nodes/recorder.h"

namespace lull::graph {
namespace {

std::deque<Handle>& PendingCollectives() {
  static auto& pending = *new std::deque<Handle>;
  return pending;
}

}  // namespace

Handle RecordCollective(Node* x, Collective what) {
  static constinit std::mutex turn_mutex;
  static constinit uint64_t last_turn = 0;
  const std::lock_guard turn_lock(turn_mutex);
  const Override stay_lazy(tracing.must_stay_lazy, true);
  what.device = x->device;
  Handle node = Record(
      {.op = Op::kCollective, .inputs = std::array{x}, .attribute = what, .argument = ++last_turn});
  const std::lock_guard lock(GraphMutex());
  return PendingCollectives().emplace_back(std::move(node));
}

Handle LastPendingCollective() {
  const std::lock_guard lock(GraphMutex());
  return PendingCollectives().empty() ? Handle() : PendingCollectives().back();
}

std::vector<Node*> CollectivesInTurn(std::span<Node* const> met) {
  std::vector<Node*> all(met.begin(), met.end());
  const uint64_t last_turn = std::ranges::max(met, {}, &Node::argument)->argument;
  for (const Handle& node : PendingCollectives()) {
    if (node->argument < last_turn && !node->evaluated) all.push_back(node.get());
  }
  std::ranges::sort(all, {}, &Node::argument);
  all.erase(std::ranges::unique(all).begin(), all.end());
  return all;
}

void RetireCollectives() noexcept {
  std::deque<Handle>& pending = PendingCollectives();
  while (!pending.empty() && pending.front()->evaluated) pending.pop_front();
}

}  // namespace lull::graph
