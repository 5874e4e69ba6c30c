// Only what was not selected stays zero against an infinite slope.

#include <cmath>
#include <functional>
#include <map>
#include <string>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

Tensor Forward(const Function& f, const Tensor& x, const Tensor& direction) {
  return jvp([&](const Tensors& xs) { return Tensors{f(xs[0])}; }, {x}, {direction}).second[0];
}

TEST(AComputedZero, GivesNanAgainstAnInfiniteSlope) {
  const std::vector<Function> functions = {
      [](const Tensor& v) { return 1 - cos(sqrt(v)); },
      [](const Tensor& v) { return exp(log(v)); },
      [](const Tensor& v) { return square(sqrt(v)); },
      [](const Tensor& v) { return -(sqrt(v) * -0.0); },
      [](const Tensor& v) { return square(l2_norm(sqrt(v), {}, true)); },
      // Each of these has been through a selection, which chose it.
      [](const Tensor& v) { return where(v >= 0, sqrt(v) * -0.0, v); },
      [](const Tensor& v) { return (sqrt(v) * 0)[Slice{0, 1}] * -1; },
      [](const Tensor& v) { return take(sqrt(v), tensor({0})) * -0.0; },
      [](const Tensor& v) { return where(v >= 0, sqrt(v) * 1e-4 * -1e-4 * 1e-30 * 1e-30 * 0, 0); },
  };
  for (const DType dtype : kFloatTypes) {
    for (size_t i = 0; i < functions.size(); ++i) {
      SCOPED_TRACE(Describe(dtype, i));
      EXPECT_TRUE(Is(grad(functions[i])(zeros({1}, dtype)), {kNan}));
      EXPECT_TRUE(Is(Forward(functions[i], zeros({1}, dtype), ones({1})), {kNan}));
    }
  }
}

TEST(AComputedZero, IsNamedByDebugMode) {
  const DebugMode debug;
  const Tensor v = watch(zeros({2}));
  EXPECT_ERROR(eval(gradient(sum(1 - cos(sqrt(v))), v)), ValueError, "sqrt");
  EXPECT_TRUE(Is(gradient(sum(where(v > 0, sqrt(v), v)), v), {1, 1}));
}

// Each gives 1 * the element at index 1, of two.
const std::map<std::string, Function>& Selections() {
  static const auto& selections = *new std::map<std::string, Function>{
      {"where", [](const Tensor& y) { return where(y > 1, y, 0); }},
      {"maximum", [](const Tensor& y) { return maximum(y, 1); }},
      {"minimum", [](const Tensor& y) { return -minimum(-1, -y); }},
      {"relu", [](const Tensor& y) { return relu(y - 1); }},
      {"clip", [](const Tensor& y) { return clip(y, 1, 5); }},
      {"mask", [](const Tensor& y) { return (y > 1) * y; }},
      {"max", [](const Tensor& y) { return max(y); }},
      {"index", [](const Tensor& y) { return y[1]; }},
      {"take", [](const Tensor& y) { return take(y, tensor({1})); }},
      {"split", [](const Tensor& y) { return split(y, 2)[1]; }},
      {"updated", [](const Tensor& y) { return updated(y, {0}, 3); }},
      {"topk", [](const Tensor& y) { return topk(y, 1).values; }},
      {"cumsum", [](const Tensor& y) { return cumsum(flip(y, 0), 0)[0]; }},
      {"cumprod", [](const Tensor& y) { return cumprod(flip(y, 0), 0)[0]; }},
      {"pool", [](const Tensor& y) { return max_pool2d(reshape(y, {1, 1, 1, 2}), {1, 2}); }},
      {"broadcast",
       [](const Tensor& y) { return sum(expand_dims(y, 1) * ones({3}, y.dtype()), 1)[1] / 3; }},
      {"concat", [](const Tensor& y) { return concat({y * 2, pad(y, {{1, 1}})})[4]; }},
      {"matmul",
       [](const Tensor& y) { return matmul(expand_dims(y, 1), ones({1, 1}, y.dtype()))[1]; }},
      {"linear",
       [](const Tensor& y) { return linear(ones({1, 1}, y.dtype()), expand_dims(y, 1))[{0, 1}]; }},
      {"convolution",
       [](const Tensor& y) {
         return conv2d(reshape(y, {2, 1, 1, 1}), ones({1, 1, 1, 1}, y.dtype()))[1];
       }},
      {"attention",
       [](const Tensor& y) {
         const Tensor keys = expand_dims(y, 1);
         return attention(ones({1, 1}, y.dtype()), keys, keys, {.mask = tensor({false, true})});
       }},
      {"cast", [](const Tensor& y) { return y.to(f64).to(f16)[1]; }},
      {"vmap", [](const Tensor& y) { return vmap([](const Tensor& x) { return x * 1; })(y)[1]; }},
      {"checkpoint",
       [](const Tensor& y) { return checkpoint([](const Tensor& x) { return x[1] * 1; })(y); }},
      {"scan",
       [](const Tensor& y) {
         const auto body = [](const Tensors& item, const Tensors&) {
           return LoopResult{.outputs = {}, .states = {item[0] * 1}};
         };
         return scan(body, {y}, {y[0]}).states[0];
       }},
      {"rule",
       [](const Tensor& y) {
         return custom_gradient([](const Tensors& x) -> Custom {
           return {x[0], [](const Tensor& dy) { return Tensors{dy * -1 * -1}; }};
         })({y})[1];
       }},
  };
  return selections;
}

