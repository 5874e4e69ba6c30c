// In an elementwise body no element depends on another, so each can go through all the iterations
// by itself.
#include <algorithm>
#include <array>
#include <chrono>
#include <memory>
#include <utility>

#include "graph/base/settings.h"
#include "graph/plans/loops/buffers.h"
#include "graph/plans/loops/iterate.h"
#include "graph/program/value.h"
#include "kernels/backends.h"
#include "kernels/ir/loop_nest.h"
#include "kernels/ir/vector_math.h"

namespace lull::graph {
namespace {

using kernels::Buffer;
using kernels::Vector;

// Bounds the code, as fusion does.
constexpr Id kMaxInstructions = 256;
// A run is cut into launches of about this many elements, between which it can be cancelled.
constexpr int64_t kElementsPerLaunch = int64_t{1} << 26;
constexpr int64_t kMinIterationsPerLaunch = 16, kMaxIterationsPerLaunch = 1 << 20;

// A slot is the number of an input, or follows those for a stack, or those for an argument.
class KernelWriter {
 public:
  explicit KernelWriter(const Program& body)
      : body_(body), signature_(*body.loop), domain_(body.TypeOf(body.outputs[0]).shape) {}

  std::optional<kernels::IteratedKernel> Write() && {
    kernel_.loop = {.dims = kernels::ToDims(domain_), .may_stream = false};
    std::vector<Vector> registers;
    for (Id id = 0; id < body_.size(); ++id) {
      const std::optional<Vector> value = Compute(id, registers);
      if (!value) return std::nullopt;
      registers.push_back(*value);
    }
    // Last, since a state is updated in place.
    for (int32_t i = 0; i < std::ssize(body_.outputs); ++i) {
      const Type& type = body_.TypeOf(body_.outputs[i]);
      if (type.shape != domain_ || body_.output_devices[i] != body_.output_devices[0])
        return std::nullopt;
      const int32_t slot = i < signature_.states ? i : inputs() + i - signature_.states;
      Store(registers[body_.outputs[i]], type.dtype,
            OperandFor(slot, type, /*moves=*/i >= signature_.states));
    }
    Coalesce(kernel_.loop);
    if (kernel_.loop.dims.size() > 1) return std::nullopt;
    return std::move(kernel_);
  }

 private:
  int32_t inputs() const { return static_cast<int32_t>(body_.overwritable.size()); }

  std::optional<Vector> Compute(Id id, std::span<const Vector> registers) {
    const Instruction instruction = body_.instructions[id];
    const Type type = body_.TypeOf(id);
    if (Broadcast(type.shape, domain_) != domain_) return std::nullopt;
    kernels::VectorCode& code = kernel_.loop.code;
    if (const int32_t input = instruction.input; input != kNone) {
      if (input < signature_.states && type.shape != domain_) return std::nullopt;
      const bool is_item =
          input >= signature_.states && input < signature_.states + signature_.items;
      return Load(code, type.dtype, OperandFor(input, type, is_item));
    }
    if (instruction.op == Op::kFill) {
      if (instruction.argument == LoopSignature::kIndex) return std::nullopt;
      if (const auto bits = body_.ConstantOf(id);
          bits && type.dtype == kernels::LaneOf(type.dtype)) {
        return Append(
            code, {.opcode = kernels::Opcode::kConstant, .lane = type.dtype, .immediate = *bits});
      }
      return Load(code, type.dtype,
                  OperandFor(inputs() + signature_.stacks + instruction.argument, {{}, type.dtype},
                             /*moves=*/false));
    }
    absl::InlinedVector<Vector, 3> operands;
    for (const Id operand : body_.OperandsOf(id)) operands.push_back(registers[operand]);
    if (instruction.op == Op::kBroadcast || (instruction.op == Op::kReshape && type.size() == 1))
      return operands[0];
    const OpRules& rules = RulesOf(instruction.op);
    if (rules.kind != OpKind::kElementwise) return std::nullopt;
    return RoundTo(rules.lower(operands, Value(body_, id)), type.dtype);
  }

