// Writes a program again, with a kLoop in place of a host loop's iterations.
#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "graph/program/derivative.h"
#include "graph/program/footprint.h"
#include "graph/program/ops/gather.h"
#include "graph/program/region.h"
#include "graph/program/rewrite.h"
#include "graph/transforms/rolling/unrolled_loop.h"
#include "graph/transforms/transforms.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace rolling {
namespace {

constexpr int kMaxRolledLoops = 8;

class Roller {
 public:
  Roller(const Program& source, const UnrolledLoop& loop)
      : source_(source),
        loop_(loop),
        places_(source.size(), kNone),
        follows_(source.size()),
        uses_(CountUses(source)),
        copy_(source) {
    for (int32_t place = 0; const Id id : loop.members) places_[id] = place++;
    for (Id id = 0; id < source.size(); ++id) {
      follows_[id] = places_[id] != kNone || std::ranges::any_of(source.OperandsOf(id), [&](Id x) {
                       return follows_[x] != 0;
                     });
    }
    ForEachOuterOperand([&](int32_t role, size_t k, bool varies) {
      if (varies) items_.push_back(OperandsOf(role, k));
    });
  }

  bool MayRoll() const { return !ReadsItsOwnResults() && !HasTarget() && FitsInMemory(); }

  // A body has one argument for each of its instructions, such as a slice's start. Adds the guards
  // that tell whether all the iterations agree on those, and returns whether they do.
  bool HasSameArguments(std::span<const uint64_t> arguments,
                        std::vector<ArgumentGuard>& guards) const {
    ArgumentGuard guard;
    for (int32_t role = 0; role < loop_.roles(); ++role) {
      const Id last = loop_.At(0, role);
      const int32_t own = source_.instructions[last].argument;
      for (int32_t at = 1; at < loop_.trips && own != kNone; ++at) {
        const Id id = loop_.At(at, role);
        if (source_.ConstantOf(id) != source_.ConstantOf(last)) return false;
        if (!source_.ConstantOf(id))
          guard.pairs.emplace_back(own, source_.instructions[id].argument);
      }
    }
    if (guard.pairs.empty()) return true;
    guard.are_equal = guard.AreEqual(arguments);
    return guards.emplace_back(std::move(guard)).are_equal;
  }

  Program Run() && {
    const std::vector<std::vector<Pick>> picks = PickItems();
    const Id end = std::ranges::max(loop_.members);
    for (Id id = 0; id < end; ++id) {
      if (follows_[id] == 0 && uses_[id] >= 0) copy_.Keep(id);
    }
    WriteLoop(picks);
    for (Id id = 0; id < source_.size(); ++id) {
      if (places_[id] == kNone && (follows_[id] != 0 || id > end)) WriteUser(id);
    }
    for (const Id output : source_.outputs) Provide(output);
    copy_.result.build.appending = {};
    return std::move(copy_).Finish();
  }

 private:
  Program& result() { return copy_.result; }
  int32_t IterationOf(Id member) const { return places_[member] / loop_.roles(); }
  int32_t RoleOf(Id member) const { return places_[member] % loop_.roles(); }
  // The row of a stack, or of a sequence, that an iteration has.
  int32_t RowOf(int32_t iteration) const {
    return parts_.reverse ? iteration : loop_.trips - 1 - iteration;
  }

  void ForEachOuterOperand(const auto& visit) const {
    for (int32_t role = 0; role < loop_.roles(); ++role) {
      for (size_t k = 0; k < loop_.sources[role].size(); ++k) {
        if (loop_.sources[role][k].role == kNone) visit(role, k, loop_.sources[role][k].varies);
      }
    }
  }

  // For each iteration.
  std::vector<Id> OperandsOf(int32_t role, size_t k) const {
    std::vector<Id> ids(loop_.trips);
    for (int32_t at = 0; at < loop_.trips; ++at)
      ids[at] = source_.OperandsOf(loop_.At(at, role))[k];
    return ids;
  }

  // By way of an op that it could not take in.
  bool ReadsItsOwnResults() const {
    const auto follows = [&](Id id) { return id != kNone && follows_[id] != 0; };
    const auto any_follows = [&](const std::vector<Id>& ids) {
      return std::ranges::any_of(ids, follows);
    };
    bool reads =
        std::ranges::any_of(loop_.firsts, any_follows) || std::ranges::any_of(items_, any_follows);
    ForEachOuterOperand([&](int32_t role, size_t k, bool) {
      reads |= follows(source_.OperandsOf(loop_.At(0, role))[k]);
    });
    return reads;
  }

