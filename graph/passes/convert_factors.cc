#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "graph/passes/passes.h"
#include "graph/program/ops/products.h"
#include "graph/program/rewrite.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

// Whether a library takes its factors as they are. It then gives their type or its lane type.
bool SuitsLibrary(const Program& program, Id product) {
  const std::span<const Id> operands = program.OperandsOf(product);
  const DType first = program.TypeOf(operands[0]).dtype, own = program.TypeOf(product).dtype;
  const auto differs = [&](int i) {
    return IsFactor(program.instructions[product].op, i) &&
           program.TypeOf(operands[i]).dtype != first;
  };
  return (own == first || own == kernels::LaneOf(first)) &&
         (kernels::IsFloat(first) || first == kernels::LaneOf(first)) &&
         std::ranges::none_of(std::views::iota(0, static_cast<int>(operands.size())), differs);
}

// A few rows are bound by reading a large matrix, so a GPU reads it as it is stored.
bool ReadsWeightInPlace(const Program& program, Id product) {
  constexpr int64_t kMinSize = 64 << 10;
  const Type &own = program.TypeOf(product),
             &weight = program.TypeOf(program.OperandsOf(product)[1]);
  return program.instructions[product].op == Op::kMatmul && own.shape.rank() == 2 &&
         own.shape[0] <= kernels::MatmulKernel::kFewRows && weight.size() >= kMinSize &&
         kernels::IsFloat(own.dtype);
}

Value Widened(Value x, DType lane) {
  return x.op() == Op::kBroadcast ? BroadcastTo(CastTo(x[0], lane), x.shape()) : CastTo(x, lane);
}

}  // namespace

Program ConvertFactors(Program program, bool has_own_products) {
  const auto rounds = [&](Id id) {
    return has_own_products && program.instructions[id].op == Op::kQuantizedMatmul &&
           program.Attr<Quantization>(id).rounds;
  };
  const auto changes = [&](Id id) {
    if (rounds(id)) return true;
    if (!IsProduct(program.instructions[id].op)) return false;
    const DType dtype = program.TypeOf(id).dtype;
    return has_own_products ? dtype != kernels::LaneOf(dtype) : !SuitsLibrary(program, id);
  };
  if (std::ranges::none_of(std::views::iota(0, program.size()), changes)) return program;
  Rewrite copy(program);
  const std::vector<int32_t> uses = CountUses(program);
  for (Id id = 0; id < program.size(); ++id) {
    const Op op = program.instructions[id].op;
    // A cast in the shape that the product is used in can share a loop with what follows.
    if (const Id product = op == Op::kReshape ? program.OperandsOf(id)[0] : kNone;
        product != kNone && has_own_products && program.instructions[product].op == Op::kMatmul &&
        changes(product) && uses[product] == 1) {
      copy.result.build.appending = program.instructions[product].from;
      const Value rounded(copy.result, copy.renamed[product]);
      copy.renamed[id] =
          CastTo(ReshapeTo(rounded[0], program.TypeOf(id).shape), rounded.dtype()).id();
      continue;
    }
    const bool is_result = op == Op::kResult;
    if (!changes(is_result ? program.OperandsOf(id)[0] : id)) {
      copy.Keep(id);
      continue;
    }
    const DType dtype = program.TypeOf(id).dtype, lane = kernels::LaneOf(dtype);
    copy.result.build.appending = program.instructions[id].from;
    std::vector<Id> operands = copy.OperandsOf(id);
    if (rounds(id)) {
      const Quantization own = program.Attr<Quantization>(id);
      operands[0] = Emit(Op::kRoundGroups, {Value(copy.result, operands[0])},
                         Quantization{own.group, own.bits})
                        .id();
    }
    for (int i = 0; i < std::ssize(operands) && !has_own_products && !is_result; ++i) {
      if (IsFactor(op, i) && !(i == 1 && ReadsWeightInPlace(program, id)))
        operands[i] = Widened({copy.result, operands[i]}, lane).id();
    }
    const Value sums = WithResultType({copy.result, copy.Append(id, operands)}, lane);
    copy.renamed[id] = HasValue(op) ? CastTo(sums, dtype).id() : sums.id();
  }
  copy.result.build.appending = {};
  return Simplify(std::move(copy).Finish());
}

}  // namespace lull::graph
