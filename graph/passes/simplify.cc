// No rewrite here changes a bit of any result.
#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "absl/types/span.h"
#include "graph/passes/passes.h"
#include "graph/program/footprint.h"
#include "graph/program/free_placeholders.h"
#include "graph/program/liveness.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

// Whether it has the same value as its first operand.
bool DoesNothing(const Program& program, Id id) {
  const Instruction& instruction = program.instructions[id];
  const auto same_type = [&] {
    return program.TypeOf(id) == program.TypeOf(program.OperandsOf(id)[0]);
  };
  switch (instruction.op) {
    case Op::kMark: return instruction.from.debug < DebugLevel::kNan;
    case Op::kReshape:
    case Op::kBroadcast:
    case Op::kConcat:
    case Op::kMax:
    case Op::kMin: return same_type();
    case Op::kSlice:
    case Op::kPad: return program.Attr<Strided>(id).step == 1 && same_type();
    default: return RulesOf(instruction.op).kind == OpKind::kAlias;
  }
}

// Hashes and compares instructions by what they compute.
struct SameValue {
  const Program* program;

  size_t operator()(Id id) const {
    const Instruction& i = program->instructions[id];
    const Shape& shape = program->TypeOf(id).shape;
    return absl::HashOf(i.op, i.input, i.argument, i.attribute.words()[0],
                        absl::MakeConstSpan(program->OperandsOf(id)),
                        absl::MakeConstSpan(shape.begin(), shape.end()));
  }
  bool operator()(Id a, Id b) const {
    const Instruction& x = program->instructions[a];
    const Instruction& y = program->instructions[b];
    return x.op == y.op && x.input == y.input && x.argument == y.argument &&
           x.attribute == y.attribute && program->TypeOf(a) == program->TypeOf(b) &&
           std::ranges::equal(program->OperandsOf(a), program->OperandsOf(b));
  }
};

std::vector<bool> LiveValues(const Program& program) {
  const std::vector<bool> abstract = AbstractValues(program);
  std::vector<bool> live(program.size());
  for (const Id output : program.outputs) {
    if (abstract[output]) Fail<ScopeError>("a tensor from inside a vmap was used outside it");
    live[output] = true;
  }
  for (Id id = program.size() - 1; id >= 0; --id) {
    // Bad input is reported even if the value that it spoiled has been overwritten.
    if (program.instructions[id].op == Op::kCheck && !abstract[id]) live[id] = true;
    if (!live[id]) continue;
    for (const Id operand : Needs(program, id)) live[operand] = true;
  }
  return live;
}

// Merging keeps the earlier value until the later one's users. A second pass over a data set would
// so keep all of the first's results. Past the slack, such values are computed again instead.
class MergeBudget {
 public:
  MergeBudget(const Program& program, const std::vector<bool>& live) : program_(program) {
    if (FitsInSlack(program)) return;
    last_uses_.resize(program.size());
    for (const Id output : program.outputs) last_uses_[output] = program.size();
    for (Id id = 0; id < program.size(); ++id)
      distances_.Add(live[id] ? BytesMade(program, id) : 0);
    for (Id id = program.size() - 1; id >= 0; --id) {
      if (!live[id]) continue;
      const Id until = SharesMemory(program, id) ? std::max(id, last_uses_[id]) : id;
      for (const Id x : Needs(program, id)) last_uses_[x] = std::max(last_uses_[x], until);
    }
  }

  bool Allows(Id earlier, Id later) {
    if (last_uses_.empty()) return true;
    const int64_t bytes = BytesMade(program_, later);
    if (!HasEffect(program_.instructions[later].op) &&
        IsFar(distances_.Between(last_uses_[earlier], later), bytes)) {
      if (bytes > left_) return false;
      left_ -= bytes;
    }
    last_uses_[earlier] = std::max(last_uses_[earlier], last_uses_[later]);
    return true;
  }

 private:
  const Program& program_;
  std::vector<Id> last_uses_;  // Empty if no merge can matter.
  Distances distances_;
  int64_t left_ = kSlackBytes / 2;
};

}  // namespace

Program Simplify(const Program& program) {
  const std::vector<bool> live = LiveValues(program);
  Program result = EmptyLike(program);
  // With room for all, since it may not grow; see kernels/memory/hash_map.h.
  absl::flat_hash_set<Id, SameValue, SameValue> seen(program.instructions.size() * 8 / 7 + 16,
                                                     {&result}, {&result});
  std::vector<Id> renamed(program.size());
  std::vector<Id> originals(program.size());  // Of each instruction of the result.
  MergeBudget budget(program, live);
  std::vector<Id> operands;
  for (Id id = 0; id < program.size(); ++id) {
    if (!live[id]) continue;
    const Instruction& instruction = program.instructions[id];
    const Type& type = program.TypeOf(id);
    operands.clear();
    for (const Id operand : Needs(program, id)) operands.push_back(renamed[operand]);

    if (instruction.input != kNone && type.size() != 0) {
      result.Append({.op = Op::kInput, .input = instruction.input, .from = instruction.from}, type,
                    {});
    } else if (IsZeros(program, id)) {
      Fill(result, type, 0);
    } else if (DoesNothing(program, id)) {
      renamed[id] = operands[0];
      continue;
    } else if (instruction.op == Op::kConcat &&
               MakeUpOneValue(result, operands, program.Attr<Axis>(id).axis)) {
      renamed[id] = result.OperandsOf(operands[0])[0];
      continue;
    } else {
      result.Append(instruction, type, operands);
    }
    const Id added = renamed[id] = result.size() - 1;
    originals[added] = id;
    const auto [kept, is_new] = seen.insert(added);
    if (is_new) continue;
    if (!budget.Allows(originals[*kept], id)) {
      seen.erase(kept);
      seen.insert(added);
      continue;
    }
    renamed[id] = *kept;
    result.operands.resize(result.instructions.back().first_operand);
    result.instructions.pop_back();
  }
  for (const Id output : program.outputs) result.outputs.push_back(renamed[output]);
  return result;
}

}  // namespace lull::graph
