#include <vector>

#include "graph/passes/passes.h"
#include "graph/program/rewrite.h"

namespace lull::graph {

Program FoldRelus(Program program) {
  const std::vector<int32_t> uses = CountUses(program);
  bool any = false;
  for (Id id = 0; id < program.size(); ++id) {
    if (program.instructions[id].op != Op::kRelu) continue;
    Id product = program.OperandsOf(id)[0];
    while (uses[product] == 1 && program.instructions[product].op == Op::kReshape) {
      product = program.OperandsOf(product)[0];
    }
    if (uses[product] != 1 || program.instructions[product].op != Op::kMatmul) continue;
    program.instructions[product].attribute =
        Matmul{program.Attr<Matmul>(product).transposes_b, /*relu=*/true};
    MakeAlias(program.instructions[id]);
    any = true;
  }
  return any ? Simplify(program) : program;
}

}  // namespace lull::graph
