// Convolutions whose channels do not mix. Each lane of a vector has one.
#include <algorithm>
#include <cstring>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/products/convolution.h"
#include "kernels/cpu/products/multiplier.h"

namespace lull::kernels::cpu {
namespace {

constexpr int64_t kMaxChannels = 512;  // Of a tile.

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
        columns_(std::min(per_row_ * x.groups, kMaxChannels)),
        rows_(std::clamp<int64_t>(8192 / std::min(x.groups, kMaxChannels), 24,
                                  std::max<int64_t>(per_row_ * 8192 / x.window, 8))),
        weights_bytes_(x.window * WholeLines(columns_ * SizeOf(x.weight_type))),
        table_bytes_(WholeLines(
            x.window * (per_row_ > 1 ? DivideRoundingUp(rows_, per_row_) + 1 : rows_) * 8)),
        zeros_bytes_(WholeLines(columns_ * SizeOf(x.source_type))) {}

  Method Describe() const {
    return {.dims = {1, x_.images * x_.pixels_per_image, x_.groups},
            .tiles = {.most = {1, rows_, kMaxChannels},
                      .multiples = {1, multiplier_.height(), multiplier_.width()},
                      .overheads = {0, 4, 16}},
            .cost_ns = 0.02 * static_cast<double>(x_.groups + 16 / per_row_) * x_.Terms(),
            .worker_bytes = 2 * weights_bytes_ + table_bytes_ + zeros_bytes_ +
                            (x_.scatters() ? WholeLines(rows_ * columns_ * SizeOf(x_.lane)) : 0),
            .compute = *this};
  }

  void operator()(const Frame& frame, const SumTile& tile, Workspace& workspace) const {
    auto** const table = reinterpret_cast<const std::byte**>(workspace.data + 2 * weights_bytes_);
    std::byte* const zeros = workspace.data + 2 * weights_bytes_ + table_bytes_;
    const int64_t columns = tile.sizes.columns;
    Matrix weights{workspace.data, x_.weight_type,
                   weights_bytes_ / x_.window / SizeOf(x_.weight_type)};
    if (!workspace.Has({this, tile.first.columns, columns})) {
      std::memset(zeros, 0, zeros_bytes_);
      Pack(x_.Weight(frame, tile.first.columns, 0, 0), columns, weights);
    }
    const Matrix source = x_.Source(frame).At(0, tile.first.columns);
    x_.ForEachPhase(tile.first.rows, tile.sizes.rows, columns, tile.out, zeros + zeros_bytes_,
                    [&](const Phase& phase, int64_t first, int64_t count, const Matrix& out) {
                      if (per_row_ > 1) {
                        phase.ForEachStretch(first, count, [&](const Phase::Stretch& stretch) {
                          MultiplyLine(phase, stretch, source, zeros, weights, out, table,
                                       workspace.ahead);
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
    const int64_t pixel_bytes = source.row_bytes();
    const std::byte** entry = table;
    for (int64_t i = 0; i < phase.down().taps; ++i) {
      for (int64_t j = 0; j < phase.across().taps; ++j) {
        const bool is_inside = i >= stretch.down.begin && i < stretch.down.end &&
                               j >= stretch.across.begin && j < stretch.across.end;
        PointAlong(
            entry, 1, rows,
            is_inside ? source.data + (stretch.pixel + phase.PixelsTo(i, j)) * pixel_bytes : zeros,
            is_inside ? per_row_ * pixel_bytes : 0);
        entry += rows;
      }
    }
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
  int64_t columns_, rows_;                             // The most of a tile.
  int64_t weights_bytes_, table_bytes_, zeros_bytes_;  // Of a workspace.
};

}  // namespace

Method DepthwiseConvolution(const Correlation& x) { return Depthwise(x).Describe(); }

// The taps are the rows of the product, and the pixels its segments.
Method DepthwiseWeightGradient(const ConvolutionKernel& kernel) {
  const Correlation x(kernel, /*transposed=*/false);
  const DType output_type = kernel.types[ConvolutionKernel::kOutput];
  const Multiplier multiplier(Form::kLanewise, x.source_type, output_type, x.lane, x.groups);
  const int64_t places = x.images * x.pixels_per_image, columns = std::min(x.groups, kMaxChannels);
  const int64_t at_once = std::clamp<int64_t>(2048 / x.window, 1, 64);
  const int64_t shares = SharesFor(DivideRoundingUp(x.groups, kMaxChannels), places, 1024);
  const int64_t table_bytes = WholeLines(at_once * x.window * 8),
                zeros_bytes = WholeLines(columns * SizeOf(x.source_type));
  const auto compute = [=, output = kernel.parts[ConvolutionKernel::kOutput]](
                           const Frame& frame, const SumTile& tile, Workspace& workspace) {
    const int64_t channel = tile.first.rows, channels = tile.sizes.rows;
    auto** const table = reinterpret_cast<const std::byte**>(workspace.data);
    std::byte* const zeros = workspace.data + table_bytes;
    std::memset(zeros, 0, zeros_bytes);
    const Matrix sums{zeros + zeros_bytes, x.lane, columns};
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
  return {
      .dims = {1, x.groups, x.window},
      .tiles = {.most = {1, kMaxChannels, x.window},
                .multiples = {1, multiplier.width(), x.window},
                .overheads = {0, 16, 0}},
      .shares = shares,
      .cost_ns = 0.02 * static_cast<double>(x.groups + 16) * x.Terms(),
      .worker_bytes = table_bytes + zeros_bytes + WholeLines(x.window * columns * SizeOf(x.lane)),
      .compute = compute};
}

}  // namespace lull::kernels::cpu
