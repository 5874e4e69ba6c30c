// A drawing as characters: Braille for shapes, and half blocks or shades for images.
#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "media/plots/colors.h"
#include "media/plots/drawing.h"
#include "media/plots/text.h"

namespace lull::media {
namespace {

constexpr char32_t kNoDots = U'\u2800';

struct Cell {
  std::u32string text = U" ";  // Empty where a wide character before it reaches.
  std::optional<Color> front, back;
};

// Of the cube of 216 colours, which more terminals have than exact ones.
std::string Escape(int layer, const std::optional<Color>& color) {
  if (!color) return "";
  const auto level = [&](int i) {
    return std::max(((*color)[i] - 35) / 40, (*color)[i] < 48 ? 0 : 1);
  };
  return absl::StrFormat("\x1b[%d;5;%dm", layer, 16 + 36 * level(0) + 6 * level(1) + level(2));
}

class Screen {
 public:
  Screen(const Page& page, bool in_color)
      : in_color_(in_color),
        cells_(page.height / kDotsDown, std::vector<Cell>(page.width / kDotsAcross)) {}

  std::string Text() const {
    std::string text;
    for (const std::vector<Cell>& row : cells_) {
      std::string line;
      for (const Cell& cell : row) {
        const std::string colors = in_color_ ? Escape(38, cell.front) + Escape(48, cell.back) : "";
        absl::StrAppend(&line, colors, Utf8(cell.text), colors.empty() ? "" : "\x1b[0m");
      }
      absl::StrAppend(&text, line.substr(0, line.find_last_not_of(' ') + 1), "\n");
    }
    return text.substr(0, text.find_last_not_of('\n') + 1);
  }

  void operator()(const Path& path) {
    for (size_t i = 1; i < path.points.size(); ++i) {
      const Point from = path.points[i - 1], to = path.points[i];
      const int steps =
          static_cast<int>(std::max(std::abs(to.x - from.x), std::abs(to.y - from.y))) + 1;
      for (int step = 0; step <= steps; ++step) {
        const double share = 1.0 * step / steps;
        Dot({std::lerp(from.x, to.x, share), std::lerp(from.y, to.y, share)}, path.color);
      }
    }
  }

  void operator()(const Dots& dots) {
    for (const Point point : dots.points) Dot(point, dots.color);
  }

  void operator()(const Bar& bar) {
    for (int y = static_cast<int>(bar.box.low.y); y < bar.box.high.y; ++y) {
      for (int x = static_cast<int>(bar.box.low.x); x < bar.box.high.x; ++x)
        Dot({1.0 * x, 1.0 * y}, bar.color);
    }
  }

  void operator()(const Label& label) {
    int64_t column = std::lround(label.at.x / kDotsAcross) - WidthOf(label.text) * label.anchor / 2;
    column = std::max<int64_t>(column, 0);
    const auto row = static_cast<int64_t>(label.at.y / kDotsDown);
    Cell* last = nullptr;
    for (const char32_t character : Printable(label.text)) {
      for (int i = 0; i < WidthOf(character); ++i) {
        Cell* const cell = At(row, column++);
        if (cell == nullptr) return;
        *cell = {.text = U""};
        if (i == 0) last = cell;
      }
      if (last != nullptr) last->text += character;
    }
  }

  void operator()(const Picture& picture) {
    constexpr std::u32string_view kShades = U" \u2591\u2592\u2593\u2588";
    const int64_t left = std::lround(picture.box.low.x / kDotsAcross);
    const int64_t top = std::lround(picture.box.low.y / kDotsDown);
    const int64_t rows = std::max<int64_t>(std::lround(picture.box.high.y / kDotsDown) - top, 1);
    const int64_t columns = std::max<int64_t>(std::lround(picture.box.width() / kDotsAcross), 1);
    const Pixels halves = Resized(picture.pixels, 2 * rows, columns);
    for (int64_t y = 0; y < rows; ++y) {
      for (int64_t x = 0; x < columns; ++x) {
        Cell* const cell = At(top + y, left + x);
        if (cell == nullptr) continue;
        const uint8_t *upper = halves.at(2 * y, x), *lower = halves.at(2 * y + 1, x);
        const auto light = [](const uint8_t* rgb) { return 3 * rgb[0] + 6 * rgb[1] + rgb[2]; };
        const char32_t shade =
            kShades[(light(upper) + light(lower)) * kShades.size() / (20 * 255 + 1)];
        *cell = {{in_color_ ? U'\u2580' : shade},
                 Color{upper[0], upper[1], upper[2]},
                 Color{lower[0], lower[1], lower[2]}};
      }
    }
  }

 private:
  // Null off the page.
  Cell* At(int64_t row, int64_t column) {
    const bool is_inside =
        row >= 0 && row < std::ssize(cells_) && column >= 0 && column < std::ssize(cells_[0]);
    return is_inside ? &cells_[row][column] : nullptr;
  }

  void Dot(Point point, Color color) {
    constexpr std::array<std::array<int, kDotsAcross>, kDotsDown> kBits = {
        {{1, 8}, {2, 16}, {4, 32}, {64, 128}}};
    const auto x = static_cast<int64_t>(std::max(point.x, 0.0)),
               y = static_cast<int64_t>(std::max(point.y, 0.0));
    Cell* const cell = At(y / kDotsDown, x / kDotsAcross);
    if (cell == nullptr || cell->text.empty()) return;
    const char32_t dots = (cell->text[0] & ~0xff) == kNoDots ? cell->text[0] : kNoDots;
    cell->text = {static_cast<char32_t>(dots | kBits[y % kDotsDown][x % kDotsAcross])};
    // The axes keep the terminal's own colour, whether its ground is dark or light.
    cell->front = color == kInk ? std::nullopt : std::optional(color);
  }

  bool in_color_;
  std::vector<std::vector<Cell>> cells_;
};

}  // namespace

std::string AsText(const Drawing& drawing, bool in_color) {
  Screen screen(drawing.page, in_color);
  for (const Mark& mark : drawing.marks) std::visit(screen, mark);
  return screen.Text();
}

}  // namespace lull::media
