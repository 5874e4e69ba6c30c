#include "graph/op.h"

#include <array>

#include "graph/ops/tables.h"

namespace lull::graph {

const OpRules& RulesOf(Op op) {
  static const auto kTable = [] {
    std::array<const OpRules*, static_cast<size_t>(Op::kCount)> table{};
    for (const auto family :
         {SourceOps(), ViewOps(), ElementwiseOps(), ReductionOps(), MatmulOps(), MovementOps()}) {
      for (const OpRules& rules : family) table[static_cast<size_t>(rules.op)] = &rules;
    }
    return table;
  }();
  return *kTable[static_cast<size_t>(op)];
}

int64_t PackOrder(std::span<const int64_t> order) {
  uint64_t packed = 0;
  for (size_t axis = 0; axis < order.size(); ++axis) packed |= uint64_t(order[axis]) << (4 * axis);
  return static_cast<int64_t>(packed);
}

}  // namespace lull::graph
