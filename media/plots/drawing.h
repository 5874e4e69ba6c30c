// A chart as shapes and text on a page, and the three ways to render those.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "media/plots/chart.h"

namespace lull::media {

using Color = std::array<uint8_t, 3>;
inline constexpr Color kInk = {0x33, 0x33, 0x33};

// From the top left, in pixels, or in a terminal in the dots of Braille.
struct Point {
  double x, y;
};
struct Box {
  double width() const { return high.x - low.x; }
  double height() const { return high.y - low.y; }

  Point low, high;
};

struct Path {
  std::vector<Point> points;
  Color color;
  double width;
};
struct Dots {
  std::vector<Point> points;
  Color color;
  double radius;
};
struct Bar {
  Box box;
  Color color;
};
struct Label {
  enum Anchor : uint8_t { kStart, kMiddle, kEnd };

  std::string text;
  Point at;  // Level with the middle of its letters.
  Anchor anchor;
  bool is_turned = false;  // To read upwards.
};
struct Picture {
  Box box;
  Pixels pixels;
};
using Mark = std::variant<Path, Dots, Bar, Label, Picture>;

inline constexpr int kFontPixels = 12;
inline constexpr double kBarOpacity = 0.75;
inline constexpr int kDotsAcross = 2, kDotsDown = 4;  // In a character.

struct Page {
  int width, height;
  bool is_text = false;
};

struct Drawing {
  Page page;
  std::vector<Mark> marks;  // The later ones on top.
};

// Points that would not change the picture are left out, so that its size is bound by the page's.
Drawing LayOut(const internal::Chart& chart, Page page);

std::string AsSvg(const Drawing& drawing);
Pixels AsPixels(const Drawing& drawing);
// With a terminal's colours, or without.
std::string AsText(const Drawing& drawing, bool in_color);

}  // namespace lull::media
