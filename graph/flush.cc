#include "graph/flush.h"

#include <algorithm>
#include <array>
#include <new>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "graph/attempt.h"
#include "graph/child_graphs.h"
#include "graph/memo/memo.h"
#include "graph/modes.h"
#include "graph/open_flushes.h"
#include "graph/settings.h"
#include "graph/stalls.h"
#include "kernels/cuda/backend.h"

namespace lull::graph {
namespace {

// A back end knows nothing of the call in progress.
template <class Body>
auto NamingTheCall(const Body& body) {
  try {
    return body();
  } catch (const MemoryError& error) {
    Fail<MemoryError>(error.what());
  } catch (const DeviceError& error) {
    Fail<DeviceError>(error.what());
  }
}

// Clears `request.take_along` if it had to do without that.
std::shared_ptr<OpenFlush> RunWithinMemory(FlushRequest& request,
                                           std::span<const Edge> taken_along) {
  bool closed_others = false;
  std::optional<int64_t> yields = memo::Yields();
  for (std::string problem;;) {
    try {
      if (request.gradient != nullptr) CloseAnsweredFlushes();
      Attempt attempt(request, taken_along);
      const bool closed = attempt.Run(request);
      if (request.take_along) ThisThread().owed.clear();
      return closed ? nullptr : LeaveOpen(std::move(attempt));
    } catch (const MemoryError& error) {
      problem = error.what();
    } catch (const std::bad_alloc&) {
      problem = "the system is out of memory";
    } catch (const DeviceError& error) {
      Fail<DeviceError>(error.what());
    } catch (const CommunicationError& error) {
      // What needs no other rank can still be read, and saved.
      if (request.gradient != nullptr || std::exchange(taken_along, {}).empty())
        Fail<CommunicationError>(error.what());
      continue;
    } catch (const ShapeError&) {
      // Planning has failed, as for a vmap with too many axes. That may be another value's fault.
      if (!std::exchange(request.take_along, false)) throw;
      ThisThread().owed.clear();
      taken_along = {};
      continue;
    }
    // Neither the memo, nor the inputs that open flushes keep, nor what was only taken along may
    // stand in the way.
    memo::Yield();
    if (const auto before = std::exchange(yields, std::nullopt);
        before && *before != memo::Yields())
      continue;
    if (!std::exchange(closed_others, true) && NamingTheCall(CloseOpenFlushes)) continue;
    if (!request.take_along || (taken_along.empty() && ThisThread().owed.empty())) {
      Fail<MemoryError>(problem);
    }
    request.take_along = false;
    taken_along = {};
  }
}

bool Fits(std::span<Node* const> nodes) {
  FlushRequest request{.targets = nodes, .take_along = false};
  try {
    RunWithinMemory(request, {});
    return true;
  } catch (const MemoryError&) {
    return false;
  } catch (const ShapeError&) {
    return false;
  }
}

// After a flush that could not take them all along. Whichever is at fault holds up no later one.
void TakeAlongOneByOne(std::span<const Edge> nodes) {
  try {
    for (const Edge& node : nodes) {
      std::vector<Edge> own = {node};
      LeaveOutStalled(own);
      if (!own.empty() && !node->evaluated && !Fits(std::array{node.get()})) Stall(node.get());
    }
  } catch (const Cancelled&) {
    cancel_requested = true;         // The flush that was asked for is done.
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a read meets it again.
  }
}

void SettleAbandonedWrites() {
  const std::vector<Edge> writes = ClaimAbandonedWrites();
  std::vector<Node*> nodes(writes.size());
  std::ranges::transform(writes, nodes.begin(), &Edge::get);
  if (!nodes.empty() && !Fits(nodes)) DropWrites(writes);
}

}  // namespace

std::shared_ptr<OpenFlush> Flush(FlushRequest request) {
  SizeTrace::NotePeek();
  if (modes.safe) std::ranges::for_each(request.targets, CheckSafeToUse);
  request.take_along &= !modes.in_kernel;
  std::vector<Edge> taken_along;
  const bool takes_along = request.take_along;
  if (takes_along && !ThisThread().stalls.writes.empty()) SettleAbandonedWrites();
  if (takes_along) taken_along = ClaimTakenAlong();
  if (takes_along && ThisThread().stalls.any) LeaveOutStalled(taken_along);
  const auto is_evaluated = [](const Node* node) { return node->evaluated.load(); };
  if (taken_along.empty() && std::ranges::all_of(request.targets, is_evaluated) &&
      std::ranges::all_of(request.transaction, is_evaluated)) {
    return nullptr;
  }
  std::shared_ptr<OpenFlush> open;
  absl::Cleanup give_back = [&] {
    for (const Edge& node : taken_along) TakeAlong(node.get());
  };
  try {
    open = RunWithinMemory(request, taken_along);
  } catch (const MemoryError&) {
    if (takes_along) NoteFailedRead(request.targets);
    throw;
  }
  if (takes_along && !request.take_along) {
    if (StepHasFailed()) return open;  // Its writes stand or fall together.
    TakeAlongOneByOne(taken_along);
  }
  std::move(give_back).Cancel();
  return open;
}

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

}  // namespace lull::graph
