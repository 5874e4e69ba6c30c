// Runs a body that body_kernel.h can write as one kernel.
#include <algorithm>
#include <array>
#include <chrono>
#include <memory>
#include <utility>

#include "graph/base/settings.h"
#include "graph/plans/loops/body_kernel.h"
#include "graph/plans/loops/buffers.h"
#include "graph/plans/loops/iterate.h"
#include "graph/program/fusibility.h"
#include "graph/program/value.h"
#include "kernels/backends.h"

namespace lull::graph {
namespace {

using kernels::Buffer;

// A run is cut into launches of about this many elements, between which it can be cancelled.
constexpr int64_t kElementsPerLaunch = int64_t{1} << 26;
constexpr int64_t kMinIterationsPerLaunch = 16, kMaxIterationsPerLaunch = 1 << 20;

// It has no outputs of its own, and writes to the states and stacks among its inputs.
kernels::Timetable TimetableFor(const Program& body) {
  const LoopSignature& signature = *body.loop;
  const int32_t buffers = BufferCount(body);
  const auto arguments = static_cast<int32_t>(body.argument_count + body.constants.size());
  kernels::Timetable table{.arena = buffers,
                           .arena_bytes = int64_t{8} * arguments,
                           .slot_count = buffers + arguments,
                           .constants = body.constants,
                           .scratch_offsets = {0}};
  for (int32_t buffer = 0; buffer < buffers; ++buffer) {
    table.places.push_back({buffer, buffer, 0});
    if (buffer < signature.states || buffer >= std::ssize(body.overwritable))
      table.overwritten_buffers.push_back(buffer);
  }
  table.blank_buffers = table.overwritten_buffers.size();  // They are the loop's own.
  for (int32_t i = 0; i < arguments; ++i)
    table.places.push_back({buffers + i, buffers, int64_t{8} * i});
  return table;
}

using Clock = std::chrono::steady_clock;

void Report(KernelLabel label, int64_t count, Clock::time_point start, const Buffer& output,
            Timeline& timeline) {
  kernels::BackendOf(output.device()).Await(output);
  label.bytes *= count;
  label.flops *= static_cast<double>(count);
  const std::chrono::duration<double, std::milli> time = Clock::now() - start;
  timeline.NoteMemory();
  timeline.kernels.push_back(
      {label, {start, time.count(), std::this_thread::get_id()}, output.device()});
}

}  // namespace

std::optional<KernelLoop> MakeKernelLoop(const Program& body, const Planning& planning) {
  const auto is_elsewhere = [&](DeviceIndex device) { return device != body.output_devices[0]; };
  if (!planning.config.fuse || body.loop->has_test || body.outputs.empty() ||
      body.TypeOf(body.outputs[0]).size() == 0 ||
      std::ranges::any_of(body.output_devices, is_elsewhere) ||
      (HasAlarm(body) && body.output_devices[0] != kHost))
    return std::nullopt;
  std::optional<kernels::IteratedKernel> written = ElementwiseKernel(body);
  if (!written && planning.config.jit) written = UnrolledKernel(body);
  if (!written) return std::nullopt;
  const kernels::Kernel description = *std::move(written);
  const auto& kernel = std::get<kernels::IteratedKernel>(description);
  const int64_t size = kernel.loop.dims[0];
  KernelLoop loop{
      .shape = LoopShape(body),
      .per_launch = std::clamp(kElementsPerLaunch / std::max(size, std::ssize(kernel.loop.code)),
                               kMinIterationsPerLaunch, kMaxIterationsPerLaunch),
      .label = {"loop", body.TypeOf(body.outputs[0]).shape,
                body.instructions[body.outputs[0]].from}};
  for (Id id = 0; id < body.size(); ++id) {
    if (body.RulesAt(id).kind > OpKind::kView)
      loop.label.elements += std::max(size, kernels::Product(DomainOf(body, id)));
  }
  loop.label.flops = static_cast<double>(loop.label.elements);
  for (size_t i = 0; i < kernel.steps.size(); ++i)
    loop.label.bytes +=
        std::min(std::abs(kernel.steps[i]), size) * kernels::SizeOf(kernel.loop.operands[i].dtype);
  if (planning.only_explains) return loop;
  const DeviceIndex device = body.output_devices[0];
  loop.sequence = kernels::BackendOf(device).Bind(
      device, std::array{&description}, {planning.config.jit, planning.config.tf32},
      [&](std::span<const kernels::Demand>, int64_t) { return TimetableFor(body); });
  return loop;
}

RunResult Run(const KernelLoop& loop, const RunRequest& request) {
  std::vector<uint64_t> arguments(request.arguments.begin(), request.arguments.end());
  LoopBuffers buffers(loop.shape, request.inputs, arguments[LoopSignature::kCount],
                      arguments[LoopSignature::kRows]);
  for (int32_t state = 0; state < loop.shape.signature.states; ++state) buffers.Own(state);
  buffers.inputs.insert(buffers.inputs.end(), buffers.stacks.begin(), buffers.stacks.end());
  std::byte* const alarm = loop.reporter ? buffers.inputs.emplace_back(1).data() : nullptr;
  if (alarm != nullptr) *alarm = std::byte{0};

  RunResult result;
  const int64_t count = buffers.count();
  const auto start = request.timeline != nullptr ? Clock::now() : Clock::time_point();
  for (int64_t done = 0; done < count; done += loop.per_launch, ++result.kernels_run) {
    if (cancel_requested) MeetCancelRequest();
    arguments[LoopSignature::kIndex] = buffers.IndexAt(done);
    arguments[LoopSignature::kCount] = std::min(loop.per_launch, count - done);
    loop.sequence->Run({buffers.inputs, arguments});
    if (alarm != nullptr && *alarm != std::byte{0}) return Run(*loop.reporter, request);
  }
  result.outputs = std::move(buffers).Finish(count);
  counters.elements_computed += count * loop.label.elements;
  if (request.timeline != nullptr && count > 0)
    Report(loop.label, count, start, result.outputs[0], *request.timeline);
  return result;
}

}  // namespace lull::graph
