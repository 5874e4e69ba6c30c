// From tensors to charts.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "lull/plot.h"
#include "media/errors.h"
#include "media/plots/axis.h"
#include "media/plots/chart.h"
#include "media/plots/colors.h"

namespace lull {
namespace media {
namespace {

constexpr int64_t kMaxColumns = 1000;
constexpr int kMaxBins = 10'000;

Span<double> Numbers(const Tensor& x) { return as_span<double>(x.to(f64)); }

Figure FigureOf(internal::Chart chart) { return std::move(chart).AsFigure(); }

Figure Points(const char* caller, Series::Kind kind, const Tensor& x, const Tensor& y,
              const PlotOptions& options) {
  const NoGrad no_grad;
  const auto columns = [](const Tensor& z) { return z.shape().rank() == 2 ? z.size(1) : 1; };
  if (y.shape().rank() < 1 || y.shape().rank() > 2 || columns(y) > kMaxColumns)
    Fail<ShapeError>(caller, ": y must be a vector, or a matrix of up to ", kMaxColumns,
                     " columns, but is ", y.shape());
  if (x.shape().rank() < 1 || x.shape().rank() > 2 || columns(x) != 1 || x.size(0) != y.size(0))
    Fail<ShapeError>(caller, ": x must have one number for each row of y, but they are ", x.shape(),
                     " and ", y.shape());
  eval({x, y});
  internal::Chart chart{options};
  const Span<double> across = Numbers(x);
  for (int64_t i = 0; i < columns(y); ++i) {
    const bool is_numbered = columns(y) > 1 && !options.label.empty();
    chart.series.push_back({kind, across, Numbers(y.shape().rank() == 2 ? y[{Slice{}, i}] : y),
                            is_numbered ? absl::StrCat(options.label, " ", i) : options.label});
  }
  return FigureOf(std::move(chart));
}

Raster InColors(const Tensor& matrix) {
  const Span<double> values = Numbers(matrix);
  double low = INFINITY, high = -INFINITY;
  for (const double value : values) {
    if (std::isfinite(value)) low = std::min(low, value), high = std::max(high, value);
  }
  Axis scale;
  scale.Include(low);
  scale.Include(high);
  scale.Pad(0, 0);
  Pixels pixels{matrix.size(0), matrix.size(1), 3, 1, std::vector<uint8_t>(3 * values.size())};
  for (size_t i = 0; i < values.size(); ++i)
    std::ranges::copy(ColorOfShare(scale.ShareOf(values[i])), &pixels.bytes[3 * i]);
  return {std::move(pixels), std::pair(low, high)};
}

Pixels OverWhite(Pixels pixels) {
  if (pixels.channels == 3) return pixels;
  const size_t count = pixels.height * pixels.width;
  for (size_t i = 0; i < count; ++i) {
    const int alpha = pixels.bytes[4 * i + 3];
    for (size_t color = 0; color < 3; ++color)
      pixels.bytes[3 * i + color] = 255 - (255 - pixels.bytes[4 * i + color]) * alpha / 255;
  }
  pixels.bytes.resize(3 * count);
  pixels.channels = 3;
  return pixels;
}

}  // namespace
}  // namespace media

Figure plot(Input y, const PlotOptions& options) {
  const int64_t rows = y.tensor().shape(y.location()).rank() > 0 ? y.tensor().size(0) : 0;
  return plot(arange(rows), y, options);
}

Figure plot(Input x, Input y, const PlotOptions& options) {
  return media::Points("plot", media::Series::Kind::kLine, x.tensor(), y.tensor(), options);
}

Figure scatter(Input x, Input y, const PlotOptions& options) {
  return media::Points("scatter", media::Series::Kind::kDots, x.tensor(), y.tensor(), options);
}

Figure hist(Input x, const PlotOptions& options) {
  if (options.bins < 1 || options.bins > media::kMaxBins)
    media::Fail<ValueError>("hist: bins must be from 1 to ", media::kMaxBins, ", but is ",
                            options.bins);
  const NoGrad no_grad;
  Tensor values = flatten(x.tensor().to(f64));
  if (options.log_x) values = log(values);
  if (const Tensor finite = isfinite(values); !all_of(finite).item<bool>()) values = values[finite];
  if (values.size() == 0) return media::FigureOf({options});
  const auto [counts, edges] = histogram(values, options.bins);
  return media::FigureOf(
      {options,
       nullptr,
       {{media::Series::Kind::kBars, media::Numbers(options.log_x ? exp(edges) : edges),
         media::Numbers(counts), options.label}}});
}

Figure imshow(Input image, const PlotOptions& options) {
  if (options.log_x || options.log_y)
    media::Fail<ValueError>("imshow: an image has no logarithmic axis");
  const NoGrad no_grad;
  const Tensor& x = image.tensor();
  const Shape& shape = x.shape(image.location());
  const bool is_matrix =
      x.size() > 0 && (shape.rank() == 2 || (shape.rank() == 3 && shape[2] == 1));
  return media::FigureOf(
      {options, std::make_shared<const media::Raster>(
                    is_matrix ? media::InColors(x)
                              : media::Raster{media::OverWhite(media::PixelsOf("imshow", x))})});
}

}  // namespace lull
