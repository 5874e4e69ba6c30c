// One run of a plan on a GPU: its memory, its header, its launches and its report.
#include "kernels/cuda/run/sequence.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <mutex>
#include <utility>

#include "kernels/cuda/device/memory.h"
#include "kernels/cuda/run/replay.h"
#include "kernels/cuda/run/script.h"
#include "kernels/memory/bounded_cache.h"
#include "lull/errors.h"

namespace lull::kernels::cuda {
namespace {

// In pinned memory: the gate as a run left it.
using FinalGate = std::shared_ptr<const uint64_t>;

class RunChecks final : public PendingChecks {
 public:
  RunChecks(Gpu& gpu, std::shared_ptr<const Mark> done, std::vector<int32_t> checks, FinalGate own,
            FinalGate earlier)
      : gpu_(gpu),
        done_(std::move(done)),
        checks_(std::move(checks)),
        gate_(std::move(own)),
        earlier_gate_(std::move(earlier)) {}

  const FinalGate& gate() const { return gate_; }
  DeviceIndex gpu() const override { return static_cast<DeviceIndex>(gpu_.index()); }
  bool ready() const override { return gpu_.HasPassed(*done_); }

  Answer Wait() const override {
    gpu_.Wait(*done_);
    Answer answer{.skipped = earlier_gate_ != nullptr && *earlier_gate_ != 0};
    for (size_t i = 0; i < checks_.size(); ++i) {
      const uint64_t* report = &done_->report[kCheckReportWords * i];
      if (report[0] != 0)
        answer.failed_checks.push_back({checks_[i], static_cast<int64_t>(report[1])});
    }
    return answer;
  }

 private:
  Gpu& gpu_;
  std::shared_ptr<const Mark> done_;
  std::vector<int32_t> checks_;
  FinalGate gate_, earlier_gate_;
};

class Runner : public std::enable_shared_from_this<Runner> {
 public:
  Runner(Gpu& gpu, const Timetable& timetable, std::span<const Bound> kernels)
      : gpu_(gpu), timetable_(timetable), script_(WriteScript(gpu, timetable, kernels)) {}

  Launched Run(std::span<const Buffer> inputs, std::span<const uint64_t> given,
               const PendingChecks* after, std::span<KernelSpan> times) {
    std::vector<uint64_t> arguments(given.begin(), given.end());
    arguments.insert(arguments.end(), timetable_.constants.begin(), timetable_.constants.end());
    const int64_t upload_bytes = script_.header_bytes() + 8 * std::ssize(arguments);
    const int64_t room_at = script_.header_bytes() + RoundUp(timetable_.arena_bytes, kAlignment);

    const Gpu::Lock lock(gpu_);
    std::vector<Buffer> fresh;
    fresh.reserve(timetable_.new_output_bytes.size());
    for (const int64_t bytes : timetable_.new_output_bytes) fresh.push_back(Allocate(gpu_, bytes));
    const auto buffer_at = [&](int32_t number) -> const Buffer& {
      return number < timetable_.arena ? inputs[number] : fresh[number - timetable_.arena - 1];
    };
    const std::shared_ptr<std::byte> pinned =
        Pinned(gpu_, upload_bytes + 8 * (script_.report_words() + 1));
    std::byte* const report = pinned.get() + upload_bytes;
    uint64_t* const final_gate = reinterpret_cast<uint64_t*>(report) + script_.report_words();
    const FinalGate earlier =
        after != nullptr ? static_cast<const RunChecks*>(after)->gate() : nullptr;
    const bool may_stop = earlier != nullptr || !script_.checks.empty();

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

    Mark mark{.kept = {pinned, earlier, shared_from_this()},
              .reporting = {reinterpret_cast<uint64_t*>(report), size_t(script_.report_words())}};
    std::shared_ptr<const Mark> done;
    try {
      replayer_.Stage(gpu_, workspace + room_at, table);
      WriteHeader(table, arguments, reinterpret_cast<uint64_t*>(pinned.get()));
      LULL_CUDA(cuMemcpyHtoDAsync, OnDevice(workspace), pinned.get(), upload_bytes, gpu_.stream(0));
      const CUdeviceptr gate = OnDevice(workspace) + uint64_t{8} * kGateWord;
      if (earlier != nullptr) LULL_CUDA(cuMemcpyHtoDAsync, gate, earlier.get(), 8, gpu_.stream(0));
      times.empty() ? replayer_.Run(gpu_, workspace, table)
                    : Enqueue(gpu_, script_, workspace, table, times);
      if (may_stop) LULL_CUDA(cuMemcpyDtoHAsync, final_gate, gate, 8, gpu_.stream(0));
      done = gpu_.Place(mark);
    } catch (const MemoryError& error) {
      PlaceAfterFailure(std::move(mark));
      // A MemoryError promises that the inputs are whole, and invites another try.
      if (timetable_.overwritten_buffers.size() == timetable_.blank_buffers) throw;
      throw DeviceError(error.what());
    } catch (...) {
      PlaceAfterFailure(std::move(mark));
      throw;
    }

    for (const Buffer& buffer : fresh) AllocationOf(buffer).written = done;
    for (const int32_t number : timetable_.overwritten_buffers) {
      inputs[number].MarkOverwritten();
      AllocationOf(inputs[number]).written = done;
      AllocationOf(inputs[number]).mirror = -1;
    }
    int word = static_cast<int>(script_.first_mirror_word());
    for (const int32_t number : script_.mirrored_buffers)
      AllocationOf(buffer_at(number)).mirror = word++;

    Launched result;
    for (const int32_t number : timetable_.output_buffers)
      result.outputs.push_back(buffer_at(number));
    if (may_stop) {
      result.pending_checks = std::make_shared<RunChecks>(gpu_, done, script_.checks,
                                                          FinalGate(pinned, final_gate), earlier);
    }
    return result;
  }

