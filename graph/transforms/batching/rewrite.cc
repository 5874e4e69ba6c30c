// Writes a program again, with one instruction for each group.
#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "graph/program/footprint.h"
#include "graph/program/ops/batch.h"
#include "graph/program/ops/gather.h"
#include "graph/transforms/batching/groups.h"
#include "graph/transforms/transforms.h"

namespace lull::graph {
namespace batching {
namespace {

// Bounds the recursion through a chain of views.
constexpr int kMaxViewsAgain = 8;

class Stacker {
 public:
  Stacker(const Program& source, const Traits& traits, const Groups& groups)
      : source_(source),
        traits_(traits),
        groups_(groups),
        result_(EmptyLike(source)),
        singles_(source.size(), kNone),
        stacks_(groups.all.size(), kNone) {
    result_.bodies = source.bodies;
  }

  // In the order of the source, as far as the groups allow, since that suits memory.
  Program Run() && {
    std::vector<std::pair<Id, bool>> stack;
    for (Id root = 0; root < source_.size(); ++root) {
      if (IsMissing(root)) stack.emplace_back(root, false);
      while (!stack.empty()) {
        const Id id = stack.back().first;
        if (!IsMissing(id)) {
          stack.pop_back();
        } else if (std::exchange(stack.back().second, true)) {
          if (GroupOf(id) == kNone) {
            singles_[id] = Copy(id);
          } else {
            WriteGroup(GroupOf(id));
          }
        } else {
          PushOperands(id, stack);
        }
      }
    }
    for (const Id output : source_.outputs) result_.outputs.push_back(Single(output));
    return std::move(result_);
  }

 private:
  int32_t GroupOf(Id id) const { return groups_.seats[id].group; }
  Id OperandOf(Id id, int i) const { return traits_.same[source_.OperandsOf(id)[i]]; }

  // One that a gather can take from the arguments.
  bool IsFill(Id id) const {
    const Instruction& instruction = source_.instructions[id];
    return instruction.op == Op::kFill && instruction.tracked == 0;
  }

  bool IsMissing(Id id) const {
    if (GroupOf(id) != kNone) return stacks_[GroupOf(id)] == kNone;
    return singles_[id] == kNone && traits_.same[id] == id && !IsFill(id);
  }

  void PushOperands(Id id, std::vector<std::pair<Id, bool>>& stack) const {
    const std::span<const Id> members = GroupOf(id) == kNone
                                            ? std::span(&id, 1)
                                            : std::span<const Id>(groups_.all[GroupOf(id)].members);
    for (const Id member : members | std::views::reverse) {
      for (const Id operand : source_.OperandsOf(member) | std::views::reverse) {
        if (IsMissing(traits_.same[operand])) stack.emplace_back(traits_.same[operand], false);
      }
    }
  }

  void AppendFor(Id id) {
    result_.build.appending = source_.instructions[id].from;
    result_.build.appending.debug = DebugLevel::kOff;
  }

  Id Copy(Id id, int depth = 0) {
    absl::InlinedVector<Id, 4> operands;
    for (const Id operand : source_.OperandsOf(id)) operands.push_back(Single(operand, depth));
    return result_.Append(source_.instructions[id], source_.TypeOf(id), operands);
  }

  // Its own value, outside any stack.
  Id Single(Id id, int depth = 0) {
    id = traits_.same[id];
    if (singles_[id] != kNone) return singles_[id];
    const auto [group, row] = groups_.seats[id];
    if (group == kNone || (!groups_.all[group].is_stacked && depth < kMaxViewsAgain))
      return singles_[id] = Copy(id, depth + 1);
    AppendFor(id);
    const Value slice = SliceOf(Value(result_, stacks_[group]), 0, row, 1);
    return singles_[id] = ReshapeTo(slice, source_.TypeOf(id).shape).id();
  }

  Pick Find(Id id) const {
    if (IsFill(id)) return {source_.instructions[id].argument, Pick::kArgument};
    const auto [group, row] = groups_.seats[id];
    return {row, group == kNone ? singles_[id] : stacks_[group]};
  }

  Value Stack(const Type& one, std::span<const Pick> picks) {
    return Gather(result_, {WithAxis(one.shape, 0, std::ssize(picks)), one.dtype}, picks);
  }

  // Operand i of each member, or the one that they share.
  Value StackOperand(std::span<const Id> members, int i) {
    const Id first = OperandOf(members[0], i);
    if (std::ranges::all_of(members, [&](Id id) { return OperandOf(id, i) == first; }))
      return {result_, Single(first)};
    picks_.clear();
    for (const Id id : members) picks_.push_back(Find(OperandOf(id, i)));
    return Stack(source_.TypeOf(first), picks_);
  }

  // The rules want an op of the same program, but only for its types and flags.
  Value Pattern(Id id) {
    absl::InlinedVector<Id, 4> operands;
    for (const Id operand : source_.OperandsOf(id))
      operands.push_back(Placeholder(result_, source_.TypeOf(operand)).id());
    Instruction instruction = source_.instructions[id];
    instruction.input = kNone;
    instruction.from.debug = DebugLevel::kOff;
    if (instruction.op == Op::kCheck)
      instruction.attribute = CheckTag{kBatchedCheck, source_.Attr<CheckTag>(id).device};
    return {result_, result_.Append(instruction, source_.TypeOf(id), operands)};
  }

