// Calls that should do what they look like.
#include <array>
#include <cmath>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

TEST(Shorthands, MakeTensors) {
  const std::vector<double> v = {1, 2, 3, 4, 5, 6};
  EXPECT_TRUE(Matches(tensor(v), f64, {{6}, v}));
  EXPECT_TRUE(Matches(from_data(v), f64, {{6}, v}));
  EXPECT_TRUE(Matches(from_data(v, f32), f32, {{6}, v}));
  EXPECT_TRUE(Is(from_data(v, {-1, 3}), {{1, 2, 3}, {4, 5, 6}}));
  EXPECT_TRUE(Is(tensor(std::vector<std::array<int, 2>>{{1, 2}, {3, 4}}), {{1, 2}, {3, 4}}));
  EXPECT_EQ(from_data(std::array{1}, {}).shape(), Shape());
  EXPECT_ERROR_HERE(from_data(v, {-1, 4}), ShapeError, "6", "(-1, 4)");
  EXPECT_TRUE(Is(zeros(3) + ones(v.size() / 2) + full(1, 2), {3, 3, 3}));
  EXPECT_EQ(random::normal(4).size(0), 4);
  EXPECT_EQ(arange(0., 1., .1).size(-1), 10);
  EXPECT_TRUE(Is(arange(1, 0, -0.25), {1, 0.75, 0.5, 0.25}));
  EXPECT_TRUE(Is(arange(1.5), {0, 1}));
  EXPECT_ERROR_HERE(arange(0., 1., 0.), ValueError, "no end");
  EXPECT_ERROR_HERE(zeros(3).size(1), ShapeError, "axis 1");
}

TEST(Shorthands, Masks) {
  const Tensor x = watch(reshape(arange(6, f32), {2, 3})), columns = tensor({true, false, true});
  EXPECT_TRUE(Is(x[x > 2], {3, 4, 5}));
  EXPECT_TRUE(Is(x[tensor({false, true})], {{3, 4, 5}}));
  EXPECT_TRUE(Is(x[{ellipsis, columns}], {{0, 2}, {3, 5}}));
  EXPECT_TRUE(Is(updated(x, {x > 3}, -1), {{0, 1, 2}, {3, -1, -1}}));
  EXPECT_TRUE(Is(updated(x, {x > 3}, tensor({8, 9})), {{0, 1, 2}, {3, 8, 9}}));
  EXPECT_TRUE(Is(gradient(x[x > 3], x), {{0, 0, 0}, {0, 1, 1}}));
  EXPECT_ERROR_HERE(x[columns], ShapeError, "mask", "(3,)", "(2, 3)");
}

TEST(Shorthands, TransformsOfSeveralArguments) {
  const auto f = [](const Tensor& a, const Tensor& b) { return sum(a * a) * b; };
  const Tensor a = tensor({1.0, 2.0}), b = tensor(3.0);
  const auto [da, db] = grad(f)(a, b);
  EXPECT_TRUE(Is(da, {6, 12}));
  EXPECT_TRUE(Is(db, 5));
  EXPECT_TRUE(Is(grad([&](const Tensors& x) { return f(x[0], x[1]); })({a, b})[1], 5));
  EXPECT_TRUE(
      Is(jacobian([](const auto& x, const auto& y) { return x * y; })(a, b)[0], {{3, 0}, {0, 3}}));
  const auto blocks = hessian(f)(a, b);
  EXPECT_TRUE(Is(blocks[0][0], {{6, 0}, {0, 6}}));
  EXPECT_TRUE(Is(blocks[1][0], {2, 4}));
  EXPECT_TRUE(Is(blocks[1][1], 0));
  EXPECT_TRUE(Is(vmap([](const auto& x) { return x * x; })(a), {1, 4}));
  EXPECT_TRUE(Is(vmap(f)(a, a), {1, 8}));
}

TEST(Shorthands, ALoopWithACount) {
  const auto body = [](const Tensor& i, const Tensors& s) {
    return LoopResult{{i}, {s[0] * 2 + i}};
  };
  const auto [outputs, states] = for_loop(3, body, {ones({})});
  EXPECT_TRUE(Is(outputs[0], {0, 1, 2}));
  EXPECT_TRUE(Is(states[0], 12));
  EXPECT_ERROR_HERE(for_loop(-1, body, {}), ValueError, "negative");
}

TEST(Shorthands, AKernelWithSeveralResults) {
  const auto runs = std::make_shared<int>();
  const auto op = custom_op(MultiKernel{
      .infer = [](const auto& in) { return std::vector{in[0], TensorType{{}, i64}, in[0]}; },
      .run =
          [runs](const KernelInputs& in, const std::vector<KernelResult>& out) {
            const double x = in[0].as<double>()[0];
            out[0].as<double>()[0] = std::sin(x);
            out[1].as<int64_t>()[0] = 7;
            out[2].as<double>()[0] = std::cos(x);
            ++*runs;
          },
      .gradient = [](const Tensors&, const Tensors& y,
                     const Tensors& dy) { return Tensors{dy[0] * y[2] - dy[2] * y[0]}; }});
  const Tensors y = op({zeros({}, f64)});
  EXPECT_TRUE(Is(stack(y), {0, 7, 1}));
  EXPECT_EQ(*runs, 1);
  EXPECT_NO_THROW(check_gradients(op, {full({}, 0.3, f64)}, 2));
}

TEST(Shorthands, StridedMemoryAndANormWithoutABias) {
  const std::array<float, 8> memory = {0, 1, 2, 3, 4, 5, 6, 7};
  EXPECT_TRUE(Is(borrow(&memory[1], {2, 2}, {1, 4}, f32, {}), {{1, 5}, {2, 6}}));
  EXPECT_ERROR_HERE(borrow(memory.data(), {2, 2}, {1}, f32, {}), ShapeError, "stride");
  EXPECT_TRUE(Is(layer_norm(tensor({1.0, 3.0}), tensor({2.0, 5.0})), {-2, 5}));
}

}  // namespace
}  // namespace lull::test
