#include <algorithm>
#include <utility>

#include "graph/passes/fuse.h"
#include "graph/passes/rewrite.h"
#include "kernels/hash_map.h"

namespace lull::graph {
namespace {

// In vector instructions: ten times a round trip through memory for each element, and some 20
// microseconds in all.
constexpr float kSeamCost = 300, kSeamWork = 1e6;
// With fewer elements, no loop has that much work.
constexpr int64_t kMinSeamSize = 256;

}  // namespace

void MarkSeams(Layout& layout) {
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
    if (program.RulesAt(id).kind != OpKind::kElementwise || type.size() < kMinSeamSize) continue;
    const auto [price, is_new] = prices.try_emplace({instruction.op, type.dtype});
    if (is_new) price->second = CostOf(Value(program, id));
    costs[id] = static_cast<float>(price->second);
    for (const Id operand : program.OperandsOf(id)) {
      if (!ReadsInStep(program, id, operand)) continue;
      const float least = std::max(kSeamCost, kSeamWork / static_cast<float>(type.size()));
      if (costs[operand] >= least && inputs[operand] != inputs[id]) {
        layout.seams.resize(program.size());
        layout.seams[operand] = true;
      } else {
        costs[id] += costs[operand] / static_cast<float>(uses[operand]);
      }
    }
  }
}

}  // namespace lull::graph
