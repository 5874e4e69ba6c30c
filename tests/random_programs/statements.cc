// What a random program is made of. To add an op, write a function that picks operands and gives
// Define both lull's result and the naive one, and list it in kStatements. Draw whatever a plan may
// depend on from Below, and whatever it must not from Number and Data.
#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>
#include <utility>

#include "tests/random_programs/program.h"

namespace lull::test {
namespace {

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double Sign(double x) { return (x > 0) - (x < 0); }

// Each is defined everywhere, and grows slowly.
constexpr struct {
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

void Unary(Program& p) {
  const auto& function = kFunctions[p.Below(std::ssize(kFunctions))];
  const Value x = p.Float();
  p.Define(Describe(function.name, x.name), function.op(x.tensor),
           Map(x.expected, [&](const Scalar& e) {
             return p.tape().Apply(e, function.f, function.derivative);
           }));
}

Scalar Maximum(Tape& tape, const Scalar& a, const Scalar& b) { return tape.Max({a, b}); }

const struct {
  const char* name;
  Tensor (*op)(Operand, Operand);
  std::function<Scalar(Tape&, const Scalar&, const Scalar&)> f;
} kOperators[] = {{"+", operator+, &Tape::Add},
                  {"-", operator-, &Tape::Subtract},
                  {"*", operator*, &Tape::Multiply},
                  {"maximum", maximum, Maximum}};

void Binary(Program& p) {
  const auto& op = kOperators[p.Below(std::ssize(kOperators))];
  Value a = p.Float(), b = p.Partner(a.shape());
  if (b.tensor.dtype() == boolean && op.name[0] == '-') return;  // As in PyTorch, an error.
  if (p.OneIn(2)) std::swap(a, b);
  p.Define(Describe(op.name, a.name, b.name), op.op(a.tensor, b.tensor),
           Zip(a.expected, b.expected, std::bind_front(op.f, std::ref(p.tape()))));
}

void WithNumber(Program& p) {
  const auto& op = kOperators[p.Below(std::ssize(kOperators))];
  const Value x = p.Float();
  // Sometimes a number that invites a simplification, which must not reach the plan's next run.
  const double number = p.Number(0, 1) < 0.2 ? std::round(p.Number()) : p.Number();
  p.Define(Describe(op.name, number, x.name), op.op(number, x.tensor),
           Map(x.expected, [&](const Scalar& e) { return op.f(p.tape(), Exact(number), e); }));
}

void Divide(Program& p) {
  const Value b = p.Float(), a = p.Partner(b.shape());
  Tape& tape = p.tape();
  p.Define(Describe(a.name, "/ (1 + square", b.name, ")"), a.tensor / (1 + b.tensor * b.tensor),
           Zip(a.expected, b.expected, [&](const Scalar& x, const Scalar& y) {
             return tape.Divide(x, tape.Add(Exact(1), tape.Multiply(y, y)));
           }));
}

Value Compare(Program& p) {
  const Value x = p.Float();
  const double edge = p.Number(-0.5, 0.5);
  return p.Define(Describe(x.name, ">", edge), x.tensor > edge,
                  Map(x.expected, [&](const Scalar& e) {
                    return Tape::Staircase(e, [&](double v) { return v > edge; });
                  }));
}

void Where(Program& p) {
  const Value condition = Compare(p), taken = p.Shaped(condition.shape());
  const Dims& shape = condition.shape();
  const Value other = p.Partner(shape);
  p.Define(Describe("where", condition.name, taken.name, other.name),
           where(condition.tensor, taken.tensor, other.tensor),
           Generate(BroadcastDims(shape, other.shape()), [&](const Dims& i) {
             return p.tape().Select(condition.expected.at(i), taken.expected.at(i),
                                    other.expected.at(i));
           }));
}

void ToIntegers(Program& p) {
  const Value x = p.Float();
  const DType dtype = kIntegerTypes[p.Below(4)];
  const auto formula = [](double v) {
    return std::fmod(std::trunc(std::clamp(v, 0.0, 9.0) * 4), 3);
  };
  p.Define(Describe("(clip", x.name, "to [0, 9] * 4) to", dtype, "% 3"),
           (clip(x.tensor, 0, 9) * 4).to(dtype) % 3,
           Map(x.expected, [&](const Scalar& e) { return Tape::Staircase(e, formula); }));
}

void ThroughAnotherFloat(Program& p) {
  const Value x = p.Float();
  if (p.OneIn(2)) {
    p.Define(Describe("square in f64 of", x.name), square(x.tensor.to(f64)).to(p.dtype()),
             Map(x.expected, [&](const Scalar& e) { return p.tape().Multiply(e, e); }));
    return;
  }
  const DType narrow = p.OneIn(2) ? f16 : bf16;
  const auto formula = [&](double v) { return RoundTo(RoundTo(v, f32), narrow); };
  p.Define(Describe("stop_gradient", x.name, "rounded to", narrow),
           stop_gradient(x.tensor).to(f32).to(narrow).to(p.dtype()),
           Map(x.expected, [&](const Scalar& e) { return Tape::Staircase(e, formula); }));
}

void Reduction(Program& p) {
  const Value x = p.Float(1);
  std::vector<int> axes = {p.Below(x.rank())};
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != axes[0] && p.OneIn(4)) axes.push_back(axis);
  }
  Tape& tape = p.tape();
  const auto average = [&](const Scalars& v) {
    return tape.Divide(tape.Sum(v), Exact(static_cast<double>(v.size())));
  };
  const auto variance = [&](Scalars v) {
    const Scalar middle = average(v);
    for (Scalar& e : v) e = tape.Subtract(e, middle);
    return tape.Divide(tape.Dot(v, v), Exact(static_cast<double>(v.size())));
  };
  const struct {
    const char* name;
    Tensor (*op)(Input, const Axes&, bool);
    std::function<Scalar(const Scalars&)> f;
  } reductions[] = {
      {"sum", sum, std::bind_front(&Tape::Sum, &tape)},
      {"max", max, std::bind_front(&Tape::Max, &tape)},
      {"mean", mean, average},
      {"var", [](Input t, const Axes& over, bool keep) { return var(t, over, keep); }, variance}};
  const auto& reduction = reductions[p.Below(std::ssize(reductions))];
  const bool keep = p.OneIn(2);
  p.Define(Describe(reduction.name, x.name, "over", ToString({axes.begin(), axes.end()})),
           reduction.op(x.tensor, axes, keep), Reduce(x.expected, axes, keep, reduction.f));
}

void RunningTotal(Program& p) {
  const Value x = p.Float(1);
  const int axis = p.Below(x.rank());
  if (x.shape()[axis] > 40) return;
  const bool adds = x.shape()[axis] > 5 || p.OneIn(2);
  p.Define(Describe(adds ? "cumsum" : "cumprod", x.name, axis),
           (adds ? cumsum : cumprod)(x.tensor, axis), Generate(x.shape(), [&](Dims i) {
             Scalars terms;
             for (; i[axis] >= 0; --i[axis]) terms.push_back(x.expected.at(i));
             if (adds) return p.tape().Sum(terms);
             return std::accumulate(terms.begin(), terms.end(), Exact(1),
                                    std::bind_front(&Tape::Multiply, &p.tape()));
           }));
}

void Softmax(Program& p) {
  const Value x = p.Float(1);
  const int axis = p.Below(x.rank());
  Tape& tape = p.tape();
  const auto exponential = [](double v) { return std::exp(v); };
  const Expected largest = Reduce(x.expected, {axis}, true, std::bind_front(&Tape::Max, &tape));
  const Expected powers = Zip(x.expected, largest, [&](const Scalar& e, const Scalar& top) {
    return tape.Apply(tape.Subtract(e, Detach(top)), exponential, exponential);
  });
  const Expected totals = Reduce(powers, {axis}, true, std::bind_front(&Tape::Sum, &tape));
  p.Define(Describe("softmax", x.name, axis), softmax(x.tensor, axis),
           Zip(powers, totals, std::bind_front(&Tape::Divide, &tape)));
}

void Product(Program& p) {
  const Value a = p.Float(2);
  const int64_t inner = a.shape().back(), columns = p.OneIn(3) ? inner : 1 + p.Below(5);
  const auto dot = std::bind_front(&Tape::Dot, &p.tape());
  if (inner > 40) return;
  if (p.OneIn(2)) {
    const Value w = p.Shaped({columns, inner}), bias = p.Shaped({columns});
    p.Define(Describe("linear", a.name, w.name, bias.name), linear(a.tensor, w.tensor, bias.tensor),
             MatMul(a.expected, Transpose(w.expected, {1, 0}),
                    [&, column = int64_t{0}](Scalars row, Scalars weights) mutable {
                      // The bias is one more term, which may be added first or last.
                      row.push_back(Exact(1));
                      weights.push_back(bias.expected.data[column++ % columns]);
                      return dot(row, weights);
                    }));
    return;
  }
  Dims shape = {inner, columns};
  if (a.rank() > 2 && columns <= 5 && p.OneIn(2)) shape.insert(shape.begin(), a.shape().end()[-3]);
  const Value b = p.Shaped(shape);
  p.Define(Describe("matmul", a.name, b.name), matmul(a.tensor, b.tensor),
           MatMul(a.expected, b.expected, dot));
}

void Permute(Program& p) {
  const Value x = p.Any(2);
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  for (int i = 1; i < x.rank(); ++i) std::swap(order[i], order[p.Below(i + 1)]);
  p.Define(Describe("transpose", x.name, ToString({order.begin(), order.end()})),
           transpose(x.tensor, order), Transpose(x.expected, order));
}

void Reshape(Program& p) {
  const Value x = p.Any();
  Dims shape = {Count(x.shape())};
  for (int cuts = p.Below(3); cuts > 0; --cuts) {
    const int64_t factor = std::gcd(shape.back(), int64_t{1} + p.Below(6));
    shape.back() /= factor;
    shape.insert(shape.end() - p.Below(2), factor);
  }
  p.Define(Describe("reshape", x.name), reshape(x.tensor, shape), {shape, x.expected.data});
}

void Expand(Program& p) {
  const Value x = p.Any();
  Dims shape = x.shape();
  if (p.OneIn(2)) shape.insert(shape.begin(), 1);
  for (int64_t& size : shape) size = size == 1 ? 1 + p.Below(3) : size;
  p.Define(Describe("broadcast_to", x.name), broadcast_to(x.tensor, shape),
           Broadcast(x.expected, shape));
}

void Reorder(Program& p) {
  const Value x = p.Any(1);
  const int axis = p.Below(x.rank());
  const int64_t size = x.shape()[axis], shift = p.Below(size);
  if (p.OneIn(2)) {
    p.Define(Describe("flip", x.name, axis), flip(x.tensor, axis), Flip(x.expected, axis));
  } else {
    p.Define(Describe("roll", x.name, shift, axis), roll(x.tensor, shift, axis),
             Take(x.expected, Range(-shift, size - shift), axis));
  }
}

Dims Positions(Program& p, int64_t count, int64_t low, int64_t stop) {
  Dims positions;
  for (double e : p.Data({count}, 0, 0.999).data) {
    positions.push_back(low + static_cast<int64_t>(e * static_cast<double>(stop - low)));
  }
  return positions;
}

// The first or the last axis, at a start that changes from run to run.
void Cut(Program& p) {
  const Value x = p.Any(1);
  const int axis = p.OneIn(2) ? 0 : x.rank() - 1;
  const int64_t size = x.shape()[axis], step = 1 + p.Below(2);
  const int64_t span = 1 + p.Below(size), start = Positions(p, 1, 0, size - span + 1)[0];
  const auto cut = [&](const Index& i) {
    return axis == 0 ? x.tensor[i] : x.tensor[{ellipsis, i}];
  };
  if (p.OneIn(3)) {
    Expected expected = Take(x.expected, {start}, axis);
    expected.shape.erase(expected.shape.begin() + axis);
    p.Define(Describe("index", x.name, start, "on axis", axis), cut(start), expected);
  } else {
    p.Define(Describe("slice", x.name, start, start + span, step, "on axis", axis),
             cut(Slice{start, start + span, step}),
             Take(x.expected, Range(start, start + span, step), axis));
  }
}

void Lookup(Program& p) {
  const Value x = p.Any(1);
  const int axis = p.Below(x.rank());
  const Dims positions = Positions(p, 1 + p.Below(5), -x.shape()[axis], x.shape()[axis]);
  p.Define(Describe("take", x.name, ToString(positions), axis),
           take(x.tensor, from_data(positions, {positions.size()}), axis),
           Take(x.expected, positions, axis));
}

void Join(Program& p) {
  const Value a = p.Float(1);
  const int axis = p.Below(a.rank());
  Dims shape = a.shape();
  if (p.OneIn(2)) shape[axis] = 1 + p.Below(3);
  const Value b = p.Shaped(shape);
  p.Define(Describe("concat", a.name, b.name, axis), concat({a.tensor, b.tensor}, axis),
           Concat(a.expected, b.expected, axis));
}

void Surround(Program& p) {
  const Value x = p.Float(1);
  Widths widths(x.rank());
  std::string text;
  for (auto& [before, after] : widths) {
    before = p.Below(2);
    after = p.OneIn(2) ? p.Below(3) : 0;
    text += ToString({before, after});
  }
  const double fill = p.OneIn(2) ? 0 : p.Number();
  p.Define(Describe("pad", x.name, text, fill), pad(x.tensor, widths, fill),
           Pad(x.expected, widths, Exact(fill)));
}

void StopGradient(Program& p) {
  const Value x = p.Float();
  p.Define(Describe("stop_gradient", x.name), stop_gradient(x.tensor), Map(x.expected, Detach));
}

void ReadVariable(Program& p) {
  const State& state = p.AnyVariable();
  p.Define(state.name, state.variable.value(), state.expected);
}

void WriteVariable(Program& p) {
  State& state = p.AnyVariable();
  const Value x = p.Shaped(state.expected.shape);
  const int kind = p.Below(3);
  p.Note(Describe(state.name, kind == 0 ? "=" : kind == 1 ? "+=" : "*=", x.name));
  if (kind == 0) state.variable.assign(x.tensor);
  if (kind == 1) state.variable += x.tensor;
  if (kind == 2) state.variable *= x.tensor;
  state.expected = Zip(state.expected, x.expected, [&](const Scalar& old, const Scalar& e) {
    Scalar next = kind == 0 ? e : kind == 1 ? p.tape().Add(old, e) : p.tape().Multiply(old, e);
    next.id = old.id;
    return next;
  });
}

void ScatterIntoVariable(Program& p) {
  State& state = p.AnyVariable();
  const Dims& shape = state.expected.shape;
  if (shape.empty() || shape[0] == 0) return;
  const Value x = p.Shaped({shape.begin() + 1, shape.end()});
  const bool add = p.OneIn(2);
  const auto row = static_cast<int64_t>(p.Number(0, shape[0])) % shape[0];
  p.Note(Describe(state.name, "row", row, add ? "+=" : "=", x.name));
  if (add) {
    state.variable.scatter_add(tensor({row}), x.tensor);
  } else {
    state.variable.scatter_assign(tensor({row}), x.tensor);
  }
  Scalar* element = state.expected.data.data() + row * x.expected.data.size();
  for (const Scalar& e : x.expected.data) {
    Scalar next = add ? p.tape().Add(*element, e) : e;
    next.id = element->id;
    *element++ = next;
  }
}

// The body of a loop or a branch: f(op(state, other)), for a random f and op.
class Body {
 public:
  explicit Body(Program& p)
      : tape_(p.tape()),
        f_(p.Below(std::ssize(kFunctions))),
        op_(p.Below(std::ssize(kOperators))),
        rolls_(p.OneIn(3)) {}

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
      const Scalar x = kOperators[op_].f(tape_, state.at(from), other.at(i));
      return tape_.Apply(
          tape_.Apply(x, kFunctions[f_].f, kFunctions[f_].derivative),
          [](double v) { return std::tanh(v); },
          [](double v) { return std::pow(std::cosh(v), -2); });
    });
  }

 private:
  Tape& tape_;
  const int f_, op_;
  const bool rolls_;
};