TEST(WhatWasNotSelected, StaysZero) {
  for (const auto& [name, select] : Selections()) {
    for (const DType dtype : {bf16, f32, f64}) {
      SCOPED_TRACE(Describe(name, dtype));
      // The factors pass the zero through a change of sign.
      const Function f = [&select = select](const Tensor& x) { return select(-(sqrt(x) * -1)); };
      const Tensor slopes = grad(f)(tensor({0.0, 4.0}, dtype));
      EXPECT_TRUE(Is(slopes, {0.0, 0.25}, Roundings(1, dtype)));
      EXPECT_FALSE(std::signbit(slopes[0].item()));
    }
  }
}

TEST(WhatWasNotSelected, StaysZeroInOtherModesAndOrders) {
  const Tensor x = tensor({0.0, 4.0});
  const Function f = [](const Tensor& v) { return sum(where(v > 0, v * sqrt(v), v * v)); };
  EXPECT_TRUE(Is(Forward(f, x, ones({2})), 3));
  EXPECT_TRUE(Is(hessian(f)(x), {{2.0, 0.0}, {0.0, 0.375}}));
  EXPECT_TRUE(Is(Forward(grad(f), x, ones({2})), {2.0, 0.375}));
  EXPECT_TRUE(
      Is(Forward([](const Tensor& v) { return sqrt(relu(v - 3)); }, x, ones({2})), {0.0, 0.5}));
}

TEST(WhatWasNotSelected, AnIgnoredLabelOrADroppedElementHasNoGradient) {
  const Tensor p = watch(tensor({{0.0, kNan}, {1.0, 1.0}}));
  EXPECT_TRUE(Is(gradient(cross_entropy(log(p), tensor({-100, 0})), p), {{0.0, 0.0}, {-0.5, 0.5}}));
  EXPECT_TRUE(Is(gradient(log_softmax(log(p))[{1, 0}], p), {{0.0, 0.0}, {0.5, -0.5}}));
  EXPECT_TRUE(Is(gradient(dropout(sqrt(p), 1), p), {{0, 0}, {0, 0}}));
}

TEST(WhatWasNotSelected, ABranchThatIsNotTakenHasNoGradient) {
  const Tensor x = watch(zeros({}));
  const Tensor root = sqrt(x);
  const auto of_root = [&] { return Tensors{root * 2}; };
  const auto of_x = [&] { return Tensors{x * 3}; };
  EXPECT_TRUE(Is(gradient(cond(x > 0, of_root, of_x)[0], x), 3));
}

TEST(WhatWasNotSelected, DoesNotDependOnBatching) {
  const Tensor x = watch(tensor({{0.0, 4.0}, {1.0, 4.0}, {0.0, 1.0}, {1.0, 1.0}}));
  Tensor total = zeros({});
  for (int i = 0; i < 4; ++i) {
    const Tensor root = sqrt(x[i]);
    total += i % 2 == 0 ? sum(where(root > 0, root, 0)) : matmul(root, ones({2}));
  }
  EXPECT_TRUE(Is(gradient(total, x), {{0.0, 0.25}, {0.5, 0.25}, {0.0, 0.5}, {0.5, 0.5}}));
}

