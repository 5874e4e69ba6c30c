#include "lull/runtime.h"

#include <malloc.h>

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "graph/base/settings.h"
#include "graph/flush/background.h"
#include "graph/flush/backlog.h"
#include "graph/flush/flush.h"
#include "graph/flush/repeats/repeats.h"
#include "graph/memo/memo.h"
#include "graph/plans/plan_cache.h"
#include "imperative/core/record.h"
#include "imperative/ops/sparse.h"
#include "kernels/backends.h"
#include "lull/inspect.h"
#include "lull/nn.h"

namespace lull {

using namespace internal;
using kernels::BufferPool;

namespace {

// The memory of one device, or of all.
Memory MemoryOf(std::optional<DeviceIndex> device) {
  graph::CheckNotOrphan();
  graph::CloseInFlightFlushes();
  const graph::NodeCounts nodes = graph::CountNodes();
  const BufferPool::Usage pool =
      device ? kernels::BackendOf(*device).UsageOf(device) : kernels::TotalUsage();
  const graph::memo::Usage memo = graph::memo::UsageOf(device);
  return {.tensors = nodes.held,
          .nodes = nodes.alive,
          .buffers = pool.buffers - memo.own_buffers,
          .bytes = pool.bytes - memo.own_bytes,
          .peak_bytes = pool.peak_bytes,
          .pooled_bytes = pool.pooled_bytes,
          .memo_bytes = memo.bytes};
}

}  // namespace

Config config() { return graph::CurrentConfig(); }

void configure(const Config& config) {
  const Call call("configure", Location());
  graph::Configure(config);
  graph::memo::UpdateBudget();
}

Stats stats() {
  graph::CheckNotOrphan();
  Stats stats{.nodes_recorded = graph::NodesCreated(),
              .flushes = graph::counters.flushes,
              .forced_flushes = graph::counters.forced_flushes,
              .kernels_run = graph::counters.kernels_run,
              .plans_built = graph::counters.plans_built,
              .plan_hits = graph::counters.plan_hits,
              .memo_hits = graph::counters.memo_hits,
              .system_allocations = kernels::TotalUsage().system_allocations,
              .elements_computed = graph::counters.elements_computed,
              .repeats = graph::counters.repeats};
  for (const kernels::Backend* backend : kernels::AllBackends()) {
    const auto [compiled, waits, replays, fallbacks] = backend->counts();
    stats.kernels_compiled += compiled;
    stats.gpu_waits += waits;
    stats.graph_replays += replays;
    stats.gpu_fallbacks += fallbacks;
  }
  return stats;
}

Memory memory() { return MemoryOf(std::nullopt); }

Memory memory(Device device) {
  const Call call("memory", Location());
  return MemoryOf(IndexOf(device));
}

void reset_peak_memory() {
  graph::CheckNotOrphan();
  graph::CloseInFlightFlushes();
  for (const kernels::Backend* backend : kernels::AllBackends()) backend->ResetPeaks();
}

void release_pool() {
  graph::CheckNotOrphan();
  graph::CloseInFlightFlushes();
  for (const kernels::Backend* backend : kernels::AllBackends()) backend->ReleasePool();
  malloc_trim(0);
}

void clear_caches() {
  graph::CheckNotOrphan();
  const auto clear = [] {
    graph::ClearRepeats();
    graph::ClearPlans();
    graph::memo::Clear();
    for (const kernels::Backend* backend : kernels::AllBackends()) backend->ClearCaches();
  };
  clear();  // First, since closing a flush that has failed takes memory.
  if (graph::CloseInFlightFlushes()) clear();
  graph::ReleaseFreeNodes();
  graph::ThreadGraphs& thread = graph::ThisThread();
  graph::TrimLog(thread);
  for (auto* entries : {&thread.log, &thread.left_by_steps}) entries->shrink_to_fit();
  malloc_trim(0);
}

void request_cancel() noexcept { graph::cancel_requested = true; }

bool withdraw_cancel() noexcept { return graph::cancel_requested.exchange(false); }

struct Future::State {
  Tensors tensors;
  std::shared_ptr<const std::atomic<bool>> ended;  // Null if it ran at once.
};

bool Future::ready() const {
  return state_ == nullptr || state_->ended == nullptr || *state_->ended;
}

Tensors Future::get(Location location) const {
  const Call call("Future::get", location);
  if (state_ == nullptr) Fail<ValueError>("the future is not from eval_async");
  const graph::Override kept(graph::modes.safe, false);
  const auto nodes = StoredNodes(state_->tensors);
  // What has been recorded since is for a later flush.
  graph::Flush({.targets = nodes, .take_along = false});
  for (const Node* node : nodes) graph::ThrowIfFailed(node);
  for (const Node* node : nodes) graph::Await(node);
  if (state_->ended != nullptr) state_->ended->wait(false);
  return state_->tensors;
}

Future eval_async(const Tensors& tensors, Location location) {
  const Call call("eval_async", location);
  const auto nodes = StoredNodes(tensors);
  // A profile takes only its own thread's flushes, and a kernel must not wait for another's.
  const bool at_once = graph::modes.profile != nullptr || graph::tracing.in_kernel;
  if (at_once) graph::Flush({.targets = nodes});
  Future future;
  future.state_ =
      std::make_shared<Future::State>(tensors, at_once ? nullptr : graph::FlushInBackground(nodes));
  return future;
}

}  // namespace lull
