// A convolution as a product whose rows are read from the image, through a table of pointers for
// each tap. Patches are copied out only where a pixel has few channels, or must be widened.
#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/products/convolution.h"
#include "kernels/cpu/products/multiplier.h"

namespace lull::kernels::cpu {
namespace {

constexpr int64_t kPatchesAtOnce = 48, kMaxThinTerms = 4096;
constexpr int64_t kMaxTileColumns = 512, kMaxPointers = 32 << 10;
// A tile's sums stay in the L1 cache, unless it packs weights of its own, which many rows must pay
// for.
constexpr int64_t kDirectSums = 6 << 10, kLeastRows = 96, kRowsForPacking = 480;

class Direct {
 public:
  explicit Direct(const Correlation& x)
      : x_(x),
        is_thin_(x.groups == 1 && x.channels < 8 && x.window * x.channels <= kMaxThinTerms),
        multiplier_(Form::kPanels, x.source_type, x.weight_type, x.lane, x.columns,
                    is_thin_ ? 0 : x.channels),
        gathers_(is_thin_ || !Reads(x.channels)),
        staged_channels_(std::min(x.channels, x.window <= 9 || is_thin_ ? int64_t{16} : 4)) {
    const auto has_lines = [&](const Phase& phase) {
      return phase.across().gap == 1 && Reads(phase.across().taps * x.channels);
    };
    reads_lines_ = is_thin_ && std::ranges::all_of(x.phases, has_lines);
    PlaceArrays(ChooseBlocks());
  }

  Method Describe() const {
    // A narrow product is bound by its loads instead.
    const double each_ns = multiplier_.ns_per_term() *
                           static_cast<double>(x_.groups * x_.channels * (x_.columns + 16));
    return {.dims = {1, x_.images * x_.pixels_per_image, x_.groups * x_.columns},
            .tiles = tiles_,
            .cost_ns = each_ns * x_.Terms(),
            .worker_bytes = layout_.bytes,
            .compute = *this};
  }

  void operator()(const Frame& frame, const SumTile& tile, Workspace& workspace) const {
    std::byte* const zeros = workspace.data + zeros_at_;
    const int64_t first_group = tile.first.columns / x_.columns,
                  groups = DivideRoundingUp(tile.sizes.columns, x_.columns);
    const int64_t first_column = tile.first.columns % x_.columns,
                  columns = std::min(tile.sizes.columns, x_.columns);
    const bool is_warm = workspace.Claim({this, {tile.first.columns, tile.sizes.columns}});
    if (!is_warm) std::memset(zeros, 0, scattered_at_ - zeros_at_);
    const Matrix source = x_.Source(frame);
    std::byte* packed = workspace.data;
    x_.ForEachPhase(
        tile.first.rows, tile.sizes.rows, tile.sizes.columns, tile.out,
        workspace.data + scattered_at_,
        [&](const Phase& phase, int64_t first, int64_t count, const Matrix& out) {
          auto** const table = reinterpret_cast<const std::byte**>(workspace.data + table_at_);
          if (!gathers_) phase.Point(first, count, source, zeros, table, count, 1);
          for (int64_t group = 0; group < groups; ++group) {
            for (int64_t column = 0; column < columns; column += block_columns_) {
              for (int64_t channel = 0; channel < x_.channels; channel += block_channels_) {
                const int64_t channels = std::min(block_channels_, x_.channels - channel);
                const Panels panels = multiplier_.Packed(
                    packed, phase.taps() * channels, std::min(block_columns_, columns - column));
                std::byte* const weights =
                    x_.Weight(frame, first_group + group, channel, first_column + column);
                if (!is_warm || !keeps_weights_)
                  Pack(phase, weights, channels, panels, workspace.data + stage_at_);
                if (keeps_weights_)
                  packed +=
                      DivideRoundingUp(panels.columns, multiplier_.width()) * panels.panel_stride;
                if (count == 0) continue;
                FetchWeights(weights, channels, x_.channels - channel - channels, panels.columns,
                             workspace.ahead);
                const int64_t at = (first_group + group) * x_.channels + channel;
                const Matrix sums = out.At(0, group * x_.columns + column);
                if (reads_lines_) {
                  MultiplyLines(phase, first, count, source, panels, sums, workspace);
                } else if (gathers_) {
                  MultiplyPatches(phase, first, count, source.At(0, at), channels, panels, sums,
                                  channel > 0, workspace);
                } else {
                  multiplier_.Multiply(
                      {table, count, channels, phase.taps(), count, at * SizeOf(source.dtype)},
                      panels, sums, channel > 0, workspace.ahead);
                }
              }
            }
          }
        });
  }

