#include "kernels/cpu/products/epilogue.h"

#include <algorithm>
#include <variant>

#include "kernels/ir/contraction.h"

namespace lull::kernels::cpu {
namespace {

// A loop over many shorter rows is faster with its vectors along the other axis.
constexpr int64_t kMinColumns = 8, kFewShortRows = 64;
// A tile of whole rows needs all of the right operand, which should stay in the cache.
constexpr int64_t kMaxWeightsOfRows = 96 << 10;

}  // namespace

std::optional<Contraction> OverTiles(Contraction contraction) {
  FusedKernel& kernel = contraction.epilogue;
  const auto [rows, columns] = SizesOf(contraction);
  const View sums = SumsOf(contraction);
  const bool is_chain = kernel.loops.size() > 1;
  const auto* matmul = std::get_if<MatmulKernel>(&contraction.product);
  if (columns < kMinColumns && rows > kFewShortRows) return std::nullopt;
  if (is_chain && (kernel.rows != rows || matmul == nullptr || matmul->quantized ||
                   matmul->k > kMaxWeightsOfRows / columns))
    return std::nullopt;
  for (LoopNest& loop : kernel.loops) {
    if (loop.dims == Dims{rows * columns}) {
      loop.dims = {rows, columns};
      for (View& operand : loop.operands)
        operand.strides = {operand.strides[0] * columns, operand.strides[0]};
    }
    const auto fits = [&](const View& operand) {
      if (operand.address.slot == sums.address.slot) return operand == sums;
      return operand.strides.back() == 0 || operand.strides.back() == 1;
    };
    const bool spans = loop.dims == Dims{rows, columns} || (is_chain && loop.dims == Dims{rows});
    if (!spans || !loop.accesses.empty() || !std::ranges::all_of(loop.operands, fits))
      return std::nullopt;
  }
  return contraction;
}

}  // namespace lull::kernels::cpu
