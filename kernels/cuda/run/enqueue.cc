// Sends a script's launches to the streams, for the GPU to run or for a graph to record.
#include <array>
#include <bit>
#include <chrono>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "kernels/cuda/run/script.h"

namespace lull::kernels::cuda {
namespace {

using Word = Script::Word;

// Events at the start of a run, and before and after each of its tasks.
class Stopwatch {
 public:
  explicit Stopwatch(Gpu& gpu) : gpu_(gpu) { Click(0); }

  void Click(int stream) {
    CUevent event = nullptr;
    LULL_CUDA(cuEventCreate, &event, CU_EVENT_DEFAULT);
    clicks_.push_back({{event, Driver().cuEventDestroy}, stream});
    LULL_CUDA(cuEventRecord, event, gpu_.stream(stream));
  }

  // All streams must have joined the first.
  void Read(std::span<KernelSpan> times) {
    Click(0);
    Synchronize(clicks_.back().event.get());
    for (size_t task = 0; task < times.size(); ++task) {
      const size_t start = 2 * task + 1;
      const std::chrono::duration<double, std::milli> delay(Between(0, start));
      times[task] = {sent_ + std::chrono::round<std::chrono::steady_clock::duration>(delay),
                     Between(start, start + 1), std::this_thread::get_id(), clicks_[start].stream};
    }
  }

 private:
  struct Stamp {
    std::shared_ptr<CUevent_st> event;
    int stream;
  };

  double Between(size_t from, size_t to) const {
    float ms = 0;
    LULL_CUDA(cuEventElapsedTime, &ms, clicks_[from].event.get(), clicks_[to].event.get());
    return ms;
  }

  Gpu& gpu_;
  std::vector<Stamp> clicks_;
  const std::chrono::steady_clock::time_point sent_ = std::chrono::steady_clock::now();
};

class Sender {
 public:
  Sender(Gpu& gpu, const Script& script, std::byte* workspace, std::span<std::byte* const> table,
         Stopwatch* stopwatch)
      : gpu_(gpu), script_(script), workspace_(workspace), table_(table), stopwatch_(stopwatch) {}

  // With `gated`, our kernels do nothing once the gate is closed. A library's write only to new
  // memory, and take no indices, so they may run on.
  void Spread(std::span<const Script::Task> tasks, bool gated) const {
    std::array<bool, kStreams> used{};
    for (const Script::Task& task : tasks) used[task.order.stream] = true;
    const auto join = [&] {
      for (int stream = 1; stream < kStreams; ++stream) {
        if (used[stream]) gpu_.Order(gpu_.stream(stream), gpu_.stream(0));
      }
    };
    for (int stream = 1; stream < kStreams; ++stream) {
      if (used[stream]) gpu_.Order(gpu_.stream(0), gpu_.stream(stream));
    }
    try {
      std::vector<CUevent> finished(tasks.size());
      size_t events = 0;
      for (size_t i = 0; i < tasks.size(); ++i) {
        const auto& [stream, waits_for, awaited] = tasks[i].order;
        for (const int32_t earlier : waits_for) {
          LULL_CUDA(cuStreamWaitEvent, gpu_.stream(stream), finished[earlier], 0);
        }
        if (stopwatch_ != nullptr) stopwatch_->Click(stream);
        Send(tasks[i].launches, stream, gated);
        if (stopwatch_ != nullptr) stopwatch_->Click(stream);
        if (awaited)
          LULL_CUDA(cuEventRecord, finished[i] = gpu_.SpareEvent(events++), gpu_.stream(stream));
      }
    } catch (...) {
      join();
      throw;
    }
    join();
  }

  void Send(std::span<const Script::Launch> launches, int stream, bool gated) const {
    for (const Script::Launch& launch : launches) {
      launch.call != nullptr ? Call(launch, stream) : Start(launch, stream, gated);
    }
  }

 private:
  std::byte* AddressOf(Word word) const {
    if (word.kind == Word::kInTable) return table_[word.value];
    return workspace_ + (word.kind == Word::kInArena ? script_.header_bytes() : 0) + word.value;
  }

  void Call(const Script::Launch& launch, int stream) const {
    absl::InlinedVector<void*, 16> operands;
    for (const Word word : launch.words) operands.push_back(AddressOf(word));
    launch.call->enqueue(stream, gpu_.stream(stream), operands);
  }

  // The prelude's IsStopped and AddressAt read these words.
  void Start(const Script::Launch& launch, int stream, bool gated) const {
    const auto header = std::bit_cast<int64_t>(workspace_);
    absl::InlinedVector<int64_t, 64> words = {gated ? header + int64_t{8} * kGateWord : 0,
                                              header + 8 * script_.table_word()};
    for (const Word word : launch.words) {
      words.push_back(word.kind == Word::kNumber    ? word.value
                      : word.kind == Word::kInTable ? ~word.value
                                                    : std::bit_cast<int64_t>(AddressOf(word)));
    }
    size_t bytes = 8 * words.size();
    std::array<void*, 5> extra = {CU_LAUNCH_PARAM_BUFFER_POINTER, words.data(),
                                  CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes, CU_LAUNCH_PARAM_END};
    LULL_CUDA(cuLaunchKernel, launch.function, static_cast<unsigned>(launch.blocks), 1, 1,
              kBlockThreads, 1, 1, 0, gpu_.stream(stream), nullptr, extra.data());
  }

  Gpu& gpu_;
  const Script& script_;
  std::byte* workspace_;
  std::span<std::byte* const> table_;
  Stopwatch* stopwatch_;
};

// Tasks that have shared a launch each get their part of its time.
void ShareOut(std::span<const Script::Task> tasks, std::span<KernelSpan> times) {
  const std::vector<KernelSpan> measured(times.begin(), times.end());
  for (size_t i = 0; i < tasks.size(); ++i) {
    times[i] = measured[i + tasks[i].leader_offset];
    times[i].ms *= tasks[i].share;
  }
}

}  // namespace

void Enqueue(Gpu& gpu, const Script& script, std::byte* workspace,
             std::span<std::byte* const> table, std::span<KernelSpan> times) {
  std::optional<Stopwatch> stopwatch;
  if (!times.empty()) stopwatch.emplace(gpu);
  const Sender sender(gpu, script, workspace, table, stopwatch ? &*stopwatch : nullptr);
  sender.Spread(script.work, /*gated=*/false);
  sender.Spread(script.commit, /*gated=*/true);
  sender.Send(script.reports, 0, /*gated=*/false);
  if (!stopwatch) return;
  stopwatch->Read(times);
  ShareOut(script.work, times);
  ShareOut(script.commit, times.subspan(script.work.size()));
}

}  // namespace lull::kernels::cuda
