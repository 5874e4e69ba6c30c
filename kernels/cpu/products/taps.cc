#include "kernels/cpu/products/taps.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace lull::kernels::cpu {
namespace {

std::vector<Walk> WalksAlong(const SweepAxis& axis, bool transposed) {
  if (!transposed) {
    return {{.places = axis.places,
             .first = 0,
             .spacing = 1,
             .result_length = axis.places,
             .taps = axis.size,
             .origin = -axis.padding,
             .step = axis.stride,
             .gap = axis.dilation,
             .source_length = axis.length,
             .first_weight = 0,
             .weight_step = 1}};
  }
  // Weights this far apart reach results of the same remainder. Each phase takes its own backwards.
  const int64_t common = std::gcd(axis.stride, axis.dilation), period = axis.stride / common;
  std::vector<Walk> walks;
  for (int64_t weight = 0; weight < std::min(axis.size, period); ++weight) {
    const int64_t first =
        ((weight * axis.dilation - axis.padding) % axis.stride + axis.stride) % axis.stride;
    if (first >= axis.length) continue;
    const int64_t taps = DivideRoundingUp(axis.size - weight, period),
                  last = weight + (taps - 1) * period;
    walks.push_back({.places = DivideRoundingUp(axis.length - first, axis.stride),
                     .first = first,
                     .spacing = axis.stride,
                     .result_length = axis.length,
                     .taps = taps,
                     .origin = (first + axis.padding - last * axis.dilation) / axis.stride,
                     .step = 1,
                     .gap = axis.dilation / common,
                     .source_length = axis.places,
                     .first_weight = last,
                     .weight_step = -period});
  }
  return walks;
}

void ClearRows(std::byte* first, int64_t stride, int64_t rows, int64_t bytes) {
  for (int64_t row = 0; row < rows; ++row) std::memset(first + row * stride, 0, bytes);
}

}  // namespace

Walk::Range Walk::Inside(int64_t place) const {
  const int64_t start = origin + place * step;
  return {CountBelow(0, start, gap, taps), CountBelow(source_length, start, gap, taps)};
}

Phase::Phase(const Walk& down, const Walk& across, int64_t window_columns)
    : down_(down), across_(across), window_columns_(window_columns) {
  for (int64_t place = 0; place < across.places; place = runs_.back().end) {
    const Walk::Range taps = across.Inside(place);
    if (runs_.empty() || runs_.back().taps != taps) runs_.push_back({0, taps});
    runs_.back().end =
        taps != Walk::Range{0, across.taps}
            ? place + 1
            : CountBelow(across.source_length, across.origin + (across.taps - 1) * across.gap,
                         across.step, across.places);
  }
}

int64_t Phase::WeightOf(int64_t tap) const {
  return (down_.first_weight + tap / across_.taps * down_.weight_step) * window_columns_ +
         across_.first_weight + tap % across_.taps * across_.weight_step;
}

int64_t Phase::PlacesBefore(int64_t pixel) const {
  const int64_t line = pixel / across_.result_length, y = line % down_.result_length;
  const int64_t lines = CountBelow(y, down_.first, down_.spacing, down_.places);
  const bool is_own_line = y == down_.first + lines * down_.spacing;
  return (line / down_.result_length * down_.places + lines) * across_.places +
         (is_own_line ? CountBelow(pixel % across_.result_length, across_.first, across_.spacing,
                                   across_.places)
                      : 0);
}

void Phase::ForEachStretch(int64_t first, int64_t count,
                           absl::FunctionRef<void(const Stretch&)> visit) const {
  const int64_t line = first / across_.places;
  int64_t image = line / down_.places, y = line % down_.places, x = first % across_.places;
  auto run = std::ranges::upper_bound(runs_, x, {}, &Run::end);
  for (int64_t row = 0; row < count;) {
    const int64_t length = std::min(run->end - x, count - row);
    const int64_t top = image * down_.source_length + down_.origin + y * down_.step;
    visit({row, length, down_.Inside(y), run->taps,
           top * across_.source_length + across_.origin + x * across_.step});
    row += length;
    x += length;
    if (++run != runs_.end()) continue;
    run = runs_.begin();
    x = 0;
    if (++y == down_.places) std::tie(image, y) = std::pair(image + 1, 0);
  }
}

