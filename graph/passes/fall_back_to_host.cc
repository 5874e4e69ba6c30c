#include <algorithm>
#include <ranges>
#include <utility>

#include "graph/passes/passes.h"
#include "graph/program/rewrite.h"
#include "graph/program/value.h"
#include "kernels/backends.h"

namespace lull::graph {
namespace {

// An instruction runs where its users do. One that depends on no input may run on several devices,
// and gets one of those.
std::vector<DeviceIndex> DevicesOf(const Program& program) {
  std::vector<DeviceIndex> devices(program.size(), kHost);
  const auto need = [&](Id id, DeviceIndex device) { devices[id] = std::max(devices[id], device); };
  for (size_t i = 0; i < program.outputs.size(); ++i)
    need(program.outputs[i], program.output_devices[i]);
  for (Id id = program.size() - 1; id >= 0; --id) {
    const Op op = program.instructions[id].op;
    if (op == Op::kCheck) need(id, program.Attr<CheckTag>(id).device);
    for (const Id operand : program.OperandsOf(id))
      need(operand, op == Op::kTransfer ? program.Attr<Route>(id).from : devices[id]);
  }
  return devices;
}

Id OnHost(Value x, DeviceIndex device) {
  if (x.op() == Op::kFill) return x.id();
  if (x.op() == Op::kTransfer && x.Attr<Route>().from == kHost) return x[0].id();
  return Emit(Op::kTransfer, {x}, Route{device, kHost}).id();
}

}  // namespace

bool LacksKernel(DeviceIndex device, const OpRules& rules) {
  return rules.kernel.describe != nullptr &&
         !kernels::BackendOf(device).Supports(rules.kernel.kind);
}

Program FallBackToHost(Program program) {
  const std::vector<DeviceIndex> devices = DevicesOf(program);
  const auto moves = [&](Id id) { return LacksKernel(devices[id], program.RulesAt(id)); };
  if (std::ranges::none_of(std::views::iota(0, program.size()), moves)) return program;
  Rewrite copy(program);
  for (Id id = 0; id < program.size(); ++id) {
    std::vector<Id> operands = copy.OperandsOf(id);
    if (const auto decompose = program.RulesAt(id).decompose;
        moves(id) && decompose != nullptr && HasValue(program.instructions[id].op)) {
      std::vector<Value> values;
      values.reserve(operands.size());
      for (const Id operand : operands) values.emplace_back(copy.result, operand);
      copy.result.build.appending = program.instructions[id].from;
      copy.renamed[id] = decompose({copy.result, copy.Append(id, operands)}, values)[0].id();
      copy.result.build.appending = {};
      continue;
    }
    if (moves(id)) {
      for (Id& operand : operands) operand = OnHost(Value(copy.result, operand), devices[id]);
    }
    const Value y(copy.result, copy.renamed[id] = copy.Append(id, operands));
    if (moves(id)) copy.result.instructions.back().from.device = devices[id];  // For `explain`.
    if (HasValue(y.op()) && moves(y.op() == Op::kResult ? program.OperandsOf(id)[0] : id))
      copy.renamed[id] = Emit(Op::kTransfer, {y}, Route{kHost, devices[id]}).id();
  }
  return Simplify(std::move(copy).Finish());
}

}  // namespace lull::graph
