// Winograd's F(2x2, 3x3): a square of 2 by 2 results takes 16 multiplications for each pair of
// channels, and not 36. No result depends on a pixel outside its own window, and the errors are
// about those of a direct sum. Larger squares lose both properties. A window of several planes adds
// up those of each.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/products/convolution.h"
#include "kernels/cpu/products/multiplier.h"
#include "kernels/cpu/products/winograd_transforms.h"

namespace lull::kernels::cpu {
namespace {

constexpr int64_t kPoints = 16, kMaxSquares = 64, kStaged = 16, kBlockChannels = 64;

class Winograd {
 public:
  explicit Winograd(const Correlation& x)
      : x_(x),
        direct_(DirectConvolution(x)),
        multiplier_(Form::kPanels, f32, f32, f32, x.columns),
        down_(x.phases[0].down()),
        across_(x.phases[0].across()),
        planes_(x.phases[0].planes()),
        per_plane_(down_.places * across_.places),
        per_line_(DivideRoundingUp(across_.places, 2)),
        width_(multiplier_.width()),
        keeps_weights_(planes_ * kPoints * multiplier_.PanelBytes(x.channels) <= PanelBudget()),
        channels_(keeps_weights_ ? x.channels : EvenPiece(x.channels, kBlockChannels, kStaged)),
        // Whole groups of rows, whose points fit in the cache beside the weights.
        squares_(keeps_weights_ ? (x.channels > 64 ? 30 : 42) : kMaxSquares),
        weight_stride_(OddLines(multiplier_.PanelBytes(channels_)) / 4),
        pixel_row_(RoundUp(channels_, 16)),
        pixel_stride_(OddLines(squares_ * pixel_row_ * 4) / 4),
        sum_stride_(OddLines(squares_ * width_ * 4) / 4) {}

  Method Describe() const {
    const int64_t floats = weight_floats() + kPoints * (pixel_stride_ + sum_stride_) +
                           x_.window * kStaged * kStaged + pixel_row_;
    const int64_t mending = direct_.worker_bytes + WholeLines(direct_.tiles.most.rows * width_ * 4);
    // A tile has whole squares. Where a plane has an odd number of lines, a tile has whole planes,
    // or else each plane is a matrix of its own.
    const int64_t all = x_.images * x_.pixels_per_image / per_plane_;
    const int64_t planes = squares_ / (per_line_ * DivideRoundingUp(down_.places, 2));
    const bool is_odd = down_.places % 2 == 1 && all > 1;
    const int64_t matrices = is_odd && planes < 2 ? all : 1;
    const bool by_planes = is_odd && matrices == 1;
    const int64_t unit = by_planes ? per_plane_ : 2 * across_.places;
    return {
        .dims = {matrices, all / matrices * per_plane_, x_.columns},
        .tiles = {.most = {1,
                           unit * (by_planes ? planes : std::max<int64_t>(squares_ / per_line_, 1)),
                           width_},
                  .multiples = {1, unit, width_},
                  .overheads = {0, keeps_weights_ ? 0 : 48, 0}},
        .cost_ns = direct_.cost_ns / 2,
        .worker_bytes = std::max(WholeLines(4 * floats), mending),
        .compute = *this};
  }

  void operator()(const Frame& frame, const SumTile& tile, Workspace& workspace) const {
    const int64_t first_pixel = tile.first.matrices * per_plane_ + tile.first.rows;
    const int64_t first_line = first_pixel / across_.places,
                  end_line = first_line + tile.sizes.rows / across_.places;
    const int64_t pairs = PairsBefore(end_line) - PairsBefore(first_line);
    const int64_t count = pairs * per_line_, step = EvenPiece(count, squares_);
    std::array<Square, kMaxSquares> squares;
    int64_t line = first_line, x = 0;
    bool is_finite = true;
    for (int64_t done = 0; done < count; done += step) {
      const std::span some(squares.data(), std::min(step, count - done));
      for (Square& square : some) {
        square = {line / down_.places, line % down_.places, x,
                  (line - first_line) * across_.places + x};
        if ((x += 2) < across_.places) continue;
        x = 0;
        line += std::min<int64_t>(2, down_.places - square.y);
      }
      is_finite &= Convolve(frame, tile, some, workspace);
    }
    if (!is_finite) Mend(frame, tile, first_pixel, workspace);
  }

