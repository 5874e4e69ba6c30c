// Fills, ranges and draws. Draws come from lull's generator, whatever seed a node has.
#include <algorithm>
#include <cmath>

#include "onnx/ops/ops.h"

namespace lull::onnx::detail {
namespace {

Action BuildConstantOfShape(Builder& node) {
  const Tensor given = node.TensorOf("value");
  const Value fill = given.defined() ? Value::Constant(given) : Value::Scalar(0, f32);
  return [fill](const Inputs& x) { return Broadcast(Reshaped(fill, {}), x[0].integers()); };
}

Value Range(const Inputs& x) {
  const DType dtype = x[0].dtype();
  const auto read = [&](size_t i) {
    return IsFloat(dtype) ? Exact{x[i].number()} : x[i].integer();
  };
  const Exact start = read(0), step = read(2);
  Exact steps = (read(1) - start) / step;
  if (dtype == f32) steps = static_cast<float>(steps);
  if (!(std::abs(steps) < 0x1p58)) Fail<ValueError>("it has no end");
  const auto count = static_cast<int64_t>(std::max<Exact>(std::ceil(steps), 0));
  if (count > kMaxKnown || !IsInteger(dtype)) {
    return IsFloat(dtype) ? (arange(count, f64) * x[2].number() + x[0].number()).to(dtype)
                          : (arange(count) * x[2].integer() + x[0].integer()).to(dtype);
  }
  Known range{{count}, dtype, std::vector<Exact>(count)};
  for (int64_t i = 0; i < count; ++i) range.elements[i] = start + i * step;
  return Value(std::move(range));
}

Action BuildEyeLike(Builder& node) {
  return [dtype = node.Type("dtype"), k = node.Int("k", 0)](const Inputs& x) {
    const Ints shape = Exactly(2, x[0].shape(), "axes");
    return (arange(shape[1]) - expand_dims(arange(shape[0]), 1) == k)
        .to(dtype.value_or(x[0].dtype()));
  };
}

Action BuildOneHot(Builder& node) {
  return [given = node.Int("axis", -1)](const Inputs& x) {
    const int axis = x[0].axis(given, 1);
    const int64_t depth = x[1].integer();
    const Tensor index = expand_dims(x.tensor(0).to(i64), axis), values = x.tensor(2);
    const Tensor places = AlongAxis(arange(depth), axis, x[0].rank() + 1);
    return where(where(index < 0, index + depth, index) == places, values[1], values[0]);
  };
}

// It has the shape and type of its input, if it has one.
OpDefinition Draw(bool is_normal, size_t inputs) {
  const auto build = [=](Builder& node) -> Action {
    node.Ignore({"seed"});
    const double offset = node.Float(is_normal ? "mean" : "low", 0);
    const double scale = is_normal ? node.Float("scale", 1) : node.Float("high", 1) - offset;
    return [=, dtype = node.Type("dtype"),
            stated = inputs == 0 ? node.Sizes("shape", 0) : Ints()](const Inputs& x) {
      const Shape shape = inputs == 0 ? stated : x[0].shape();
      const DType type = dtype ? *dtype : inputs == 0 ? f32 : x[0].dtype();
      return (is_normal ? random::normal(shape, type) : random::uniform(shape, type)) * scale +
             offset;
    };
  };
  return {inputs, inputs, build};
}

Action BuildBernoulli(Builder& node) {
  node.Ignore({"seed"});
  return [dtype = node.Type("dtype")](const Inputs& x) {
    return (random::uniform(x[0].shape(), f32) < x.tensor(0)).to(dtype.value_or(x[0].dtype()));
  };
}

Action BuildMultinomial(Builder& node) {
  node.Ignore({"seed"});
  return [dtype = node.Type("dtype"), count = node.Size("sample_size", 0, 1)](const Inputs& x) {
    const Ints shape = Exactly(2, x[0].shape(), "axes");
    return random::categorical(
               broadcast_to(expand_dims(x.tensor(0), 1), {shape[0], count, shape[1]}))
        .to(dtype.value_or(i32));
  };
}

Action BuildDropout(Builder& node) {
  node.Ignore({"seed", "ratio"});
  return [has_mask = node.has_output(1)](const Inputs& x) -> Results {
    const bool is_training = x[2].defined() && x[2].integer() != 0;
    const double ratio = !is_training ? 0 : x[1].defined() ? x[1].number() : 0.5;
    if (ratio == 0) return has_mask ? Values{x[0], ones(x[0].shape(), boolean)} : Values{x[0]};
    const Tensor kept = random::bernoulli(1 - ratio, x[0].shape(), boolean);
    return Values{where(kept, x.tensor(0) / (1 - ratio), 0), kept};
  };
}

}  // namespace

void AddCreationOps(OpTable& ops) {
  ops.insert({
      {"ConstantOfShape", {1, 1, BuildConstantOfShape}},
      {"Range", Plain(3, 3, Range)},
      {"EyeLike", {1, 1, BuildEyeLike}},
      {"OneHot", {3, 3, BuildOneHot}},
      {"RandomNormal", Draw(/*is_normal=*/true, 0)},
      {"RandomNormalLike", Draw(/*is_normal=*/true, 1)},
      {"RandomUniform", Draw(/*is_normal=*/false, 0)},
      {"RandomUniformLike", Draw(/*is_normal=*/false, 1)},
      {"Bernoulli", {1, 1, BuildBernoulli}},
      {"Multinomial", {1, 1, BuildMultinomial}},
      {"Dropout", {1, 3, BuildDropout}},
  });
}

}  // namespace lull::onnx::detail
