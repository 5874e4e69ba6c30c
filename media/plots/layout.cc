#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "media/plots/axis.h"
#include "media/plots/colors.h"
#include "media/plots/drawing.h"
#include "media/plots/text.h"

namespace lull::media {
namespace {

using internal::Chart;

constexpr double kMargin = 0.04;   // Of an axis's range.
constexpr double kMaxStretch = 4;  // An image whose sides differ more does not keep its shape.
constexpr Color kGrid = {0xe6, 0xe6, 0xe6};

// Keeps the first, the lowest, the highest and the last of each run of points in one thin column.
std::vector<Point> Thinned(const std::vector<Point>& points) {
  std::vector<Point> kept;
  for (auto first = points.begin(); first != points.end();) {
    const auto end = std::find_if(first, points.end(), [&](const Point& point) {
      return std::abs(point.x - first->x) > 0.5;
    });
    const auto [low, high] = std::ranges::minmax_element(first, end, {}, &Point::y);
    std::array picks = {first, std::min(low, high), std::max(low, high), end - 1};
    for (const auto pick : std::span(picks.begin(), std::unique(picks.begin(), picks.end())))
      kept.push_back(*pick);
    first = end;
  }
  return kept;
}

class Layout {
 public:
  Layout(const Chart& chart, Page page)
      : chart_(chart),
        letter_(page.is_text ? kDotsAcross : 7.6),
        line_(page.is_text ? kDotsDown : 18),
        x_(chart.options.log_x),
        y_(chart.options.log_y),
        drawing_{page},
        area_{{0, page.is_text ? 0 : line_ / 2}, {page.width - 3 * letter_, 1.0 * page.height}} {}

  Drawing Draw() && {
    FindRanges();
    AddHeadings();
    const std::vector<Tick> ticks = y_.Ticks(TickCount(area_.height(), line_ * 2.5), HasRaster());
    area_.low.x += Widest(ticks) + 2 * letter_;
    if (HasRaster()) AddRaster(*chart_.raster);
    AddAxes(ticks);
    for (size_t i = 0; i < chart_.series.size(); ++i) AddSeries(chart_.series[i], ColorOfSeries(i));
    return std::move(drawing_);
  }

 private:
  bool HasRaster() const { return chart_.raster != nullptr; }
  bool IsText() const { return drawing_.page.is_text; }
  void Add(Mark mark) { drawing_.marks.push_back(std::move(mark)); }
  static int TickCount(double room, double each) {
    return std::clamp(static_cast<int>(room / each), 3, 8);
  }

  double Widest(const std::vector<Tick>& ticks) const {
    size_t letters = 1;
    for (const Tick& tick : ticks) letters = std::max(letters, tick.text.size());
    return letter_ * static_cast<double>(letters);
  }

  double Across(double x) const { return area_.low.x + x_.ShareOf(x) * area_.width(); }
  double Down(double y) const {
    return area_.low.y + (HasRaster() ? y_.ShareOf(y) : 1 - y_.ShareOf(y)) * area_.height();
  }

  void FindRanges() {
    bool has_bars = false;
    for (const Series& series : chart_.series) {
      const bool is_bars = series.kind == Series::Kind::kBars;
      for (size_t i = 0; i < series.y.size(); ++i) {
        if (!is_bars && !(x_.Shows(series.x[i]) && y_.Shows(series.y[i]))) continue;
        x_.Include(series.x[i]);
        y_.Include(series.y[i]);
        if (is_bars) x_.Include(series.x[i + 1]);
      }
      if (is_bars) y_.Include(chart_.options.log_y ? 0.5 : 0);
      has_bars |= is_bars;
    }
    if (HasRaster()) {
      const Pixels& pixels = chart_.raster->pixels;
      for (const double x : {-0.5, static_cast<double>(pixels.width) - 0.5}) x_.Include(x);
      for (const double y : {-0.5, static_cast<double>(pixels.height) - 0.5}) y_.Include(y);
    }
    const double margin = HasRaster() ? 0 : kMargin;
    x_.Pad(margin, margin);
    y_.Pad(has_bars ? 0 : margin, margin);
  }

  // The middle of a line that is taken from the top of the area.
  double TakeLine() {
    area_.low.y += line_;
    return area_.low.y - line_ / 2;
  }

  void AddHeadings() {
    const PlotOptions& options = chart_.options;
    const double middle = drawing_.page.width / 2.0;
    if (!options.title.empty()) Add(Label{options.title, {middle, TakeLine()}, Label::kMiddle});
    AddLegend();
    area_.high.y -= line_ * ((options.x_label.empty() ? 0 : 1) + (IsText() ? 1 : 1.6));
    if (IsText()) area_.high.y -= 1;
    if (options.y_label.empty()) return;
    if (IsText()) return Add(Label{options.y_label, {0, TakeLine()}, Label::kStart});
    area_.low.x += line_;
    Add(Label{options.y_label,
              {line_ * 0.7, std::midpoint(area_.low.y, area_.high.y)},
              Label::kMiddle,
              true});
  }

  // In rows above the axes, where it hides nothing. It takes at most a third of the page.
  void AddLegend() {
    const double left = 6 * letter_;
    Point at = {INFINITY, 0};
    for (size_t i = 0; i < chart_.series.size(); ++i) {
      const Series& series = chart_.series[i];
      if (series.label.empty()) continue;
      const double width = letter_ * (WidthOf(series.label) + 6);
      if (at.x + width > drawing_.page.width) {
        if (area_.low.y > drawing_.page.height / 3.0) return Add(Label{"...", at, Label::kStart});
        at = {left, TakeLine()};
      }
      const Color color = ColorOfSeries(i);
      const Point end = {at.x + 2 * letter_, at.y};
      switch (series.kind) {
        case Series::Kind::kLine: Add(Path{{at, end}, color, 2}); break;
        case Series::Kind::kDots: Add(Dots{{{at.x + letter_, at.y}}, color, 3}); break;
        case Series::Kind::kBars:
          Add(Bar{{{at.x, at.y - line_ / 4}, {end.x, at.y + line_ / 4}}, color});
      }
      Add(Label{series.label, {at.x + 3 * letter_, at.y}, Label::kStart});
      at.x += width;
    }
  }