 private:
  struct Square {
    int64_t plane, y, x;
    int64_t row;  // In the tile.
  };

  int64_t weight_floats() const {
    return (keeps_weights_ ? planes_ : 1) * kPoints * weight_stride_;
  }

  int64_t PairsBefore(int64_t line) const {
    return line / down_.places * DivideRoundingUp(down_.places, 2) + line % down_.places / 2;
  }

  // Returns whether all the results are finite.
  bool Convolve(const Frame& frame, const SumTile& tile, std::span<const Square> squares,
                Workspace& workspace) const {
    auto* const all_weights = reinterpret_cast<float*>(workspace.data);
    float* const pixels = all_weights + weight_floats();
    float* const sums = pixels + kPoints * pixel_stride_;
    float* const stage = sums + kPoints * sum_stride_;
    float* const zeros = stage + x_.window * kStaged * kStaged;
    const int64_t columns = tile.sizes.columns, count = std::ssize(squares);
    const bool is_warm = workspace.Claim({this, {tile.first.columns, columns}});
    if (!is_warm) std::fill_n(stage, zeros + pixel_row_ - stage, 0);
    std::array<const std::byte*, kMaxSquares> rows;
    for (int64_t i = 0; i < count; ++i)
      rows[i] = reinterpret_cast<std::byte*>(pixels + i * pixel_row_);
    for (int64_t step = 0; step < DivideRoundingUp(x_.channels, channels_) * planes_; ++step) {
      const int64_t plane = step % planes_, channel = step / planes_ * channels_;
      const int64_t channels = std::min(channels_, x_.channels - channel);
      float* const weights = all_weights + (keeps_weights_ ? plane * kPoints * weight_stride_ : 0);
      const Matrix block{x_.Weight(frame, 0, channel, tile.first.columns), f32, x_.channel_stride,
                         x_.column_stride};
      if (!is_warm || !keeps_weights_)
        TransformWeights(block, plane, channels, columns, stage, weights);
      const float* source = Elements<float>(x_.source, frame) + channel;
      for (int64_t i = 0; i < count; ++i)
        transforms_.pixels(PixelsUnder(squares[i], plane, source, zeros), channels,
                           pixels + i * pixel_row_, pixel_stride_);
      if (!keeps_weights_ && plane + 1 == planes_)
        FetchWeights(frame, channel + channels, tile.first.columns, columns, workspace.ahead);
      for (int64_t point = 0; point < kPoints; ++point) {
        multiplier_.Multiply(
            {.pointers = rows.data(),
             .rows = count,
             .terms = channels,
             .offset = 4 * point * pixel_stride_},
            multiplier_.Packed(reinterpret_cast<std::byte*>(weights + point * weight_stride_),
                               channels, columns),
            {reinterpret_cast<std::byte*>(sums + point * sum_stride_), f32, width_}, step > 0,
            workspace.ahead);
      }
    }
    bool is_finite = true;
    for (int64_t i = 0; i < count; ++i) {
      std::array<float*, 4> results{};
      for (int at = 0; at < 4; ++at) {
        if (squares[i].y + at / 2 < down_.places && squares[i].x + at % 2 < across_.places)
          results[at] = reinterpret_cast<float*>(
              tile.out.At(squares[i].row + at / 2 * across_.places + at % 2, 0).data);
      }
      is_finite &= transforms_.sums(sums + i * width_, sum_stride_, columns, results);
    }
    return is_finite;
  }

  // The block from that channel on, or else the first of the next tile's.
  void FetchWeights(const Frame& frame, int64_t channel, int64_t column, int64_t columns,
                    Lookahead& ahead) const {
    if (channel == x_.channels) std::tie(channel, column) = std::pair(0, column + columns);
    const int64_t channels = std::min(channels_, x_.channels - channel);
    columns = std::min(columns, x_.columns - column);
    const Matrix block{x_.Weight(frame, 0, channel, column), f32,
                       std::max(x_.channel_stride, x_.column_stride)};
    x_.channel_stride == x_.window
        ? ahead.Set(Lookahead::kRight, block, columns, x_.window * channels)
        : ahead.Set(Lookahead::kRight, block, channels, x_.window * columns);
  }

