// Statements for the parts of a network.
#include <cmath>
#include <functional>

#include "tests/random_programs/formulas.h"
#include "tests/random_programs/program.h"

namespace lull::test {
namespace {

Expected SoftmaxOf(Tape& tape, const Expected& x, int axis) {
  const auto exponential = [](double v) { return std::exp(v); };
  const Expected largest = Reduce(x, {axis}, true, std::bind_front(&Tape::Max, &tape));
  const Expected powers = Zip(x, largest, [&](const Scalar& e, const Scalar& top) {
    return tape.Apply(tape.Subtract(e, Detach(top)), exponential, exponential);
  });
  const Expected totals = Reduce(powers, {axis}, true, std::bind_front(&Tape::Sum, &tape));
  return Zip(powers, totals, std::bind_front(&Tape::Divide, &tape));
}

void Softmax(Program& p) {
  const Value x = p.Float(1);
  const int axis = p.Attribute(x.rank());
  p.Define(Describe("softmax", x.name, axis), softmax(x.tensor, axis),
           SoftmaxOf(p.tape(), x.expected, axis));
}

void CrossEntropy(Program& p) {
  const Value x = p.Matrix();
  const Dims labels = p.Positions(x.shape()[0], 0, x.shape()[1]);
  const Expected shares = SoftmaxOf(p.tape(), x.expected, 1);
  Scalars losses;
  for (const int64_t label : labels) {
    losses.push_back(p.tape().Apply(
        shares.at({std::ssize(losses), label}), [](double v) { return -std::log(v); },
        [](double v) { return -1 / v; }));
  }
  p.Define(Describe("cross_entropy", x.name, ToString(labels)),
           cross_entropy(x.tensor, Indices(labels)), {{}, {Mean(p.tape(), losses)}});
}

void Normalize(Program& p) {
  const Value x = p.Float(1);
  const Value weight = p.Shaped({x.shape().back()}), bias = p.Shaped(weight.shape());
  Tape& tape = p.tape();
  const auto mean_of = [&](const Expected& e) {
    return Reduce(e, {x.rank() - 1}, true, std::bind_front(Mean, std::ref(tape)));
  };
  const auto multiply = std::bind_front(&Tape::Multiply, &tape);
  const bool centres = p.OneIn(2);
  Expected y = centres
                   ? Zip(x.expected, mean_of(x.expected), std::bind_front(&Tape::Subtract, &tape))
                   : x.expected;
  const Expected factors = Map(mean_of(Zip(y, y, multiply)), [&](const Scalar& e) {
    return tape.Apply(
        e, [](double v) { return std::pow(v + 0.5, -0.5); },
        [](double v) { return -0.5 * std::pow(v + 0.5, -1.5); });
  });
  y = Zip(Zip(y, factors, multiply), weight.expected, multiply);
  if (centres) {
    p.Define(Describe("layer_norm", x.name, weight.name, bias.name),
             layer_norm(x.tensor, weight.tensor, bias.tensor, 0.5),
             Zip(y, bias.expected, std::bind_front(&Tape::Add, &tape)));
  } else {
    p.Define(Describe("rms_norm", x.name, weight.name), rms_norm(x.tensor, weight.tensor, 0.5), y);
  }
}

void Attend(Program& p) {
  const Value q = p.Matrix();
  if (q.shape()[0] > 12) return;
  const Value k = p.Shaped(q.shape()), v = p.Shaped(q.shape());
  const bool causal = p.Attribute(2) == 0;
  Tape& tape = p.tape();
  Expected result{q.shape()};
  for (int64_t row = 0; row < q.shape()[0]; ++row) {
    const Dims seen = Range(0, causal ? row + 1 : q.shape()[0]);
    const Expected scores =
        Map(Times(tape, Take(q.expected, {row}, 0), Transposed(Take(k.expected, seen, 0))),
            [&](const Scalar& e) { return tape.Multiply(e, Exact(0.5)); });
    const Scalars mixed = Times(tape, SoftmaxOf(tape, scores, 1), Take(v.expected, seen, 0)).data;
    result.data.insert(result.data.end(), mixed.begin(), mixed.end());
  }
  const auto head = [](const Value& x) { return expand_dims(x.tensor, 0); };
  p.Define(Describe("attention", q.name, k.name, v.name, causal ? "causal" : ""),
           attention(head(q), head(k), head(v), {.causal = causal, .scale = 0.5})[0], result);
}

// [channels, height, width], with room for a window of 2 by 2.
Value Image(Program& p) {
  Value x = p.Float(3);
  if (x.rank() == 3 && x.shape()[0] <= 5 && x.shape()[1] > 1 && x.shape()[2] > 1) return x;
  return p.Shaped({1 + p.Below(3), 2 + p.Below(4), 2 + p.Below(4)});
}

// The 2 by 2 elements at a place of some channels.
Scalars Window(const Expected& x, const Dims& channels, int64_t row, int64_t column) {
  Scalars window;
  for (const int64_t channel : channels) {
    for (int i = 0; i < 4; ++i) window.push_back(x.at({channel, row + i / 2, column + i % 2}));
  }
  return window;
}

void Convolve(Program& p) {
  const Value x = Image(p);
  const int64_t in = x.shape()[0], out = 1 + p.Below(3);
  const int stride = 1 + p.Below(2), padding = p.Below(2);
  const Value weight = p.Shaped({out, in, 2, 2});
  const Expected padded =
      Pad(x.expected, {{0, 0}, {padding, padding}, {padding, padding}}, Exact(0));
  p.Define(Describe("conv2d", x.name, weight.name, "stride", stride, "padding", padding),
           conv2d(x.tensor, weight.tensor, {}, {.stride = stride, .padding = padding}),
           Generate({out, (padded.shape[1] - 2) / stride + 1, (padded.shape[2] - 2) / stride + 1},
                    [&](const Dims& i) {
                      return p.tape().Dot(
                          Window(padded, Range(0, in), i[1] * stride, i[2] * stride),
                          RowOf(weight.expected, i[0]).data);
                    }));
}

void Pool(Program& p) {
  const Value x = Image(p);
  const bool averages = p.OneIn(2);
  p.Define(Describe(averages ? "avg_pool2d" : "max_pool2d", x.name),
           (averages ? avg_pool2d : max_pool2d)(x.tensor, 2, {}),
           Generate({x.shape()[0], x.shape()[1] / 2, x.shape()[2] / 2}, [&](const Dims& i) {
             const Scalars window = Window(x.expected, {i[0]}, 2 * i[1], 2 * i[2]);
             return averages ? Mean(p.tape(), window) : p.tape().Max(window);
           }));
}

constexpr Statement kStatements[] = {
    {2, Softmax}, {1, CrossEntropy}, {1, Normalize}, {1, Attend}, {1, Convolve}, {1, Pool},
};

}  // namespace

std::span<const Statement> Layers() { return kStatements; }

}  // namespace lull::test
