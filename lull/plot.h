// Quick plots of tensors, in the library lull-media. Each function reads its tensors at the call.
// A value that is not finite, or not positive on a logarithmic axis, is left out.
#pragma once

#include <functional>
#include <iosfwd>
#include <memory>
#include <string>

#include "lull/lull.h"

namespace lull {

namespace internal {
struct Chart;
// A notebook takes the SVG of each figure that is shown.
void show_figures_with(std::function<void(const std::string&)> display);
}  // namespace internal

struct PlotOptions {
  std::string title, x_label, y_label;
  std::string label;  // In the legend.
  bool log_x = false, log_y = false;
  int bins = 30;  // Of hist.
};

struct FigureSize {
  int width = 640, height = 400;  // In pixels, from 200 to 8,000.
};

// An immutable picture. The prompt shows one that an expression gives.
class Figure {
 public:
  // Empty axes, to which others can be added.
  Figure();

  // Draws it on standard output, in colour if that is a terminal, or inline in a notebook.
  void show() const;
  // Writes .svg or .png.
  void save(const std::string& path, FigureSize size = {}, Location = Location::current()) const;
  std::string to_svg(FigureSize size = {}) const;

 private:
  friend internal::Chart;
  friend Figure operator+(const Figure& under, const Figure& over);
  friend std::ostream& operator<<(std::ostream& out, const Figure& figure);

  explicit Figure(std::shared_ptr<const internal::Chart> chart);

  std::shared_ptr<const internal::Chart> chart_;
};
// Both on the same axes. Where both have a title or an axis's label, the first one's stays.
Figure operator+(const Figure& under, const Figure& over);
// Draws it in plain characters.
std::ostream& operator<<(std::ostream& out, const Figure& figure);

// A line through the points, or one for each column of a matrix. Without x, that counts from 0.
Figure plot(Input y, const PlotOptions& options = {});
Figure plot(Input x, Input y, const PlotOptions& options = {});
// The same with a dot for each point.
Figure scatter(Input x, Input y, const PlotOptions& options = {});
// The counts of all the elements, in bins of one width.
Figure hist(Input x, const PlotOptions& options = {});
// A matrix, with a scale of colours from its least value to its greatest; or an image of three or
// four channels, as save_image takes it. Row 0 is at the top.
Figure imshow(Input image, const PlotOptions& options = {});

}  // namespace lull