  void TransformWeights(const Matrix& block, int64_t plane, int64_t channels, int64_t columns,
                        float* stage, float* to) const {
    std::array<const float*, 9> taps;
    for (int tap = 0; tap < 9; ++tap)
      taps[tap] = stage + x_.phases[0].WeightOf(9 * plane + tap) * kStaged;
    for (int64_t column = 0; column < columns; column += kStaged) {
      for (int64_t channel = 0; channel < channels; channel += kStaged) {
        const int64_t down = std::min(kStaged, channels - channel),
                      across = std::min(kStaged, columns - column);
        x_.StageWeights(block.At(channel, column).data, down, across,
                        {reinterpret_cast<std::byte*>(stage), f32, kStaged});
        transforms_.weights(taps, x_.window * kStaged, down, across, to + channel * width_ + column,
                            width_, weight_stride_);
      }
    }
  }

  std::array<const float*, 16> PixelsUnder(const Square& square, int64_t plane, const float* source,
                                           const float* zeros) const {
    const int64_t first = x_.phases[0].PlaneUnder(square.plane, plane);
    std::array<const float*, 16> pixels;
    for (int64_t i = 0, y = down_.origin + square.y; i < 4; ++i, ++y) {
      const bool has_line = first != Phase::kOutside && y >= 0 && y < down_.source_length;
      for (int64_t j = 0, x = across_.origin + square.x; j < 4; ++j, ++x) {
        pixels[4 * i + j] = has_line && x >= 0 && x < across_.source_length
                                ? source + (first + y * across_.source_length + x) * x_.channels
                                : zeros;
      }
    }
    return pixels;
  }

  // The transforms turn an infinity into NaN, and may overflow where a direct sum would not.
  void Mend(const Frame& frame, const SumTile& tile, int64_t first_pixel,
            Workspace& workspace) const {
    const int64_t step = direct_.tiles.most.rows, columns = tile.sizes.columns;
    const Matrix direct{workspace.data + direct_.worker_bytes, f32, columns};
    for (int64_t first = 0; first < tile.sizes.rows; first += step) {
      const int64_t rows = std::min(step, tile.sizes.rows - first);
      direct_.compute(frame,
                      {{0, first_pixel + first, tile.first.columns}, {1, rows, columns}, 0, direct},
                      workspace);
      for (int64_t row = 0; row < rows; ++row) {
        auto* results = reinterpret_cast<float*>(tile.out.At(first + row, 0).data);
        std::transform(results, results + columns, reinterpret_cast<float*>(direct.At(row, 0).data),
                       results,
                       [](float own, float sum) { return std::isfinite(own) ? own : sum; });
      }
    }
  }

  Correlation x_;
  Method direct_;
  Multiplier multiplier_;
  WinogradTransforms transforms_ = TransformsForWinograd();
  Walk down_, across_;
  int64_t planes_;                // Of the window.
  int64_t per_plane_, per_line_;  // The results of a plane, and the squares of a line.
  int64_t width_;
  bool keeps_weights_;  // Whether a panel of all channels stays in the cache for the next tile.
  int64_t channels_, squares_;                                     // At once.
  int64_t weight_stride_, pixel_row_, pixel_stride_, sum_stride_;  // In floats.
};

}  // namespace

std::optional<Method> WinogradConvolution(const Correlation& x) {
  const auto suits = [](const Walk& walk) {
    return walk.taps == 3 && walk.step == 1 && walk.gap == 1 && walk.places >= 4;
  };
  if (x.source_type != f32 || x.weight_type != f32 || x.lane != f32 || x.groups != 1 ||
      x.scatters() || !suits(x.phases[0].down()) || !suits(x.phases[0].across()) ||
      std::min(x.channels, x.columns) < 16 || x.images * x.pixels_per_image < 36)
    return std::nullopt;
  return Winograd(x).Describe();
}

}  // namespace lull::kernels::cpu
