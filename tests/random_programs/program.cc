#include "tests/random_programs/program.h"

#include <algorithm>
#include <cmath>
#include <exception>
#include <utility>

namespace lull::test {
namespace {

// These keep the naive evaluator quick.
constexpr int64_t kMostElements = 600;
constexpr int kMostAxes = 4;

}  // namespace

Program::Program(uint64_t structure_seed, uint64_t data_seed, DType dtype)
    : dtype_(dtype), structure_(structure_seed), data_(data_seed), tape_(Epsilon(dtype)) {
  sizes_ = {1, 2 + Below(2), 2 + Below(4), 3 + Below(OneIn(2) ? 38 : 6)};
}

Program::~Program() {
  while (!steps_.empty()) steps_.pop_back();
}

testing::AssertionResult Program::Run(Coverage& coverage) {
  std::vector<void (*)(Program&)> choices;
  for (const Statement& statement : Statements()) {
    choices.insert(choices.end(), statement.weight, statement.run);
  }
  try {
    NewInput(AnyShape());
    for (int left = 8 + Below(40); left > 0 && failure_.empty(); --left) {
      choices[Below(std::ssize(choices))](*this);
    }
    CheckGradients(Float());
    while (!steps_.empty()) CloseStep();
    for (auto held = held_.rbegin(); held != held_.rend(); ++held) Check(held->value);
    for (const State& state : variables_) Check({state.variable, state.expected, state.name});
  } catch (const std::exception& error) {
    failure_ = error.what();
  }
  coverage.compared += coverage_.compared;
  coverage.tight += coverage_.tight;
  if (failure_.empty()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << failure_ << "\n" << listing_;
}

int Program::Below(int64_t n) { return static_cast<int>(structure_() % n); }

Dims Program::AnyShape() {
  while (true) {
    Dims shape(OneIn(12) ? 0 : 1 + Below(3));
    for (int64_t& size : shape) size = sizes_[Below(std::ssize(sizes_))];
    if (Count(shape) <= kMostElements / 2) return shape;
  }
}

double Program::Number(double low, double high) { return Data({}, low, high).data[0]; }

Array Program::Data(const Dims& shape, double low, double high) {
  return Sample(shape, f32, low, high, data_());
}

Value Program::Any(int min_rank) {
  const int64_t choices = std::min<int64_t>(std::ssize(held_), OneIn(3) ? 100 : 2);
  Value x = held_.end()[-1 - Below(choices)].value;
  while (x.rank() < min_rank) {
    x.expected.shape.insert(x.expected.shape.begin(), 1);
    x = Define(Describe("expand_dims", x.name, 0), expand_dims(x.tensor, 0), x.expected);
  }
  return x;
}

Value Program::Float(int min_rank) { return AsFloat(Any(min_rank)); }

Value Program::AsFloat(Value x) {
  if (x.tensor.dtype() == dtype_) return x;
  return Define(Describe("to", x.name, dtype_), x.tensor.to(dtype_), x.expected);
}

Value Program::Shaped(const Dims& shape) {
  for (int tries = 0; tries < 6; ++tries) {
    if (Value x = Any(); x.shape() == shape) return AsFloat(std::move(x));
  }
  return NewInput(shape);
}

Value Program::Partner(const Dims& shape) {
  for (int tries = 0; tries < 3; ++tries) {
    Value x = held_[Below(std::ssize(held_))].value;
    if (Broadcastable(x.shape(), shape) &&
        Count(BroadcastDims(x.shape(), shape)) <= kMostElements) {
      return x;
    }
  }
  Dims smaller(shape.begin() + (OneIn(2) ? Below(std::ssize(shape) + 1) : 0), shape.end());
  for (int64_t& size : smaller) size = OneIn(4) ? 1 : size;
  return NewInput(smaller);
}

Value Program::NewInput(const Dims& shape) {
  const Array data = Data(shape);
  const Layout layout = OneIn(2) ? Layout::contiguous : kLayouts[Below(4)];
  const Tensor tensor = ToTensor(data, dtype_, layout);
  const Expected exact = Generate(shape, [&](const Dims& i) { return Exact(data.at(i)); });
  if (OneIn(3)) return Define(Describe("input", layout), tensor, exact);
  Value x = Define(Describe("watched input", layout), watch(tensor),
                   Map(exact, [&](const Scalar& e) { return tape_.Watch(e); }));
  watched_.push_back({x, steps_.size()});
  return x;
}

State& Program::AnyVariable() {
  if (variables_.empty() || (variables_.size() < 3 && OneIn(4))) {
    const Value initial = Float();
    variables_.push_back({Variable(initial.tensor),
                          Map(initial.expected, [&](const Scalar& e) { return tape_.Watch(e); }),
                          std::string("v").append(std::to_string(variables_.size()))});
    Note(Describe(variables_.back().name, "= Variable", initial.name));
  }
  return variables_[Below(std::ssize(variables_))];
}

Value Program::Define(const std::string& text, Tensor tensor, Expected expected) {
  Value value = {std::move(tensor), std::move(expected),
                 std::string("t").append(std::to_string(names_++))};
  Note(Describe(value.name, ToString(value.shape()), "=", text));
  if (Count(value.shape()) <= kMostElements && value.rank() <= kMostAxes) {
    held_.push_back({value, steps_.size()});
  }
  // Only values that nobody holds can be fused away.
  if (held_.size() > 3 && OneIn(2)) {
    Note("drop " + held_.end()[-3].value.name);
    held_.erase(held_.end() - 3);
  }
  return value;
}

void Program::Check(const Value& value) {
  if (!failure_.empty()) return;
  Note("read " + value.name);
  const Array actual = Read(value.tensor);
  if (actual.shape != value.shape()) {
    failure_ = Describe(value.name, "has the shape", ToString(actual.shape));
    return;
  }
  for (size_t i = 0; i < actual.data.size(); ++i) {
    const Scalar& want = value.expected.data[i];
    // Twice the bound, as lull may factor an expression otherwise; and f32 underflows.
    const double allowed = 2 * want.error + 1e-30;
    ++coverage_.compared;
    coverage_.tight += allowed <= 1000 * Epsilon(dtype_) * (1 + std::abs(want.value));
    if (allowed != kInf && !(std::abs(actual.data[i] - want.value) <= allowed)) {
      failure_ = Describe("element", i, "of", value.name, "is", actual.data[i], "and not within",
                          allowed, "of", want.value);
      return;
    }
  }
}

void Program::CheckSeveral() {
  const Value a = Any(), b = Any(), c = Any();
  Note(Describe("eval", a.name, b.name, c.name));
  eval({a.tensor, b.tensor, c.tensor});
  for (const Value* value : {&a, &b, &c}) Check(*value);
}

void Program::CheckGradients(const Value& y) {
  const bool of_variables = !variables_.empty() && OneIn(2);
  if (!of_variables && watched_.empty()) return;
  const Array seed = OneIn(2) ? Data(y.shape()) : Array{y.shape(), Values(Count(y.shape()), 1)};
  const GradientOptions options = {.seed = ToTensor(seed, dtype_),
                                   .unconnected = Unconnected::zeros};
  std::vector<Value> targets;
  Variables variables;
  Tensors tensors;
  if (of_variables) {
    for (const State& state : variables_) {
      variables.push_back(state.variable);
      targets.push_back({{}, state.expected, state.name});
    }
  } else {
    for (const Held& x : watched_) {
      tensors.push_back(x.value.tensor);
      targets.push_back(x.value);
    }
  }
  Note(Describe("gradients of", y.name, "for", of_variables ? "the variables" : "what is watched"));
  const Tensors results = of_variables ? gradients(y.tensor, variables, options)
                                       : gradients(y.tensor, tensors, options);
  const std::vector<Bounded> slopes = tape_.Gradient(y.expected.data, seed.data);
  for (size_t i = 0; i < targets.size(); ++i) {
    const Expected expected =
        Map(targets[i].expected, [&](const Scalar& e) { return Scalar{slopes[e.id]}; });
    const std::string name = "the gradient for " + targets[i].name;
    Check({results[i], expected, name});
    if (OneIn(8)) Define("stop_gradient of " + name, stop_gradient(results[i]), expected);
  }
}

void Program::Drop() {
  if (held_.size() < 2) return;
  const auto victim = held_.begin() + Below(std::ssize(held_));
  Note("drop " + victim->value.name);
  held_.erase(victim);
}

void Program::OpenOrCloseStep() {
  if (!steps_.empty() && !OneIn(3)) return CloseStep();
  Note("open a step");
  steps_.emplace_back();
}

void Program::CloseStep() {
  Note("close the step, and stop the gradient of what it leaves");
  steps_.pop_back();
  std::erase_if(watched_, [&](const Held& x) { return x.depth > steps_.size(); });
  for (auto& [value, depth] : held_) {
    if (depth <= steps_.size()) continue;
    // Its history is released, and a gradient that reached it would throw.
    value.tensor = stop_gradient(value.tensor);
    value.expected = Map(value.expected, Detach);
    depth = steps_.size();
  }
}

}  // namespace lull::test
