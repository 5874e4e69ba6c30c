// Formulas that several kinds of statement use, each for lull and for the naive evaluator.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <string>

#include "tests/random_programs/program.h"

namespace lull::test {

inline double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
inline double Sign(double x) { return (x > 0) - (x < 0); }

// Each is defined everywhere, and grows slowly.
inline constexpr struct NamedFunction {
  const char* name;
  Tensor (*op)(Input);
  double (*f)(double);
  double (*derivative)(double);
} kFunctions[] = {
    {"negate", [](Input x) { return -x; }, [](double x) { return -x; },
     [](double) { return -1.0; }},
    {"abs", abs, [](double x) { return std::abs(x); }, Sign},
    {"relu", relu, [](double x) { return std::max(x, 0.0); },
     [](double x) { return 1.0 * (x > 0); }},
    {"square", square, [](double x) { return x * x; }, [](double x) { return 2 * x; }},
    {"sin", sin, [](double x) { return std::sin(x); }, [](double x) { return std::cos(x); }},
    {"cos", cos, [](double x) { return std::cos(x); }, [](double x) { return -std::sin(x); }},
    {"atan", atan, [](double x) { return std::atan(x); }, [](double x) { return 1 / (1 + x * x); }},
    {"tanh", tanh, [](double x) { return std::tanh(x); },
     [](double x) { return std::pow(std::cosh(x), -2); }},
    {"sigmoid", sigmoid, Sigmoid, [](double x) { return Sigmoid(x) * Sigmoid(-x); }},
    {"erf", erf, [](double x) { return std::erf(x); },
     [](double x) { return 2 * std::numbers::inv_sqrtpi * std::exp(-x * x); }},
    {"exp(-abs)", [](Input x) { return exp(-abs(x)); },
     [](double x) { return std::exp(-std::abs(x)); },
     [](double x) { return -Sign(x) * std::exp(-std::abs(x)); }},
    {"log1p(square)", [](Input x) { return log1p(square(x)); },
     [](double x) { return std::log1p(x * x); }, [](double x) { return 2 * x / (1 + x * x); }},
    {"sqrt(1 + square)", [](Input x) { return sqrt(1 + square(x)); },
     [](double x) { return std::hypot(1.0, x); }, [](double x) { return x / std::hypot(1.0, x); }},
    {"clip to [-0.5, 0.75]", [](Input x) { return clip(x, -0.5, 0.75); },
     [](double x) { return std::clamp(x, -0.5, 0.75); },
     [](double x) { return 1.0 * (x >= -0.5 && x <= 0.75); }},
};

inline Scalar Maximum(Tape& tape, const Scalar& a, const Scalar& b) { return tape.Max({a, b}); }

inline const struct NamedOperator {
  const char* name;
  Tensor (*op)(Operand, Operand);
  std::function<Scalar(Tape&, const Scalar&, const Scalar&)> f;
} kOperators[] = {{"+", operator+, &Tape::Add},
                  {"-", operator-, &Tape::Subtract},
                  {"*", operator*, &Tape::Multiply},
                  {"maximum", maximum, Maximum}};

// The body of a loop, a branch or a transform: f(op(state, other)), for a random f and op.
class Body {
 public:
  explicit Body(Program& p)
      : tape_(&p.tape()),
        f_(p.Below(std::ssize(kFunctions))),
        op_(p.Below(std::ssize(kOperators))),
        rolls_(p.OneIn(3)) {}

  Body On(Tape& tape) const {
    Body copy = *this;
    copy.tape_ = &tape;
    return copy;
  }

  std::string name() const {
    return Describe(kFunctions[f_].name, kOperators[op_].name, rolls_ ? "rolled" : "");
  }
  // Each ends in tanh, so that a loop's values stay small.
  Tensor operator()(const Tensor& state, const Tensor& other) const {
    return tanh(kFunctions[f_].op(kOperators[op_].op(rolls_ ? roll(state, 1, 0) : state, other)));
  }
  Expected operator()(const Expected& state, const Expected& other) const {
    return Generate(state.shape, [&](const Dims& i) {
      Dims from = i;
      if (rolls_) from[0] = (i[0] + state.shape[0] - 1) % state.shape[0];
      const Scalar x = kOperators[op_].f(*tape_, state.at(from), other.at(i));
      return tape_->Apply(
          tape_->Apply(x, kFunctions[f_].f, kFunctions[f_].derivative),
          [](double v) { return std::tanh(v); },
          [](double v) { return std::pow(std::cosh(v), -2); });
    });
  }

 private:
  Tape* tape_;
  int f_, op_;
  bool rolls_;
};

inline Expected RowOf(const Expected& x, int64_t row) {
  return Generate(Dims(x.shape.begin() + 1, x.shape.end()), [&](Dims i) {
    i.insert(i.begin(), row);
    return x.at(i);
  });
}

inline Scalar Mean(Tape& tape, const Scalars& terms) {
  return tape.Divide(tape.Sum(terms), Exact(static_cast<double>(terms.size())));
}

inline Expected Transposed(const Expected& matrix) { return Transpose(matrix, {1, 0}); }

inline Expected Times(Tape& tape, const Expected& a, const Expected& b) {
  return MatMul(a, b, std::bind_front(&Tape::Dot, &tape));
}

}  // namespace lull::test
