#include "graph/program/region.h"

#include <algorithm>

#include "kernels/memory/hash_map.h"

namespace lull::graph {

Region RegionOf(const Program& program, FreePlaceholders& free, const LoopOp<Id>& loop,
                std::span<const Id> roots) {
  const std::vector<Id> own = loop.placeholders();
  HashSet<Id> inside(own.begin(), own.end());
  HashSet<Id> seen = inside;
  const auto is_inside = [&](Id placeholder) { return inside.contains(placeholder); };
  Region region;
  for (std::vector<Id> stack(roots.begin(), roots.end()); !stack.empty();) {
    const Id id = stack.back();
    stack.pop_back();
    if (!seen.insert(id).second) continue;
    // An inner loop is reached only through a result that is a member.
    const Op op = program.instructions[id].op;
    if (op != Op::kLoop && std::ranges::none_of(free.Of(program, id), is_inside)) {
      region.captured.push_back(id);
      continue;
    }
    region.members.push_back(id);
    const std::span<const Id> operands = program.OperandsOf(id);
    stack.insert(stack.end(), operands.begin(), operands.end());
    if (!IsLoopResult(op) || inside.contains(program.OperandsOf(operands[0])[0])) continue;
    for (const Id placeholder : LoopAt(program, operands[0]).placeholders())
      inside.insert(placeholder);
  }
  std::ranges::sort(region.members);
  std::ranges::sort(region.captured);
  return region;
}

Value LoopPlaceholder(Program& program, const Type& type) {
  const Instruction placeholder{.op = Op::kPlaceholder,
                                .tracked = kernels::IsFloat(type.dtype),
                                .from = program.build.appending};
  return {program, program.Append(placeholder, type, {})};
}

Value EmitLoop(Program& program, const LoopOp<Id>& loop, int64_t rows) {
  std::vector<Value> operands;
  for (const Id operand : loop.operands()) operands.emplace_back(program, operand);
  return Emit(Op::kLoop, {{rows}, f32}, operands, loop.attribute());
}

Value Stack(Value loop, Value each) {
  const int64_t most = kMaxLoopRows / std::max<int64_t>(each.type().size(), 1);
  return Emit(Op::kStack, {WithAxis(each.shape(), 0, std::min(RowsOf(loop), most)), each.dtype()},
              {loop, each});
}

Value Final(Value loop, Value state) { return Emit(Op::kFinal, state.type(), {loop, state}); }

Value Iterations(Value loop) {
  const LoopOp<Id> parts = LoopAt(loop.program(), loop.id());
  if (parts.test.empty()) return {loop.program(), parts.count};
  return Emit(Op::kIterations, {{}, i64}, {loop});
}

}  // namespace lull::graph
