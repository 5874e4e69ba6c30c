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

Program::Program(DType dtype, const Variation& variation)
    : dtype_(dtype), variation_(variation), structure_(variation.sizes), tape_(Epsilon(dtype)) {
  sizes_ = {1, 2 + Below(2), 2 + Below(4), 3 + Below(OneIn(2) ? 38 : 6)};
}

Program::~Program() {
  while (!open_.empty()) open_.pop_back();
}

void Program::Reseed(uint64_t seed) {
  structure_.seed(seed);
  data_.seed(seed ^ variation_.data);
}

std::string Program::Run(std::span<const uint64_t> seeds, Coverage& coverage) {
  std::vector<void (*)(Program&)> choices;
  for (const auto family :
       {Arithmetic(), Arrangement(), Layers(), Transforms(), Effects(), Failures()}) {
    for (const auto& [weight, run] : family) choices.insert(choices.end(), weight, run);
  }
  try {
    data_.seed(variation_.data);
    NewInput(AnyShape());
    for (const uint64_t seed : seeds) {
      Reseed(seed);
      if (failure_.empty()) choices[Below(std::ssize(choices))](*this);
    }
    Reseed(variation_.sizes);
    CheckGradients(Float());
    while (!open_.empty()) Close();
    for (auto held = held_.rbegin(); held != held_.rend(); ++held) Check(held->value);
    for (const State& state : variables_) Check({state.variable, state.expected, state.name});
    AwaitFutures();
  } catch (const std::exception& error) {
    if (failure_.empty()) failure_ = error.what();
  }
  coverage.compared += coverage_.compared;
  coverage.tight += coverage_.tight;
  return failure_.empty() ? "" : failure_ + "\n" + listing_;
}

void Program::AwaitFutures() {
  for (const Future& future : std::exchange(futures, {})) future.get();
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

Dims Program::Positions(int64_t count, int64_t low, int64_t stop) {
  Dims positions;
  for (double e : Data({count}, 0, 0.999).data) {
    positions.push_back(low + static_cast<int64_t>(e * static_cast<double>(stop - low)));
  }
  return positions;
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

Value Program::Matrix() {
  Value x = Float(2);
  if (x.rank() == 2 && x.shape()[0] <= 40 && x.shape()[1] <= 40) return x;
  return Shaped({sizes_[Below(3)], sizes_[Below(4)]});
}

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
  const Expected exact = Exactly(data);
  if (OneIn(3)) return Define(Describe("input", layout), tensor, exact);
  Value x = Define(Describe("watched input", layout), watch(tensor),
                   Map(exact, [&](const Scalar& e) { return tape_.Watch(e); }));
  watched_.push_back({x, steps_});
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
    held_.push_back({value, steps_});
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
  if (!failure_.empty()) return;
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

void Program::OpenOrClose() {
  if (!open_.empty() && OneIn(2)) return Close();
  if (OneIn(3)) {
    Note("open a scope");
    open_.emplace_back(std::in_place_type<Scope>, "scope");
    return;
  }
  Note("open a step");
  open_.emplace_back(std::in_place_type<Step>);
  ++steps_;
}

void Program::Close() {
  const bool is_step = std::holds_alternative<Step>(open_.back());
  Note(is_step ? "close the step, and stop the gradient of what it leaves" : "close the scope");
  open_.pop_back();
  if (!is_step) return;
  --steps_;
  std::erase_if(watched_, [&](const Held& x) { return x.depth > steps_; });
  for (auto& [value, depth] : held_) {
    if (depth <= steps_) continue;
    // Its history is released, and a gradient that reached it would throw.
    value.tensor = stop_gradient(value.tensor);
    value.expected = Map(value.expected, Detach);
    depth = steps_;
  }
}

}  // namespace lull::test
