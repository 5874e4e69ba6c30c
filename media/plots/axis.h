// The range of an axis, its ticks, and the way from a value to its place.
#pragma once

#include <cmath>
#include <string>
#include <vector>

namespace lull::media {

struct Tick {
  double value;
  std::string text;
};

class Axis {
 public:
  explicit Axis(bool is_log = false) : is_log_(is_log) {}

  bool Shows(double value) const { return std::isfinite(value) && (!is_log_ || value > 0); }
  // Widens the range to hold the value, if the axis can show that.
  void Include(double value);
  // Ends the inclusions. Each end moves out by that share of the range, which is then not empty.
  void Pad(double low, double high);

  // About so many, at round values.
  std::vector<Tick> Ticks(int count, bool are_whole = false) const;
  // From 0 at the low end to 1 at the high one.
  double ShareOf(double value) const {
    return static_cast<double>(((is_log_ ? std::log10(value) : value) - low_) / (high_ - low_));
  }

 private:
  bool is_log_;
  // Logarithms, on such an axis. A double could not hold every difference of two doubles.
  long double low_ = INFINITY, high_ = -INFINITY;
};

}  // namespace lull::media
