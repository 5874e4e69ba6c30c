#include <algorithm>
#include <utility>
#include <variant>
#include <vector>

#include "graph/lowering/joining.h"
#include "kernels/ir/loop_nest.h"

namespace lull::graph {
namespace {

// A smaller draw stays in the cache anyway.
constexpr int64_t kMinJoinedDraws = 64 << 10;

bool TakesInOrder(const kernels::FusedKernel& kernel, const kernels::RandomKernel& draw) {
  const kernels::LoopNest& loop = kernel.loops[0];
  const auto fits = [&](const kernels::View& operand) {
    if (operand.address.slot == draw.out.slot)
      return operand == kernels::View{draw.out, draw.dtype, {1}};
    return operand.strides[0] == 0 || operand.strides[0] == 1;
  };
  return kernel.loops.size() == 1 && loop.dims == kernels::Dims{draw.count} &&
         loop.accesses.empty() && std::ranges::all_of(loop.operands, fits) && !Reduces(loop);
}

}  // namespace

void BreakFusionAfterDraws(PlacedProgram& layout) {
  const Program& program = layout.program;
  for (Id id = 0; id < program.size(); ++id) {
    if (program.instructions[id].op != Op::kLess || program.TypeOf(id).size() < kMinJoinedDraws ||
        program.instructions[layout.SlotOf(program.OperandsOf(id)[0])].op != Op::kRandom)
      continue;
    layout.fusion_breaks.resize(program.size());
    layout.fusion_breaks[id] = true;
  }
}

void JoinDraws(const PlacedProgram& layout, std::vector<Task>& tasks) {
  const auto is_large_draw = [](const Task& task) {
    const auto* draw = std::get_if<kernels::RandomKernel>(&task.kernel);
    return draw != nullptr && kernels::IsFloat(draw->dtype) && draw->count >= kMinJoinedDraws;
  };
  if (std::ranges::none_of(tasks, is_large_draw)) return;
  TaskJoiner joiner(layout, tasks);
  for (int32_t index = 0; index < std::ssize(tasks); ++index) {
    if (!is_large_draw(tasks[index])) continue;
    const auto& draw = std::get<kernels::RandomKernel>(tasks[index].kernel);
    if (!joiner.IsPrivate(draw.out.slot)) continue;
    const int32_t reader = joiner.ReadersOf(draw.out.slot).first;
    const auto* fused = std::get_if<kernels::FusedKernel>(&tasks[reader].kernel);
    if (fused == nullptr || !TakesInOrder(*fused, draw) ||
        joiner.MayCommit(tasks[reader], draw.count))
      continue;
    kernels::DrawnLoopKernel kernel{draw, fused->loops[0]};
    joiner.Join(index, reader, reader, /*passes=*/true).kernel = std::move(kernel);
  }
}

}  // namespace lull::graph
