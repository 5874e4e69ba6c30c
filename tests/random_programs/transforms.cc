// Statements that take a function.
#include <algorithm>
#include <cmath>

#include "tests/random_programs/formulas.h"
#include "tests/random_programs/program.h"

namespace lull::test {
namespace {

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

void Mapped(Program& p) {
  const Value xs = p.Float(2);
  const Value captured = p.Shaped({xs.shape().begin() + 1, xs.shape().end()});
  const Body body(p);
  Expected expected{xs.shape()};
  for (int64_t row = 0; row < xs.shape()[0]; ++row) {
    const Scalars own = body(RowOf(xs.expected, row), captured.expected).data;
    expected.data.insert(expected.data.end(), own.begin(), own.end());
  }
  p.Define(Describe("vmap over", xs.name, "with", captured.name, body.name()),
           vmap([&](const Tensor& x) { return body(x, captured.tensor); })(xs.tensor), expected);
}

// These leave a function as it is.
void Wrapped(Program& p) {
  const Value a = p.Float(1), b = p.Shaped(a.shape());
  const Body body(p);
  const MultiFunction function = [&](const Tensors& x) { return Tensors{body(x[0], x[1])}; };
  const Tensors inputs = {a.tensor, b.tensor};
  const auto define = [&](const char* how, const Tensors& results) {
    p.Define(Describe(how, a.name, b.name, body.name()), results[0], body(a.expected, b.expected));
  };
  if (p.OneIn(2)) return define("checkpoint", checkpoint(function)(inputs));
  if (p.OneIn(2)) {
    const AutoCheckpoint thrifty;
    return define("AutoCheckpoint", function(inputs));
  }
  const Spec spec = {Shape(Dims(a.rank(), unknown)), p.dtype()};
  define("Subgraph", Subgraph(function, {spec, spec})(inputs));
}

// The rule is not the true one, so that it shows.
void WithOwnRule(Program& p) {
  const Value x = p.Float();
  const double slope = p.Number();
  const auto with_rule = custom_gradient([slope](const Tensors& inputs) {
    return Custom{inputs[0], [slope](const Tensor& dy) { return Tensors{dy * slope}; }};
  });
  const auto with_kernel =
      custom_op({.run =
                     [](const KernelInputs& inputs, const KernelResult& result) {
                       std::ranges::copy(inputs[0].bytes, result.bytes.begin());
                     },
                 .gradient = [slope](const Tensors&, const Tensor&,
                                     const Tensor& dy) { return Tensors{dy * slope}; }});
  const bool is_kernel = p.OneIn(2);
  p.Define(Describe(is_kernel ? "custom_op" : "custom_gradient", x.name, slope),
           (is_kernel ? with_kernel : with_rule)({x.tensor}), Map(x.expected, [&](const Scalar& e) {
             return p.tape().Apply(e, std::identity(), [&](double) { return slope; });
           }));
}

// Its result has history, so a later gradient is of the second order.
void GradOfSine(Program& p) {
  const Value x = p.Float();
  p.Define(Describe("grad(sin)", x.name), grad([](const Tensor& z) { return sin(z); })(x.tensor),
           Map(x.expected, [&](const Scalar& e) {
             return p.tape().Apply(
                 e, [](double v) { return std::cos(v); }, [](double v) { return -std::sin(v); });
           }));
}

void Derivative(Program& p) {
  const Value x = p.Float(1);
  const int64_t count = Count(x.shape());
  if (count > 64) return;
  const Value captured = p.Shaped(x.shape()), direction = p.Shaped(x.shape());
  const Body body(p);
  Tape tape(Epsilon(p.dtype()));
  const Expected leaves = Map(x.expected, [&](const Scalar& e) { return tape.Watch(e); });
  const Expected y = body.On(tape)(leaves, Map(captured.expected, Detach));
  Expected jacobian{{count, count}};
  for (const Scalar& e : y.data) {
    const std::vector<Bounded> slopes = tape.Gradient({e}, {1});
    for (const Scalar& leaf : leaves.data) jacobian.data.push_back({slopes[leaf.id]});
  }
  const bool forward = p.OneIn(2);
  const Expected product = Times(tape, forward ? jacobian : Transposed(jacobian),
                                 {{count, 1}, Map(direction.expected, Detach).data});
  const auto [values, derivatives] =
      (forward ? jvp : vjp)([&](const Tensors& z) { return Tensors{body(z[0], captured.tensor)}; },
                            {x.tensor}, {direction.tensor}, 0, Location::current());
  p.Define(Describe("stop_gradient of", forward ? "jvp" : "vjp", "at", x.name, "along",
                    direction.name, "with", captured.name, body.name()),
           stop_gradient(derivatives[0]), {x.shape(), product.data});
}

constexpr Statement kStatements[] = {
    {2, Scan},    {1, While},       {1, Branch},     {2, Mapped},
    {2, Wrapped}, {1, WithOwnRule}, {1, GradOfSine}, {2, Derivative},
};

}  // namespace

std::span<const Statement> Transforms() { return kStatements; }

}  // namespace lull::test
