// An op runs where its operands are, and so does all that it makes on the way, whatever the
// default.
#include <ostream>

#include "tests/cuda/testing.h"

namespace lull::test {
namespace {

// Of floats [4, 6], floats [4, 6], and four integers in [0, 4).
struct Case {
  const char* name;
  Tensor (*op)(const Tensor& x, const Tensor& y, const Tensor& i);
  bool has_gradient = true;

  friend void PrintTo(const Case& own, std::ostream* out) { *out << own.name; }
};

Tensor Image(const Tensor& x) { return reshape(x, {1, 2, 3, 4}); }

// A layer whose variables are made on the default device, and then moved.
template <class Layer, class... Sizes>
Layer Beside(const Tensor& x, Sizes... sizes) {
  const Parameters parameters;
  Layer layer(parameters, sizes...);
  parameters.to(x.device());
  return layer;
}

#define CASE(name, expression, ...)                                            \
  Case {                                                                       \
    #name,                                                                     \
        []([[maybe_unused]] const Tensor& x, [[maybe_unused]] const Tensor& y, \
           [[maybe_unused]] const Tensor& i) -> Tensor { return expression; }, \
        __VA_ARGS__                                                            \
  }

const Case kCases[] = {
    CASE(HostNumbers, 2 * x + 1 - pow(y, 2) / 3 + pow(2, x) + x % 0.7),
    CASE(Choices, where(x > 0, 1.5, y) + clip(x, -1, 1) + maximum(y, 0.5) + where(y > 0, 1, 2)),
    CASE(Activations, gelu(x) + gelu_tanh(y) + silu(x) + softplus(y) + leaky_relu(x) + relu(y)),
    CASE(Tests, isnan(x) | isinf(y) | ~isfinite(x) | (x < y), false),
    CASE(IntegerDivision, floor_divide(7, i + 1) + i % 3 + pow(i, 2), false),
    CASE(Conversions, x.to(bf16).to(f64) + y.to(i32)),
    CASE(Likes, zeros_like(x) + ones_like(y) * x),
    CASE(Sums, sum(x, 0) + mean(y, 0) + var(x, 0) + stddev(y, 0) + l2_norm(x) + logsumexp(y, 0)),
    CASE(Extremes, max(x, 1) + min(y, 1)),
    CASE(Products, prod(x, 1, true) + cumprod(y, 0) + cumsum(x, 1)),
    CASE(Places, argmax(x, 0) + argmin(y, 0), false),
    CASE(Truths, any_of(x > 1, 0) ^ all_of(y > -1, 0), false),
    CASE(Allclose, x* allclose(x, x + 1e-9)),
    CASE(EmptySum, sum(x[Slice(0, 0)], 0) + prod(y[Slice(0, 0)], 0) + x[0]),
    CASE(EmptyProduct, matmul(transpose(x[Slice(0, 0)]), y[Slice(0, 0)]) + x[0]),
    CASE(Views, flip(x)[1] + transpose(y)[Slice(0, 6)][0][2] + roll(x, 2, 1)),
    CASE(Repeats, tile(x, {2, 1}) + repeat(y, 2, 0)),
    CASE(Triangles, tril(x) + triu(y, 1)),
    CASE(Joins, concat({x, y}, 1) + reshape(stack({y, x}), {4, 12})),
    CASE(Split, split(x, 3, 1)[1]),
    CASE(Pad, pad(x, {{1, 2}}, 0.5)),
    CASE(Take, take(x, i) + y[i]),
    CASE(TwoIndices, (x[{i, i}])),
    CASE(TakeAlongAxis, take_along_axis(x, expand_dims(i, 1), 1)),
    CASE(Scatter, scatter_add(x, i, y) + scatter_add(y, i, 2)),
    CASE(Updated, updated(x, {Slice(1, 3)}, y[0]) + updated(y, {i}, 3) + updated(x, {2, 1}, 0)),
    CASE(OneHot, one_hot(i, 6) * x),
    CASE(Sort, sort(x) + topk(y, 1).values),
    CASE(Argsort, argsort(x, 0), false),
    CASE(Nonzero, nonzero(x > 0), false),
    CASE(Unique, unique(i), false),
    CASE(Matmul, matmul(x, transpose(y)) + linear(x, y, y[0][Slice(0, 4)])),
    CASE(Einsum, einsum("ij,kj,kk->i", {x, y, x[{Slice(), Slice(0, 4)}]})),
    CASE(Softmax, softmax(x) + log_softmax(y, 0)),
    CASE(Norms, layer_norm(x, y[0], y[1]) + rms_norm(x, y[2])),
    CASE(Dropout, dropout(x, 0.5) + dropout(y, 0)),
    CASE(Categorical, random::categorical(x), false),
    CASE(CrossEntropy, cross_entropy(x, i) + cross_entropy(y, i, {0.1, /*ignore_index=*/1})),
    CASE(OtherLosses, mse_loss(x, y) + binary_cross_entropy_with_logits(x, sigmoid(y))),
    CASE(Conv2d, conv2d(Image(x), reshape(y, {3, 2, 2, 2}), y[0][Slice(0, 3)], {.padding = 1})),
    CASE(Conv1d,
         conv1d(x, reshape(y, {2, 4, 3})) + sum(conv_transpose1d(x, reshape(y, {4, 2, 3})))),
    CASE(ConvTranspose2d, conv_transpose2d(Image(x), reshape(y, {2, 3, 2, 2}), {}, {.stride = 2})),
    CASE(Pools, max_pool2d(Image(x), 2, {.padding = 1}) +
                    avg_pool2d(Image(y), 2, {.padding = 1, .count_include_pad = false})),
    CASE(AdaptivePools, adaptive_max_pool2d(Image(x), 2) + adaptive_avg_pool2d(Image(y), 2)),
    CASE(Attention, attention(Image(x), Image(y), Image(x), {.causal = true, .dropout = 0.25})),
    CASE(MaskedAttention, attention(Image(x), Image(y), Image(y), {.mask = y[0][Slice(0, 3)]})),
    CASE(Rotary, rotary_embedding(x, {.offset = 2})),
    CASE(KeyValueCache, KeyValueCache().append(Image(x), Image(y)).values* Image(x)),
    CASE(Checkpoint, checkpoint([](const Tensor& z) { return tanh(dropout(z, 0.5)) * 2; })(x)),
    CASE(SecondDerivative, gradient(sum(sin(watch(x)) + x * x * y), x)),
    CASE(Csr, matmul(to_storage(relu(x), Storage::csr), transpose(y))),
    CASE(RowSparse, row_sparse(x, i, {5, 6}) * 2),
    CASE(Linear, Beside<nn::Linear>(x, 6, 3)(x)),
    CASE(Conv2dLayer, Beside<nn::Conv2d>(x, 2, 3, 2)(Image(x))),
    CASE(Embedding, Beside<nn::Embedding>(x, 4, 6)(i) * x),
    CASE(NormLayers, Beside<nn::LayerNorm>(x, 6)(x) + Beside<nn::RmsNorm>(x, 6)(y)),
    CASE(GroupNorm, Beside<nn::GroupNorm>(x, 2, 6)(x)),
    CASE(BatchNorm, Beside<nn::BatchNorm>(x, 6)(x, true) + Beside<nn::BatchNorm>(x, 6)(y, false)),
    CASE(Cells, Beside<nn::LstmCell>(x, 6, 3)(x).hidden + Beside<nn::GruCell>(x, 6, 3)(y)),
    CASE(MultiHeadAttention, Beside<nn::MultiHeadAttention>(x, 6, 2)(x, y, y)),
};

Tensors Results(const Case& own, Device operands, Device by_default) {
  const Defaults on(by_default);
  random::seed(5);
  const auto floats = [&](uint64_t seed) {
    return from_data(Sample({4, 6}, f32, -2, 2, seed).data, {4, 6}, {f32, operands});
  };
  const Tensor x = watch(floats(1)), y = watch(floats(2));
  Tensors results = {own.op(x, y, tensor({2, 0, 1, 2}, operands))};
  if (own.has_gradient) {
    const Tensors both = gradients(square(results[0]), {x, y}, {.unconnected = Unconnected::zeros});
    results.insert(results.end(), both.begin(), both.end());
  }
  eval(results);
  return results;
}

class Placement : public testing::TestWithParam<Case> {};
INSTANTIATE_TEST_SUITE_P(Ops, Placement, testing::ValuesIn(kCases),
                         testing::PrintToStringParamName());

TEST_P(Placement, FollowsTheOperands) {
  const Tensors expected = Results(GetParam(), Cpu(), Cpu());
  for (const auto& [operands, by_default] : {std::pair(Gpu(), Cpu()), {Cpu(), Gpu()}}) {
    const Tensors results = Results(GetParam(), operands, by_default);
    for (size_t i = 0; i < results.size(); ++i) {
      SCOPED_TRACE(Describe("result", i, "with operands on", operands));
      EXPECT_EQ(results[i].device(), operands);
      EXPECT_TRUE(Matches(results[i], expected[i].dtype(), Read(expected[i]), {1e-4, 1e-4}));
    }
  }
}

TEST(PlacementOfSources, FollowsTheOptions) {
  for (const auto& [device, by_default] : {std::pair(Gpu(), Cpu()), {Cpu(), Gpu()}}) {
    const auto make = [](Options on) {
      random::seed(1);
      return Tensors{tensor({1, 2}, on),
                     zeros({2}, on),
                     ones({2}, on),
                     full({2}, 3, on),
                     eye(3, on),
                     arange(2, 9, 3, on),
                     linspace(0, 1, 5, on),
                     random::uniform({5}, on),
                     random::normal({5}, on),
                     random::integers(9, {5}, on),
                     random::bernoulli(0.5, {5}, on),
                     random::permutation(5, on)};
    };
    const Tensors expected = make({});
    const Defaults on(by_default);
    const Tensors made = make(device);
    for (size_t i = 0; i < made.size(); ++i) {
      EXPECT_EQ(made[i].device(), device) << i;
      EXPECT_TRUE(Matches(made[i], expected[i].dtype(), Read(expected[i]), {})) << i;
    }
  }
}

template <class Optimizer, class Options>
void ExpectStateBesideTheVariables(Options options) {
  const auto train = [&](Device device, Device by_default) {
    const Defaults on(by_default);
    Variable w(tensor({1.0, -2.0, 3.0}, device));
    Optimizer optimizer({w}, options);
    optimizer.minimize(sum(w * w));
    optimizer.restore(optimizer.state());
    backward(sum(w * w));
    optimizer.step();
    w += 1;
    w.scatter_add(tensor({0, 0}, device), tensor({1.0, 2.0}, device));
    EXPECT_EQ(w.device(), device);
    EXPECT_EQ(w.grad().device(), device);
    return w.value();
  };
  const Array expected = Read(train(Cpu(), Cpu()));
  EXPECT_TRUE(Matches(train(Gpu(), Cpu()), expected));
  EXPECT_TRUE(Matches(train(Cpu(), Gpu()), expected));
}

TEST(PlacementOfOptimizers, FollowsTheVariables) {
  ExpectStateBesideTheVariables<optim::Sgd>(optim::SgdOptions{0.1, 0.9, 0.01, 1});
  ExpectStateBesideTheVariables<optim::AdamW>(
      optim::AdamWOptions{.learning_rate = 0.1, .max_norm = 1});
}

TEST(PlacementOfBodies, ALoopMayHaveStatesOnSeveralDevices) {
  const Tensor w = watch(tensor(2.0, Gpu()));
  const auto body = [&](const Tensors& s) { return LoopResult{{}, {s[0] + 1, s[1] * w}}; };
  const WhileResult result =
      while_loop([](const Tensors& s) { return s[0] < 3; }, body, {tensor(0), w}, 10);
  EXPECT_TRUE(Is(gradient(result.states[1], w), 32));
  EXPECT_EQ(result.states[0].device(), Cpu());
}

TEST(PlacementOfBodies, ASubgraphTakesItsDeviceFromItsCall) {
  const Tensor w = ones({2, 2}, Gpu());
  const Subgraph graph([&](const Tensors& x) { return Tensors{matmul(x[0], w)}; },
                       {{Shape{unknown}, f32}});
  EXPECT_TRUE(graph.infer().complete);
  EXPECT_TRUE(Is(graph({ones({2}, Gpu())})[0], {2, 2}));
  EXPECT_ERROR(graph({ones({2})}), ShapeError, "one device");
}

}  // namespace
}  // namespace lull::test
