#include "tests/random_programs/reference.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace lull::test {
namespace {

constexpr double kUnknown = std::numeric_limits<double>::infinity();
// Past these, looking at the ends of an interval bounds nothing, and f32 may soon overflow.
constexpr double kWidestError = 0.05, kLargestValue = 1e6;
// Four ulp of a transcendental, and the arithmetic around it in a composite op or a derivative.
constexpr double kFunctionRoundings = 6;

Bounded Tame(Bounded x) {
  if (x.error <= kWidestError && std::abs(x.value) <= kLargestValue) return x;
  return {0, kUnknown};
}

// f over the interval, which is narrow enough for its ends to show how far f moves.
Bounded Over(const Bounded& x, const Tape::Function& f) {
  if (x.error == kUnknown) return x;
  const double value = f(x.value);
  return {value,
          std::max(std::abs(f(x.value - x.error) - value), std::abs(f(x.value + x.error) - value))};
}

// A sum in any order: each partial sum is at most the sum of the magnitudes, and rounds once.
class Accumulator {
 public:
  void Add(const Bounded& term) {
    total_.value += term.value;
    total_.error += term.error;
    magnitude_ += std::abs(term.value);
    ++count_;
  }
  bool empty() const { return count_ == 0; }
  Bounded Total(double epsilon) const {
    return Tame({total_.value, total_.error + std::max(count_ - 1, 0) * epsilon * magnitude_});
  }

 private:
  Bounded total_;
  double magnitude_ = 0;
  int count_ = 0;
};

}  // namespace

Scalar Tape::Watch(const Scalar& x) { return {{x.value, x.error}, size_++}; }

Scalar Tape::Multiply(const Scalar& a, const Scalar& b) {
  return Record(Product(a, b), {{a, b}, {b, a}});
}

Scalar Tape::Divide(const Scalar& a, const Scalar& b) {
  return Multiply(a,
                  Apply(b, [](double x) { return 1 / x; }, [](double x) { return -1 / (x * x); }));
}

Scalar Tape::Sum(const Scalars& terms) {
  Accumulator total;
  std::vector<Partial> partials;
  for (const Scalar& term : terms) {
    total.Add(term);
    partials.push_back({term, {1}});
  }
  return Record(total.Total(epsilon_), partials);
}

Scalar Tape::Dot(const Scalars& a, const Scalars& b) {
  Accumulator total;
  std::vector<Partial> partials;
  for (size_t i = 0; i < a.size(); ++i) {
    total.Add(Product(a[i], b[i]));
    partials.push_back({a[i], b[i]});
    partials.push_back({b[i], a[i]});
  }
  return Record(total.Total(epsilon_), partials);
}

Scalar Tape::Max(const Scalars& candidates) {
  const Scalar& best = *std::ranges::max_element(candidates, {}, &Scalar::value);
  const auto may_win = [&](const Scalar& x) {
    return x.value + x.error >= best.value - best.error;
  };
  const bool certain = std::ranges::count_if(candidates, may_win) == 1;
  Bounded result = best;
  std::vector<Partial> partials;
  for (const Scalar& x : candidates) {
    if (!may_win(x)) continue;
    result.error = std::max(result.error, x.error);
    partials.push_back({x, {1, certain ? 0.0 : 1.0}});
  }
  return Record(result, partials);
}

Scalar Tape::Select(const Scalar& condition, const Scalar& a, const Scalar& b) {
  if (condition.error == 0) return condition.value != 0 ? a : b;
  return Record({a.value, std::abs(a.value - b.value) + a.error + b.error},
                {{a, {1, 1}}, {b, {0, 1}}});
}

Scalar Tape::Apply(const Scalar& x, const Function& f, const Function& derivative) {
  Bounded result = Over(x, f), slope = Over(x, derivative);
  result.error += kFunctionRoundings * epsilon_ * std::abs(result.value);
  // A rule may cancel terms of size 1, as 1 - tanh^2 does.
  slope.error += kFunctionRoundings * epsilon_ * (1 + std::abs(slope.value));
  return Record(result, {{x, slope}});
}

Scalar Tape::Staircase(const Scalar& x, const Function& f) { return {Tame(Over(x, f))}; }

std::vector<Bounded> Tape::Gradient(const Scalars& y, const std::vector<double>& seed) const {
  std::vector<Accumulator> sums(size_);
  for (size_t i = 0; i < y.size(); ++i) {
    if (y[i].id >= 0) sums[y[i].id].Add({seed[i]});
  }
  for (auto edge = edges_.rbegin(); edge != edges_.rend(); ++edge) {
    if (sums[edge->to].empty()) continue;
    sums[edge->from].Add(Product(sums[edge->to].Total(epsilon_), edge->partial));
  }
  std::vector<Bounded> gradient;
  gradient.reserve(sums.size());
  for (const Accumulator& sum : sums) gradient.push_back(sum.Total(epsilon_));
  return gradient;
}

Bounded Tape::Product(const Bounded& a, const Bounded& b) const {
  const double value = a.value * b.value;
  return Tame({value, std::abs(a.value) * b.error + std::abs(b.value) * a.error +
                          a.error * b.error + epsilon_ * std::abs(value)});
}

Scalar Tape::Record(Bounded result, const std::vector<Partial>& partials) {
  // In f32 it may underflow to zero, and so fall on the other side of a kink.
  constexpr double kTiny = 1e-30;
  if (result.value != 0 && std::abs(result.value) < kTiny) result.error += kTiny;
  Scalar recorded = {Tame(result)};
  for (const Partial& partial : partials) {
    if (partial.input.id < 0) continue;
    if (recorded.id < 0) recorded.id = size_++;
    edges_.push_back({partial.input.id, recorded.id, partial.derivative});
  }
  return recorded;
}

}  // namespace lull::test
