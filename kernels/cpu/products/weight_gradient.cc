// The gradient for a convolution's weights: the output's transpose times the input's patches, of
// which a few at a time are copied out.
#include <algorithm>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/products/convolution.h"
#include "kernels/cpu/products/gemm.h"

namespace lull::kernels::cpu {
namespace {

// Of a tile's patches, so that a few hundred of those stay in the cache.
constexpr int64_t kMaxPatchTerms = 640;

}  // namespace

Method WeightGradient(const ConvolutionKernel& kernel) {
  const Correlation x(kernel, /*transposed=*/false);
  const int64_t places = x.images * x.pixels_per_image, size = SizeOf(x.source_type);
  // A tile has all the taps of some channels.
  const int64_t fitting = std::max<int64_t>(kMaxPatchTerms / x.window, 1),
                multiple = fitting < 16 ? 1 : 16;
  const int64_t channels = EvenPiece(x.channels, fitting - fitting % multiple, multiple);
  const int64_t rows = std::min<int64_t>(x.columns, 256), columns = channels * x.window;
  const int64_t patch_bytes = OddLines(columns * size);
  const int64_t at_once = std::min(
      places, std::clamp<int64_t>(PanelBudget() / 2 / patch_bytes / 32 * 32, 32, kMaxChain));
  const Matrix cotangents{nullptr, kernel.types[ConvolutionKernel::kOutput], 1,
                          x.groups * x.columns};
  const Matrix patches{nullptr, x.source_type, patch_bytes / size},
      sums{nullptr, x.lane, OddLines(columns * SizeOf(x.lane)) / SizeOf(x.lane)};
  const Gemm gemm(
      {rows, columns, at_once, cotangents, patches, sums, /*add=*/false, /*is_b_cached=*/true});
  const int64_t shares =
      SharesFor(x.groups * DivideRoundingUp(x.columns, 64) * DivideRoundingUp(x.channels, channels),
                places, 1024);

  WorkspaceLayout layout{gemm.scratch_bytes()};
  const int64_t patches_at = layout.Reserve(at_once * patch_bytes),
                sums_at = layout.Reserve(rows * sums.row_bytes());

  const auto compute = [=, output = kernel.parts[ConvolutionKernel::kOutput]](
                           const Frame& frame, const SumTile& tile, Workspace& workspace) {
    const int64_t group = tile.first.matrices, count = tile.sizes.columns / x.window;
    const Matrix source = x.Source(frame).At(0, group * x.channels + tile.first.columns / x.window);
    MatrixProduct part{tile.sizes.rows, tile.sizes.columns, 0, cotangents, patches, sums};
    part.b.data = workspace.data + patches_at;
    part.c.data = workspace.data + sums_at;
    const int64_t begin = places * tile.share / shares, end = places * (tile.share + 1) / shares;
    for (int64_t first = begin; first < end; first += at_once) {
      part.k = std::min(at_once, end - first);
      part.a.data = output.In(frame);
      part.a = part.a.At(group * x.columns + tile.first.rows, first);
      part.add = first > begin;
      x.phases[0].Gather(first, part.k, source, count, BlockCopierFor(size), part.b.plane());
      gemm(part, workspace);
    }
    // The sums have each tap's channels together, and the weights each channel's taps.
    for (int64_t row = 0; row < tile.sizes.rows; ++row)
      Copy({tile.out.At(row, 0).data, x.lane, x.window}, {part.c.At(row, 0).data, x.lane, 1, count},
           count, x.window);
  };
  return {
      .dims = {x.groups, x.columns, x.channels * x.window},
      .tiles = {.most = {1, rows, columns}, .multiples = {1, 16, columns}, .overheads = {0, 8, 0}},
      .shares = shares,
      .cost_ns = gemm.ns_per_term() *
                 static_cast<double>(x.groups * x.channels * (x.columns + 16)) * x.Terms(),
      .worker_bytes = layout.bytes,
      .compute = compute};
}

}  // namespace lull::kernels::cpu