void Phase::Point(int64_t first, int64_t count, const Matrix& source, const std::byte* zeros,
                  const std::byte** table, int64_t tap_stride, int64_t place_stride) const {
  const int64_t pixel_bytes = source.row_bytes();
  ForEachStretch(first, count, [&](const Stretch& stretch) {
    const std::byte** entries = table + stretch.row * place_stride;
    for (int64_t i = 0; i < down_.taps; ++i) {
      const bool has_line = i >= stretch.down.begin && i < stretch.down.end;
      for (int64_t j = 0; j < across_.taps; ++j, entries += tap_stride) {
        const bool is_inside = has_line && j >= stretch.across.begin && j < stretch.across.end;
        const std::byte* start =
            is_inside ? source.data + (stretch.pixel + PixelsTo(i, j)) * pixel_bytes : zeros;
        PointAlong(entries, place_stride, stretch.count, start,
                   is_inside ? across_.step * pixel_bytes : 0);
      }
    }
  });
}

void Phase::Gather(int64_t first, int64_t count, const Matrix& source, int64_t channels,
                   BlockCopier copy, Plane to) const {
  ForEachStretch(first, count,
                 [&](const Stretch& stretch) { Gather(stretch, source, channels, copy, to); });
}

void Phase::Gather(const Stretch& stretch, const Matrix& source, int64_t channels, BlockCopier copy,
                   Plane to) const {
  const int64_t tap_bytes = channels * to.column_stride;
  const auto [begin, end] = stretch.across;
  std::byte* const rows = to.data + stretch.row * to.row_stride;
  if ((stretch.down.end - stretch.down.begin) * (end - begin) < taps())
    ClearRows(rows, to.row_stride, stretch.count, taps() * tap_bytes);
  const int64_t together = across_.gap * source.row_stride == channels ? end - begin : 1;
  for (int64_t j = begin; j < end; j += together) {
    const auto copy_from = [&](int64_t line, int64_t to_stride, int64_t pixels, int64_t count) {
      Plane from = source.At(stretch.pixel + PixelsTo(line, j), 0).plane();
      from.row_stride *= pixels;
      copy({rows + (line * across_.taps + j) * tap_bytes, to_stride, to.column_stride}, from, count,
           together * channels);
    };
    if (stretch.count == 1) {
      copy_from(stretch.down.begin, across_.taps * tap_bytes, PixelsTo(1, 0),
                stretch.down.end - stretch.down.begin);
      continue;
    }
    for (int64_t i = stretch.down.begin; i < stretch.down.end; ++i)
      copy_from(i, to.row_stride, across_.step, stretch.count);
  }
}

void Phase::PointAtLines(int64_t first, int64_t count, const Matrix& source, const std::byte* zeros,
                         Plane patches, const std::byte** table) const {
  const int64_t pixel_bytes = source.row_bytes();
  const BlockCopier copy = BlockCopierFor(SizeOf(source.dtype));
  ForEachStretch(first, count, [&](const Stretch& stretch) {
    const bool is_cut = stretch.across != Walk::Range{0, across_.taps};
    if (is_cut) Gather(stretch, source, source.row_stride, copy, patches);
    for (int64_t i = 0; i < down_.taps; ++i) {
      const std::byte** const entries = table + i * count + stretch.row;
      if (is_cut) {
        PointAlong(entries, 1, stretch.count,
                   patches.data + stretch.row * patches.row_stride + i * across_.taps * pixel_bytes,
                   patches.row_stride);
      } else if (i >= stretch.down.begin && i < stretch.down.end) {
        PointAlong(entries, 1, stretch.count, source.At(stretch.pixel + PixelsTo(i, 0), 0).data,
                   across_.step * pixel_bytes);
      } else {
        PointAlong(entries, 1, stretch.count, zeros, 0);
      }
    }
  });
}

