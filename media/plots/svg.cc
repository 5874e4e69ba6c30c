#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "media/plots/drawing.h"
#include "media/plots/text.h"

namespace lull::media {
namespace {

std::string Hex(Color color) {
  return absl::StrFormat("#%02x%02x%02x", color[0], color[1], color[2]);
}

std::string Extent(const Box& box) {
  return absl::StrFormat(R"(x="%.2f" y="%.2f" width="%.2f" height="%.2f")", box.low.x, box.low.y,
                         box.width(), box.height());
}

std::string Element(const Path& path) {
  std::string points;
  for (const auto [x, y] : path.points) absl::StrAppendFormat(&points, "%.1f,%.1f ", x, y);
  return absl::StrFormat(R"(<polyline points="%s" fill="none" stroke="%s" stroke-width="%g"/>)",
                         points, Hex(path.color), path.width);
}

// Each is a line of no length with round ends, which takes a third of a circle's bytes.
std::string Element(const Dots& dots) {
  std::string moves;
  for (const auto [x, y] : dots.points) absl::StrAppendFormat(&moves, "M%.1f %.1fh0", x, y);
  return absl::StrFormat(R"(<path d="%s" stroke="%s" stroke-width="%g"/>)", moves, Hex(dots.color),
                         2 * dots.radius);
}

std::string Element(const Bar& bar) {
  return absl::StrFormat(R"(<rect %s fill="%s" fill-opacity="%g" shape-rendering="crispEdges"/>)",
                         Extent(bar.box), Hex(bar.color), kBarOpacity);
}

std::string Element(const Label& label) {
  constexpr std::array kAnchors = {"start", "middle", "end"};
  const std::string text = absl::StrReplaceAll(Utf8(Printable(label.text)),
                                               {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
  return absl::StrFormat(
      R"svg(<text transform="translate(%.1f %.1f)%s" y="%g" text-anchor="%s">%s</text>)svg",
      label.at.x, label.at.y, label.is_turned ? " rotate(-90)" : "", kFontPixels / 3.0,
      kAnchors[label.anchor], text);
}

std::string Element(const Picture& picture) {
  return absl::StrFormat(
      R"(<image %s preserveAspectRatio="none" image-rendering="optimizeSpeed" )"
      R"(style="image-rendering:pixelated" xlink:href="data:image/png;base64,%s"/>)",
      Extent(picture.box), absl::Base64Escape(EncodePng(picture.pixels)));
}

}  // namespace

std::string AsSvg(const Drawing& drawing) {
  std::string svg = absl::StrFormat(
      R"(<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" )"
      R"(width="%1$d" height="%2$d" viewBox="0 0 %1$d %2$d" font-family="DejaVu Sans, sans-serif" )"
      R"(font-size="%3$d" fill="%4$s" stroke-linecap="round" stroke-linejoin="round">)"
      "\n"
      R"(<rect width="%1$d" height="%2$d" fill="white"/>)"
      "\n",
      drawing.page.width, drawing.page.height, kFontPixels, Hex(kInk));
  for (const Mark& mark : drawing.marks)
    absl::StrAppend(&svg, std::visit([](const auto& one) { return Element(one); }, mark), "\n");
  return svg + "</svg>\n";
}

}  // namespace lull::media
