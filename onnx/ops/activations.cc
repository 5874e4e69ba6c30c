#include "onnx/ops/ops.h"

namespace lull::onnx::detail {
namespace {

struct Setting {
  const char* name = nullptr;
  double otherwise = 0;
};

// With up to two attributes that are floats.
OpDefinition Activation(Tensor (*function)(const Tensor& x, double a, double b), Setting a = {},
                        Setting b = {}) {
  const auto build = [=](Builder& node) -> Action {
    const auto read = [&](Setting own) {
      return own.name != nullptr ? node.Float(own.name, own.otherwise) : 0;
    };
    return [function, first = read(a), second = read(b)](const Inputs& x) {
      return function(x.tensor(0), first, second).to(x[0].dtype());
    };
  };
  return {1, 1, build};
}

OpDefinition Activation(Tensor (*function)(Input)) {
  return Plain(1, 1, [function](const Inputs& x) { return function(x.tensor(0)); });
}

OpDefinition OverAxis(Tensor (*function)(Input, int)) {
  const auto build = [function](Builder& node) -> Action {
    return [function, axis = SoftmaxAxis(node)](const Inputs& x) {
      return axis.Apply(function, x[0]);
    };
  };
  return {1, 1, build};
}

Tensor Hardmax(Input x, int axis) {
  const Tensor& y = x.tensor();
  const Tensor places = AlongAxis(arange(y.size(axis)), axis, Value(y).rank());
  return (places == expand_dims(argmax(y, axis), axis)).to(y.dtype());
}

Action BuildGelu(Builder& node) {
  return [function = node.Choice("approximate", {"none", "tanh"}) == 0 ? gelu : gelu_tanh](
             const Inputs& x) { return function(x.tensor(0)); };
}

Action BuildPRelu(Builder& node) {
  if (node.opset() < 7) node.Refuse("before opset 7");
  return [](const Inputs& x) {
    const Tensor y = x.tensor(0);
    return where(y < 0, y * Weak(x[1]), y);
  };
}

}  // namespace

void AddActivations(OpTable& ops) {
  using X = const Tensor&;
  ops.insert({
      {"Relu", Activation(relu)},
      {"Sigmoid", Activation(sigmoid)},
      {"Softplus", Activation(softplus)},
      {"Softsign", Activation([](Input x) { return x / (1 + abs(x)); })},
      {"Mish", Activation([](Input x) { return x * tanh(softplus(x)); })},
      {"HardSwish", Activation([](Input x) { return x * clip(x / 6 + 0.5, 0, 1); })},
      {"Gelu", {1, 1, BuildGelu}},
      {"lull.Gelu", Activation(gelu)},
      {"lull.GeluTanh", Activation(gelu_tanh)},
      {"PRelu", {2, 2, BuildPRelu}},
      {"LeakyRelu",
       Activation([](X x, double a, double) { return leaky_relu(x, a); }, {"alpha", 0.01F})},
      {"Elu", Activation([](X x, double a, double) { return elu(x, a); }, {"alpha", 1})},
      {"Celu", Activation([](X x, double a, double) { return where(x > 0, x, a * expm1(x / a)); },
                          {"alpha", 1})},
      {"Swish", Activation([](X x, double a, double) { return x * sigmoid(a * x); }, {"alpha", 1})},
      {"ThresholdedRelu",
       Activation([](X x, double a, double) { return where(x > a, x, 0); }, {"alpha", 1})},
      {"Selu", Activation([](X x, double a, double gamma) { return gamma * elu(x, a); },
                          {"alpha", 1.6732632423543772}, {"gamma", 1.0507009873554805})},
      {"HardSigmoid", Activation([](X x, double a, double b) { return clip(a * x + b, 0, 1); },
                                 {"alpha", 0.2F}, {"beta", 0.5})},
      {"Shrink",
       Activation([](X x, double bias,
                     double limit) { return where(abs(x) > limit, x - sign(x) * bias, 0); },
                  {"bias", 0}, {"lambd", 0.5})},
      {"Softmax", OverAxis(softmax)},
      {"LogSoftmax", OverAxis(log_softmax)},
      {"Hardmax", OverAxis(Hardmax)},
  });
}

}  // namespace lull::onnx::detail
