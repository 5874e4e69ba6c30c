#include <algorithm>
#include <utility>
#include <variant>
#include <vector>

#include "graph/lowering/lowering.h"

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
         loop.accesses.empty() && std::ranges::all_of(loop.operands, fits) &&
         std::ranges::none_of(loop.code, kernels::IsReduction, &kernels::VectorInstruction::opcode);
}

}  // namespace

void JoinDraws(const PlacedProgram& layout, std::vector<Task>& tasks) {
  const auto is_large_draw = [](const Task& task) {
    const auto* draw = std::get_if<kernels::RandomKernel>(&task.kernel);
    return draw != nullptr && kernels::IsFloat(draw->dtype) && draw->count >= kMinJoinedDraws;
  };
  if (std::ranges::none_of(tasks, is_large_draw)) return;
  const std::vector<bool> is_output = OutputSlots(layout);
  std::vector<std::vector<Task*>> readers(layout.program.size());
  for (Task& task : tasks) {
    for (const Id slot : task.reads) {
      if (readers[slot].empty() || readers[slot].back() != &task) readers[slot].push_back(&task);
    }
  }
  for (Task& task : tasks) {
    if (!is_large_draw(task)) continue;
    const auto& draw = std::get<kernels::RandomKernel>(task.kernel);
    const Id slot = draw.out.slot;
    if (is_output[slot] || readers[slot].size() != 1) continue;
    Task& reader = *readers[slot][0];
    const auto* fused = std::get_if<kernels::FusedKernel>(&reader.kernel);
    if (fused == nullptr || !TakesInOrder(*fused, draw)) continue;
    reader.kernel = kernels::DrawnLoopKernel{draw, fused->loops[0]};
    reader.members.insert(reader.members.begin(), task.members[0]);
    reader.reads.erase(std::ranges::remove(reader.reads, slot).begin(), reader.reads.end());
    reader.reads.insert(reader.reads.end(), task.reads.begin(), task.reads.end());
    task = {};
  }
  std::erase_if(tasks, [](const Task& task) { return task.members.empty(); });
}

}  // namespace lull::graph
