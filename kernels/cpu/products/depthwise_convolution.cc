// Convolutions whose channels do not mix. Each lane of a vector has one.
#include <algorithm>
#include <cstring>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/products/convolution.h"
#include "kernels/cpu/products/multiplier.h"
#include "kernels/ir/contraction.h"

namespace lull::kernels::cpu {
namespace {

// Of a tile, so that they stay in the L1 cache.
constexpr int64_t kDepthwiseSums = 8192, kDepthwisePointers = 8192;

// Pixels with few channels lie side by side in a row of vectors, where their sources do so too.
int64_t PixelsPerRow(const Correlation& x) {
  const bool adjoins =
      !x.phases.empty() && x.phases[0].across().step == 1 && x.phases[0].across().places >= 16;
  return adjoins && x.groups <= 32 ? 64 / x.groups : 1;
}

class Depthwise {
 public:
  explicit Depthwise(const Correlation& x)
      : x_(x),
        per_row_(PixelsPerRow(x)),
        multiplier_(Form::kLanewise, x.source_type, x.weight_type, x.lane, per_row_ * x.groups),
        columns_(std::min(per_row_ * x.groups, kDepthwiseChannels)),
        rows_(
            std::min(std::max<int64_t>(kDepthwiseSums / std::min(x.groups, kDepthwiseChannels), 24),
                     std::max(per_row_ * kDepthwisePointers / x.window, multiplier_.height()))),
        weight_row_bytes_(WholeLines(columns_ * SizeOf(x.weight_type))) {
    layout_.Reserve(2 * x.window * weight_row_bytes_);  // The weights, and as they are staged.
    table_at_ = layout_.Reserve(8 * x.window * (DivideRoundingUp(rows_, per_row_) + 1));
    zeros_at_ = layout_.Reserve(columns_ * SizeOf(x.source_type));
    scattered_at_ = layout_.Reserve(x.scatters() ? rows_ * columns_ * SizeOf(x.lane) : 0);
  }

  Method Describe() const {
    const int64_t lanes = x_.groups + 16 / per_row_;  // With those that a row leaves empty.
    return {.dims = {1, x_.images * x_.pixels_per_image, x_.groups},
            .tiles = {.most = {1, rows_, kDepthwiseChannels},
                      .multiples = {1, multiplier_.height(),
                                    per_row_ > 1 ? x_.groups : multiplier_.width()},
                      .overheads = {0, 4, 16}},
            .cost_ns = 0.02 * static_cast<double>(lanes) * x_.Terms(),
            .worker_bytes = layout_.bytes,
            .compute = *this};
  }

  void operator()(const Frame& frame, const SumTile& tile, Workspace& workspace) const {
    auto** const table = reinterpret_cast<const std::byte**>(workspace.data + table_at_);
    std::byte* const zeros = workspace.data + zeros_at_;
    const int64_t columns = tile.sizes.columns;
    Matrix weights{workspace.data, x_.weight_type, weight_row_bytes_ / SizeOf(x_.weight_type)};
    if (!workspace.Claim({this, {tile.first.columns, columns}})) {
      std::memset(zeros, 0, scattered_at_ - zeros_at_);
      Pack(x_.Weight(frame, tile.first.columns, 0, 0), columns, weights);
    }
    const Matrix source = x_.Source(frame).At(0, tile.first.columns);
    x_.ForEachPhase(
        tile.first.rows, tile.sizes.rows, columns, tile.out, workspace.data + scattered_at_,
        [&](const Phase& phase, int64_t first, int64_t count, const Matrix& out) {
          if (per_row_ > 1) {
            phase.ForEachStretch(first, count, [&](const Phase::Stretch& stretch) {
              MultiplyLine(phase, stretch, source, zeros, weights, out, table, workspace.ahead);
            });
          } else if (count > 0) {
            phase.Point(first, count, source, zeros, table, count, 1);
            multiplier_.Multiply({table, count, 1, phase.taps(), count},
                                 multiplier_.InPlace(weights, columns), out,
                                 /*add=*/false, workspace.ahead);
          }
          weights = weights.At(phase.taps(), 0);
        });
  }