void Phase::Scatter(int64_t first, int64_t count, const Matrix& rows, int64_t columns,
                    const Matrix& result, int64_t first_pixel) const {
  for (int64_t row = 0, length = 0; row < count; row += length) {
    const int64_t line = (first + row) / across_.places, x = (first + row) % across_.places;
    const int64_t y = line / down_.places * down_.result_length + down_.first +
                      line % down_.places * down_.spacing;
    length = std::min(across_.places - x, count - row);
    Matrix to =
        result.At(y * across_.result_length + across_.first + x * across_.spacing - first_pixel, 0);
    to.row_stride *= across_.spacing;
    Copy(to, rows.At(row, 0), length, columns);
  }
}

Correlation::Correlation(const ConvolutionKernel& kernel, bool transposed)
    : source(kernel.parts[transposed ? ConvolutionKernel::kOutput : ConvolutionKernel::kInput]),
      weights(kernel.parts[ConvolutionKernel::kWeights]),
      source_type(
          kernel.types[transposed ? ConvolutionKernel::kOutput : ConvolutionKernel::kInput]),
      weight_type(kernel.types[ConvolutionKernel::kWeights]),
      lane(kernel.dtype),
      images(kernel.batch),
      groups(kernel.groups),
      window(kernel.sweep.down.size * kernel.sweep.across.size),
      channels(transposed ? kernel.out_channels : kernel.in_channels),
      columns(transposed ? kernel.in_channels : kernel.out_channels),
      channel_stride(transposed ? kernel.in_channels * window : window),
      column_stride(transposed ? window : kernel.in_channels * window) {
  const auto& [down, across] = kernel.sweep;
  pixels_per_image = transposed ? down.length * across.length : down.places * across.places;
  for (const Walk& rows : WalksAlong(down, transposed)) {
    for (const Walk& places : WalksAlong(across, transposed))
      phases.emplace_back(rows, places, across.size);
  }
}

std::byte* Correlation::Weight(const Frame& frame, int64_t group, int64_t channel,
                               int64_t column) const {
  return weights.In(frame) +
         (group * channels * columns * window + channel * channel_stride + column * column_stride) *
             SizeOf(weight_type);
}

void Correlation::StageWeights(std::byte* first, int64_t channel_count, int64_t column_count,
                               const Matrix& to) const {
  const int64_t together = channel_stride == window ? channel_count : 1;
  const Matrix from{first, weight_type, 1, column_stride};
  for (int64_t channel = 0; channel < channel_count; channel += together)
    Copy(to.At(channel * window, 0), from.At(channel * channel_stride, 0), together * window,
         column_count);
}

void Correlation::ForEachPhase(
    int64_t first_pixel, int64_t pixels, int64_t column_count, const Matrix& out, std::byte* buffer,
    absl::FunctionRef<void(const Phase&, int64_t, int64_t, const Matrix&)> compute) const {
  if (!scatters()) return compute(phases[0], first_pixel, pixels, out);
  // No tap reaches the results of a remainder that has no phase.
  if (phases.empty() || std::ssize(phases) < phases[0].down().spacing * phases[0].across().spacing)
    ClearRows(out.data, out.row_bytes(), pixels, column_count * SizeOf(lane));
  const Matrix rows{buffer, lane, column_count};
  for (const Phase& phase : phases) {
    const int64_t first = phase.PlacesBefore(first_pixel),
                  count = phase.PlacesBefore(first_pixel + pixels) - first;
    compute(phase, first, count, rows);
    phase.Scatter(first, count, rows, column_count, out, first_pixel);
  }
}

double Correlation::Terms() const {
  double terms = 0;
  for (const Phase& phase : phases)
    terms += static_cast<double>(images * phase.down().places * phase.across().places) *
             static_cast<double>(phase.taps());
  return terms;
}

}  // namespace lull::kernels::cpu
