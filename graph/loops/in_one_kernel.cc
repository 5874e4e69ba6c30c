// In an elementwise body no element depends on another, so each can go through all the iterations
// by itself.
#include <algorithm>
#include <array>
#include <chrono>
#include <functional>
#include <memory>
#include <utility>

#include "graph/loops/buffers.h"
#include "graph/loops/iterate.h"
#include "graph/settings.h"
#include "graph/value.h"
#include "kernels/cpu/backend.h"
#include "kernels/cuda/backend.h"
#include "kernels/loop.h"
#include "kernels/vector_math.h"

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
      : body_(body), form_(*body.loop), domain_(body.TypeOf(body.outputs[0]).shape) {}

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
      const int32_t slot = i < form_.states ? i : inputs() + i - form_.states;
      Store(registers[body_.outputs[i]], type.dtype,
            OperandFor(slot, type, /*moves=*/i >= form_.states));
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
      if (input < form_.states && type.shape != domain_) return std::nullopt;
      const bool is_item = input >= form_.states && input < form_.states + form_.items;
      return Load(code, type.dtype, OperandFor(input, type, is_item));
    }
    if (instruction.op == Op::kFill) {
      if (instruction.argument == LoopForm::kIndex) return std::nullopt;
      if (const auto bits = body_.ConstantOf(id);
          bits && type.dtype == kernels::LaneOf(type.dtype)) {
        return Append(
            code, {.opcode = kernels::Opcode::kConstant, .lane = type.dtype, .immediate = *bits});
      }
      return Load(code, type.dtype,
                  OperandFor(inputs() + form_.stacks + instruction.argument, {{}, type.dtype},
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
    if (moves) address.terms = {{LoopForm::kIndex, type.bytes()}};
    kernel_.steps.push_back(moves ? (form_.reverse ? -type.size() : type.size()) : 0);
    operands.push_back({address, type.dtype,
                        BroadcastStrides(StridesIn(type.shape, kRowMajor), type.shape, domain_)});
    return static_cast<int>(operands.size() - 1);
  }

  Program body_;
  const LoopForm form_;
  const Shape domain_;
  kernels::IteratedKernel kernel_{.count_argument = LoopForm::kCount};
};

// It has no outputs of its own, and writes to the states and stacks among its inputs.
kernels::Timetable TimetableFor(const Program& body) {
  const LoopForm& form = *body.loop;
  const int32_t buffers = static_cast<int32_t>(body.overwritable.size()) + form.stacks;
  const auto arguments = static_cast<int32_t>(body.argument_count + body.constants.size());
  kernels::Timetable table{.arena = buffers,
                           .arena_bytes = int64_t{8} * arguments,
                           .slot_count = buffers + arguments,
                           .constants = body.constants,
                           .scratch_offsets = {0}};
  for (int32_t buffer = 0; buffer < buffers; ++buffer) {
    table.places.push_back({buffer, buffer, 0});
    if (buffer < form.states || buffer >= buffers - form.stacks)
      table.overwritten_buffers.push_back(buffer);
  }
  for (int32_t i = 0; i < arguments; ++i)
    table.places.push_back({buffers + i, buffers, int64_t{8} * i});
  return table;
}

using Launch = std::function<void(std::span<const Buffer>, std::span<const uint64_t> arguments)>;

Launch LaunchOn(DeviceIndex device, const kernels::Kernel& kernel, kernels::Timetable table,
                const Config& config) {
  if (device != kHost) {
    namespace cuda = kernels::cuda;
    return [sequence = cuda::MakeSequence(device, table,
                                          cuda::Bind(device, std::array{&kernel}, config.tf32))](
               std::span<const Buffer> buffers, std::span<const uint64_t> arguments) {
      sequence(buffers, arguments, nullptr, {});
    };
  }
  return [executable = kernels::cpu::Bind(kernel, config.jit), table = std::move(table)](
             std::span<const Buffer> buffers, std::span<const uint64_t> given) {
    std::vector<uint64_t> arguments(given.begin(), given.end());
    arguments.insert(arguments.end(), table.constants.begin(), table.constants.end());
    std::vector<std::byte*> slots;
    slots.reserve(table.slot_count);
    for (const Buffer& buffer : buffers) slots.push_back(buffer.data());
    for (uint64_t& argument : arguments) slots.push_back(reinterpret_cast<std::byte*>(&argument));
    executable.run({slots.data(), arguments.data()}, nullptr);
  };
}

class KernelLoop {
 public:
  KernelLoop(const Program& body, const Config& config) : shape_(body) {
    const kernels::IteratedKernel kernel = *KernelWriter(body).Write();
    const int64_t size = kernel.loop.dims[0];
    per_launch_ =
        std::clamp(kElementsPerLaunch / size, kMinIterationsPerLaunch, kMaxIterationsPerLaunch);
    label_ = {"loop", body.TypeOf(body.outputs[0]).shape, body.instructions[body.outputs[0]].from};
    for (Id id = 0; id < body.size(); ++id) {
      if (body.RulesAt(id).kind == OpKind::kElementwise) label_.elements += size;
    }
    label_.flops = static_cast<double>(label_.elements);
    for (size_t i = 0; i < kernel.steps.size(); ++i) {
      label_.bytes += std::abs(kernel.steps[i]) * kernels::SizeOf(kernel.loop.operands[i].dtype);
    }
    launch_ = LaunchOn(body.output_devices[0], kernel, TimetableFor(body), config);
  }

  RunResult Run(const RunRequest& request) const {
    std::vector<uint64_t> arguments(request.arguments.begin(), request.arguments.end());
    LoopBuffers buffers(shape_, request.inputs, arguments[LoopForm::kCount],
                        arguments[LoopForm::kRows]);
    for (Buffer& state : std::span(buffers.inputs).first(shape_.form.states)) state = Clone(state);
    buffers.inputs.insert(buffers.inputs.end(), buffers.stacks.begin(), buffers.stacks.end());
    RunResult result;
    const auto start = request.timeline != nullptr ? Clock::now() : Clock::time_point();
    for (int64_t done = 0; done < buffers.count(); done += per_launch_, ++result.kernels_run) {
      if (cancel_requested) MeetCancelRequest();
      arguments[LoopForm::kIndex] = buffers.IndexAt(done);
      arguments[LoopForm::kCount] = std::min(per_launch_, buffers.count() - done);
      launch_(buffers.inputs, arguments);
    }
    const int64_t count = buffers.count();
    result.outputs = std::move(buffers).Finish(count);
    counters.elements_computed += count * label_.elements;
    if (request.timeline != nullptr && count > 0)
      Report(*request.timeline, start, count, result.outputs[0]);
    return result;
  }

 private:
  using Clock = std::chrono::steady_clock;

  void Report(Timeline& timeline, Clock::time_point start, int64_t count,
              const Buffer& output) const {
    const DeviceIndex device = shape_.output_devices[0];
    if (device != kHost) kernels::cuda::Await(output);
    KernelLabel label = label_;
    label.bytes *= count;
    label.flops *= static_cast<double>(count);
    const std::chrono::duration<double, std::milli> time = Clock::now() - start;
    timeline.NoteMemory();
    timeline.kernels.push_back({label, start, time.count(), std::this_thread::get_id(), device});
  }

  const LoopShape shape_;
  int64_t per_launch_;
  KernelLabel label_;  // For one iteration.
  Launch launch_;
};

}  // namespace

bool IsOneKernel(const Program& body, const Config& config) {
  return config.fuse && !body.loop->has_test && !body.outputs.empty() &&
         body.size() <= kMaxInstructions && body.TypeOf(body.outputs[0]).size() > 0 &&
         KernelWriter(body).Write();
}

Plan IterateInOneKernel(const Program& body, const Config& config) {
  return std::bind_front(&KernelLoop::Run, std::make_shared<const KernelLoop>(body, config));
}

}  // namespace lull::graph
