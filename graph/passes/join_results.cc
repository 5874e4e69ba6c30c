#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "graph/base/shapes.h"
#include "graph/passes/passes.h"
#include "graph/program/rewrite.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

// A concat's operands, as the same views of a kernel's results.
struct Sources {
  Id kernel = kNone;
  int axis = 0;           // Of the results, along which they would be joined.
  std::vector<Id> views;  // Of the first result, in order.
};

// The axis of a view's operand that runs outermost along that one of the view. Or kNone.
int AxisBehind(const Program& program, Id view, int axis) {
  const Shape &own = program.TypeOf(view).shape,
              &from = program.TypeOf(program.OperandsOf(view)[0]).shape;
  if (program.instructions[view].op == Op::kTranspose)
    return static_cast<int>(program.Attr<Order>(view).Axes(own.rank())[axis]);
  const bool merges_last_axes = program.instructions[view].op == Op::kReshape &&
                                axis == own.rank() - 1 && from.rank() > axis &&
                                Part(from, 0, axis) == Part(own, 0, axis);
  return merges_last_axes ? axis : kNone;
}

// It has no kernel unless the operands are all of one's results, in order, and have no other use.
Sources SourcesOf(Program& program, Id concat, std::span<const int32_t> uses) {
  if (program.instructions[concat].op != Op::kConcat) return {};
  Sources sources{.axis = program.Attr<Axis>(concat).axis};
  std::vector parts(program.OperandsOf(concat).begin(), program.OperandsOf(concat).end());
  for (;;) {
    const Instruction& first = program.instructions[parts[0]];
    const Shape beside = WithSize(program.TypeOf(parts[0]).shape, sources.axis, 1);
    const auto is_alike = [&](Id part) {
      const Instruction& x = program.instructions[part];
      const Shape& shape = program.TypeOf(part).shape;
      return x.op == first.op && uses[part] == 1 && shape.rank() == beside.rank() &&
             WithSize(shape, sources.axis, 1) == beside &&
             (x.op == Op::kResult ||
              (x.attribute == first.attribute && RulesOf(x.op).kind == OpKind::kView &&
               AxisBehind(program, part, sources.axis) != kNone));
    };
    if (!std::ranges::all_of(parts, is_alike)) return {};
    if (first.op == Op::kResult) break;
    sources.views.insert(sources.views.begin(), parts[0]);
    sources.axis = AxisBehind(program, parts[0], sources.axis);
    for (Id& part : parts) part = program.OperandsOf(part)[0];
  }
  const Id kernel = program.OperandsOf(parts[0])[0];
  for (int64_t number = 0; const Id part : parts) {
    if (program.OperandsOf(part)[0] != kernel || program.Attr<Number>(part).value != number++)
      return {};
  }
  const size_t count = program.RulesAt(kernel).result_types(Value(program, kernel)).size();
  if (count == parts.size() && std::cmp_equal(uses[kernel], count)) sources.kernel = kernel;
  return sources;
}

// The views again, of all the results at once.
Value JoinedBehind(Rewrite& copy, const Sources& sources) {
  const Value kernel(copy.result, copy.renamed[sources.kernel]);
  const std::vector<Type> types = RulesOf(kernel.op()).result_types(kernel);
  int64_t length = 0;
  for (const Type& type : types) length += type.shape[sources.axis];
  Value all =
      Emit(Op::kJoinedResults, {WithSize(types[0].shape, sources.axis, length), types[0].dtype},
           {kernel}, Axis{sources.axis});
  for (const Id view : sources.views) {
    const Instruction& x = copy.source.instructions[view];
    const Shape& shape = copy.source.TypeOf(view).shape;
    const int last = shape.rank() - 1;
    all =
        x.op == Op::kTranspose
            ? Emit(x.op, {all}, x.attribute)
            : ReshapeTo(all, WithSize(shape, last,
                                      all.type().size() / kernels::Product(Part(shape, 0, last))));
  }
  return all;
}

}  // namespace

Program JoinResults(Program program) {
  if (std::ranges::count(program.instructions, Op::kResult, &Instruction::op) == 0) return program;
  const std::vector<int32_t> uses = CountUses(program);
  const auto joins = [&](Id id) { return SourcesOf(program, id, uses).kernel != kNone; };
  if (std::ranges::none_of(std::views::iota(0, program.size()), joins)) return program;
  Rewrite copy(program);
  for (Id id = 0; id < program.size(); ++id) {
    const Sources sources = SourcesOf(program, id, uses);
    if (sources.kernel == kNone) {
      copy.Keep(id);
      continue;
    }
    copy.result.build.appending = program.instructions[id].from;
    copy.renamed[id] = JoinedBehind(copy, sources).id();
  }
  copy.result.build.appending = {};
  return Simplify(std::move(copy).Finish());
}

}  // namespace lull::graph
