// Lowers groups of instructions to kernel descriptions.
#include <utility>
#include <vector>

#include "graph/base/shapes.h"
#include "graph/lowering/fuse.h"
#include "graph/lowering/lowering.h"
#include "graph/program/fusibility.h"
#include "graph/program/value.h"
#include "kernels/ir/loop_nest.h"
#include "kernels/ir/vector_math.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

using kernels::Vector;
using kernels::View;

// For each slot, whether anything outside its own group needs it.
std::vector<bool> StoredSlots(const PlacedProgram& layout, const std::vector<Group>& groups) {
  std::vector<bool> stored = OutputSlots(layout);
  std::vector<const Group*> group_of(layout.program.size());
  for (const Group& group : groups) {
    for (const Id id : group) {
      group_of[id] = &group;
      for (const Id operand : layout.program.OperandsOf(id)) {
        if (group_of[layout.SlotOf(operand)] != &group) stored[layout.SlotOf(operand)] = true;
      }
    }
  }
  return stored;
}

class LoopBuilder {
 public:
  LoopBuilder(PlacedProgram& layout, Task& task)
      : layout_(layout),
        task_(task),
        domain_(DomainOf(layout.program, task.members[0])),
        order_(layout.orders[task.members[0]]) {
    loop_.dims = Permute(kernels::ToDims(domain_), order_);
  }

  kernels::LoopNest Build(const std::vector<bool>& stored) && {
    Program& program = layout_.program;
    for (const Id id : task_.members) {
      absl::InlinedVector<Vector, 3> operands;
      for (const Id operand : program.OperandsOf(id)) operands.push_back(Read(operand));
      const OpRules& rules = program.RulesAt(id);
      const DType dtype = program.TypeOf(id).dtype;
      if (rules.kind == OpKind::kReduction) {
        Apply(rules.fold, operands[0], Write(id));
        continue;
      }
      const Vector result = RoundTo(rules.lower(operands, Value(program, id)), dtype);
      registers_.emplace(id, result);
      if (stored[id]) Store(result, dtype, Write(id));
    }
    Coalesce(loop_);
    return std::move(loop_);
  }

 private:
  int AddOperand(Id id) {
    View view = layout_.views[id];
    view.strides =
        Permute(BroadcastStrides(view.strides, layout_.program.TypeOf(id).shape, domain_), order_);
    loop_.operands.push_back(std::move(view));
    return static_cast<int>(loop_.operands.size() - 1);
  }

  int Write(Id id) {
    task_.writes.push_back(id);
    return AddOperand(id);
  }

  Vector Read(Id id) {
    const auto [entry, is_new] = registers_.try_emplace(id);
    if (!is_new) return entry->second;
    const Program& program = layout_.program;
    const Id slot = layout_.SlotOf(id);
    const DType dtype = program.TypeOf(id).dtype;
    const std::optional<uint64_t> bits = program.ConstantOf(slot);
    if (program.instructions[slot].op == Op::kFill && bits && dtype == kernels::LaneOf(dtype)) {
      return entry->second =
                 Append(loop_.code,
                        {.opcode = kernels::Opcode::kConstant, .lane = dtype, .immediate = *bits});
    }
    task_.reads.push_back(slot);
    return entry->second = Load(loop_.code, dtype, AddOperand(id));
  }

  PlacedProgram& layout_;
  Task& task_;
  const Shape domain_;
  const Order order_;
  kernels::LoopNest loop_;
  HashMap<Id, Vector> registers_;
};

// The views of a kernel's results, within that of them all.
std::vector<View> PartsOf(Value joined, View view) {
  const int axis = joined.Attr<Axis>().axis;
  std::vector<View> parts;
  for (const Type& type : RulesOf(joined[0].op()).result_types(joined[0])) {
    parts.push_back(view);
    view.address.offset += type.shape[axis] * view.strides[axis] * kernels::SizeOf(view.dtype);
  }
  return parts;
}

void DescribeOwnKernel(PlacedProgram& layout, Task& task) {
  const Id id = task.members[0];
  absl::InlinedVector<const View*, 3> views;
  for (const Id operand : layout.program.OperandsOf(id)) {
    views.push_back(&layout.views[operand]);
    task.reads.push_back(layout.SlotOf(operand));
  }
  for (const Id slot : layout.SlotsWrittenBy(id)) task.writes.push_back(slot);
  const Value y(layout.program, id), first(layout.program, task.writes[0]);
  const std::vector<View> parts = first.op() == Op::kJoinedResults
                                      ? PartsOf(first, layout.views[first.id()])
                                      : std::vector<View>();
  absl::InlinedVector<const View*, 3> results;
  for (const View& part : parts) results.push_back(&part);
  for (size_t i = 0; parts.empty() && i < task.writes.size(); ++i)
    results.push_back(&layout.views[task.writes[i]]);
  task.kernel = RulesOf(y.op()).kernel.describe(y, views, results);
}

}  // namespace

std::vector<Task> FormTasks(PlacedProgram& layout, bool fuse) {
  std::vector<Group> groups = Fuse(layout, fuse);
  const std::vector<bool> stored = StoredSlots(layout, groups);
  std::vector<Task> tasks(groups.size());
  for (size_t i = 0; i < groups.size(); ++i) {
    Task& task = tasks[i];
    task.members = std::move(groups[i]);
    if (RunsInLoop(layout.program, task.members[0])) {
      task.kernel.emplace<kernels::FusedKernel>().loops.push_back(
          LoopBuilder(layout, task).Build(stored));
    } else {
      DescribeOwnKernel(layout, task);
    }
  }
  return tasks;
}

}  // namespace lull::graph