TEST(AJacobian, KeepsANanInItsOwnPlace) {
  const Tensor x = tensor({-1.0, 0.0, 4.0});
  const Literal expected = {{kNan, 0.0, 0.0}, {0.0, kInf, 0.0}, {0.0, 0.0, 0.25}};
  EXPECT_TRUE(Is(jacobian([](const Tensor& v) { return sqrt(v); })(x), expected));
  // More results than inputs take forward mode.
  EXPECT_TRUE(Is(jacobian([](const Tensor& v) { return pad(sqrt(v), {{0, 1}}); })(x)[Slice{0, 3}],
                 expected));
  for (const int64_t copies : {1, 2}) {
    const Function rows = [&](const Tensor& v) {
      return sqrt(matmul(expand_dims(v, 1), ones({1, copies})));
    };
    EXPECT_TRUE(Is(jacobian(rows)(x)[{Slice{}, 0}], expected));
  }
}

TEST(WhatWasNotSelected, MayBePaddingThatHoldsAnything) {
  const Tensor w = watch(ones({2})), data = tensor({{1.0, 2.0}, {kNan, kInf}});
  EXPECT_TRUE(Is(gradient(matmul(data * w, ones({2, 1}))[0], w), {1, 2}));
  EXPECT_TRUE(Is(gradient(cumsum(w * tensor({1.0, kNan}), 0)[0], w), {1, 0}));
  EXPECT_TRUE(
      Is(gradient(max_pool2d(reshape(w * tensor({3.0, -kInf}), {1, 1, 1, 2}), {1, 2}), w), {3, 0}));
}

TEST(ASeed, OfZerosLeavesOutEverythingWhetherOrNotItIsStored) {
  const Tensor x = watch(tensor({0.0, 4.0}));
  for (const Tensor& seed : {zeros({2}), tensor({0.0, 0.0})})
    EXPECT_TRUE(Is(gradient(sqrt(x), x, {.seed = seed}), {0, 0}));
}

TEST(ASeed, HasItsDerivativeAtZero) {
  const Tensor x = watch(tensor({4.0, 9.0})), seed = watch(zeros({2}));
  EXPECT_TRUE(Is(gradient(gradient(sqrt(x), x, {.seed = seed}), seed), {0.25, 1.0 / 6}));
}

TEST(ADerivative, RoundsTo16BitsOnlyOnce) {
  const Tensor p = watch(full({1024}, 0x1p-17, f16));
  EXPECT_TRUE(Is(gradient(mean(log(p)), p)[0], 128));
  EXPECT_TRUE(Is(gradient(mean(0x1p-17 / p), p)[0], -128));
  EXPECT_TRUE(Is(Forward([](const Tensor& v) { return log(v); }, p, full({}, 0x1p-10))[0], 128));
}

TEST(Attention, WhatItsMaskHidesDoesNotCount) {
  for (const DType dtype : {bf16, f32, f64}) {
    for (const double junk : {kNan, kInf}) {
      for (const AttentionOptions& options :
           {AttentionOptions{.mask = tensor({true, false})}, {.mask = tensor({0.0, -kInf})}}) {
        const Tensor q = watch(ones({1, 1}, dtype)), k = watch(tensor({{1.0}, {junk}}, dtype)),
                     v = watch(tensor({{5.0}, {junk}}, dtype));
        const Tensor y = attention(q, k, v, options);
        EXPECT_TRUE(Is(y, {{5}}));
        EXPECT_TRUE(Is(concat(gradients(y, {q, k, v})), {{0}, {0}, {0}, {1}, {0}}));
        EXPECT_TRUE(Is(tangent(attention(with_tangent(q, ones({})), k, v, options)), {{0}}));
      }
      const Tensor v = tensor({{5.0}, {junk}}, dtype), same = ones({2, 1}, dtype);
      EXPECT_TRUE(Is(attention(same, same, v, {.causal = true}), {{5.0}, {junk}}));
    }
  }
}

TEST(Attention, APaddedQueryThatSeesNothingDoesNotCount) {
  const Tensor x = watch(tensor({{kNan}, {2.0}}));
  const Tensor y = attention(x, x, x, {.causal = true, .mask = tensor({false, true})});
  EXPECT_TRUE(Is(y, {{0}, {2}}));
  EXPECT_TRUE(Is(gradient(y, x), {{0}, {1}}));
}

}  // namespace
}  // namespace lull::test