  // A cotangent would pass such a value by, inside the loop.
  bool HasTarget() const {
    for (Id id = 0; id < source_.size(); ++id) {
      const Instruction& x = source_.instructions[id];
      if (IsDerivative(x.op) &&
          std::ranges::any_of(DerivativeOperands(x.op, x.attribute, source_.OperandsOf(id)).targets,
                              [&](Id target) { return places_[target] != kNone; }))
        return true;
    }
    return false;
  }

  // For each role, whether others read it before the last iteration.
  std::vector<bool> AreStacked() const {
    std::vector<bool> is_stacked(loop_.roles());
    const auto note_use = [&](Id id) {
      if (places_[id] >= loop_.roles()) is_stacked[RoleOf(id)] = true;
    };
    for (Id id = 0; id < source_.size(); ++id) {
      if (places_[id] == kNone && follows_[id] != 0)
        std::ranges::for_each(source_.OperandsOf(id), note_use);
    }
    std::ranges::for_each(source_.outputs, note_use);
    return is_stacked;
  }

  // The bytes of the iterations' history that a derivative passes through, and of the rest.
  std::pair<int64_t, int64_t> HistoryBytes() const {
    std::vector<bool> is_passed(source_.size());
    int64_t passed = 0, rest = 0;
    for (Id id = source_.size() - 1; id >= 0; --id) {
      const Instruction& x = source_.instructions[id];
      const std::span<const Id> operands = source_.OperandsOf(id);
      if (IsDerivative(x.op)) {
        for (const Id y : DerivativeOperands(x.op, x.attribute, operands).ys) is_passed[y] = true;
      } else if (x.has_history != 0) {
        for (const Id operand : operands) is_passed[operand] = is_passed[operand] || is_passed[id];
        if (places_[id] != kNone) (is_passed[id] ? passed : rest) += BytesMade(source_, id);
      }
    }
    return {passed, rest};
  }

  // Its items, what others read of it, and with any derivative all of its history, are alive for
  // all the iterations at once. The history that is needed would be in any case, and it takes in
  // the stacks and the batches. Weights that differ between iterations are not worth their copies.
  bool FitsInMemory() const {
    const auto can_stack = [](const Type& type) {
      return type.size() > 0 && type.shape.rank() < Shape::max_rank;
    };
    int64_t stacked = 0, gathered = 0, largest = 256;
    const std::vector<bool> is_stacked = AreStacked();
    for (int32_t role = 0; role < loop_.roles(); ++role) {
      const Type& type = source_.TypeOf(loop_.At(0, role));
      if (!can_stack(type)) return false;
      largest = std::max(largest, type.bytes());
      stacked += is_stacked[role] ? type.bytes() : 0;
    }
    for (const std::vector<Id>& ids : items_) {
      const Instruction& first = source_.instructions[ids[0]];
      const Type& type = source_.TypeOf(ids[0]);
      if (!can_stack(type) || type.bytes() > largest ||
          (first.input != kNone && first.tracked != 0))
        return false;
      // A tracked one has a stack of cotangents too.
      (RowOfBatch(ids[0]) ? stacked : gathered) += type.bytes() * (first.tracked != 0 ? 2 : 1);
    }
    const auto [needed, needless] = HistoryBytes();
    return std::max<int64_t>(stacked * loop_.trips - needed, 0) + gathered * loop_.trips +
               (needed > 0 ? needless : 0) + BytesHeldAcross() <=
           kSlackBytes / 2;
  }

  // All that the loop needs runs before it, and all the rest after it. This is what both parts use,
  // and what the first can no longer update in place. History is kept in any case.
  int64_t BytesHeldAcross() const {
    if (FitsInSlack(source_)) return 0;
    enum Users : uint8_t { kBefore = 1, kAfter = 2 };
    std::vector<uint8_t> users(source_.size());
    int64_t bytes = 0;
    for (Id id = source_.size() - 1; id >= 0; --id) {
      const Instruction& x = source_.instructions[id];
      const bool is_before = places_[id] != kNone || (users[id] & kBefore) != 0;
      const bool is_held = users[id] == (kBefore | kAfter) || (is_before && RulesOf(x.op).in_place);
      if (is_held && places_[id] == kNone && x.has_history == 0 && !source_.OperandsOf(id).empty())
        bytes += CappedBytes(source_.TypeOf(id));
      for (const Id operand : source_.OperandsOf(id))
        users[operand] |= is_before ? kBefore : kAfter;
    }
    return bytes;
  }