Expected RowOf(const Expected& x, int64_t row) {
  return Generate(Dims(x.shape.begin() + 1, x.shape.end()), [&](Dims i) {
    i.insert(i.begin(), row);
    return x.at(i);
  });
}

// Half of them have a branch in the body, on a flag for each row.
void Scan(Program& p) {
  const Value xs = p.Float(2);
  const int64_t length = xs.shape()[0];
  if (length > 6) return;
  const Dims shape(xs.shape().begin() + 1, xs.shape().end());
  const Value start = p.Shaped(shape), captured = p.Shaped(shape);
  const Body first(p), second(p);
  const bool branches = p.OneIn(2);
  const Array flags = p.Data({length});
  const auto body = [&](const Tensors& row, const Tensors& s) {
    const Tensor y = first(s[0], row[0]);
    const auto more = [&] { return Tensors{second(y, captured.tensor)}; };
    return LoopResult{{y}, branches ? cond(row[1] > 0, more, [&] { return Tensors{y}; }) : more()};
  };
  const LoopResult result = scan(body, {xs.tensor, ToTensor(flags)}, {start.tensor});
  Expected state = start.expected, outputs{xs.shape()};
  for (int64_t row = 0; row < length; ++row) {
    state = first(state, RowOf(xs.expected, row));
    outputs.data.insert(outputs.data.end(), state.data.begin(), state.data.end());
    if (!branches || flags.data[row] > 0) state = second(state, captured.expected);
  }
  const std::string text = Describe("scan of", xs.name, "from", start.name, "with", captured.name,
                                    first.name(), second.name(), branches ? "in a branch" : "");
  p.Define("outputs of " + text, result.outputs[0], outputs);
  p.Define("state of " + text, result.states[0], state);
}

