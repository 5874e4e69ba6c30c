#include <malloc.h>

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "graph/background.h"
#include "graph/backlog.h"
#include "graph/flush.h"
#include "graph/memo/memo.h"
#include "graph/plan_cache.h"
#include "graph/settings.h"
#include "imperative/record.h"
#include "imperative/sparse.h"
#include "kernels/cuda/backend.h"

namespace lull {

using namespace internal;
using kernels::BufferPool;

namespace {

// `gpus` is as for cuda::UsageOf.
Memory MemoryOf(bool host, std::optional<DeviceIndex> gpus) {
  graph::CheckNotOrphan();
  graph::CloseOpenFlushes();
  const graph::NodeCounts nodes = graph::CountNodes();
  BufferPool::Usage pool = host ? BufferPool::usage() : BufferPool::Usage{};
  if (gpus) pool += kernels::cuda::UsageOf(*gpus);
  const graph::memo::Usage memo = graph::memo::UsageOf(
      host && gpus ? std::nullopt : std::optional(gpus.value_or(graph::kHost)));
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
}

Stats stats() { return graph::CurrentStats(); }

Memory memory() { return MemoryOf(/*host=*/true, graph::kHost); }

Memory memory(Device device) {
  const Call call("memory", Location());
  const DeviceIndex index = IndexOf(device);
  return index == graph::kHost ? MemoryOf(/*host=*/true, std::nullopt)
                               : MemoryOf(/*host=*/false, index);
}

void reset_peak_memory() {
  graph::CheckNotOrphan();
  graph::CloseOpenFlushes();
  BufferPool::ResetPeak();
  kernels::cuda::ResetPeaks();
}

void clear_caches() {
  graph::CheckNotOrphan();
  const auto clear = [] {
    graph::ClearPlans();
    graph::memo::Clear();
    BufferPool::Clear();
    kernels::cuda::ClearCaches();
  };
  clear();  // First, since closing a flush that has failed takes memory.
  if (graph::CloseOpenFlushes()) clear();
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
  const std::vector<Node*> nodes = StoredNodes(state_->tensors);
  // What has been recorded since is for a later flush.
  graph::Flush({.targets = nodes, .take_along = false});
  for (const Node* node : nodes) graph::ThrowIfFailed(node);
  for (const Node* node : nodes) graph::Await(node);
  if (state_->ended != nullptr) state_->ended->wait(false);
  return state_->tensors;
}

Future eval_async(const Tensors& tensors, Location location) {
  const Call call("eval_async", location);
  const std::vector<Node*> nodes = StoredNodes(tensors);
  // A profile takes only its own thread's flushes, and a kernel must not wait for another's.
  const bool at_once = graph::modes.profile != nullptr || graph::modes.in_kernel;
  if (at_once) graph::Flush({.targets = nodes});
  Future future;
  future.state_ =
      std::make_shared<Future::State>(tensors, at_once ? nullptr : graph::FlushInBackground(nodes));
  return future;
}

}  // namespace lull
