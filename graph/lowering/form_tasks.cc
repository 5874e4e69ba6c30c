// Lowers groups of instructions to kernel descriptions.
#include <algorithm>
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

// The members' domains may differ in axes of size 1, so the loop has none of those.
class LoopBuilder {
 public:
  LoopBuilder(PlacedProgram& layout, Task& task)
      : layout_(layout), program_(layout.program), task_(task) {}

  kernels::LoopNest Build(const std::vector<bool>& stored) && {
    for (const Id id : task_.members) {
      Enter(id);
      const OpRules& rules = program_.RulesAt(id);
      if (rules.kind == OpKind::kReduction) {
        const Vector terms = Read(program_.OperandsOf(id)[0]);
        Apply(rules.fold, terms, Write(id));
        continue;
      }
      const Vector result = Compute(id);
      computed_.emplace(id, result);
      if (stored[id]) Store(result, program_.TypeOf(id).dtype, Write(id));
    }
    loop_.dims = InLoop(kernels::ToDims(*domain_));
    // Only a sine or a cosine leaves dead code.
    if (std::ranges::count(loop_.code, kernels::Opcode::kCall,
                           &kernels::VectorInstruction::opcode) > 0)
      loop_.code = Pruned(loop_.code);
    Coalesce(loop_);
    return std::move(loop_);
  }

 private:
  void Enter(Id member) {
    const Shape& domain = DomainOf(program_, member);
    if (domain_ != nullptr && *domain_ == domain) return;
    domain_ = &domain;
    axes_ = layout_.orders[member].Axes(domain.rank());
    axes_.erase(
        std::ranges::remove(axes_, 1, [&](int64_t axis) { return domain.begin()[axis]; }).begin(),
        axes_.end());
    form_ = 0;
    for (const int64_t axis : axes_) form_ |= 1U << (domain.rank() - axis);
  }

  kernels::Dims InLoop(const kernels::Dims& dims) const {
    kernels::Dims kept;
    for (const int64_t axis : axes_) kept.push_back(dims[axis]);
    return kept;
  }

  int AddOperand(Id id, bool is_table = false) {
    View view = layout_.views[id];
    view.strides =
        is_table ? kernels::Dims(axes_.size())
                 : InLoop(BroadcastStrides(view.strides, program_.TypeOf(id).shape, *domain_));
    if (IsIndex(program_.instructions[view.address.slot].op))
      view.address.slot = kernels::kIndexSlot;
    loop_.operands.push_back(std::move(view));
    return static_cast<int>(loop_.operands.size() - 1);
  }

  int Write(Id id) {
    task_.writes.push_back(id);
    return AddOperand(id);
  }

  int AddSource(Id id, bool is_table = false) {
    const Id slot = layout_.SlotOf(id);
    if (!IsIndex(program_.instructions[slot].op)) task_.reads.push_back(slot);
    return AddOperand(id, is_table);
  }

  Vector Compute(Id id) {
    const std::span<const Id> sources = program_.OperandsOf(id);
    const DType dtype = program_.TypeOf(id).dtype;
    if (program_.instructions[id].op == Op::kPieces)
      return Load(loop_.code, dtype, AddAccess(sources));
    if (program_.instructions[id].op == Op::kLookUp) {
      const Vector places = Read(sources[1]);
      return LookUp(places, dtype, AddSource(sources[0], /*is_table=*/true));
    }
    absl::InlinedVector<Vector, 3> operands;
    for (const Id operand : sources) operands.push_back(Read(operand));
    return LowerElement(Value(program_, id), operands);
  }

  int AddAccess(std::span<const Id> sources) {
    kernels::Access& access = loop_.accesses.emplace_back();
    kernels::Access::Piece piece;
    for (const Id id : sources.first(sources.size() - 1)) {
      if (program_.instructions[id].op == Op::kBound) {
        piece.bounds.push_back({AddOperand(id), program_.Attr<Number>(id).value});
      } else {
        piece.operand = AddSource(id);
        access.pieces.push_back(std::exchange(piece, {}));
      }
    }
    return access.operand = AddSource(sources.back());
  }

  Vector Read(Id id) {
    const Id slot = layout_.SlotOf(id);
    if (const auto member = computed_.find(slot); member != computed_.end()) return member->second;
    const auto [entry, is_new] =
        loaded_.try_emplace({id, program_.TypeOf(id).size() == 1 ? 0 : form_});
    if (!is_new) return entry->second;
    const DType dtype = program_.TypeOf(id).dtype;
    const std::optional<uint64_t> bits = program_.ConstantOf(slot);
    if (program_.instructions[slot].op == Op::kFill && bits && dtype == kernels::LaneOf(dtype)) {
      return entry->second =
                 Append(loop_.code,
                        {.opcode = kernels::Opcode::kConstant, .lane = dtype, .immediate = *bits});
    }
    return entry->second = Load(loop_.code, dtype, AddSource(id));
  }

  PlacedProgram& layout_;
  Program& program_;
  Task& task_;
  // The current member's domain, its axes in the loop, and a bit for each counted from the end.
  const Shape* domain_ = nullptr;
  kernels::Dims axes_;
  uint32_t form_ = 0;
  kernels::LoopNest loop_;
  HashMap<Id, Vector> computed_;
  HashMap<std::pair<Id, uint32_t>, Vector> loaded_;  // The form decides how an operand broadcasts.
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

}  // namespace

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
