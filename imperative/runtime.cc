#include <algorithm>
#include <optional>
#include <thread>
#include <vector>

#include "graph/flush.h"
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
  graph::CloseOpenFlushes();
  const graph::NodeCounts nodes = graph::CountNodes();
  BufferPool::Usage pool = host ? BufferPool::usage() : BufferPool::Usage{};
  if (gpus) pool += kernels::cuda::UsageOf(*gpus);
  return {.tensors = nodes.held,
          .nodes = nodes.alive,
          .buffers = pool.buffers,
          .bytes = pool.bytes,
          .peak_bytes = pool.peak_bytes,
          .pooled_bytes = pool.pooled_bytes};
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
  graph::CloseOpenFlushes();
  BufferPool::ResetPeak();
  kernels::cuda::ResetPeaks();
}

void clear_caches() {
  const auto clear = [] {
    graph::ClearPlans();
    BufferPool::Clear();
    kernels::cuda::ClearCaches();
  };
  clear();  // First, since closing a flush that has failed takes memory.
  if (graph::CloseOpenFlushes()) clear();
}

void request_cancel() noexcept { graph::cancel_requested = true; }

bool withdraw_cancel() noexcept { return graph::cancel_requested.exchange(false); }

std::string explain(const Tensors& tensors, Location location) {
  const Call call("explain", location);
  return graph::ExplainFlush(StoredNodes(tensors));
}

Profile profile(const std::function<void()>& body) {
  std::vector<graph::KernelTime> times;
  {
    const graph::Override collect(graph::modes.profile, &times);
    body();
  }
  if (auto* outer = graph::modes.profile) outer->insert(outer->end(), times.begin(), times.end());

  Profile result;
  std::vector<std::thread::id> threads = {std::this_thread::get_id()};
  for (const auto& [name, ms, thread] : times) {
    const auto number = std::ranges::find(threads, thread) - threads.begin();
    if (number == std::ssize(threads)) threads.push_back(thread);
    result.kernels.push_back({name, ms, static_cast<int>(number)});
  }
  return result;
}

}  // namespace lull
