// A flush claims its nodes under the graph's lock, runs without it, and publishes under it.
#include "graph/flush.h"

#include <algorithm>
#include <condition_variable>
#include <new>
#include <utility>
#include <vector>

#include "graph/capture.h"
#include "graph/child_graphs.h"
#include "graph/execute.h"
#include "graph/fetch.h"
#include "graph/history.h"
#include "graph/plan.h"
#include "graph/settings.h"

namespace lull::graph {
namespace {

// A larger capture gives its memory back, rather than keep it for the next flush.
constexpr size_t kMaxSpareNodes = 1 << 16;

struct Shared {
  std::condition_variable claims_lifted;
  std::vector<Capture> spare_captures;
};

Shared& State() {
  static Shared& shared = *new Shared;
  return shared;
}

class Attempt {
 public:
  Attempt(const FlushRequest& request, std::span<const Edge> taken_along) : request_(request) {
    std::unique_lock lock(GraphMutex());
    if (auto& spare = State().spare_captures; !spare.empty()) {
      capture_ = std::move(spare.back());
      spare.pop_back();
    }
    for (;;) {
      if (request.gradient != nullptr && request.releases != ReleaseCount()) Resurvey();
      if (!CaptureFlush(request, taken_along, capture_)) {
        // Holding a buffer while waiting would make it look shared.
        capture_.Clear();
        State().claims_lifted.wait(lock);
      } else if (capture_.unfetched.empty()) {
        break;
      } else {
        FetchInputs(capture_, lock, State().claims_lifted);
      }
    }
    Claim();
  }

  // Changes nothing if it throws.
  void Run() {
    ++counters.flushes;
    std::vector<Outcome> outcomes;
    try {
      outcomes = Execute(capture_, request_.gradient != nullptr || !request_.transaction.empty());
    } catch (...) {
      const std::lock_guard lock(GraphMutex());
      for (const Edge& node : releasing_) node->released = false;
      LiftClaims();
      throw;
    }
    const std::lock_guard lock(GraphMutex());
    Publish(outcomes);
    LiftClaims();
  }

 private:
  // Another thread may have released history since the gradient was recorded.
  void Resurvey() const {
    const std::span<Node* const> inputs = request_.gradient->inputs;
    SurveyHistory(inputs[0], inputs.subspan(2), /*variables=*/false);
  }

  void Claim() {
    outputs_.reserve(capture_.program.outputs.size());
    for (const Captured& captured : capture_.nodes) {
      if (!captured.survives) continue;
      // At once, so that no other thread follows this history to a buffer that is overwritten.
      if (captured.released) releasing_.emplace_back(captured.node);
      if (captured.stored) outputs_.emplace_back(captured.node);
      captured.node->computed = true;
      captured.node->deferred |= captured.wanted;
    }
    for (const Edge& node : releasing_) MarkReleased(node.get());
    for (const Edge& node : outputs_) node->claimed = true;
  }

  void Publish(std::vector<Outcome>& outcomes) {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      Node* node = outputs_[i].get();
      node->value = std::move(outcomes[i].value);
      node->failure = std::move(outcomes[i].failure);
      node->evaluated.store(true, std::memory_order_release);
      if (!node->has_history()) DropInputs(node);
    }
    for (const Edge& node : releasing_) ReleaseHistory(node.get());
  }

  void LiftClaims() {
    for (const Edge& node : outputs_) node->claimed = false;
    outputs_.clear();
    releasing_.clear();
    capture_.Clear();
    State().claims_lifted.notify_all();
    if (capture_.nodes.capacity() <= kMaxSpareNodes) {
      State().spare_captures.push_back(std::move(capture_));
    }
  }

  const FlushRequest& request_;
  Capture capture_;
  std::vector<Edge> outputs_, releasing_;
};

void RunWithinMemory(const FlushRequest& request, std::span<const Edge> taken_along) {
  const auto retry_or_fail = [&](const char* problem) {
    // What was only taken along must not stand in the way of this read.
    if (taken_along.empty()) Fail<MemoryError>(problem);
    RunWithinMemory(request, {});
  };
  try {
    Attempt(request, taken_along).Run();
  } catch (const MemoryError& error) {
    retry_or_fail(error.what());
  } catch (const std::bad_alloc&) {
    retry_or_fail("the system is out of memory");
  }
}

void Abandon(std::span<Node* const> writes) {
  const std::lock_guard lock(GraphMutex());
  for (Node* write : writes) {
    if (write->evaluated) continue;
    Retain(write->inputs[1], kEdge);
    Release(std::exchange(write->inputs[0], write->inputs[1]), kEdge);
  }
}

}  // namespace

void Flush(const FlushRequest& request) {
  std::vector<Edge> taken_along;
  if (request.take_along) taken_along = ClaimTakenAlong();
  const auto is_evaluated = [](const Node* node) { return node->evaluated.load(); };
  if (taken_along.empty() && std::ranges::all_of(request.targets, is_evaluated) &&
      std::ranges::all_of(request.transaction, is_evaluated)) {
    return;
  }
  try {
    RunWithinMemory(request, taken_along);
  } catch (...) {
    Abandon(request.transaction);
    for (const Edge& node : taken_along) TakeAlong(node.get());
    throw;
  }
}

void ThrowIfFailed(const Node* node) {
  if (node->failure) ThrowUnlessReported(*node->failure, /*always=*/!node->value);
}

std::string ExplainFlush(std::span<Node* const> targets) {
  Capture capture;
  {
    std::unique_lock lock(GraphMutex());
    while (!CaptureFlush({.targets = targets}, {}, capture)) State().claims_lifted.wait(lock);
    capture.inputs.clear();
  }
  return Explain(capture.program, CurrentConfig());
}

}  // namespace lull::graph