  Value ByRule(std::span<const Id> members) {
    Batch x{Pattern(members[0]), std::ssize(members)};
    bool varies = false;
    for (int i = 0; i < x.y.instruction().operand_count; ++i) {
      x.operands.push_back(StackOperand(members, i));
      varies |= x.Varies(i);
    }
    if (x.y.op() == Op::kSlice) return ByTaking(x, members);
    if (!varies) x.operands[0] = x.Spread(0);
    return RulesOf(x.y.op()).batch(x);
  }

  // Each slice has a start of its own, among the arguments.
  Value ByTaking(Batch x, std::span<const Id> members) {
    const int axis = x.y.Attr<Strided>().axis;
    const int64_t length = x.y.shape()[axis];
    picks_.clear();
    for (const Id id : members)
      picks_.push_back({source_.instructions[id].argument, Pick::kArgument});
    Value indices = Stack({{1}, i64}, picks_);
    if (length > 1) {
      const int32_t step = ConstantArgument(result_, x.y.Attr<Strided>().step);
      const Id scalar = result_.Append({.op = Op::kFill, .argument = step}, {{}, i64}, {});
      indices = indices + Iota(result_, {length}) * Value(result_, scalar);
    }
    x.y = Emit(Op::kTake, {x.y[0], Placeholder(result_, {{length}, i64})}, TakeAxes{axis});
    x.operands.push_back(indices);
    return RulesOf(Op::kTake).batch(x);
  }

  // Equal parts that lie one after another are just so many more rows to gather.
  Value ByJoining(std::span<const Id> members) {
    const Id first = members[0];
    const Type& part = source_.TypeOf(OperandOf(first, 0));
    const Instruction& instruction = source_.instructions[first];
    const auto differs = [&](Id operand) { return source_.TypeOf(operand) != part; };
    if (instruction.op != Op::kConcat || std::ranges::any_of(source_.OperandsOf(first), differs) ||
        kernels::Product(Part(part.shape, 0, instruction.attribute.As<Axis>().axis)) != 1) {
      return {};
    }
    picks_.clear();
    for (const Id id : members) {
      for (int i = 0; i < instruction.operand_count; ++i) picks_.push_back(Find(OperandOf(id, i)));
    }
    return ReshapeTo(Stack(part, picks_),
                     WithAxis(source_.TypeOf(first).shape, 0, std::ssize(members)));
  }

  // An earlier flush has stored their values, and the op is only their history.
  Value WithStoredValues(std::span<const Id> members, Value history) {
    const Type& type = source_.TypeOf(members[0]);
    picks_.clear();
    for (const Id id : members) {
      const Instruction& stored = source_.instructions[id];
      picks_.push_back(
          {0, result_.Append(
                  {.op = Op::kInput, .input = stored.input, .from = result_.build.appending}, type,
                  {})});
    }
    return Emit(Op::kStored, {Stack(type, picks_), history});
  }

  void WriteGroup(int32_t group) {
    const std::span<const Id> members = groups_.all[group].members;
    const Instruction& first = source_.instructions[members[0]];
    AppendFor(members[0]);
    Value stack = ByJoining(members);
    if (!stack) stack = ByRule(members);
    if (first.has_history == 0 && stack.instruction().has_history != 0) stack = Untracked(stack);
    if (first.input != kNone) stack = WithStoredValues(members, stack);
    if (IsMarked(first)) {
      stack = Emit(Op::kIdentity, {stack});
      result_.instructions.back().from.debug = first.from.debug;
    }
    stacks_[group] = stack.id();
  }

  const Program& source_;
  const Traits& traits_;
  const Groups& groups_;
  Program result_;
  std::vector<Id> singles_, stacks_;  // In the result, by instruction and by group.
  std::vector<Pick> picks_;
};

std::optional<Program> Batched(const Program& program, const Traits& traits) {
  const Groups groups = FindGroups(program, traits);
  if (!traits.has_repeats && std::ranges::none_of(groups.all, &Group::is_stacked))
    return std::nullopt;
  Program result = Stacker(program, traits, groups).Run();
  result.build.appending = {};
  return result;
}

}  // namespace
}  // namespace batching

std::optional<Program> AutoBatch(const Program& program) {
  using batching::FindTraits;
  if (FitsInSlack(program)) return batching::Batched(program, FindTraits(program, 0));
  // A batch keeps all that comes before it of all its examples. So the longest stretches win whose
  // peak is about that of the program as it stands. History is kept in any case.
  const batching::Traits whole = FindTraits(program, INT64_MAX);
  std::optional<Program> result = batching::Batched(program, whole);
  if (!result || whole.passing_bytes <= kSlackBytes) return result;
  const int64_t budget = PeakBytes(program) * 5 / 4 + 2 * whole.history_bytes + kSlackBytes;
  for (int64_t stretch = whole.passing_bytes; result && stretch > kSlackBytes;) {
    const int64_t peak = PeakBytes(*result);
    if (peak <= budget) break;
    stretch = std::max(kSlackBytes, stretch / std::max<int64_t>(2, peak / budget + 1));
    result = batching::Batched(program, FindTraits(program, stretch));
  }
  return result;
}

}  // namespace lull::graph
