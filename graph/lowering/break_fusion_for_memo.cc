#include <algorithm>
#include <utility>

#include "graph/lowering/lowering.h"
#include "graph/program/fusibility.h"
#include "graph/program/rewrite.h"
#include "kernels/memory/hash_map.h"

namespace lull::graph {
namespace {

// In vector instructions: ten times a round trip through memory for each element, and some 20
// microseconds in all.
constexpr float kBreakCost = 300, kBreakWork = 1e6;
// A table that depends on no input is far likelier to recur, so two round trips are enough.
constexpr float kTableBreakCost = 60;
// With fewer elements, no loop has that much work.
constexpr int64_t kMinBreakSize = 256;

}  // namespace

void BreakFusionForMemo(PlacedProgram& layout) {
  Program& program = layout.program;
  const std::vector<int32_t> uses = CountUses(program);
  std::vector<uint64_t> inputs(program.size());  // A bit for each that it depends on.
  std::vector<float> costs(program.size());      // With its share of its loop so far.
  HashMap<std::pair<Op, DType>, int> prices;
  for (Id id = 0; id < program.size(); ++id) {
    const Instruction& instruction = program.instructions[id];
    if (instruction.input != kNone) inputs[id] = uint64_t{1} << instruction.input % 64;
    for (const Id operand : program.OperandsOf(id)) inputs[id] |= inputs[operand];
    const Type& type = program.TypeOf(id);
    if (program.RulesAt(id).kind != OpKind::kElementwise || type.size() < kMinBreakSize) continue;
    const auto [price, is_new] = prices.try_emplace({instruction.op, type.dtype});
    if (is_new) price->second = CostOf(Value(program, id));
    costs[id] = static_cast<float>(price->second);
    for (const Id operand : program.OperandsOf(id)) {
      if (!ReadsInStep(program, id, operand)) continue;
      const float least = std::max(inputs[operand] == 0 ? kTableBreakCost : kBreakCost,
                                   kBreakWork / static_cast<float>(type.size()));
      if (costs[operand] >= least && inputs[operand] != inputs[id]) {
        layout.fusion_breaks.resize(program.size());
        layout.fusion_breaks[operand] = true;
      } else {
        costs[id] += costs[operand] / static_cast<float>(uses[operand]);
      }
    }
  }
}

}  // namespace lull::graph
