// Derivatives and vmaps become plain instructions.
#include <algorithm>
#include <cstdlib>
#include <vector>

#include "graph/derivative.h"
#include "graph/passes/backward.h"
#include "graph/passes/passes.h"
#include "graph/passes/splice.h"
#include "graph/passes/vectorize.h"

namespace lull::graph {
namespace {

// A gradient is linear in its seeds, and its transpose is the tangent. So this differentiates a
// backward pass, which is then dead code.
std::vector<Id> Tangents(const BackwardPass& pass, const DerivativeOperands<Id>& operands) {
  Program& program = pass.program;
  std::vector<Id> stand_ins;
  for (const Id id : operands.ys) {
    const Value y(program, id);
    const Value zeros = Tracked(Fill(program, y.type(), 0));
    const DeviceIndex device = y.instruction().from.device;
    stand_ins.push_back(
        (y.op() == Op::kMark ? Marked(zeros, Watch::kBoundary, device, kNone) : zeros).id());
  }
  BackwardPass unchecked = pass;
  unchecked.request.watch = std::min(pass.request.watch, Watch::kBoundary);
  const std::vector<Id> gradients = Gradients(unchecked, operands.ys, stand_ins, operands.targets);
  return Gradients(pass, gradients, operands.seeds, stand_ins);
}

std::vector<Id> Derive(Program& program, Mappers& mappers, const Instruction& derivative,
                       std::span<const Id> all) {
  const DerivativeOperands operands(derivative.op, derivative.attribute, all);
  BackwardPass pass{program, mappers, derivative.from, operands.rules};
  if (derivative.op == Op::kTangent) return Tangents(pass, operands);
  if (Clips(derivative.attribute)) {
    pass.bound = {
        program, program.Append({.op = Op::kFill, .argument = derivative.argument}, {{}, f64}, {})};
  }
  return Gradients(pass, operands.ys, operands.seeds, operands.targets);
}

}  // namespace

// In program order, so that an outer transform sees an inner one as plain instructions.
Program Expand(const Program& program) {
  Program result = EmptyLike(program);
  Mappers mappers;
  result.outputs = Splice(result, program, std::nullopt,
                          [&](const Instruction& instruction, std::span<const Id> operands) {
                            if (IsDerivative(instruction.op))
                              return Derive(result, mappers, instruction, operands);
                            if (instruction.op != Op::kVmap) return std::vector<Id>();
                            return Vectorize(result, mappers, instruction.attribute, operands);
                          });
  return result;
}

}  // namespace lull::graph
