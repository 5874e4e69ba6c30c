// Sends a script's launches to the streams, for the GPU to run or for a graph to record.
#include <array>
#include <bit>
#include <memory>

#include "kernels/cuda/script.h"

namespace lull::kernels::cuda {
namespace {

using Word = Script::Word;

class Sender {
 public:
  Sender(Gpu& gpu, const Script& script, std::byte* workspace, std::span<std::byte* const> table)
      : gpu_(gpu), script_(script), workspace_(workspace), table_(table) {}

  // With `gated`, our kernels do nothing once the gate is closed. A library's write only to new
  // memory, and take no indices, so they may run on.
  void Spread(std::span<const Script::Task> tasks, bool gated) const {
    std::array<bool, kLanes> used{};
    for (const Script::Task& task : tasks) used[task.order.stream] = true;
    const auto join = [&] {
      for (int lane = 1; lane < kLanes; ++lane) {
        if (used[lane]) gpu_.Order(gpu_.lane(lane), gpu_.lane(0));
      }
    };
    for (int lane = 1; lane < kLanes; ++lane) {
      if (used[lane]) gpu_.Order(gpu_.lane(0), gpu_.lane(lane));
    }
    try {
      std::vector<CUevent> finished(tasks.size());
      size_t events = 0;
      for (size_t i = 0; i < tasks.size(); ++i) {
        const auto& [lane, waits_for, awaited] = tasks[i].order;
        for (const int32_t earlier : waits_for) {
          LULL_CUDA(cuStreamWaitEvent, gpu_.lane(lane), finished[earlier], 0);
        }
        Send(tasks[i].launches, lane, gated);
        if (awaited)
          LULL_CUDA(cuEventRecord, finished[i] = gpu_.SpareEvent(events++), gpu_.lane(lane));
      }
    } catch (...) {
      join();
      throw;
    }
    join();
  }

  void Time(std::span<const Script::Task> tasks, bool gated, std::span<double> ms) const {
    std::vector<std::shared_ptr<CUevent_st>> events;
    for (size_t i = 0; i <= tasks.size(); ++i) {
      CUevent event = nullptr;
      LULL_CUDA(cuEventCreate, &event, CU_EVENT_DEFAULT);
      events.emplace_back(event, Driver().cuEventDestroy);
      LULL_CUDA(cuEventRecord, event, gpu_.lane(0));
      if (i < tasks.size()) Send(tasks[i].launches, 0, gated);
    }
    Synchronize(events.back().get());
    for (size_t i = 0; i < tasks.size(); ++i) {
      float elapsed = 0;
      LULL_CUDA(cuEventElapsedTime, &elapsed, events[i].get(), events[i + 1].get());
      ms[i] = elapsed;
    }
  }

  void Send(std::span<const Script::Launch> launches, int lane, bool gated) const {
    for (const Script::Launch& launch : launches) {
      launch.call != nullptr ? Call(launch, lane) : Start(launch, lane, gated);
    }
  }

 private:
  std::byte* AddressOf(Word word) const {
    if (word.kind == Word::kInTable) return table_[word.value];
    return workspace_ + (word.kind == Word::kInArena ? script_.header_bytes() : 0) + word.value;
  }

  void Call(const Script::Launch& launch, int lane) const {
    absl::InlinedVector<void*, 16> operands;
    for (const Word word : launch.words) operands.push_back(AddressOf(word));
    launch.call->enqueue(lane, gpu_.lane(lane), operands);
  }

  // The prelude's IsStopped and AddressAt read these words.
  void Start(const Script::Launch& launch, int lane, bool gated) const {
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
              kBlockThreads, 1, 1, 0, gpu_.lane(lane), nullptr, extra.data());
  }

  Gpu& gpu_;
  const Script& script_;
  std::byte* workspace_;
  std::span<std::byte* const> table_;
};

}  // namespace

void Enqueue(Gpu& gpu, const Script& script, std::byte* workspace,
             std::span<std::byte* const> table, std::span<double> ms) {
  const Sender sender(gpu, script, workspace, table);
  if (ms.empty()) {
    sender.Spread(script.work, /*gated=*/false);
    sender.Spread(script.commit, /*gated=*/true);
  } else {
    sender.Time(script.work, /*gated=*/false, ms.first(script.work.size()));
    sender.Time(script.commit, /*gated=*/true, ms.subspan(script.work.size()));
  }
  sender.Send(script.reports, 0, /*gated=*/false);
}

}  // namespace lull::kernels::cuda
