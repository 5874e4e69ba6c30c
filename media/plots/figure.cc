#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <utility>

#include "absl/strings/match.h"
#include "lull/plot.h"
#include "media/errors.h"
#include "media/plots/drawing.h"

namespace lull {
namespace media {
namespace {

constexpr int kColumns = 78, kRows = 20, kLeastColumns = 40;

std::function<void(const std::string&)>& Display() {
  static auto& display = *new std::function<void(const std::string&)>;
  return display;
}

Drawing OnPage(const internal::Chart& chart, FigureSize size) {
  if (std::min(size.width, size.height) < 200 || std::max(size.width, size.height) > 8000)
    Fail<ValueError>("a figure's sides must be from 200 to 8,000 pixels, but are ", size.width,
                     " and ", size.height);
  return LayOut(chart, {size.width, size.height});
}

std::string InCharacters(const internal::Chart& chart, int columns, bool in_color) {
  return AsText(LayOut(chart, {columns * kDotsAcross, kRows * kDotsDown, /*is_text=*/true}),
                in_color);
}

}  // namespace
}  // namespace media

void internal::show_figures_with(std::function<void(const std::string&)> display) {
  media::Display() = std::move(display);
}

Figure::Figure() : chart_(std::make_shared<const internal::Chart>()) {}
Figure::Figure(std::shared_ptr<const internal::Chart> chart) : chart_(std::move(chart)) {}

void Figure::show() const {
  if (media::Display()) return media::Display()(to_svg());
  winsize size{};
  const bool is_terminal = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0;
  const char* const kind = std::getenv("TERM");
  const bool in_color = is_terminal && std::getenv("NO_COLOR") == nullptr && kind != nullptr &&
                        kind != std::string_view("dumb");
  const int columns = size.ws_col == 0
                          ? media::kColumns
                          : std::clamp(size.ws_col - 1, media::kLeastColumns, media::kColumns);
  std::cout << media::InCharacters(*chart_, columns, in_color) << '\n' << std::flush;
}

void Figure::save(const std::string& path, FigureSize size, Location location) const {
  const bool is_svg = absl::EndsWithIgnoreCase(path, ".svg");
  if (!is_svg && !absl::EndsWithIgnoreCase(path, ".png"))
    media::Fail<FileError>("Figure::save: '", path, "' must end in .svg or .png");
  const std::string file =
      is_svg ? to_svg(size) : EncodePng(AsPixels(media::OnPage(*chart_, size)));
  internal::write_files("Figure::save", {{path, {file}}}, location);
}

std::string Figure::to_svg(FigureSize size) const { return AsSvg(media::OnPage(*chart_, size)); }

Figure operator+(const Figure& under, const Figure& over) {
  internal::Chart both = *under.chart_;
  const internal::Chart& top = *over.chart_;
  if (both.raster && top.raster) media::Fail<ValueError>("a figure can hold only one image");
  if (top.raster) both.raster = top.raster;
  both.series.insert(both.series.end(), top.series.begin(), top.series.end());
  for (const auto text : {&PlotOptions::title, &PlotOptions::x_label, &PlotOptions::y_label}) {
    if ((both.options.*text).empty()) both.options.*text = top.options.*text;
  }
  both.options.log_x |= top.options.log_x;
  both.options.log_y |= top.options.log_y;
  if (both.raster && (both.options.log_x || both.options.log_y))
    media::Fail<ValueError>("an image has no logarithmic axis");
  return std::move(both).AsFigure();
}

std::ostream& operator<<(std::ostream& out, const Figure& figure) {
  return out << media::InCharacters(*figure.chart_, media::kColumns, /*in_color=*/false);
}

}  // namespace lull
