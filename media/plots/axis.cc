#include "media/plots/axis.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_format.h"

namespace lull::media {
namespace {

// 1, 2 or 5 times a power of ten, and at least `least`.
long double RoundStep(long double least) {
  const long double power = std::pow(10.0L, std::floor(std::log10(least)));
  return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

std::vector<long double> Multiples(long double step, long double low, long double high) {
  std::vector<long double> values;
  for (auto i = static_cast<int64_t>(std::ceil(low / step)); i * step <= high; ++i)
    values.push_back(i * step);
  return values;
}

}  // namespace

void Axis::Include(double value) {
  if (!Shows(value)) return;
  const double place = is_log_ ? std::log10(value) : value;
  if (place < low_) low_ = place;
  if (place > high_) high_ = place;
}

void Axis::Pad(double low, double high) {
  if (low_ > high_) low_ = 0, high_ = 1;
  const long double size = std::max(std::abs(low_), std::abs(high_));
  if (high_ - low_ <= size * 1e-14) {
    const long double half = size == 0 || is_log_ ? 0.5 : size / 20;
    low_ -= half;
    high_ += half;
  }
  const long double range = high_ - low_;
  low_ -= range * low;
  high_ += range * high;
}

std::vector<Tick> Axis::Ticks(int count, bool are_whole) const {
  std::vector<long double> values;
  int digits = 6;
  if (is_log_ && std::floor(high_) > std::ceil(low_)) {
    for (const long double power :
         Multiples(std::max(RoundStep((high_ - low_) / count), 1.0L), low_, high_))
      values.push_back(std::pow(10.0L, power));
  } else {
    const long double low = is_log_ ? std::pow(10.0L, low_) : low_;
    const long double high = is_log_ ? std::pow(10.0L, high_) : high_;
    const long double step = std::max(RoundStep((high - low) / count), are_whole ? 1.0L : 0.0L);
    values = Multiples(step, low, high);
    digits = std::max(digits, static_cast<int>(std::log10(std::max(-low, high) / step)) + 2);
  }
  std::vector<Tick> ticks;
  for (const long double value : values) {
    if (std::abs(value) <= std::numeric_limits<double>::max() && Shows(static_cast<double>(value)))
      ticks.push_back({static_cast<double>(value), absl::StrFormat("%.*g", digits, value)});
  }
  // One tick gives no scale.
  return ticks.size() < 2 && count < 64 ? Ticks(2 * count, are_whole) : ticks;
}

}  // namespace lull::media