 private:
  // A row for each tap of each phase in turn.
  void Pack(std::byte* weights, int64_t columns, const Matrix& to) const {
    const Matrix staged = to.At(x_.window, 0);
    Copy(staged, {weights, x_.weight_type, 1, x_.window}, x_.window, columns);
    for (int64_t row = 0; const Phase& phase : x_.phases) {
      for (int64_t tap = 0; tap < phase.taps(); ++tap)
        Copy({to.At(row++, 0).data, to.dtype, columns},
             {staged.At(phase.WeightOf(tap), 0).data, to.dtype, 0}, per_row_, columns);
    }
  }

  void MultiplyLine(const Phase& phase, const Phase::Stretch& stretch, const Matrix& source,
                    const std::byte* zeros, const Matrix& weights, const Matrix& out,
                    const std::byte** table, Lookahead& ahead) const {
    const int64_t whole = stretch.count / per_row_, rest = stretch.count % per_row_,
                  rows = whole + (rest > 0 ? 1 : 0);
    phase.PointAlong(stretch, rows, per_row_, source, zeros, table, rows, 1);
    const Matrix sums{out.At(stretch.row, 0).data, out.dtype, columns_};
    if (whole > 0)
      multiplier_.Multiply({table, whole, 1, phase.taps(), rows},
                           multiplier_.InPlace(weights, columns_), sums, /*add=*/false, ahead);
    if (rest > 0)
      multiplier_.Multiply({table + whole, 1, 1, phase.taps(), rows},
                           multiplier_.InPlace(weights, rest * x_.groups), sums.At(whole, 0),
                           /*add=*/false, ahead);
  }

  Correlation x_;
  int64_t per_row_;
  Multiplier multiplier_;
  int64_t columns_, rows_;  // The most of a tile.
  int64_t weight_row_bytes_;
  WorkspaceLayout layout_;
  int64_t table_at_, zeros_at_, scattered_at_;
};

}  // namespace

Method DepthwiseConvolution(const Correlation& x) { return Depthwise(x).Describe(); }

// The taps are the rows of the product, and the pixels its segments.
Method DepthwiseWeightGradient(const ConvolutionKernel& kernel) {
  const Correlation x(kernel, /*transposed=*/false);
  const DType output_type = kernel.types[ConvolutionKernel::kOutput];
  const Multiplier multiplier(Form::kLanewise, x.source_type, output_type, x.lane, x.groups);
  const int64_t places = x.images * x.pixels_per_image,
                columns = std::min(x.groups, kDepthwiseChannels);
  const int64_t at_once = std::clamp<int64_t>(2048 / x.window, 1, 64);
  const int64_t shares = SharesFor(DivideRoundingUp(x.groups, kDepthwiseChannels), places, 1024);
  WorkspaceLayout layout;
  layout.Reserve(8 * at_once * x.window);  // The table.
  const int64_t zeros_at = layout.Reserve(columns * SizeOf(x.source_type)),
                sums_at = layout.Reserve(x.window * columns * SizeOf(x.lane));
  const auto compute = [=, output = kernel.parts[ConvolutionKernel::kOutput]](
                           const Frame& frame, const SumTile& tile, Workspace& workspace) {
    const int64_t channel = tile.first.rows, channels = tile.sizes.rows;
    auto** const table = reinterpret_cast<const std::byte**>(workspace.data);
    std::byte* const zeros = workspace.data + zeros_at;
    std::memset(zeros, 0, sums_at - zeros_at);
    const Matrix sums{workspace.data + sums_at, x.lane, columns};
    const int64_t begin = places * tile.share / shares, end = places * (tile.share + 1) / shares;
    for (int64_t first = begin; first < end; first += at_once) {
      const int64_t count = std::min(at_once, end - first);
      x.phases[0].Point(first, count, x.Source(frame).At(0, channel), zeros, table, 1, x.window);
      const Matrix cotangents = Matrix{output.In(frame), output_type, x.groups}.At(first, channel);
      multiplier.Multiply({table, x.window, 1, count, x.window},
                          multiplier.InPlace(cotangents, channels), sums, first > begin,
                          workspace.ahead);
    }
    Copy(tile.out, sums.Transposed(), channels, x.window);
  };
  return {.dims = {1, x.groups, x.window},
          .tiles = {.most = {1, kDepthwiseChannels, x.window},
                    .multiples = {1, multiplier.width(), x.window},
                    .overheads = {0, 16, 0}},
          .shares = shares,
          .cost_ns = 0.02 * static_cast<double>(x.groups + 16) * x.Terms(),
          .worker_bytes = layout.bytes,
          .compute = compute};
}

}  // namespace lull::kernels::cpu
