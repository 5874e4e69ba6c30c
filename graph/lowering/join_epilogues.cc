#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "graph/lowering/joining.h"
#include "kernels/backend.h"

namespace lull::graph {
namespace {

using kernels::Contraction;
using kernels::ConvolutionKernel;
using kernels::FusedKernel;
using kernels::MatmulKernel;

// The last product that it reads and that has no loops yet, or kNone.
int32_t ProductBefore(const Task& loop, const std::vector<Task>& tasks, const TaskJoiner& joiner) {
  int32_t last = kNone;
  for (const Id slot : loop.reads) {
    const int32_t writer = joiner.WriterOf(slot);
    if (writer > last && (std::holds_alternative<MatmulKernel>(tasks[writer].kernel) ||
                          std::holds_alternative<ConvolutionKernel>(tasks[writer].kernel)))
      last = writer;
  }
  return last;
}

}  // namespace

// A loop moves up to its product if it needs nothing later. Else the product moves down.
void JoinEpilogues(const PlacedProgram& layout, std::vector<Task>& tasks,
                   const kernels::Backend& backend) {
  TaskJoiner joiner(layout, tasks);
  for (int32_t index = 0; index < std::ssize(tasks); ++index) {
    const Task& loop = tasks[index];
    const auto* fused = std::get_if<FusedKernel>(&loop.kernel);
    const int32_t producer = fused != nullptr ? ProductBefore(loop, tasks, joiner) : kNone;
    if (producer == kNone) continue;
    const Id sums = tasks[producer].writes[0];
    const int64_t bytes = BytesMade(layout.program, sums);
    const bool is_local = joiner.IsPrivate(sums),
               is_near = !IsFar(joiner.BytesBetween(producer, index), bytes);
    const bool moves_up = joiner.LastProducer(loop) == producer &&
                          (is_near || (is_local && joiner.BytesWritten(loop) <= bytes));
    const bool moves_down = is_near && joiner.ReadersOf(sums).first == index;
    if ((!moves_up && !moves_down) || joiner.MayCommit(loop, layout.program.TypeOf(sums).size()))
      continue;
    Contraction contraction = AsContraction(tasks[producer].kernel).value();
    contraction.epilogue = *fused;
    if (is_local) contraction.epilogue.local_slots.push_back(sums);
    if (std::optional<Contraction> joined = backend.Joined(std::move(contraction))) {
      joiner.Join(producer, index, moves_up ? producer : index, is_local).kernel =
          kernels::ContractionKernel{{*std::move(joined)}};
    }
  }
}

}  // namespace lull::graph
