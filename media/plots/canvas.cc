// A drawing as pixels, with smooth edges.
#include <ft2build.h>
#include FT_FREETYPE_H

#include <algorithm>
#include <cmath>
#include <memory>
#include <new>

#include "media/plots/colors.h"
#include "media/plots/drawing.h"
#include "media/plots/font.h"
#include "media/plots/text.h"

namespace lull::media {
namespace {

int Nearest(double x) { return static_cast<int>(std::lround(x)); }

class Canvas {
 public:
  explicit Canvas(const Page& page) : pixels_(Blank(page.height, page.width, 3)) {
    std::ranges::fill(pixels_.bytes, 255);
    FT_Library library = nullptr;
    if (FT_Init_FreeType(&library) != 0) throw std::bad_alloc();
    library_.reset(library);
    if (FT_New_Memory_Face(library, reinterpret_cast<const FT_Byte*>(Font().data()),
                           std::ssize(Font()), 0, &face_) != 0)
      throw std::bad_alloc();
    FT_Set_Pixel_Sizes(face_, 0, kFontPixels);
  }

  Pixels Take() && { return std::move(pixels_); }

  void operator()(const Path& path) {
    // A thin line is sharp only through the middles of pixels.
    const auto placed = [&](Point at) {
      return path.width > 1 ? at : Point{std::floor(at.x) + 0.5, std::floor(at.y) + 0.5};
    };
    for (size_t i = 1; i < path.points.size(); ++i)
      Stroke(placed(path.points[i - 1]), placed(path.points[i]), path.width / 2, path.color);
  }

  void operator()(const Dots& dots) {
    for (const Point point : dots.points) Stroke(point, point, dots.radius, dots.color);
  }

  void operator()(const Bar& bar) {
    const auto [low, high] = bar.box;
    for (int y = std::min(Nearest(low.y), Nearest(high.y) - 1); y < Nearest(high.y); ++y) {
      for (int x = Nearest(low.x); x < std::max(Nearest(high.x), Nearest(low.x) + 1); ++x)
        Blend(x, y, bar.color, kBarOpacity);
    }
  }

  void operator()(const Picture& picture) {
    const int left = Nearest(picture.box.low.x), top = Nearest(picture.box.low.y);
    const Pixels own = Resized(picture.pixels, std::max(Nearest(picture.box.high.y) - top, 1),
                               std::max(Nearest(picture.box.high.x) - left, 1));
    for (int y = 0; y < own.height; ++y) {
      for (int x = 0; x < own.width; ++x)
        Blend(left + x, top + y, {own.at(y, x)[0], own.at(y, x)[1], own.at(y, x)[2]}, 1);
    }
  }

  void operator()(const Label& label) {
    const std::u32string text = Printable(label.text);
    int64_t width = 0;
    for (const char32_t character : text) width += Glyph(character).advance.x / 64;
    int64_t along = -width * label.anchor / 2;
    for (const char32_t character : text) {
      const FT_GlyphSlotRec& glyph = Glyph(character);
      for (int row = 0; row < static_cast<int>(glyph.bitmap.rows); ++row) {
        for (int column = 0; column < static_cast<int>(glyph.bitmap.width); ++column) {
          const int64_t right = along + glyph.bitmap_left + column;
          const int64_t down = kFontPixels / 3 - glyph.bitmap_top + row;
          Blend(Nearest(label.at.x) + (label.is_turned ? down : right),
                Nearest(label.at.y) + (label.is_turned ? -right : down), kInk,
                glyph.bitmap.buffer[row * glyph.bitmap.pitch + column] / 255.0);
        }
      }
      along += glyph.advance.x / 64;
    }
  }

 private:
  // A character that the font lacks is an empty box.
  const FT_GlyphSlotRec& Glyph(char32_t character) {
    FT_Load_Char(face_, character, FT_LOAD_RENDER | FT_LOAD_TARGET_LIGHT);
    return *face_->glyph;
  }

  void Blend(int64_t x, int64_t y, Color color, double opacity) {
    if (opacity <= 0 || x < 0 || y < 0 || x >= pixels_.width || y >= pixels_.height) return;
    uint8_t* const pixel = pixels_.at(y, x);
    for (int i = 0; i < 3; ++i)
      pixel[i] = static_cast<uint8_t>(pixel[i] + std::min(opacity, 1.0) * (color[i] - pixel[i]));
  }

  // Covers what lies within the radius of a segment. Each row visits only the pixels near it.
  void Stroke(Point from, Point to, double radius, Color color) {
    if (from.y > to.y) std::swap(from, to);
    const double dx = to.x - from.x, dy = to.y - from.y, reach = radius + 1;
    const double squared = std::max(dx * dx + dy * dy, 1e-12);
    const auto x_at = [&](double y) {
      return from.x + dx * std::clamp((y - from.y) / std::max(dy, 1e-6), 0.0, 1.0);
    };
    for (int y = Nearest(from.y - reach); y < to.y + reach; ++y) {
      const double one = x_at(y - reach), other = x_at(y + 1 + reach);
      for (int x = Nearest(std::min(one, other) - reach); x < std::max(one, other) + reach; ++x) {
        const double px = x + 0.5 - from.x, py = y + 0.5 - from.y;
        const double share = std::clamp((px * dx + py * dy) / squared, 0.0, 1.0);
        const double ex = px - share * dx, ey = py - share * dy;
        Blend(x, y, color, radius + 0.5 - std::sqrt(ex * ex + ey * ey));
      }
    }
  }

  Pixels pixels_;
  std::unique_ptr<FT_LibraryRec_, decltype(&FT_Done_FreeType)> library_{nullptr, FT_Done_FreeType};
  FT_Face face_ = nullptr;  // The library owns it.
};

}  // namespace

Pixels AsPixels(const Drawing& drawing) {
  Canvas canvas(drawing.page);
  for (const Mark& mark : drawing.marks) std::visit(canvas, mark);
  return std::move(canvas).Take();
}

}  // namespace lull::media
