#include "graph/flush/flush.h"

#include <algorithm>
#include <array>
#include <new>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "graph/base/modes.h"
#include "graph/base/settings.h"
#include "graph/flush/flush_run.h"
#include "graph/flush/in_flight_flushes.h"
#include "graph/memo/memo.h"
#include "graph/nodes/child_graphs.h"
#include "graph/nodes/collectives.h"
#include "graph/nodes/stalls.h"
#include "kernels/backends.h"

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
std::shared_ptr<InFlightFlush> RunWithinMemory(FlushRequest& request,
                                               std::span<const Edge> taken_along) {
  bool closed_others = false;
  std::optional<int64_t> releases = memo::ReleaseCount();
  for (std::string problem;;) {
    try {
      if (request.gradient != nullptr) CloseAnsweredFlushes();
      FlushRun run(request, taken_along);
      const bool closed = run.Run(request);
      if (request.take_along) ThisThread().pending_derivatives.clear();
      return closed ? nullptr : LeaveInFlight(std::move(run));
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
      ThisThread().pending_derivatives.clear();
      taken_along = {};
      continue;
    }
    // Neither the memo, nor the inputs that flushes in flight keep, nor what was only taken along
    // may stand in the way.
    memo::ReleaseMemory();
    if (const auto before = std::exchange(releases, std::nullopt);
        before && *before != memo::ReleaseCount())
      continue;
    if (!std::exchange(closed_others, true) && NamingTheCall(CloseInFlightFlushes)) continue;
    if (!request.take_along || (taken_along.empty() && ThisThread().pending_derivatives.empty())) {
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

std::shared_ptr<InFlightFlush> Flush(FlushRequest request) {
  SizeTrace::NotePeek();
  if (modes.safe) std::ranges::for_each(request.targets, CheckSafeToUse);
  request.take_along &= !tracing.in_kernel;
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
  std::shared_ptr<InFlightFlush> open;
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

void FlushCollectives() {
  const Handle last = LastPendingCollective();
  const Override unchecked(modes.safe, false);
  if (last) Flush({.targets = std::array{last.get()}, .take_along = false});
}

void ThrowIfFailed(const Node* node) {
  if (node->failure) ThrowUnlessReported(*node->failure, /*always=*/!node->value);
}

kernels::Buffer OnHost(const Node* node) {
  if (node->device == kHost) return node->value;
  return NamingTheCall([&] { return kernels::Transfer(node->value, kHost); });
}

void Await(const Node* node) {
  if (node->device != kHost)
    NamingTheCall([&] { kernels::BackendOf(node->device).Await(node->value); });
}

}  // namespace lull::graph
