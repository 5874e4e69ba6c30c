#include "kernels/cpu/sequence.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <mutex>
#include <utility>

#include "absl/container/fixed_array.h"
#include "absl/strings/str_cat.h"
#include "kernels/cpu/bind.h"
#include "kernels/memory/reserve.h"
#include "lull/errors.h"

namespace lull::kernels::cpu {
namespace {

// A few cache lines of operands, from another core.
constexpr double kHandoverNs = 300;

// The arena, and the new outputs.
absl::InlinedVector<Buffer, 4> FreshBuffers(const Timetable& table,
                                            std::span<const GivenSlot> given) {
  absl::InlinedVector<Buffer, 4> fresh(1 + table.new_output_bytes.size());
  for (const auto& [write, buffer, is_new] : given) {
    if (write.output >= 0) fresh[table.output_buffers[write.output] - table.arena] = buffer;
  }
  for (size_t i = 0; i < fresh.size(); ++i) {
    if (!fresh[i]) fresh[i] = Buffer(i == 0 ? table.arena_bytes : table.new_output_bytes[i - 1]);
  }
  return fresh;
}

}  // namespace

HostSequence::HostSequence(std::span<const Kernel* const> descriptions, bool jit,
                           MakeTimetable place) {
  std::vector<Demand> demands;
  std::vector<double> costs;
  kernels.reserve(descriptions.size());
  for (const Kernel* description : descriptions) {
    const Executable& kernel = kernels.emplace_back(Bind(*description, jit));
    demands.push_back({kernel.cost_ns, kernel.scratch_bytes});
    costs.push_back(kernel.cost_ns);
  }
  constexpr int64_t kCacheLine = 64;
  table = place(demands, kCacheLine);
  for (const auto [kernel, slot] : table.optional) costs[kernel] = 0;
  work = {std::span(costs).first(table.first_commit), std::exchange(table.work_edges, {})};
  commit = {std::span(costs).subspan(table.first_commit), std::exchange(table.commit_edges, {})};
}

const uint64_t* HostSequence::WriteArguments(std::span<const uint64_t> arguments,
                                             std::byte* arena) const {
  auto* block = reinterpret_cast<uint64_t*>(arena);
  std::ranges::copy(table.constants, std::ranges::copy(arguments, block).out);
  return block;
}

Launched HostSequence::Run(const Launch& launch) {
  const std::span<const Buffer> inputs = launch.inputs;
  const auto fresh = FreshBuffers(table, launch.given);
  const auto buffer_at = [&](size_t index) -> const Buffer& {
    return index < inputs.size() ? inputs[index] : fresh[index - inputs.size()];
  };
  Launched result;
  result.outputs.reserve(table.output_buffers.size());
  for (const int32_t buffer : table.output_buffers) result.outputs.push_back(buffer_at(buffer));

  absl::FixedArray<std::byte*, 512> slots(table.slot_count);
  for (const auto [slot, buffer, offset] : table.places)
    slots[slot] = buffer_at(buffer).data() + offset;
  for (const auto [kernel, slot] : table.optional) slots[slot] = nullptr;
  for (const GivenSlot& given : launch.given) slots[given.write.slot] = given.buffer.data();

  std::byte* const arena = fresh[0].data();
  std::mutex mutex;
  std::atomic<bool> has_reported = false;
  const auto report = [&](CheckFailure failure) {
    const std::lock_guard lock(mutex);
    result.answer.failed_checks.push_back(failure);
    has_reported = true;
  };
  const Frame frame{slots.data(), WriteArguments(launch.arguments, arena), std::cref(report),
                    &has_reported};
  const bool skips = !launch.skipped.empty(), times = !launch.spans.empty();
  const auto run = [&](int32_t task) {
    if (skips && launch.skipped[task]) return;
    std::byte* scratch = arena + table.scratch_offsets[task];
    if (!times) return kernels[task].run(frame, scratch);
    const auto start = std::chrono::steady_clock::now();
    kernels[task].run(frame, scratch);
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    launch.spans[task] = {start, time.count(), std::this_thread::get_id()};
  };
  // A request is met even by a run that is all commit, such as one in-place update.
  if ((launch.cancel != nullptr && *launch.cancel) ||
      !work.Run(std::cref(run), {.cancel = launch.cancel, .handover_ns = kHandoverNs}))
    return {.is_cancelled = true};
  if (!result.answer.clean()) return {.answer = std::move(result.answer)};
  RequireReserve();
  if (commit.size() == 0 && table.overwritten_buffers.empty()) return result;
  for (const int32_t buffer : table.overwritten_buffers) inputs[buffer].MarkOverwritten();
  try {
    commit.Run([&](int32_t task) { run(table.first_commit + task); }, {.handover_ns = kHandoverNs});
  } catch (const std::exception& error) {
    // A MemoryError would invite another try, which would write twice.
    if (table.overwritten_buffers.size() == table.blank_buffers) throw;
    throw DeviceError(absl::StrCat(
        "an update has stopped part-way, so its variables must be restored: ", error.what()));
  }
  return result;
}

}  // namespace lull::kernels::cpu
