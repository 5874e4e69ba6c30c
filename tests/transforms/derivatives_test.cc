// First and second derivatives in both modes against f64 finite differences, the points where those
// fail, and vmap against a loop.
#include <cmath>
#include <functional>
#include <string>

#include "tests/testing/op_tables.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using Function = std::function<Tensor(const Tensors&)>;

Tensors Watch(const std::vector<Array>& inputs, DType dtype) {
  Tensors watched;
  for (const Array& input : inputs) watched.push_back(watch(ToTensor(input, dtype)));
  return watched;
}

MultiFunction Listed(const Function& f) {
  return [f](const Tensors& xs) { return Tensors{f(xs)}; };
}

// `slopes` are those of the weighted sum of f's result.
void ExpectTangent(const Function& f, const std::vector<Array>& inputs, const Array& weights,
                   const std::vector<Array>& slopes) {
  Tensors directions;
  double expected = 0;
  double scale = 1;
  for (const Array& slope : slopes) {
    const Array direction = Sample(slope.shape, f32, -1, 1, 50 + directions.size());
    directions.push_back(ToTensor(direction, f64));
    expected += Dot(slope.data, direction.data);
    for (const double element : slope.data) scale += std::abs(element);
  }
  const Step step;
  const Tensor moved = jvp(Listed(f), Watch(inputs, f64), directions).second[0];
  EXPECT_NEAR(Dot(Read(moved).data, weights.data), expected, 2e-7 * scale) << "forward mode";
}

// With all the inputs mapped, and with each alone.
void ExpectMapped(const Function& f, const std::vector<Dims>& shapes, double low, double high) {
  constexpr int kCount = 3;
  const int inputs = static_cast<int>(shapes.size());
  for (int alone = -1; alone < (inputs > 1 ? inputs : 0); ++alone) {
    const Step step;
    Tensors stacks;
    for (Dims shape : shapes) {
      shape.insert(shape.begin(), kCount);
      stacks.push_back(watch(ToTensor(Sample(shape, f32, low, high, stacks.size()), f64)));
    }
    const Function one = [&](Tensors xs) {
      for (int i = 0; i < inputs; ++i) {
        if (alone >= 0 && i != alone) xs[i] = stacks[i][0];
      }
      return f(xs);
    };
    Tensors looped;
    for (int element = 0; element < kCount; ++element) {
      Tensors xs;
      for (const Tensor& stack : stacks) xs.push_back(stack[element]);
      looped.push_back(one(xs));
    }
    EXPECT_TRUE(Matches(vmap(Listed(one))(stacks)[0], Read(stack(looped)), {1e-10, 1e-10}))
        << "vmap of input " << alone;
  }
}

// The gradients of a random weighting of f's result, by central differences.
void ExpectGradients(const Function& f, std::vector<Array> inputs) {
  constexpr double kStep = 1e-5;
  const Array weights = Sample(Read(f(Watch(inputs, f64))).shape, f32, -1, 1, 99);
  const auto weighted = [&] { return Dot(Read(f(Watch(inputs, f64))).data, weights.data); };
  std::vector<Array> slopes = inputs;
  for (size_t which = 0; which < inputs.size(); ++which) {
    for (size_t i = 0; i < inputs[which].data.size(); ++i) {
      double& element = inputs[which].data[i];
      const double middle = element;
      element = middle + kStep;
      const double above = weighted();
      element = middle - kStep;
      slopes[which].data[i] = (above - weighted()) / (2 * kStep);
      element = middle;
    }
  }
  ExpectTangent(f, inputs, weights, slopes);
  for (DType dtype : {f64, f32}) {
    for (bool read_first : {false, true}) {
      Step step;
      const Tensors xs = Watch(inputs, dtype);
      const Tensor y = f(xs);
      if (read_first) eval(y);
      const Tensors got =
          gradients(y, xs, {.seed = ToTensor(weights, dtype), .unconnected = Unconnected::zeros});
      for (size_t which = 0; which < xs.size(); ++which) {
        // Terms as large as the largest slope may cancel.
        double scale = 1;
        for (double slope : slopes[which].data) scale = std::max(scale, std::abs(slope));
        const double allowed = scale * (dtype == f64 ? 2e-7 : 3e-5);
        EXPECT_TRUE(Matches(got[which], dtype, slopes[which], {allowed, 0}))
            << Describe("input", which, dtype, "read first:", read_first);
      }
    }
  }
}

