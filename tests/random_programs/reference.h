// The arithmetic of the naive evaluator: f64 scalars on a tape, each with a bound on how far a
// correct computation in a given precision, in any order of summation, may be from it.
//
// The bounds make tolerances tight without keeping programs away from kinks: a result that rounding
// could put on either side of a jump has a bound as large as the jump.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace lull::test {

struct Bounded {
  double value = 0;
  double error = 0;  // Infinite where nothing is known.
};

struct Scalar : Bounded {
  int64_t id = -1;  // Its place on the tape, or -1 without history.
};
using Scalars = std::vector<Scalar>;

inline Scalar Exact(double value) { return {{value, 0}}; }
inline Scalar Detach(const Scalar& x) { return {{x.value, x.error}}; }

class Tape {
 public:
  using Function = std::function<double(double)>;

  // The precision, as the distance from 1 to the next number.
  explicit Tape(double epsilon) : epsilon_(epsilon) {}

  Scalar Watch(const Scalar& x);

  Scalar Add(const Scalar& a, const Scalar& b) { return Sum({a, b}); }
  Scalar Subtract(const Scalar& a, const Scalar& b) { return Add(a, Multiply(b, Exact(-1))); }
  Scalar Multiply(const Scalar& a, const Scalar& b);
  Scalar Divide(const Scalar& a, const Scalar& b);
  Scalar Sum(const Scalars& terms);
  Scalar Dot(const Scalars& a, const Scalars& b);
  Scalar Max(const Scalars& candidates);
  // The condition is 0 or 1.
  Scalar Select(const Scalar& condition, const Scalar& a, const Scalar& b);
  // f(x) within a few roundings. f must be continuous; its derivative need not be.
  Scalar Apply(const Scalar& x, const Function& f, const Function& derivative);
  // f(x) exactly and without history, for a piecewise constant f.
  static Scalar Staircase(const Scalar& x, const Function& f);

  // The gradient of the sum of y[i] * seed[i], indexed by id.
  std::vector<Bounded> Gradient(const Scalars& y, const std::vector<double>& seed) const;

 private:
  struct Edge {
    int64_t from, to;
    Bounded partial;
  };
  struct Partial {
    const Scalar& input;
    Bounded derivative;
  };

  Bounded Product(const Bounded& a, const Bounded& b) const;
  Scalar Record(Bounded result, const std::vector<Partial>& partials);

  double epsilon_;
  int64_t size_ = 0;
  std::vector<Edge> edges_;  // In the order of their `to`.
};

}  // namespace lull::test