  // Notes that a use has gone. Once all have, the count is negative, and it is left out.
  void Bypass(Id id) {
    if (--uses_[id] > 0) return;
    uses_[id] = -1;
    if (source_.instructions[id].op == Op::kReshape) Bypass(source_.OperandsOf(id)[0]);
  }

  std::optional<Pick> RowOfBatch(Id id) const {
    const Instruction& own = source_.instructions[id];
    const Id slice = own.op == Op::kReshape ? source_.OperandsOf(id)[0] : id;
    const std::optional<int64_t> row = FixedStart(source_, slice);
    if (!row || source_.Attr<Strided>(slice).axis != 0 || source_.TypeOf(slice).shape[0] != 1 ||
        own.input != kNone || own.from.debug != DebugLevel::kOff ||
        own.tracked != own.has_history ||
        own.tracked != source_.instructions[source_.OperandsOf(slice)[0]].tracked)
      return std::nullopt;
    return Pick{static_cast<int32_t>(*row), source_.OperandsOf(slice)[0]};
  }

  // A number comes from the arguments, and a row of a batch from the batch.
  Pick PickFor(Id id) {
    const Instruction& own = source_.instructions[id];
    const bool is_number = own.op == Op::kFill && own.tracked == 0 && own.input == kNone;
    const std::optional<Pick> pick =
        is_number ? Pick{own.argument, Pick::kArgument} : RowOfBatch(id);
    if (pick) Bypass(id);
    return pick.value_or(Pick{0, id});
  }

  // Their sources are the source's. The loop runs the way that the largest one's rows lie.
  std::vector<std::vector<Pick>> PickItems() {
    std::vector<std::vector<Pick>> all;
    int64_t most = 0;
    for (const std::vector<Id>& ids : items_) {
      std::vector<Pick>& picks = all.emplace_back();
      for (const Id id : ids) picks.push_back(PickFor(id));
      const int64_t bytes = source_.TypeOf(ids[0]).bytes();
      if (picks[0].source == Pick::kArgument || picks[0].source != picks[1].source || bytes <= most)
        continue;
      parts_.reverse = picks[0].row < picks[1].row;
      most = bytes;
    }
    for (std::vector<Pick>& picks : all) {
      if (!parts_.reverse) std::ranges::reverse(picks);
    }
    return all;
  }

  Id Placeholder(const Type& type, bool is_tracked) {
    const Id id = LoopPlaceholder(result(), type).id();
    result().instructions[id].tracked &= is_tracked ? 1 : 0;
    return id;
  }

  Id AddItem(const Type& type, std::vector<Pick> picks) {
    for (Pick& pick : picks) {
      if (pick.source != Pick::kArgument) pick.source = copy_.renamed[pick.source];
    }
    const Value sequence =
        Gather(result(), {WithAxis(type.shape, 0, loop_.trips), type.dtype}, picks);
    return parts_.items
        .emplace_back(Placeholder(type, sequence.instruction().tracked != 0), sequence.id())
        .placeholder;
  }

  // The last iteration's values that others read are states too, so as to need no stack.
  std::vector<bool> AreReadAtTheEnd() const {
    std::vector<int32_t> left(loop_.roles());
    for (int32_t role = 0; role < loop_.roles(); ++role) left[role] = uses_[loop_.At(0, role)];
    for (const std::vector<UnrolledLoop::Source>& sources : loop_.sources) {
      for (const UnrolledLoop::Source& from : sources) {
        if (from.role != kNone && from.delay == 0) --left[from.role];
      }
    }
    return {left.begin(), left.end()};
  }

  void AddStates() {
    const std::vector<bool> is_read = AreReadAtTheEnd();
    states_.resize(loop_.roles());
    for (int32_t role = 0; role < loop_.roles(); ++role) {
      std::vector<Id> firsts = loop_.firsts[role];
      if (firsts.empty() && is_read[role]) firsts = {kNone};
      const Type& type = source_.TypeOf(loop_.At(0, role));
      // A longer delay takes the value of the shorter one.
      for (Id next = kNone; const Id first : firsts) {
        const Id start = first != kNone ? copy_.renamed[first] : Fill(result(), type, 0).id();
        states_[role].push_back(parts_.states.size());
        next = parts_.states.emplace_back(Placeholder(type, true), start, next).placeholder;
      }
    }
  }