void ExpectDerivatives(const Function& f, const std::vector<Dims>& shapes, double low = -2,
                       double high = 2, bool maps = true) {
  std::vector<Array> inputs;
  inputs.reserve(shapes.size());
  for (const Dims& shape : shapes) inputs.push_back(Sample(shape, f32, low, high, inputs.size()));
  ExpectGradients(f, inputs);
  SCOPED_TRACE("second derivatives");
  const Function first_derivatives = [&](const Tensors& xs) {
    // The square makes the cotangent depend on the inputs, even if f is linear.
    Tensors parts = gradients(square(f(xs)), xs, {.unconnected = Unconnected::zeros});
    for (Tensor& part : parts) part = flatten(expand_dims(part, 0));
    return concat(parts);
  };
  ExpectGradients(first_derivatives, inputs);
  // With the value, since a linear function's derivative hardly depends on it.
  const Function both = [&](const Tensors& xs) {
    return concat({flatten(expand_dims(f(xs), 0)), first_derivatives(xs)});
  };
  if (maps) ExpectMapped(both, shapes, low, high);
}

// The expression's inputs are x[0], x[1] and so on; then come their shapes and range.
#define EXPECT_DERIVATIVES(expression, ...)                                      \
  do {                                                                           \
    SCOPED_TRACE(#expression);                                                   \
    ExpectDerivatives([](const Tensors& x) { return expression; }, __VA_ARGS__); \
  } while (false)

const Dims kCube = {2, 3, 2};

TEST(Derivatives, UnaryOps) {
  for (const UnaryOp& op : UnaryOps()) {
    SCOPED_TRACE(op.name);
    ExpectDerivatives([&](const Tensors& x) { return op.op(x[0]); }, {Dims{19}}, op.low, op.high);
  }
}

TEST(Derivatives, BinaryOps) {
  for (const BinaryOp& op : BinaryOps()) {
    SCOPED_TRACE(op.name);
    const Function both = [&](const Tensors& x) { return op.op(x[0], x[1]); };
    const Function numbers = [&](const Tensors& x) { return op.op(x[0], 1.5) + op.op(2, x[0]); };
    ExpectDerivatives(both, {kCube, kCube}, op.low, op.high);
    ExpectDerivatives(both, {{2, 1, 2}, {3, 1}}, op.low, op.high);
    ExpectDerivatives(both, {Dims{}, Dims{5}}, op.low, op.high);
    ExpectDerivatives(numbers, {kCube}, op.low, op.high);
  }
}

TEST(Derivatives, OtherElementwiseOps) {
  EXPECT_DERIVATIVES(where(x[0] > x[1], x[0] * x[1], x[2]), {kCube, {3, 1}, {}});
  EXPECT_DERIVATIVES(clip(x[0], x[1] / 4 - 1, x[2] / 4 + 1), {{4, 5}, {4, 1}, {}});
  EXPECT_DERIVATIVES(pow(x[0], 3) + pow(x[0], 2) + pow(x[0], 1) + pow(x[0], 0), {kCube});
  EXPECT_DERIVATIVES(x[0] % -x[1], {kCube, kCube}, 0.3, 2);
  EXPECT_DERIVATIVES(x[0] * x[0] / (2 + sin(x[0])), {kCube});
  EXPECT_DERIVATIVES(exp(x[0].to(f64)).to(x[0].dtype()), {kCube});
}

TEST(Derivatives, ConvolutionsAndPools) {
  const Dims images = {2, 2, 4, 3};
  EXPECT_DERIVATIVES(conv2d(x[0], x[1], x[2], {.stride = {2, 1}, .padding = 1, .groups = 2}),
                     {images, {4, 1, 2, 2}, {4}});
  EXPECT_DERIVATIVES(conv_transpose2d(x[0], x[1], {}, {.dilation = 2, .output_padding = 1}),
                     {images, {2, 1, 2, 2}});
  EXPECT_DERIVATIVES(conv3d(x[0], x[1], x[2], {.stride = {2, 1, 1}, .padding = {1, 0, 0}}),
                     {images, {2, 2, 2, 2, 2}, {2}});
  EXPECT_DERIVATIVES(max_pool2d(x[0], 2, {.stride = 1, .padding = 1}), {images});
  EXPECT_DERIVATIVES(avg_pool2d(x[0], 3, {.stride = 2, .padding = 1, .ceil_mode = true}), {images});
  EXPECT_DERIVATIVES(adaptive_avg_pool2d(x[0], {3, 2}) * adaptive_max_pool2d(x[0], 1), {images});
}

TEST(Derivatives, Attention) {
  EXPECT_DERIVATIVES(attention(x[0], x[1], x[2], {.causal = true, .mask = x[3]}),
                     {{4, 3, 2}, {2, 2, 2}, {2, 2, 3}, {3, 2}});
  EXPECT_DERIVATIVES(attention(x[0], x[1], x[1], {.mask = tensor({true, false, true})}),
                     {{2, 1, 2, 2}, {3, 2}});
  EXPECT_DERIVATIVES((random::seed(1), attention(x[0], x[0], x[0], {.mask = x[1], .dropout = 0.3})),
                     {kCube, {3, 3}}, -2, 2, /*maps=*/false);
  EXPECT_DERIVATIVES(rotary_embedding(x[0], {.offset = 2}), {kCube});
}

TEST(Derivatives, Reductions) {
  using Reduce = Tensor (*)(Input, const Axes&, bool);
  const std::pair<const char*, Reduce> reductions[] = {
      {"sum", sum},
      {"prod", prod},
      {"max", max},
      {"min", min},
      {"mean", mean},
      {"l2_norm", l2_norm},
      {"logsumexp", logsumexp},
      {"var", [](Input x, const Axes& axes, bool keep) { return var(x, axes, keep); }},
      {"stddev", [](Input x, const Axes& axes, bool keep) { return stddev(x, axes, keep, 1); }}};
  for (const auto& reduction : reductions) {
    int variant = 0;
    for (const Axes& axes : {Axes(), Axes(1), Axes{0, -1}}) {
      SCOPED_TRACE(Describe(reduction.first, "variant", ++variant));
      const Function f = [&](const Tensors& x) {
        return reduction.second(x[0], axes, variant == 2);
      };
      ExpectDerivatives(f, {kCube});
    }
  }
}

TEST(Derivatives, Atan2AtTheEndsOfTheRange) {
  for (const double unit : {1e-25, 1e25}) {
    const Tensor y = watch(tensor(3 * unit)), x = watch(tensor(4 * unit));
    const Tensors slopes = gradients(atan2(y, x), {y, x});
    EXPECT_TRUE(Is(slopes[0], 4.0 / 25 / unit, {0, 1e-6}));
    EXPECT_TRUE(Is(slopes[1], -3.0 / 25 / unit, {0, 1e-6}));
  }
}

TEST(Derivatives, Updates) {
  EXPECT_DERIVATIVES(updated(x[0], {-1, Slice{{}, {}, -2}}, x[1]), {kCube, {2}});
  EXPECT_DERIVATIVES(updated(x[0], {tensor({1, 0, 1})}, x[1]), {{3, 2}, {3, 2}});
}

TEST(Derivatives, EinsumNormsAndLogits) {
  EXPECT_DERIVATIVES(einsum("iji,jk,k->i", x), {kCube, {3, 2}, {2}});
  EXPECT_DERIVATIVES(layer_norm(x[0], x[1], x[2]), {{2, 4}, {4}, {4}});
  EXPECT_DERIVATIVES(rms_norm(x[0], x[1]), {kCube, {3, 2}});
  EXPECT_DERIVATIVES(binary_cross_entropy_with_logits(x[0], x[1]), {kCube, kCube});
}

TEST(Derivatives, ScansAndSorting) {
  EXPECT_DERIVATIVES(cumprod(x[0], 1), {kCube});
  EXPECT_DERIVATIVES(cumprod(x[0], 0), {{1, 2}});
  EXPECT_DERIVATIVES(sort(x[0], 1), {kCube});
  EXPECT_DERIVATIVES(topk(x[0], 2, 1).values, {kCube});
  EXPECT_DERIVATIVES(unique(x[0]), {kCube}, -2, 2, /*maps=*/false);
  EXPECT_DERIVATIVES(cumsum(x[0], 1), {kCube});
  EXPECT_DERIVATIVES(cumsum(x[0], -1), {kCube});
}

TEST(Derivatives, Views) {
  EXPECT_DERIVATIVES(reshape(transpose(x[0], {1, 2, 0}), {2, -1}), {kCube});
  EXPECT_DERIVATIVES(squeeze(expand_dims(flatten(swapaxes(x[0], 0, 1), 1), 1)), {kCube});
  EXPECT_DERIVATIVES(broadcast_to(x[0], {2, 3, 4}), {{3, 1}});
  EXPECT_DERIVATIVES(flip(x[0], {0, 1}), {kCube});
  EXPECT_DERIVATIVES(roll(x[0], 1, 1), {kCube});
  EXPECT_DERIVATIVES(tile(x[0], {2, 1, 2}), {kCube});
  EXPECT_DERIVATIVES(repeat(x[0], 3, 1), {kCube});
  EXPECT_DERIVATIVES(tril(x[0]) * 2 + triu(x[0], -1), {kCube});
  EXPECT_DERIVATIVES((x[0][{-1, new_axis, ellipsis, 0}]), {kCube});
  EXPECT_DERIVATIVES((x[0][{Slice{1, {}, 2}, Slice{{}, {}, -3}}]), {{4, 5}});
  EXPECT_DERIVATIVES((x[0][Slice{1, {}}] * x[0][Slice{{}, -1}]), {{4, 2}});
  EXPECT_DERIVATIVES((sum(x[0][Slice{2, 2}]) + x[0][1]), {{4, 2}});
}

TEST(Derivatives, JoinsAndLookups) {
  EXPECT_DERIVATIVES(concat({x[0], x[1], x[0]}, 1), {kCube, {2, 1, 2}});
  EXPECT_DERIVATIVES(stack({x[0], x[1]}, -1), {kCube, kCube});
  EXPECT_DERIVATIVES(split(x[0], 3, 1)[0] * split<3>(x[0], 1)[2], {kCube});
  EXPECT_DERIVATIVES(pad(x[0], {{1, 0}, {0, 0}, {1, 2}}, 0.5), {kCube});
  EXPECT_DERIVATIVES(take(x[0], tensor({{2, 0}, {-1, 2}}), 1), {kCube});
  EXPECT_DERIVATIVES(x[0][tensor({1, 1, 0})], {kCube});
  EXPECT_DERIVATIVES(take_along_axis(x[0], tensor({{2, 2}, {0, -2}}), 1), {{2, 3}});
  EXPECT_DERIVATIVES(take_along_axis(x[0], tensor({{2, 2}, {0, -2}}), 1), {{1, 3}});
  EXPECT_DERIVATIVES(scatter_add(x[0], tensor({2, 2, 0}), x[1], 1), {kCube, {3, 1}});
}

TEST(Derivatives, Products) {
  const std::vector<Dims> operands[] = {
      {{2, 3}, {3, 4}},   {Dims{3}, Dims{3}},    {Dims{3}, kCube},
      {kCube, Dims{2}},   {kCube, {2, 4}},       {{2, 3}, kCube},
      {kCube, {2, 2, 3}}, {{2, 1, 2, 3}, kCube}, {{2, 0}, {0, 3}}};
  for (const std::vector<Dims>& shapes : operands) {
    SCOPED_TRACE(ToString(shapes[0]) + ToString(shapes[1]));
    EXPECT_DERIVATIVES(matmul(x[0], x[1]), shapes);
  }
  EXPECT_DERIVATIVES(matmul(x[0], transpose(x[0])), {{3, 2}});
  EXPECT_DERIVATIVES(linear(x[0], x[1], x[2]), {kCube, {4, 2}, Dims{4}});
  EXPECT_DERIVATIVES(linear(x[0], x[1]), {Dims{2}, {4, 2}});
}

TEST(Derivatives, SoftmaxAndLosses) {
  EXPECT_DERIVATIVES(softmax(x[0]), {{3, 5}});
  EXPECT_DERIVATIVES(softmax(x[0], 1), {kCube});
  EXPECT_DERIVATIVES(log_softmax(x[0], 1), {kCube});
  EXPECT_DERIVATIVES(cross_entropy(x[0], tensor({4, -100, 1})), {{3, 5}});
  EXPECT_DERIVATIVES(cross_entropy(x[0], tensor({4, 0, 1}), {0.2, 0, Reduction::none}), {{3, 5}});
  EXPECT_DERIVATIVES(mse_loss(x[0], x[1]), {kCube, kCube});
  EXPECT_DERIVATIVES(cross_entropy(linear(relu(linear(x[0], x[1], x[2])), x[3]), tensor({1, 0, 2})),
                     {{3, 2}, {4, 2}, Dims{4}, {3, 4}}, -1, 1);
}

// The gradient of sum(f(x)).
Tensor Slope(const Literal& at, const std::function<Tensor(const Tensor&)>& f, DType dtype = f32) {
  const Tensor x = watch(tensor(at, dtype));
  return gradient(f(x), x);
}
#define SLOPE(expression, ...) Slope(__VA_ARGS__, [](const Tensor& x) { return expression; })

TEST(KnownDerivatives, ReluOfAProduct) {
  const Tensor a = watch(tensor({{-1, 2, -3}, {10, -20, 30}}, f32));
  const Tensor b = watch(tensor({{2, -3}, {4, -1}, {2, -3}}, f32)), y = sum(relu(matmul(a, b)));
  const Tensors slopes = gradients(y, {a, b});
  EXPECT_TRUE(Is(y, 10));
  EXPECT_TRUE(Is(slopes[0], {{-3, -1, -3}, {0, 0, 0}}));
  EXPECT_TRUE(Is(slopes[1], {{0, -1}, {0, 2}, {0, -3}}));
}

TEST(KnownDerivatives, HigherOrders) {
  EXPECT_TRUE(Is(SLOPE(gradient(x * x * x, x), {0.1, 0.2}), {0.6, 1.2}));
  EXPECT_TRUE(Is(SLOPE(gradient(gradient(sin(x), x), x), 0.5), -std::cos(0.5)));
  // The cotangent is zero here, but its derivative is not.
  EXPECT_TRUE(Is(SLOPE(gradient(square(sin(x)), x), 0), 2));
}

TEST(KnownDerivatives, KinksAndTies) {
  EXPECT_TRUE(Is(SLOPE(relu(x), {-1, 0, 1}), {0, 0, 1}));
  EXPECT_TRUE(Is(SLOPE(abs(x), {-1, 0, 1}), {-1, 0, 1}));
  EXPECT_TRUE(Is(SLOPE(maximum(x, 1), {0, 1, 2}), {0, 0.5, 1}));
  EXPECT_TRUE(Is(SLOPE(minimum(1, x), {0, 1, 2}), {1, 0.5, 0}));
  EXPECT_TRUE(Is(SLOPE(clip(x, 1, 3), {0, 1, 2, 3, 4}), {0, 1, 1, 1, 0}));
  EXPECT_TRUE(Is(SLOPE(max(x), {3, 1, 3}), {0.5, 0, 0.5}));
  EXPECT_TRUE(Is(SLOPE(min(x, 0), {{1, 2}, {1, 3}}), {{0.5, 1}, {0.5, 0}}));
  EXPECT_TRUE(Is(SLOPE(pow(x, 2) + pow(x, 1) + pow(x, 0), {0, -3}), {1, -5}));
  EXPECT_TRUE(Is(SLOPE(pow(0, x), 2), 0));
  EXPECT_TRUE(Is(SLOPE(elu(x), {-200, 0, 200}), {0, 1, 1}));
  EXPECT_TRUE(Is(SLOPE(softplus(x), {-200, 0, 200}), {0, 0.5, 1}));
  EXPECT_TRUE(Is(SLOPE(sigmoid(x) + tanh(x), {-200, 200}), {0, 0}));
  EXPECT_TRUE(Is(SLOPE(silu(x) + gelu(x) + gelu_tanh(x), {-200, 200}), {0, 3}));
}

TEST(KnownDerivatives, ZeroCotangentStaysZero) {
  const Tensor x = watch(tensor({kNan, kInf, -kInf, 0.0, -5.0, 1e30})), never = zeros({6});
  for (const UnaryOp& op : UnaryOps()) {
    EXPECT_TRUE(Matches(gradient(where(never, op.op(x), x), x), {{6}, Values(6, 1)})) << op.name;
  }
  for (const BinaryOp& op : BinaryOps()) {
    const Tensor y = where(never, op.op(x, expand_dims(x, 1)), x);
    EXPECT_TRUE(Matches(gradient(y, x), {{6}, Values(6, 6)})) << op.name;
  }
}

TEST(KnownDerivatives, HaveTheTargetsType) {
  for (DType dtype : kFloatTypes) {
    const Tensor slope =
        Slope({1, 2}, [](const Tensor& x) { return x * x * ones({3, 2}, f64); }, dtype);
    EXPECT_TRUE(Matches(slope, dtype, {{2}, {6, 12}})) << dtype;
  }
}

}  // namespace
}  // namespace lull::test
