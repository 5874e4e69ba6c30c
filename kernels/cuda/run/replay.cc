#include "kernels/cuda/run/replay.h"

#include <algorithm>
#include <utility>

#include "kernels/cuda/device/counters.h"
#include "lull/errors.h"

namespace lull::kernels::cuda {
namespace {

// Copying more would take as long as ten launches, and its kernels are then long enough to hide
// their own.
constexpr int64_t kMaxTwinBytes = int64_t{32} << 20;
constexpr size_t kMaxRecordings = 8;

std::shared_ptr<CUgraphExec_st> Record(Gpu& gpu, const Script& script, std::byte* workspace,
                                       std::span<std::byte* const> table) {
  CUgraph graph = nullptr;
  LULL_CUDA(cuStreamBeginCapture, gpu.stream(0), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  try {
    Enqueue(gpu, script, workspace, table);
  } catch (...) {
    if (Driver().cuStreamEndCapture(gpu.stream(0), &graph) == CUDA_SUCCESS)
      Driver().cuGraphDestroy(graph);
    throw;
  }
  LULL_CUDA(cuStreamEndCapture, gpu.stream(0), &graph);
  CUgraphExec executable = nullptr;
  const CUresult result = Driver().cuGraphInstantiateWithFlags(&executable, graph, 0);
  Driver().cuGraphDestroy(graph);
  Check(result, "cuGraphInstantiate");
  // The driver lets a launch that is in flight finish first.
  return {executable, [&gpu](CUgraphExec unused) {
            CUcontext context = gpu.context();
            if (Driver().cuCtxPushCurrent(context) != CUDA_SUCCESS) return;
            Driver().cuGraphExecDestroy(unused);
            Driver().cuCtxPopCurrent(&context);
          }};
}

}  // namespace

int64_t Replayer::Observe(std::span<std::byte* const> table) {
  for (size_t i = 0; i < last_table_.size(); ++i) {
    const Script::Entry& entry = script_.table[i];
    if (twins_[i] != kNoTwin || table[i] == last_table_[i] || !entry.is_constant ||
        entry.library_bytes == 0 || twin_bytes_ + entry.library_bytes > kMaxTwinBytes) {
      continue;
    }
    twins_[i] = twin_bytes_;
    twin_bytes_ += RoundUp(entry.library_bytes, kAlignment);
  }
  last_table_.assign(table.begin(), table.end());
  return twin_bytes_;
}

void Replayer::Stage(Gpu& gpu, std::byte* room, std::span<std::byte*> table) const {
  for (size_t i = 0; i < twins_.size(); ++i) {
    if (twins_[i] == kNoTwin) continue;
    LULL_CUDA(cuMemcpyDtoDAsync, OnDevice(room + twins_[i]), OnDevice(table[i]),
              script_.table[i].library_bytes, gpu.stream(0));
    table[i] = room + twins_[i];
  }
}

void Replayer::Run(Gpu& gpu, std::byte* workspace, std::span<std::byte* const> table) {
  if (script_.needs_host) return Enqueue(gpu, script_, workspace, table);
  std::vector<std::byte*> addresses = {workspace};
  for (size_t i = 0; i < table.size(); ++i) {
    if (script_.table[i].library_bytes != 0) addresses.push_back(table[i]);
  }
  const auto found = std::ranges::find(recordings_, addresses, &Recording::addresses);
  if (found == recordings_.end()) {
    // A library also sets itself up in its first call, which it could not while being recorded.
    Enqueue(gpu, script_, workspace, table);
    recordings_.push_front({std::move(addresses)});
    if (recordings_.size() > kMaxRecordings) recordings_.pop_back();
    return;
  }
  std::rotate(recordings_.begin(), found, found + 1);
  std::shared_ptr<CUgraphExec_st>& graph = recordings_.front().graph;
  try {
    if (graph == nullptr && recordable_) graph = Record(gpu, script_, workspace, table);
  } catch (const MemoryError&) {
    return Enqueue(gpu, script_, workspace, table);  // There may be room for a graph next time.
  } catch (const Error&) {
    // Nothing has run. If the fault is not the recording's own, it shows again below.
    recordable_ = false;
    ++counters.fallbacks;
  }
  if (graph == nullptr) return Enqueue(gpu, script_, workspace, table);
  LULL_CUDA(cuGraphLaunch, graph.get(), gpu.stream(0));
  ++counters.replays;
}

}  // namespace lull::kernels::cuda
