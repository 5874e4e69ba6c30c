// A flush claims its nodes under the graph's lock, runs without it, and publishes under it.
#include "graph/flush.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <new>
#include <optional>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "graph/capture.h"
#include "graph/child_graphs.h"
#include "graph/execute.h"
#include "graph/fetch.h"
#include "graph/history.h"
#include "graph/plan.h"
#include "graph/settings.h"
#include "kernels/cuda/backend.h"

namespace lull::graph {
namespace {

// A larger capture gives its memory back, rather than keep it for the next flush.
constexpr size_t kMaxSpareNodes = 1 << 16;
// An open flush keeps its inputs alive.
constexpr size_t kMaxOpenFlushes = 4;

struct Shared {
  std::condition_variable claims_lifted;
  std::vector<Capture> spare_captures;
  std::deque<std::shared_ptr<OpenFlush>> open_flushes;  // Those that nobody is closing.
};

Shared& State() {
  static Shared& shared = *new Shared;
  return shared;
}

// The lock is GraphMutex()'s.
void CloseOldest(std::unique_lock<std::mutex>& lock);

void WaitForClaims(std::unique_lock<std::mutex>& lock) {
  State().open_flushes.empty() ? State().claims_lifted.wait(lock) : CloseOldest(lock);
}

// Another thread may have released history since the gradient was recorded.
void Resurvey(const Node* gradient) {
  const std::span<Node* const> inputs = gradient->inputs;
  SurveyHistory(inputs[0], inputs.subspan(2), /*variables=*/false);
}

class Attempt {
 public:
  Attempt(const FlushRequest& request, std::span<const Edge> taken_along) {
    std::unique_lock lock(GraphMutex());
    if (auto& spare = State().spare_captures; !spare.empty()) {
      capture_ = std::move(spare.back());
      spare.pop_back();
    }
    for (;;) {
      if (request.gradient != nullptr && request.releases != ReleaseCount())
        Resurvey(request.gradient);
      if (!CaptureFlush(request, taken_along, capture_)) {
        // Holding a buffer while waiting would make it look shared.
        capture_.Clear();
        WaitForClaims(lock);
      } else if (capture_.unfetched.empty()) {
        break;
      } else {
        FetchInputs(capture_, lock, State().claims_lifted);
      }
    }
    Claim();
  }

  // Returns false if it is left open. Changes nothing if it throws.
  bool Run(const FlushRequest& request) try {
    if (!capture_.program.outputs.empty()) ++counters.flushes;
    run_ = Start(capture_);
    if (run_.late_checks && request.gradient != nullptr) return false;
    Close(/*all_or_nothing=*/request.gradient != nullptr || !request.transaction.empty());
    return true;
  } catch (...) {
    const std::lock_guard lock(GraphMutex());
    for (const Edge& node : releasing_) node->released = false;
    LiftClaims();
    throw;
  }

  // Returns whether a node that was asked for has failed. If it throws, the claims stand.
  bool Close(bool all_or_nothing) {
    std::vector<Outcome> outcomes = Finish(capture_, run_, all_or_nothing);
    bool failed = false;
    for (size_t i = 0; i < outcomes.size(); ++i) {
      failed |= capture_.nodes[capture_.program.outputs[i]].required && !outcomes[i].value;
    }
    const std::lock_guard lock(GraphMutex());
    Publish(outcomes);
    LiftClaims();
    return failed;
  }

 private:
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

  Capture capture_;
  std::vector<Edge> outputs_, releasing_;
  RunResult run_;
};

}  // namespace

class OpenFlush {
 public:
  Attempt attempt;
  std::optional<bool> dropped;  // Once it is closed.
};

namespace {

void CloseOldest(std::unique_lock<std::mutex>& lock) {
  std::deque<std::shared_ptr<OpenFlush>>& open = State().open_flushes;
  const std::shared_ptr<OpenFlush> flush = std::move(open.front());
  open.pop_front();
  lock.unlock();
  std::optional<bool> dropped;
  const absl::Cleanup relock = [&] {
    lock.lock();
    flush->dropped = dropped;
    if (!dropped) open.push_back(flush);
    State().claims_lifted.notify_all();
  };
  dropped = flush->attempt.Close(/*all_or_nothing=*/false);
}

std::shared_ptr<OpenFlush> LeaveOpen(Attempt&& attempt) {
  auto flush = std::make_shared<OpenFlush>(std::move(attempt));
  const std::lock_guard lock(GraphMutex());
  State().open_flushes.push_back(flush);
  State().claims_lifted.notify_all();
  return flush;
}

void CloseAllBut(size_t count) {
  std::unique_lock lock(GraphMutex());
  while (State().open_flushes.size() > count) CloseOldest(lock);
}

std::shared_ptr<OpenFlush> RunWithinMemory(const FlushRequest& request,
                                           std::span<const Edge> taken_along) {
  const auto retry_or_fail = [&](const char* problem) {
    // What was only taken along must not stand in the way of this read.
    if (taken_along.empty()) Fail<MemoryError>(problem);
    return RunWithinMemory(request, {});
  };
  try {
    if (request.gradient != nullptr) CloseAllBut(kMaxOpenFlushes);
    Attempt attempt(request, taken_along);
    return attempt.Run(request) ? nullptr : LeaveOpen(std::move(attempt));
  } catch (const MemoryError& error) {
    return retry_or_fail(error.what());
  } catch (const std::bad_alloc&) {
    return retry_or_fail("the system is out of memory");
  } catch (const DeviceError& error) {
    Fail<DeviceError>(error.what());
  }
}

// A back end knows nothing of the call in progress.
auto NamingTheCall(const auto& body) try { return body(); } catch (const MemoryError& error) {
  Fail<MemoryError>(error.what());
} catch (const DeviceError& error) {
  Fail<DeviceError>(error.what());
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

std::shared_ptr<OpenFlush> Flush(const FlushRequest& request) {
  std::vector<Edge> taken_along;
  if (request.take_along) taken_along = ClaimTakenAlong();
  const auto is_evaluated = [](const Node* node) { return node->evaluated.load(); };
  if (taken_along.empty() && std::ranges::all_of(request.targets, is_evaluated) &&
      std::ranges::all_of(request.transaction, is_evaluated)) {
    return nullptr;
  }
  try {
    return RunWithinMemory(request, taken_along);
  } catch (...) {
    Abandon(request.transaction);
    for (const Edge& node : taken_along) TakeAlong(node.get());
    throw;
  }
}

bool WasDropped(const OpenFlush& flush) {
  std::unique_lock lock(GraphMutex());
  while (!flush.dropped) WaitForClaims(lock);
  return *flush.dropped;
}

void CloseOpenFlushes() { CloseAllBut(0); }

void ThrowIfFailed(const Node* node) {
  if (node->failure) ThrowUnlessReported(*node->failure, /*always=*/!node->value);
}

kernels::Buffer OnHost(const Node* node) {
  if (node->device == kHost) return node->value;
  return NamingTheCall([&] { return kernels::cuda::Transfer(node->value, kHost); });
}

void Await(const Node* node) {
  if (node->device != kHost) NamingTheCall([&] { kernels::cuda::Await(node->value); });
}

std::string ExplainFlush(std::span<Node* const> targets) {
  Capture capture;
  {
    std::unique_lock lock(GraphMutex());
    while (!CaptureFlush({.targets = targets}, {}, capture)) {
      capture.Clear();
      WaitForClaims(lock);
    }
    capture.inputs.clear();
  }
  return Explain(capture.program, CurrentConfig());
}

}  // namespace lull::graph
