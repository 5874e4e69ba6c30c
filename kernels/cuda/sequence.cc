// One run of a plan on a GPU: its memory, its header, its launches and its report.
#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "kernels/cuda/backend.h"
#include "kernels/cuda/memory.h"
#include "kernels/cuda/replay.h"
#include "kernels/cuda/script.h"

namespace lull::kernels::cuda {
namespace {

class Runner : public std::enable_shared_from_this<Runner> {
 public:
  Runner(Gpu& gpu, const Timetable& timetable, std::span<const Bound> kernels)
      : gpu_(gpu), timetable_(timetable), script_(WriteScript(gpu, timetable, kernels)) {}

  Enqueued Run(std::span<const Buffer> inputs, std::span<const uint64_t> given,
               std::span<double> ms) {
    std::vector<uint64_t> arguments(given.begin(), given.end());
    arguments.insert(arguments.end(), timetable_.constants.begin(), timetable_.constants.end());
    const int64_t upload_bytes = script_.header_bytes() + 8 * std::ssize(arguments);
    const int64_t room_at =
        script_.header_bytes() + DivideRoundingUp(timetable_.arena_bytes, kAlignment) * kAlignment;

    const Gpu::Lock lock(gpu_);
    std::vector<Buffer> fresh;
    fresh.reserve(timetable_.new_output_bytes.size());
    for (const int64_t bytes : timetable_.new_output_bytes) fresh.push_back(Allocate(gpu_, bytes));
    const auto buffer_at = [&](int32_t number) -> const Buffer& {
      return number < timetable_.arena ? inputs[number] : fresh[number - timetable_.arena - 1];
    };
    const std::shared_ptr<std::byte> pinned =
        Pinned(gpu_, upload_bytes + 8 * script_.report_words());
    std::byte* const report = pinned.get() + upload_bytes;

    // The arena has no address until the room for copies is known, and its entries need none.
    const auto table_for = [&](std::byte* arena) {
      std::vector<std::byte*> table;
      table.reserve(script_.table.size());
      for (const Script::Entry& entry : script_.table) {
        const int32_t slot = entry.address.slot;
        std::byte* base = slot == kReportSlot        ? report
                          : slot == timetable_.arena ? arena
                                                     : buffer_at(slot).data();
        table.push_back(base != nullptr ? base + entry.address.OffsetWith(arguments.data())
                                        : nullptr);
      }
      return table;
    };
    std::byte* const workspace = Workspace(gpu_, room_at + replayer_.Observe(table_for(nullptr)));
    std::vector<std::byte*> table = table_for(workspace + script_.header_bytes());

    Mark mark{.kept = {pinned, shared_from_this()},
              .reporting = {reinterpret_cast<uint64_t*>(report), size_t(script_.report_words())}};
    try {
      replayer_.Stage(gpu_, workspace + room_at, table);
      WriteHeader(table, arguments, reinterpret_cast<uint64_t*>(pinned.get()));
      LULL_CUDA(cuMemcpyHtoDAsync, OnDevice(workspace), pinned.get(), upload_bytes, gpu_.lane(0));
      ms.empty() ? replayer_.Run(gpu_, workspace, table)
                 : Enqueue(gpu_, script_, workspace, table, ms);
    } catch (...) {
      gpu_.Place(std::move(mark));  // Some of the work may be in flight.
      throw;
    }
    const std::shared_ptr<const Mark> done = gpu_.Place(std::move(mark));

    for (const Buffer& buffer : fresh) AllocationOf(buffer).written = done;
    for (const int32_t number : timetable_.overwritten_buffers) {
      inputs[number].MarkOverwritten();
      AllocationOf(inputs[number]).written = done;
      AllocationOf(inputs[number]).mirror = -1;
    }
    int word = static_cast<int>(script_.first_mirror_word());
    for (const int32_t number : script_.mirrored_buffers)
      AllocationOf(buffer_at(number)).mirror = word++;

    Enqueued result;
    for (const int32_t number : timetable_.output_buffers)
      result.outputs.push_back(buffer_at(number));
    if (!script_.checks.empty()) {
      result.failed_checks = [self = shared_from_this(), done] {
        return self->FailedChecks(*done);
      };
    }
    return result;
  }

 private:
  // The report follows the arguments.
  void WriteHeader(std::span<std::byte* const> table, std::span<const uint64_t> arguments,
                   uint64_t* words) const {
    words[kGateWord] = 0;
    std::fill_n(words + kFirstCheckWord, script_.checks.size(), ~uint64_t{0});
    std::ranges::transform(table, words + script_.table_word(), OnDevice);
    uint64_t* const report = std::ranges::copy(arguments, words + script_.header_bytes() / 8).out;
    std::fill_n(report, script_.report_words(), 0);
  }

  std::vector<CheckFailure> FailedChecks(const Mark& done) const {
    gpu_.Wait(done);
    std::vector<CheckFailure> failed;
    for (size_t i = 0; i < script_.checks.size(); ++i) {
      const uint64_t* report = &done.report[kCheckReportWords * i];
      if (report[0] != 0) failed.push_back({script_.checks[i], static_cast<int64_t>(report[1])});
    }
    return failed;
  }

  Gpu& gpu_;
  const Timetable timetable_;
  const Script script_;
  Replayer replayer_{script_};
};

}  // namespace

Sequence MakeSequence(int gpu, const Timetable& timetable, std::span<const Bound> kernels) {
  return std::bind_front(&Runner::Run, std::make_shared<Runner>(Gpu::Get(gpu), timetable, kernels));
}

}  // namespace lull::kernels::cuda