 private:
  // Some of the work may be in flight.
  void PlaceAfterFailure(Mark mark) try {
    gpu_.Place(std::move(mark));
  } catch (const Error& error) {
    throw DeviceError(error.what());
  }

  // The report follows the arguments.
  void WriteHeader(std::span<std::byte* const> table, std::span<const uint64_t> arguments,
                   uint64_t* words) const {
    words[kGateWord] = 0;
    std::fill_n(words + kFirstCheckWord, script_.checks.size(), ~uint64_t{0});
    std::ranges::transform(table, words + script_.table_word(), OnDevice);
    uint64_t* const report = std::ranges::copy(arguments, words + script_.header_bytes() / 8).out;
    std::fill_n(report, script_.report_words(), 0);
  }

  Gpu& gpu_;
  const Timetable timetable_;
  const Script script_;
  Replayer replayer_{script_};
};

// With the given buffers as further inputs.
Timetable WithGiven(Timetable table, std::span<const GivenSlot> given) {
  const int32_t first = table.arena;
  const auto shift = [&](int32_t& buffer) {
    if (buffer >= first) buffer += static_cast<int32_t>(given.size());
  };
  shift(table.arena);
  std::ranges::for_each(table.output_buffers, shift);
  for (Timetable::Place& place : table.places) shift(place.buffer);
  for (int32_t buffer = first; const auto& [write, unused, is_new] : given) {
    *std::ranges::lower_bound(table.places, write.slot, {}, &Timetable::Place::slot) = {write.slot,
                                                                                        buffer, 0};
    if (is_new) {
      table.overwritten_buffers.push_back(buffer);
      ++table.blank_buffers;
    }
    if (write.output >= 0) {
      const int32_t replaced = table.output_buffers[write.output];
      table.new_output_bytes[replaced - table.arena - 1] = 0;
      std::ranges::replace(table.output_buffers, replaced, buffer);
    }
    ++buffer;
  }
  return table;
}

class GpuSequence final : public Sequence {
 public:
  GpuSequence(Gpu& gpu, Timetable timetable, std::vector<Bound> kernels)
      : gpu_(gpu),
        timetable_(std::move(timetable)),
        kernels_(std::move(kernels)),
        whole_(std::make_shared<Runner>(gpu, timetable_, kernels_)) {}

  Launched Run(const Launch& launch) override {
    if (launch.cancel != nullptr && *launch.cancel) return {.is_cancelled = true};
    if (launch.given.empty() && launch.skipped.empty())
      return whole_->Run(launch.inputs, launch.arguments, launch.after, launch.spans);
    std::vector<Buffer> inputs(launch.inputs.begin(), launch.inputs.end());
    for (const GivenSlot& given : launch.given) inputs.push_back(given.buffer);
    return VariantFor(launch)->Run(inputs, launch.arguments, launch.after, launch.spans);
  }

 private:
  // Each keeps CUDA graphs of its own.
  static constexpr size_t kMaxVariants = 8;

  // The kernels that are skipped, and the slots that are given, with whether each is new.
  using Variant = std::pair<std::vector<bool>, std::vector<std::pair<int32_t, bool>>>;

  std::shared_ptr<Runner> VariantFor(const Launch& launch) {
    Variant variant{launch.skipped, {}};
    for (const GivenSlot& given : launch.given)
      variant.second.emplace_back(given.write.slot, given.is_new);
    const std::lock_guard lock(mutex_);
    return variants_.Get(variant, [&] {
      std::vector<Bound> kernels = kernels_;
      for (size_t i = 0; i < launch.skipped.size(); ++i) {
        if (launch.skipped[i]) kernels[i] = {};
      }
      return std::make_shared<Runner>(gpu_, WithGiven(timetable_, launch.given), kernels);
    });
  }

  Gpu& gpu_;
  const Timetable timetable_;
  const std::vector<Bound> kernels_;
  const std::shared_ptr<Runner> whole_;
  std::mutex mutex_;
  BoundedCache<Variant, std::shared_ptr<Runner>> variants_{kMaxVariants};
};

}  // namespace

std::unique_ptr<Sequence> MakeSequence(Gpu& gpu, Timetable timetable, std::vector<Bound> kernels) {
  return std::make_unique<GpuSequence>(gpu, std::move(timetable), std::move(kernels));
}

}  // namespace lull::kernels::cuda
