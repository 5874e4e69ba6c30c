#include "graph/op.h"

#include "graph/ops/tables.h"

namespace lull::graph {

OpTable JoinOpFamilies() {
  OpTable table{};
  for (const auto family :
       {SourceOps(), ViewOps(), ElementwiseOps(), ReductionOps(), MatmulOps(), MovementOps()}) {
    for (const OpRules& rules : family) table[static_cast<size_t>(rules.op)] = &rules;
  }
  return table;
}

int64_t PackOrder(std::span<const int64_t> order) {
  uint64_t packed = 0;
  for (size_t axis = 0; axis < order.size(); ++axis) packed |= uint64_t(order[axis]) << (4 * axis);
  return static_cast<int64_t>(packed);
}

}  // namespace lull::graph
