#include <algorithm>
#include <vector>

#include "graph/passes/passes.h"
#include "graph/program/rewrite.h"
#include "graph/program/value.h"

namespace lull::graph {
namespace {

// The product that only this sum uses, perhaps through a reshape, and to which it adds one number
// for each column or channel. Or kNone.
Id ProductIn(const Program& program, Id sum, std::span<const int32_t> uses) {
  const Id term = program.OperandsOf(sum)[0];
  const bool reshaped = program.instructions[term].op == Op::kReshape;
  const Id product = reshaped ? program.OperandsOf(term)[0] : term;
  const Op op = program.instructions[product].op;
  if ((op != Op::kMatmul && op != Op::kConvolution) || uses[term] != 1 || uses[product] != 1) {
    return kNone;
  }
  const int axis = op == Op::kMatmul ? -1 : -3;
  const int64_t count = program.TypeOf(product).shape[axis];
  const Type& type = program.TypeOf(term);
  const Type& bias = program.TypeOf(program.OperandsOf(sum)[1]);
  const bool lines_up = (!reshaped || op == Op::kMatmul) && type == program.TypeOf(sum) &&
                        bias.shape.rank() >= -axis && type.shape[axis] == count &&
                        bias.shape[axis] == count && bias.size() == count;
  return lines_up ? product : kNone;
}

}  // namespace

Program FoldBiases(Program program) {
  const std::vector<int32_t> uses = CountUses(program);
  std::vector<bool> moved(program.size());
  std::vector<Id> product_in(program.size(), kNone);
  bool any = false;
  for (Id id = program.size() - 1; id >= 0; --id) {
    const std::span<const Id> operands = program.OperandsOf(id);
    if (program.instructions[id].op != Op::kAdd) continue;
    product_in[id] = ProductIn(program, id, uses);
    if (product_in[id] != kNone) any = moved[product_in[id]] = moved[operands[0]] = true;
  }
  if (!any) return program;

  Rewrite copy(program);
  for (Id id = 0; id < program.size(); ++id) {
    if (moved[id]) continue;
    if (product_in[id] == kNone) {
      copy.Keep(id);
      continue;
    }
    const Value bias(copy.result, copy.OperandsOf(id)[1]);
    std::vector<Id> operands = copy.OperandsOf(product_in[id]);
    operands.push_back(ReshapeTo(bias, {bias.type().size()}).id());
    const Value product(copy.result, copy.Append(product_in[id], operands));
    copy.renamed[id] = ReshapeTo(product, program.TypeOf(id).shape).id();
  }
  return std::move(copy).Finish();
}

}  // namespace lull::graph
