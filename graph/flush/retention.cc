#include "graph/flush/retention.h"

#include <algorithm>
#include <vector>

#include "graph/program/derivative.h"
#include "graph/program/footprint.h"

namespace lull::graph {
namespace {

// Marks what can be reached from outside the flush, directly or as history.
void ChooseWanted(Capture& capture) {
  const Program& program = capture.program;
  for (Id id = program.size() - 1; id >= 0; --id) {
    const Captured& captured = capture.nodes[id];
    Retention& kept = capture.retention[id];
    kept.reachable |= captured.outside != 0;
    if (!kept.reachable) continue;
    // A fill that only nodes use costs nothing to repeat, and other storage has its parts.
    const Op op = program.instructions[id].op;
    kept.wanted = !captured.abstract &&
                  (op == Op::kFill ? captured.outside >= kHandle
                                   : HasValue(op) && !HasParts(op) &&
                                         (captured.outside != 0 || captured.worth_keeping));
    if (!captured.has_history) continue;
    for (const Id operand : program.OperandsOf(id)) capture.retention[operand].reachable = true;
  }
}

// Whether it is a large reduction of a few terms each, which costs what elementwise ops do.
bool FoldsShortAxis(const Program& program, Id id) {
  constexpr int64_t kMinSize = 4096, kMaxTerms = 8;
  if (program.RulesAt(id).kind != OpKind::kReduction) return false;
  const int64_t size = program.TypeOf(id).size();
  return size >= kMinSize && program.TypeOf(program.OperandsOf(id)[0]).size() / kMaxTerms <= size;
}

// Whether it can stay pending, because naming an intermediate should cost nothing. It must be cheap
// to compute again, and not have been computed twice. Otherwise a state that is only read through
// its sum would be computed from its start each time.
bool MayWait(const Capture& capture, Id id) {
  const Program& program = capture.program;
  const Captured& captured = capture.nodes[id];
  const bool is_light =
      captured.light || (!capture.retention[id].wanted && FoldsShortAxis(program, id));
  if (!is_light || captured.root) return false;
  if (capture.retention[id].wanted && (!captured.in_this_step || captured.is_repeat)) return false;
  if (captured.is_repeat && program.instructions[id].op != Op::kFill) return false;
  return std::ranges::all_of(program.OperandsOf(id), [&](Id operand) {
    // Waiting saves no memory if it keeps an input alive that is as large.
    const Retention& source = capture.retention[operand];
    return source.cheap && (program.instructions[operand].input == kNone || source.reachable ||
                            program.TypeOf(operand).bytes() < program.TypeOf(id).bytes());
  });
}

void ChooseStored(Capture& capture) {
  Program& program = capture.program;
  for (Id id = 0; id < program.size(); ++id) {
    const Captured& captured = capture.nodes[id];
    Retention& kept = capture.retention[id];
    if (program.instructions[id].input != kNone) {
      kept.cheap = true;
      continue;
    }
    const bool waits = MayWait(capture, id);
    kept.stored = captured.root || (kept.wanted && !waits);
    kept.cheap = waits || kept.stored;
    if (!kept.stored) continue;
    program.outputs.push_back(id);
    program.output_devices.push_back(captured.node->device);
  }
}

// An input may be overwritten if its node dies with the flush, and its buffer is ours alone.
void ChooseOverwritable(Capture& capture) {
  Program& program = capture.program;
  program.overwritable.resize(capture.inputs.size());
  for (Id id = program.size() - 1; id >= 0; --id) {
    const Captured& captured = capture.nodes[id];
    Retention& kept = capture.retention[id];
    kept.survives |= kept.reachable;
    const int32_t input = program.instructions[id].input;
    if (input != kNone) {
      const kernels::Buffer& buffer = capture.inputs[input];
      program.overwritable[input] =
          !kept.survives &&
          (IsOursAlone(buffer) || (buffer && !buffer.borrowed() &&
                                   std::ranges::binary_search(capture.speculation.inputs, id)));
    }
    const bool stays_pending = input == kNone && !kept.stored;
    if (kept.survives && (stays_pending || captured.has_history)) {
      for (const Id operand : program.OperandsOf(id)) capture.retention[operand].survives = true;
    }
  }
}

}  // namespace

void ChooseReleased(Id gradient, Capture& capture) {
  const Program& program = capture.program;
  const DerivativeOperands operands(Op::kGradient, program.instructions[gradient].attribute,
                                    program.OperandsOf(gradient));
  const auto has_history = [&](Id id) { return capture.nodes[id].has_history; };
  std::vector<uint8_t> leads_to_target(gradient);
  for (const Id target : operands.targets) leads_to_target[target] = 1;
  for (Id id = 0; id < gradient; ++id) {
    if (!has_history(id)) continue;
    for (const Id operand : program.OperandsOf(id)) leads_to_target[id] |= leads_to_target[operand];
  }
  std::vector<uint8_t> feeds_y(gradient);
  for (const Id y : operands.ys) feeds_y[y] = 1;
  for (Id id = gradient - 1; id >= 0; --id) {
    if (feeds_y[id] == 0 || leads_to_target[id] == 0 || !has_history(id)) continue;
    const Captured& captured = capture.nodes[id];
    Retention& kept = capture.retention[id];
    kept.released = captured.in_this_step;
    capture.nodes[id].has_history = !kept.released;
    for (const Id operand : program.OperandsOf(id)) feeds_y[operand] = 1;
  }
}

bool IsOursAlone(const kernels::Buffer& input) {
  constexpr int64_t kNodeAndCapture = 2;
  return input && !input.borrowed() && input.references() == kNodeAndCapture;
}

void ChooseKept(Capture& capture) {
  ChooseWanted(capture);
  ChooseStored(capture);
  ChooseOverwritable(capture);
}

int64_t StrandedBytes(const Capture& capture) {
  int64_t total = 0, largest = 0;
  for (const Id id : capture.program.outputs) {
    const Captured& captured = capture.nodes[id];
    if (captured.root || captured.outside == 0 || captured.outside >= kHandle) continue;
    const int64_t bytes = CappedBytes(capture.program.TypeOf(id));
    total += bytes;
    largest = std::max(largest, bytes);
  }
  return total - largest;
}

}  // namespace lull::graph
