#include "graph/passes/prune_loops.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "graph/program/region.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

bool IsAlias(const Instruction& instruction) {
  const Op op = instruction.op;
  return instruction.input == kNone &&
         (op == Op::kIdentity || HasParts(op) || (StandsForFirst(op) && op != Op::kStored) ||
          (op == Op::kMark && instruction.from.debug < DebugLevel::kNan));
}

// A value is live on the device where its users run.
class Liveness {
 public:
  explicit Liveness(const Program& program) : program_(program), devices_(program.size()) {
    for (size_t i = 0; i < program.outputs.size(); ++i)
      Need(program.outputs[i], program.output_devices[i]);
    FreePlaceholders free;
    for (Id id = 0; id < program.size(); ++id) {
      const Instruction& instruction = program.instructions[id];
      if (instruction.op == Op::kCheck && instruction.input == kNone &&
          free.Of(program, id).empty()) {
        Need(id, program.Attr<CheckTag>(id).device);
      }
    }
    while (!pending_.empty()) {
      const Id id = pending_.back();
      pending_.pop_back();
      Visit(id, *devices_[id]);
    }
  }

  std::optional<DeviceIndex> DeviceOf(Id id) const { return devices_[id]; }

 private:
  void Need(Id id, DeviceIndex device) {
    const Op op = program_.instructions[id].op;
    if (!devices_[id]) {
      devices_[id] = device;
      pending_.push_back(id);
    } else if (devices_[id] != device && op != Op::kFill && !indices_.contains(id)) {
      Fail<ShapeError>(
          "under vmap, a loop or branch whose test differs between the elements needs all its "
          "tensors on one device");
    }
  }

  void Visit(Id id, DeviceIndex device) {
    const Instruction& instruction = program_.instructions[id];
    const std::span<const Id> operands = program_.OperandsOf(id);
    if (instruction.input != kNone) return;
    if (IsAlias(instruction)) return Need(operands[0], device);
    if (instruction.op == Op::kLoop) return VisitLoop(LoopAt(program_, id));
    if (instruction.op == Op::kTransfer) return Need(operands[0], program_.Attr<Route>(id).from);
    for (size_t i = 0; i < operands.size(); ++i) {
      const bool is_value =
          IsLoopResult(instruction.op) ? i == 1 : instruction.op != Op::kGate || i == 0;
      Need(operands[i], is_value ? device : kHost);
    }
    if (const auto found = feeds_.find(id); found != feeds_.end()) {
      for (const Id source : found->second) Need(source, device);
    }
  }

  void VisitLoop(const LoopOp<Id>& loop) {
    Need(loop.index, kHost);
    Need(loop.count, kHost);
    for (const Id test : loop.test) Need(test, loop.device);
    const auto feed = [&](Id placeholder, Id source) {
      feeds_[placeholder].push_back(source);
      if (devices_[placeholder]) Need(source, *devices_[placeholder]);
    };
    for (const auto& [placeholder, first, next] : loop.states) {
      feed(placeholder, first);
      feed(placeholder, next);
    }
    for (const auto& [placeholder, sequence] : loop.items) feed(placeholder, sequence);
  }

  static HashSet<Id> IndicesIn(const Program& program) {
    HashSet<Id> indices;
    for (Id id = 0; id < program.size(); ++id) {
      if (program.instructions[id].op == Op::kLoop) indices.insert(program.OperandsOf(id)[0]);
    }
    return indices;
  }

  const Program& program_;
  const HashSet<Id> indices_ = IndicesIn(program_);
  std::vector<std::optional<DeviceIndex>> devices_;
  std::vector<Id> pending_;
  HashMap<Id, std::vector<Id>> feeds_;  // Where each placeholder gets its values.
};

}  // namespace

LocatedProgram PruneLoops(const Program& program) {
  const Liveness liveness(program);
  LocatedProgram result{EmptyLike(program)};
  std::vector<Id> renamed(program.size(), kNone);
  for (Id id = 0; id < program.size(); ++id) {
    const std::optional<DeviceIndex> device = liveness.DeviceOf(id);
    if (!device) continue;
    Instruction instruction = program.instructions[id];
    std::vector<Id> operands(program.OperandsOf(id).begin(), program.OperandsOf(id).end());
    if (IsAlias(instruction)) {
      renamed[id] = renamed[operands[0]];
      continue;
    }
    if (instruction.input != kNone) {
      instruction = {.op = Op::kInput, .input = instruction.input, .from = instruction.from};
      operands.clear();
    } else if (instruction.op == Op::kLoop) {
      LoopOp<Id> loop = LoopAt(program, id);
      const auto is_dead = [&](const auto& part) { return renamed[part.placeholder] == kNone; };
      std::erase_if(loop.states, is_dead);
      std::erase_if(loop.items, is_dead);
      loop.outputs.clear();
      instruction.attribute = loop.attribute();
      operands = loop.operands();
    }
    for (Id& operand : operands) operand = renamed[operand];
    renamed[id] = result.program.Append(instruction, program.TypeOf(id), operands);
    result.devices.push_back(*device);
  }
  for (const Id output : program.outputs) result.program.outputs.push_back(renamed[output]);
  return result;
}

}  // namespace lull::graph
