// Derivatives and vmaps become plain instructions.
#include <algorithm>
#include <cstdlib>
#include <vector>

#include "graph/program/derivative.h"
#include "graph/transforms/backward.h"
#include "graph/transforms/splice.h"
#include "graph/transforms/transforms.h"
#include "graph/transforms/vectorize.h"

namespace lull::graph {
namespace {

// A zero in a seed leaves its element out, unless the seed has a derivative of its own.
Cotangent AsSeed(Value seed) {
  if (seed.instruction().tracked != 0) return {seed};
  return Restrict({seed, true}, ~(seed == 0));
}

// Gradients for a user, from the seeds that the user gave.
std::vector<Id> Results(BackwardPass pass, std::span<const Id> ys, std::span<const Id> given,
                        std::span<const Id> wanted, DerivativeSpec spec) {
  const bool chooses = spec.is_seeded, keeps_tags = spec.keeps_tags;
  if (chooses) pass.tagging = Tagging::kThorough;
  std::vector<Seed> seeds;
  for (size_t i = 0; i < ys.size(); ++i) {
    const Value seed(pass.program, given[i]);
    seeds.push_back({ys[i], chooses ? AsSeed(seed) : Cotangent{seed}});
  }
  std::vector<Target> targets;
  for (const Id id : wanted) targets.push_back({id, keeps_tags ? Slope::kFinite : Slope::kBounded});
  std::vector<Id> results;
  for (const Cotangent gradient : Gradients(pass, seeds, targets))
    results.push_back((keeps_tags ? Tagged(gradient).value : Untagged(gradient)).id());
  return results;
}

// A gradient is linear in its seeds, and its transpose is the tangent. So this differentiates a
// backward pass, which is then dead code.
std::vector<Id> Tangents(const BackwardPass& pass, const DerivativeOperands<Id>& operands) {
  Program& program = pass.program;
  std::vector<Seed> seeds;
  std::vector<Id> stand_ins;
  for (const Id id : operands.ys) {
    const Value y(program, id);
    Value zeros = Tracked(Fill(program, y.type(), 0));
    if (y.op() == Op::kMark)
      zeros = Marked(zeros, DebugLevel::kBoundary, y.instruction().from.device, kNone);
    seeds.push_back({id, {zeros}});
    stand_ins.push_back(zeros.id());
  }
  BackwardPass linear = pass;
  linear.request.debug = std::min(pass.request.debug, DebugLevel::kBoundary);
  linear.tagging = Tagging::kNone;
  std::vector<Target> targets;
  for (const Id id : operands.targets) targets.push_back({id});
  std::vector<Id> gradients;
  for (const Cotangent gradient : Gradients(linear, seeds, targets))
    gradients.push_back(gradient.value.id());
  return Results(pass, gradients, operands.seeds, stand_ins, {.is_seeded = true});
}

std::vector<Id> Derive(Program& program, Mappers& mappers, const Instruction& derivative,
                       std::span<const Id> all) {
  const DerivativeOperands operands(derivative.op, derivative.attribute, all);
  BackwardPass pass{program, mappers, derivative.from, operands.rules};
  if (derivative.op == Op::kTangent) return Tangents(pass, operands);
  const auto spec = derivative.attribute.As<DerivativeSpec>();
  if (spec.clips) {
    pass.bound = {
        program, program.Append({.op = Op::kFill, .argument = derivative.argument}, {{}, f64}, {})};
  }
  return Results(pass, operands.ys, operands.seeds, operands.targets, spec);
}

}  // namespace

// In program order, so that an outer transform sees an inner one as plain instructions.
Program Expand(const Program& program) {
  Program result = EmptyLike(program);
  Mappers mappers;
  result.outputs =
      Splice(result, program, std::nullopt,
             [&](const Instruction& instruction, std::span<const Id> operands) {
               if (IsDerivative(instruction.op))
                 return Derive(result, mappers, instruction, operands);
               if (instruction.op != Op::kVmap) return std::vector<Id>();
               return Vectorize(result, mappers, instruction.attribute.As<VmapSpec>(), operands);
             });
  return result;
}

}  // namespace lull::graph
