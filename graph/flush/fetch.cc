#include "graph/flush/fetch.h"

#include <memory>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "graph/base/modes.h"
#include "graph/base/settings.h"

namespace lull::graph {
namespace {

void Fetch(Node* node) {
  CurrentConfig();  // Applies LULL_MEMORY_LIMIT, if this is the first call.
  if (cancel_requested) MeetCancelRequest();
  try {
    // An error names the line that opened the file.
    const Override call(current_call, node->origin);
    node->value = std::get<FetchDetail>(*node->detail).fetch();
  } catch (const FileError&) {
    node->failure = Counted<Failure>::Make(std::current_exception());
  }
  node->detail = nullptr;  // The file closes with the last of its tensors.
}

}  // namespace

void FetchInputs(Capture& capture, std::unique_lock<std::mutex>& lock,
                 std::condition_variable& claims_lifted) {
  std::vector<Edge> nodes;
  nodes.reserve(capture.unfetched.size());
  for (const Id id : capture.unfetched) nodes.emplace_back(capture.nodes[id].node);
  capture.Clear();
  for (const Edge& node : nodes) node->claimed = true;
  lock.unlock();
  const absl::Cleanup publish = [&] {
    lock.lock();
    for (const Edge& node : nodes) {
      node->claimed = false;
      if (node->value || node->failure) node->evaluated.store(true, std::memory_order_release);
    }
    claims_lifted.notify_all();
  };
  for (const Edge& node : nodes) Fetch(node.get());
}

}  // namespace lull::graph