void While(Program& p) {
  const Value start = p.Float(1), captured = p.Shaped(start.shape());
  const Body body(p);
  const int limit = p.Below(5);
  const double stop = p.Number(-1, 4);
  const WhileResult result = while_loop(
      [&](const Tensors& s) { return s[0] < stop; },
      [&](const Tensors& s) { return LoopResult{{}, {s[0] + 1, body(s[1], captured.tensor)}}; },
      {tensor(0), start.tensor}, limit);
  Expected state = start.expected;
  for (int i = 0; i < limit && i < stop; ++i) state = body(state, captured.expected);
  p.Define(
      Describe("while from", start.name, "with", captured.name, body.name(), "to", stop, limit),
      result.states[1], state);
}

void Branch(Program& p) {
  const Value a = p.Float(1), b = p.Shaped(a.shape());
  const Body then(p), otherwise(p);
  const double flag = p.Number();
  const Tensors result = cond(
      tensor(flag) > 0, [&] { return Tensors{then(a.tensor, b.tensor)}; },
      [&] { return Tensors{otherwise(b.tensor, a.tensor)}; });
  p.Define(Describe("cond", flag, "of", a.name, b.name, then.name(), otherwise.name()), result[0],
           flag > 0 ? then(a.expected, b.expected) : otherwise(b.expected, a.expected));
}

constexpr Statement kStatements[] = {
    {10, Unary},
    {12, Binary},
    {5, WithNumber},
    {2, Divide},
    {1, [](Program& p) { Compare(p); }},
    {2, Where},
    {1, ToIntegers},
    {1, ThroughAnotherFloat},
    {6, Reduction},
    {1, RunningTotal},
    {2, Softmax},
    {4, Product},
    {3, Permute},
    {3, Reshape},
    {2, Expand},
    {2, Reorder},
    {3, Cut},
    {2, Lookup},
    {2, Join},
    {2, Surround},
    {2, Scan},
    {1, While},
    {1, Branch},
    {1, StopGradient},
    {3, ReadVariable},
    {3, WriteVariable},
    {3, ScatterIntoVariable},
    {1, [](Program& p) { p.NewInput(p.AnyShape()); }},
    {2, [](Program& p) { p.Check(p.Any()); }},
    {1, [](Program& p) { p.CheckSeveral(); }},
    {2, [](Program& p) { p.CheckGradients(p.Float()); }},
    {4, [](Program& p) { p.Drop(); }},
    {2, [](Program& p) { p.OpenOrCloseStep(); }},
};

}  // namespace

std::span<const Statement> Statements() { return kStatements; }

}  // namespace lull::test
