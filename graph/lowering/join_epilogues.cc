#include <algorithm>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "graph/lowering/joining.h"
#include "kernels/ir/contraction.h"

namespace lull::graph {
namespace {

using kernels::Contraction;
using kernels::ConvolutionKernel;
using kernels::FusedKernel;
using kernels::LoopNest;
using kernels::MatmulKernel;
using kernels::View;

// A loop over many shorter rows is faster with its vectors along the other axis.
constexpr int64_t kMinColumns = 8, kFewShortRows = 64;
// A tile of whole rows needs all of the right operand, which should stay in the cache.
constexpr int64_t kMaxWeightsOfRows = 96 << 10;

// Gives the loops the rows and columns of the sums, if each reads only its own element of those.
std::optional<FusedKernel> AsEpilogue(FusedKernel kernel, const Contraction& contraction) {
  const auto [rows, columns] = SizesOf(contraction);
  const View sums = SumsOf(contraction);
  const bool is_chain = kernel.loops.size() > 1;
  const auto* matmul = std::get_if<MatmulKernel>(&contraction.product);
  if (columns < kMinColumns && rows > kFewShortRows) return std::nullopt;
  if (is_chain &&
      (kernel.rows != rows || matmul == nullptr || matmul->k > kMaxWeightsOfRows / columns))
    return std::nullopt;
  for (LoopNest& loop : kernel.loops) {
    if (loop.dims == kernels::Dims{rows * columns}) {
      loop.dims = {rows, columns};
      for (View& operand : loop.operands)
        operand.strides = {operand.strides[0] * columns, operand.strides[0]};
    }
    const auto fits = [&](const View& operand) {
      if (operand.address.slot == sums.address.slot) return operand == sums;
      return operand.strides.back() == 0 || operand.strides.back() == 1;
    };
    const bool spans =
        loop.dims == kernels::Dims{rows, columns} || (is_chain && loop.dims == kernels::Dims{rows});
    if (!spans || !loop.accesses.empty() || !std::ranges::all_of(loop.operands, fits))
      return std::nullopt;
  }
  return kernel;
}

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
void JoinEpilogues(const PlacedProgram& layout, std::vector<Task>& tasks) {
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
    std::optional<FusedKernel> epilogue = AsEpilogue(*fused, contraction);
    if (!epilogue) continue;
    contraction.epilogue = *std::move(epilogue);
    if (is_local) contraction.epilogue.local_slots.push_back(sums);
    joiner.Join(producer, index, moves_up ? producer : index, is_local).kernel =
        kernels::ContractionKernel{{std::move(contraction)}};
  }
}

}  // namespace lull::graph