  int OperandFor(int32_t slot, const Type& type, bool moves) {
    std::vector<kernels::View>& operands = kernel_.loop.operands;
    const auto found = std::ranges::find_if(operands, [&](const kernels::View& operand) {
      return operand.address.slot == slot && operand.dtype == type.dtype;
    });
    if (found != operands.end()) return static_cast<int>(found - operands.begin());
    kernels::Address address{slot};
    if (moves) address.terms = {{LoopSignature::kIndex, type.bytes()}};
    kernel_.steps.push_back(moves ? (signature_.reverse ? -type.size() : type.size()) : 0);
    operands.push_back({address, type.dtype,
                        BroadcastStrides(StridesIn(type.shape, kRowMajor), type.shape, domain_)});
    return static_cast<int>(operands.size() - 1);
  }

  Program body_;
  const LoopSignature signature_;
  const Shape domain_;
  kernels::IteratedKernel kernel_{.count_argument = LoopSignature::kCount};
};

// It has no outputs of its own, and writes to the states and stacks among its inputs.
kernels::Timetable TimetableFor(const Program& body) {
  const LoopSignature& signature = *body.loop;
  const int32_t buffers = static_cast<int32_t>(body.overwritable.size()) + signature.stacks;
  const auto arguments = static_cast<int32_t>(body.argument_count + body.constants.size());
  kernels::Timetable table{.arena = buffers,
                           .arena_bytes = int64_t{8} * arguments,
                           .slot_count = buffers + arguments,
                           .constants = body.constants,
                           .scratch_offsets = {0}};
  for (int32_t buffer = 0; buffer < buffers; ++buffer) {
    table.places.push_back({buffer, buffer, 0});
    if (buffer < signature.states || buffer >= buffers - signature.stacks)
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

bool IsOneKernel(const Program& body, const Config& config) {
  return config.fuse && !body.loop->has_test && !body.outputs.empty() &&
         body.size() <= kMaxInstructions && body.TypeOf(body.outputs[0]).size() > 0 &&
         KernelWriter(body).Write();
}

KernelLoop MakeKernelLoop(const Program& body, const Planning& planning) {
  const kernels::Kernel description = *KernelWriter(body).Write();
  const auto& kernel = std::get<kernels::IteratedKernel>(description);
  const int64_t size = kernel.loop.dims[0];
  KernelLoop loop{.shape = LoopShape(body),
                  .per_launch = std::clamp(kElementsPerLaunch / size, kMinIterationsPerLaunch,
                                           kMaxIterationsPerLaunch),
                  .label = {"loop", body.TypeOf(body.outputs[0]).shape,
                            body.instructions[body.outputs[0]].from}};
  for (Id id = 0; id < body.size(); ++id) {
    if (body.RulesAt(id).kind == OpKind::kElementwise) loop.label.elements += size;
  }
  loop.label.flops = static_cast<double>(loop.label.elements);
  for (size_t i = 0; i < kernel.steps.size(); ++i)
    loop.label.bytes += std::abs(kernel.steps[i]) * kernels::SizeOf(kernel.loop.operands[i].dtype);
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
  for (Buffer& state : std::span(buffers.inputs).first(loop.shape.signature.states))
    state = Clone(state);
  buffers.inputs.insert(buffers.inputs.end(), buffers.stacks.begin(), buffers.stacks.end());

  RunResult result;
  const int64_t count = buffers.count();
  const auto start = request.timeline != nullptr ? Clock::now() : Clock::time_point();
  for (int64_t done = 0; done < count; done += loop.per_launch, ++result.kernels_run) {
    if (cancel_requested) MeetCancelRequest();
    arguments[LoopSignature::kIndex] = buffers.IndexAt(done);
    arguments[LoopSignature::kCount] = std::min(loop.per_launch, count - done);
    loop.sequence->Run({buffers.inputs, arguments});
  }
  result.outputs = std::move(buffers).Finish(count);
  counters.elements_computed += count * loop.label.elements;
  if (request.timeline != nullptr && count > 0)
    Report(loop.label, count, start, result.outputs[0], *request.timeline);
  return result;
}

}  // namespace lull::graph
