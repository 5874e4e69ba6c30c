// Collectives stand in the order of their calls, and a derivative's in the reverse of that.
#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "graph/passes/passes.h"
#include "graph/program/free_placeholders.h"
#include "graph/program/liveness.h"
#include "graph/program/rewrite.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

// Not those that are only history, or that forward mode or an unused gradient has left behind.
std::vector<Id> CollectivesThatRun(const Program& program) {
  std::vector<bool> live(program.size());
  for (const Id output : program.outputs) live[output] = true;
  std::vector<Id> running;
  for (Id id = program.size() - 1; id >= 0; --id) {
    if (!live[id]) continue;
    const Instruction& instruction = program.instructions[id];
    if (instruction.op == Op::kCollective && instruction.input == kNone) running.push_back(id);
    // Another rank's batch need not be empty.
    const bool only_here = instruction.input == kNone && IsZeros(program, id);
    for (const Id operand : only_here ? program.OperandsOf(id) : Needs(program, id))
      live[operand] = true;
  }
  std::ranges::reverse(running);
  return running;
}

// A bucket of gradients is packed and sent as soon as the backward pass has filled it. If it stood
// after that pass, it would reuse the pass's memory, and so wait for its end.
std::vector<Id> EarliestOrder(const Program& program, std::span<const Id> collectives) {
  std::vector<bool> hurries(program.size());
  for (const Id id : collectives) hurries[id] = true;
  for (Id id = collectives.back(); id >= 0; --id) {
    if (!hurries[id]) continue;
    for (const Id operand : program.OperandsOf(id)) {
      const Op op = program.instructions[operand].op;
      if (op == Op::kIdentity || op == Op::kReshape || op == Op::kCast || op == Op::kConcat ||
          op == Op::kPad || op == Op::kFill)
        hurries[operand] = true;
    }
  }
  std::vector<Id> places(program.size());
  Id last_place = 0;
  for (Id id = 0; id < program.size(); ++id) {
    places[id] = hurries[id] ? 0 : id;
    for (const Id operand : program.OperandsOf(id))
      places[id] = std::max(places[id], places[operand]);
    if (program.instructions[id].op == Op::kCollective)
      places[id] = last_place = std::max(places[id], last_place);
  }
  // A barrier that ends an update must follow every check, so that all ranks commit or none does.
  if (std::ranges::count(program.operands, collectives.back()) == 0)
    places[collectives.back()] = program.size();
  std::vector<Id> order(program.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](Id id) { return places[id]; });
  return order;
}

struct Predecessor {
  Id id;
  DeviceIndex device;
};

// An instruction runs where its users do, so one of another device is reached through a copy of an
// element.
Id LinkTo(Program& program, Predecessor earlier, DeviceIndex device) {
  if (earlier.device == device) return earlier.id;
  const Value value(program, earlier.id);
  const Value element = SliceOf(ReshapeTo(value, {value.type().size()}), 0, 0, 1);
  return Emit(Op::kTransfer, {element}, Route{earlier.device, device}).id();
}

}  // namespace

Program ChainCollectives(Program program) {
  if (std::ranges::count(program.instructions, Op::kCollective, &Instruction::op) == 0)
    return program;
  const std::vector<Id> collectives = CollectivesThatRun(program);
  if (collectives.empty()) return program;
  const std::vector<bool> abstract = AbstractValues(program);
  Rewrite copy(program);
  std::vector<Predecessor> earlier;
  bool follows_checks = false;
  Predecessor last{};
  for (const Id id : EarliestOrder(program, collectives)) {
    Instruction instruction = program.instructions[id];
    if (!std::ranges::binary_search(collectives, id)) {
      copy.Keep(id);
      if (!CanFail(instruction.op) || instruction.input != kNone || IsZeros(program, id)) continue;
      follows_checks = true;
      // One that is abstract runs in a loop or a vmap, whose results lead here if they matter.
      if (!abstract[id]) earlier.push_back({copy.renamed[id], program.Attr<CheckTag>(id).device});
      continue;
    }
    Collective what = instruction.attribute.As<Collective>();
    what.follows_checks |= std::exchange(follows_checks, false);
    instruction.attribute = what;
    std::vector<Id> operands = {copy.OperandsOf(id)[0]};
    for (const Predecessor one : earlier) operands.push_back(LinkTo(copy.result, one, what.device));
    copy.renamed[id] = copy.result.Append(instruction, program.TypeOf(id), operands);
    last = {copy.renamed[id], what.device};
    earlier.assign(1, last);
  }
  Program result = std::move(copy).Finish();
  if (std::ranges::count(result.outputs, last.id) > 0) return result;
  result.outputs.push_back(last.id);
  result.output_devices.push_back(last.device);
  return result;
}

}  // namespace lull::graph
