#include "graph/op.h"

#include "graph/ops/tables.h"

namespace lull::graph {

OpTable JoinOpFamilies() {
  OpTable table{};
  for (const auto family : {SourceOps(), ViewOps(), ElementwiseOps(), ReductionOps(), MatmulOps(),
                            SparseOps(), ConvolutionOps(), PoolingOps(), AttentionOps(),
                            MovementOps(), GatherOps(), ScanOps(), CollectiveOps()}) {
    for (const OpRules& rules : family) table[static_cast<size_t>(rules.op)] = &rules;
  }
  return table;
}

}  // namespace lull::graph
