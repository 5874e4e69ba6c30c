#include "graph/program/op.h"

#include "graph/program/ops/tables.h"

namespace lull::graph {

namespace {

[[gnu::constructor(101)]] void JoinOpFamilies() {
  for (const auto family :
       {SourceOps(), ViewOps(), ElementwiseOps(), ReductionOps(), MatmulOps(), SparseOps(),
        QuantizedOps(), ConvolutionOps(), PoolingOps(), AttentionOps(), MovementOps(), GatherOps(),
        ScanOps(), CollectiveOps(), ComplexOps(), SolveOps(), SpectralOps(), FourierOps()}) {
    for (const OpRules& rules : family) op_table[static_cast<size_t>(rules.op)] = &rules;
  }
}

}  // namespace

}  // namespace lull::graph