  void AddRaster(const Raster& raster) {
    Axis scale;
    std::vector<Tick> ticks;
    if (raster.range) {
      scale.Include(raster.range->first);
      scale.Include(raster.range->second);
      scale.Pad(0, 0);
      ticks = scale.Ticks(TickCount(area_.height(), line_ * 2.5));
      area_.high.x -= Widest(ticks) + 3 * letter_;
    }
    const auto height = static_cast<double>(raster.pixels.height);
    const auto width = static_cast<double>(raster.pixels.width);
    if (std::max(height / width, width / height) <= kMaxStretch) {
      const double zoom = std::min(area_.width() / width, area_.height() / height);
      const double spare = IsText() ? 0 : (area_.width() - zoom * width) / 2;
      area_.low.x += spare;
      area_.high = {area_.low.x + zoom * width, area_.low.y + zoom * height};
    }
    // Twice the page's pixels are enough for any screen.
    const auto side = [](double own, double room) {
      return std::llround(std::clamp(2 * room, 1.0, own));
    };
    Add(Picture{{{Across(-0.5), Down(-0.5)}, {Across(width - 0.5), Down(height - 0.5)}},
                Resized(raster.pixels, side(height, area_.height()), side(width, area_.width()))});
    if (raster.range) AddScale(scale, ticks);
  }

  void AddScale(const Axis& scale, const std::vector<Tick>& ticks) {
    constexpr int kSteps = 128;
    Pixels colors = Blank(kSteps, 1, 3);
    for (int i = 0; i < kSteps; ++i)
      std::ranges::copy(ColorOfShare(1 - i / (kSteps - 1.0)), colors.at(i, 0));
    const double left = area_.high.x + 2 * letter_;
    Add(Picture{{{left, area_.low.y}, {left + 2 * letter_, area_.high.y}}, colors});
    for (const Tick& tick : ticks)
      Add(Label{tick.text,
                {left + 3 * letter_, area_.high.y - scale.ShareOf(tick.value) * area_.height()},
                Label::kStart});
  }

  void AddAxes(const std::vector<Tick>& y_ticks) {
    const auto [low, high] = area_;
    const bool has_grid = !IsText() && !HasRaster();
    for (const Tick& tick : y_ticks) {
      const double y = Down(tick.value);
      if (has_grid) Add(Path{{{low.x, y}, {high.x, y}}, kGrid, 1});
      Add(Label{tick.text, {low.x - letter_, y}, Label::kEnd});
    }
    const double each = Widest(x_.Ticks(8, HasRaster())) + 4 * letter_;
    const double below = high.y + line_ * (IsText() ? 0.75 : 0.8);
    for (const Tick& tick : x_.Ticks(TickCount(area_.width(), each), HasRaster())) {
      const double x = Across(tick.value);
      if (has_grid) Add(Path{{{x, low.y}, {x, high.y}}, kGrid, 1});
      Add(Label{tick.text, {x, below}, Label::kMiddle});
    }
    if (!HasRaster()) Add(Path{{low, {low.x, high.y}, high}, kInk, 1});
    if (!chart_.options.x_label.empty())
      Add(Label{
          chart_.options.x_label, {std::midpoint(low.x, high.x), below + line_}, Label::kMiddle});
  }

  void AddSeries(const Series& series, Color color) {
    if (series.kind == Series::Kind::kBars) return AddBars(series, color);
    Dots dots{{}, color, series.y.size() > 2000 ? 1.3 : 2.5};
    absl::flat_hash_set<std::pair<int, int>> dotted;
    const auto add_dot = [&](Point point) {
      if (dotted.emplace(point.x, point.y).second) dots.points.push_back(point);
    };
    std::vector<Point> line;
    const auto end_line = [&] {
      if (line.size() == 1) add_dot(line[0]);  // It would not be seen.
      if (line.size() > 1) Add(Path{Thinned(line), color, 1.6});
      line.clear();
    };
    for (size_t i = 0; i < series.y.size(); ++i) {
      if (!x_.Shows(series.x[i]) || !y_.Shows(series.y[i])) {
        end_line();
        continue;
      }
      const Point point = {Across(series.x[i]), Down(series.y[i])};
      series.kind == Series::Kind::kLine ? line.push_back(point) : add_dot(point);
    }
    end_line();
    if (!dots.points.empty()) Add(std::move(dots));
  }

  void AddBars(const Series& series, Color color) {
    for (size_t i = 0; i < series.y.size(); ++i) {
      if (series.y[i] == 0 || !x_.Shows(series.x[i])) continue;
      const double floor = chart_.options.log_y ? area_.high.y : Down(0), top = Down(series.y[i]);
      Add(Bar{{{Across(series.x[i]), std::min(top, floor)},
               {Across(series.x[i + 1]), std::max(top, floor)}},
              color});
    }
  }

  const Chart& chart_;
  const double letter_, line_;  // The width of a letter, and the height of a line.
  Axis x_, y_;
  Drawing drawing_;
  Box area_;  // What is left for the data.
};

}  // namespace

Drawing LayOut(const Chart& chart, Page page) { return Layout(chart, page).Draw(); }

}  // namespace lull::media