 private:
  bool Reads(int64_t terms) const { return multiplier_.Reads({nullptr, x_.source_type, 0}, terms); }

  int64_t MostTaps() const {
    int64_t most = 1;
    for (const Phase& phase : x_.phases) most = std::max(most, phase.taps());
    return most;
  }

  // Of a panel of so many channels. Each phase has whole words.
  int64_t PanelBytes(int64_t channels) const {
    int64_t bytes = 0;
    for (const Phase& phase : x_.phases) bytes += multiplier_.PanelBytes(phase.taps() * channels);
    return std::max(bytes, multiplier_.PanelBytes(1));
  }

  // Returns the most groups of a tile, which has whole ones, or a block of the only one.
  int64_t ChooseBlocks() {
    const int64_t width = multiplier_.width(), height = multiplier_.height(),
                  panels = DivideRoundingUp(x_.columns, width);
    keeps_weights_ = PanelBytes(x_.channels) <= PanelBudget();
    block_channels_ =
        keeps_weights_ || is_thin_
            ? x_.channels
            : EvenPiece(x_.channels, std::max<int64_t>(PanelBudget() / 4 / PanelBytes(16) * 16, 16),
                        16);
    const int64_t fitting = std::max<int64_t>(
        PanelBudget() / (keeps_weights_ ? 1 : 2) / PanelBytes(block_channels_), 1);
    block_columns_ = std::min({panels, fitting, kMaxTileColumns / width}) * width;
    const int64_t groups =
        std::clamp<int64_t>(std::min(fitting / panels, kMaxTileColumns / x_.columns), 1, x_.groups);
    if (x_.groups > 1) keeps_weights_ &= block_columns_ >= x_.columns;
    tiles_.most.columns = x_.groups > 1 ? groups * x_.columns : block_columns_;
    tiles_.multiples = {1, height, x_.groups > 1 ? x_.columns : width};
    tiles_.overheads = {0, keeps_weights_ ? 0 : 12, gathers_ ? 8 : 2};
    const int64_t columns = std::min(tiles_.most.columns, x_.groups * x_.columns);
    const int64_t each_phase =
        keeps_weights_ ? std::max(kDirectSums / columns, kLeastRows) : kRowsForPacking;
    tiles_.most.rows = std::clamp(each_phase * std::clamp<int64_t>(std::ssize(x_.phases), 1, 16),
                                  height, std::max(kMaxPointers / MostTaps(), height));
    return groups;
  }

  void PlaceArrays(int64_t groups) {
    const int64_t width = multiplier_.width(), rows = tiles_.most.rows;
    layout_.Reserve(groups * block_columns_ / width * PanelBytes(block_channels_));  // The weights.
    stage_at_ = layout_.Reserve((is_thin_ ? 2 : 1) * staged_channels_ * x_.window * width *
                                SizeOf(x_.weight_type));
    patches_at_ = layout_.Reserve(
        gathers_ ? kPatchesAtOnce * multiplier_.RowBytes(x_.window * block_channels_) : 0);
    table_at_ = layout_.Reserve(8 * MostTaps() *
                                (reads_lines_ ? kPatchesAtOnce
                                 : gathers_   ? 0
                                              : rows));
    zeros_at_ = layout_.Reserve((reads_lines_ ? x_.window : x_.groups) * x_.channels *
                                SizeOf(x_.source_type));
    scattered_at_ =
        layout_.Reserve(x_.scatters() ? rows * tiles_.most.columns * SizeOf(x_.lane) : 0);
  }

  // The next block's channels, or else the next columns' first block.
  void FetchWeights(std::byte* weights, int64_t channels, int64_t left, int64_t columns,
                    Lookahead& ahead) const {
    if (x_.channel_stride != x_.window || keeps_weights_) return;
    const Matrix block{weights, x_.weight_type, x_.column_stride};
    ahead.Set(Lookahead::kRight, block.At(left > 0 ? 0 : columns - 1, channels * x_.window),
              columns, (left > 0 ? std::min(channels, left) : block_channels_) * x_.window);
  }