  void WriteLoop(const std::vector<std::vector<Pick>>& picks) {
    result().build.appending = source_.instructions[loop_.At(0, loop_.roles() - 1)].from;
    result().build.appending.debug = DebugLevel::kOff;
    parts_.count = Fill(result(), {{}, i64}, loop_.trips).id();
    parts_.index = Placeholder({{}, i64}, false);
    AddStates();
    auto item = picks.begin();
    for (int32_t role = 0; role < loop_.roles(); ++role) {
      const Id last = loop_.At(0, role);
      std::vector<Id> operands = copy_.OperandsOf(last);
      for (size_t k = 0; k < operands.size(); ++k) {
        const auto [from, delay, varies] = loop_.sources[role][k];
        if (from != kNone) {
          operands[k] =
              delay == 0 ? body_[from] : parts_.states[states_[from][delay - 1]].placeholder;
        } else if (varies) {
          operands[k] = AddItem(source_.TypeOf(source_.OperandsOf(last)[k]), *item++);
        }
      }
      body_.push_back(copy_.Append(last, operands));
      if (!states_[role].empty()) parts_.states[states_[role][0]].next = body_.back();
    }
    parts_.outputs = body_;
    rolled_ = EmitLoop(result(), parts_, loop_.trips);
    stacks_.resize(loop_.roles());
  }

  // With the role's own tracking.
  Value AsRole(Value value, int32_t role) {
    Instruction& instruction = result().instructions[value.id()];
    instruction.tracked = instruction.has_history = result().instructions[body_[role]].tracked;
    return value;
  }

  Value StackOf(int32_t role) {
    if (!stacks_[role]) stacks_[role] = AsRole(Stack(rolled_, {result(), body_[role]}), role);
    return stacks_[role];
  }

  void Provide(Id id) {
    if (places_[id] == kNone || copy_.renamed[id] != kNone) return;
    result().build.appending = source_.instructions[id].from;
    result().build.appending.debug = DebugLevel::kOff;
    const int32_t role = RoleOf(id), at = IterationOf(id);
    const Value value =
        at < std::ssize(states_[role])
            ? AsRole(Final(rolled_, {result(), parts_.states[states_[role][at]].placeholder}), role)
            : ReshapeTo(SliceOf(StackOf(role), 0, RowOf(at), 1), source_.TypeOf(id).shape);
    copy_.renamed[id] = value.id();
  }

  void WriteUser(Id id) {
    if (source_.instructions[id].op != Op::kGather || follows_[id] == 0) {
      for (const Id operand : source_.OperandsOf(id)) Provide(operand);
      return copy_.Keep(id);
    }
    // A batch of the iterations' values is their stack.
    const Type& type = source_.TypeOf(id);
    std::vector<Pick> picks;
    for (int64_t row = 0; row < type.shape[0]; ++row) {
      Pick& pick = picks.emplace_back(PickOf(source_, id, row));
      if (pick.source == Pick::kArgument) continue;
      const Id from = source_.OperandsOf(id)[pick.source];
      pick.source = places_[from] == kNone ? copy_.renamed[from] : StackOf(RoleOf(from)).id();
      if (places_[from] != kNone)
        pick.row += static_cast<int32_t>(RowOf(IterationOf(from)) * source_.TypeOf(from).size() /
                                         (type.size() / type.shape[0]));
    }
    result().build.appending = source_.instructions[id].from;
    copy_.renamed[id] = Gather(result(), type, picks).id();
  }

  const Program& source_;
  const UnrolledLoop& loop_;
  // For each instruction: its place among the members, whether it is one or depends on one, and its
  // uses.
  std::vector<int32_t> places_;
  std::vector<uint8_t> follows_;
  std::vector<int32_t> uses_;
  std::vector<std::vector<Id>> items_;  // The operands that vary, in the order of the body.

  Rewrite copy_;
  LoopOp<Id> parts_;
  Value rolled_;
  // For each role.
  std::vector<std::vector<size_t>> states_;  // Their numbers, by delay.
  std::vector<Id> body_;
  std::vector<Value> stacks_;
};

}  // namespace
}  // namespace rolling

std::optional<Program> RollLoops(const Program& program, std::span<const uint64_t> arguments,
                                 Rolled& rolled) {
  std::optional<Program> result;
  for (int i = 0; i < rolling::kMaxRolledLoops; ++i) {
    const Program& source = result ? *result : program;
    std::optional<Program> next;
    const auto roll = [&](const rolling::UnrolledLoop& loop) {
      rolling::Roller roller(source, loop);
      if (!roller.MayRoll() || !roller.HasSameArguments(arguments, rolled.guards)) return false;
      next = std::move(roller).Run();
      rolled.loops.push_back({loop.trips, loop.roles()});
      return true;
    };
    if (!rolling::FindUnrolledLoop(source, roll)) break;
    result = std::move(next);
  }
  return result;
}

}  // namespace lull::graph