  // A panel has the channels of each of the phase's taps in turn.
  void Pack(const Phase& phase, std::byte* weights, int64_t channels, const Panels& panels,
            std::byte* stage) const {
    const Matrix first_taps{weights, x_.weight_type, x_.channel_stride, x_.column_stride};
    auto* to = const_cast<std::byte*>(panels.data);
    if (x_.window == 1)
      return multiplier_.PackPanels(to, panels.panel_stride, first_taps, channels, panels.columns);
    const int64_t width = multiplier_.width();
    for (int64_t column = 0; column < panels.columns; column += width, to += panels.panel_stride) {
      const int64_t columns = std::min(width, panels.columns - column);
      for (int64_t channel = 0; channel < channels; channel += staged_channels_) {
        const int64_t count = std::min(staged_channels_, channels - channel);
        const Matrix staged{stage, x_.weight_type, width};
        x_.StageWeights(first_taps.At(channel, column).data, count, columns, staged);
        const Matrix in_order = staged.At(x_.window * count, 0);
        for (int64_t tap = 0; tap < phase.taps(); ++tap) {
          const Matrix of_tap{staged.At(phase.WeightOf(tap), 0).data, staged.dtype,
                              x_.window * width};
          is_thin_ ? Copy(in_order.At(tap * count, 0), of_tap, count, columns)
                   : multiplier_.PackPanels(to + multiplier_.PanelBytes(tap * channels + channel),
                                            0, of_tap, count, columns);
        }
        if (is_thin_) multiplier_.PackPanels(to, 0, in_order, phase.taps() * count, columns);
      }
    }
  }

  void MultiplyPatches(const Phase& phase, int64_t first, int64_t count, const Matrix& source,
                       int64_t channels, const Panels& panels, const Matrix& sums, bool add,
                       Workspace& workspace) const {
    std::byte* const buffer = workspace.data + patches_at_;
    const int64_t terms = phase.taps() * channels;
    const Plane patches{buffer, multiplier_.RowBytes(terms), multiplier_.term_bytes()};
    std::array<const std::byte*, kPatchesAtOnce> pointers;
    for (int64_t i = 0; i < kPatchesAtOnce; ++i) pointers[i] = buffer + i * patches.row_stride;
    multiplier_.FillLastWords(patches, std::min(kPatchesAtOnce, count), terms);
    for (int64_t row = 0; row < count; row += kPatchesAtOnce) {
      const int64_t rows = std::min(kPatchesAtOnce, count - row);
      phase.Gather(first + row, rows, source, channels, multiplier_.a_widener(), patches);
      multiplier_.Multiply({pointers.data(), rows, terms}, panels, sums.At(row, 0), add,
                           workspace.ahead);
    }
  }

  void MultiplyLines(const Phase& phase, int64_t first, int64_t count, const Matrix& source,
                     const Panels& panels, const Matrix& sums, Workspace& workspace) const {
    const Plane patches{workspace.data + patches_at_,
                        multiplier_.RowBytes(phase.taps() * x_.channels), multiplier_.term_bytes()};
    auto** const table = reinterpret_cast<const std::byte**>(workspace.data + table_at_);
    for (int64_t row = 0; row < count; row += kPatchesAtOnce) {
      const int64_t rows = std::min(kPatchesAtOnce, count - row);
      phase.PointAtLines(first + row, rows, source, workspace.data + zeros_at_, patches, table);
      multiplier_.Multiply({table, rows, phase.across().taps * x_.channels, phase.lines(), rows},
                           panels, sums.At(row, 0), /*add=*/false, workspace.ahead);
    }
  }

  Correlation x_;
  bool is_thin_;  // As a first layer is. A word may then have the channels of two taps.
  Multiplier multiplier_;
  bool gathers_;
  bool reads_lines_;    // Then it gathers only at the edges.
  bool keeps_weights_;  // Whether all of a tile's fit in the cache, and so serve the next one too.
  int64_t staged_channels_, block_channels_, block_columns_;
  TileWishes tiles_;
  WorkspaceLayout layout_;
  int64_t stage_at_, patches_at_, table_at_, zeros_at_, scattered_at_;
};

}  // namespace

Method DirectConvolution(const Correlation& x) { return Direct(x).Describe(); }

}  // namespace lull::kernels::cpu
