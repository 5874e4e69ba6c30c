#include <cmath>

#include "tests/testing/files.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

// Whole multiples of a power of two that differs by group. Each group starts with its extreme.
Array OnAGrid(int64_t rows, int64_t length, int64_t group, double extreme, uint64_t seed) {
  Array x = Uniform({rows, length}, 1 - std::abs(extreme), std::abs(extreme) - 1, seed);
  if (group == 0) group = length;
  for (int64_t i = 0; i < rows * length; ++i) {
    const int64_t column = i % length;
    x.data[i] = std::ldexp(column % group == 0 ? extreme : std::round(x.data[i]),
                           -7 - static_cast<int>((i / length + column / group) % 3));
  }
  return x;
}
// Quantizing loses nothing of these, nor does rounding of the inputs.
Array Weights(int64_t rows, int64_t length, const QuantizeOptions& options = {}) {
  return OnAGrid(rows, length, options.group, -(1 << (options.bits - 1)), 1);
}
Array Inputs(int64_t rows, int64_t length, int64_t group = 32) {
  return OnAGrid(rows, length, group, 127, 2);
}

Array TimesTransposed(const Array& x, const Array& w) {
  return MatMul(x, Transpose(w, {1, 0}), Dot);
}

Tensor Computed(Tensor x) {
  eval(x);
  return x;
}

constexpr Tolerance kSums = {1e-5, 1e-5};
constexpr QuantizeOptions kFormats[] = {{8, 32},  {4, 32}, {8, 0},         {4, 0},
                                        {4, 128}, {8, 5},  {4, 32, false}, {8, 16, false}};

TEST(Quantize, KeepsWhatLiesOnItsGridInEachTypeAndLayout) {
  for (const QuantizeOptions& options : kFormats) {
    const Array w = Weights(19, 70, options);
    for (size_t i = 0; const DType dtype : kFloatTypes) {
      const Tensor q = quantize(ToTensor(w, dtype, kLayouts[i++]), options);
      EXPECT_EQ(q.storage(), Storage::quantized);
      EXPECT_TRUE(Matches(q, dtype, w)) << Describe(options.bits, options.group, dtype);
    }
  }
  EXPECT_EQ(quantization_of(quantize(ones({2, 9}), {4, 0})), (QuantizeOptions{4, 9}));
  EXPECT_EQ(quantization_of(ones({2, 9})), std::nullopt);
}

TEST(Quantize, ErrsNoMoreThanEvenStepsWould) {
  const Array w = Sample({64, 256}, f32, -1, 1);
  for (const int bits : {8, 4}) {
    const Array errors = Zip(Read(quantize(ToTensor(w), {bits})), w, std::minus());
    const double step = 2.0 / ((1 << bits) - 1);
    EXPECT_LT(std::sqrt(Dot(errors.data, errors.data) / Count(w.shape)), step / std::sqrt(12));
  }
}

TEST(Quantize, AGroupThatIsNotFiniteIsNanAndSparesTheRest) {
  const Tensor w = tensor({{1.0, kInf, 0.0, 0.0}, {-2.0, 1.0, kNan, 1.0}});
  EXPECT_TRUE(Is(quantize(w, {4, 2}), {{kNan, kNan, 0.0, 0.0}, {-2.0, 1.0, kNan, kNan}}));
  const Tensor x = tensor({{kInf, 1.0}, {127.0, 1.0}});
  EXPECT_TRUE(Is(isfinite(linear(x, quantize(ones({1, 2})))), {{false}, {true}}));
}

TEST(Quantize, TheLargestFloatsStayFinite) {
  for (const auto& [dtype, largest] : {std::pair{f16, 65504.0}, {f32, 3.4e38}}) {
    for (const int bits : {8, 4}) {
      const Tensor q = quantize(full({1, 2}, largest, dtype), {bits});
      EXPECT_NEAR(q.to_vector<double>()[0] / largest, 1, 0.01) << dtype << bits;
    }
  }
}

TEST(Quantize, EmptyAxes) {
  EXPECT_EQ(linear(ones({3, 8}), quantize(zeros({0, 8}))).to_vector<float>().size(), 0);
  EXPECT_EQ(linear(ones({0, 8}), quantize(ones({3, 8}))).to_vector<float>().size(), 0);
  EXPECT_TRUE(Is(linear(ones({1, 0}), quantize(zeros({2, 0}))), {{0, 0}}));
}

TEST(Quantize, BadArguments) {
  EXPECT_ERROR_HERE(quantize(ones({4})), ShapeError, "two axes");
  EXPECT_ERROR_HERE(quantize(ones({4, 4}, i32)), ShapeError, "float", "i32");
  EXPECT_ERROR_HERE(quantize(ones({4, 4}), {.bits = 3}), ValueError, "bits", "3");
  EXPECT_ERROR_HERE(quantize(ones({4, 4}), {.group = -1}), ValueError, "group");
  EXPECT_ERROR_HERE(linear(ones({1, 5}), quantize(ones({4, 4}))), ShapeError, "5", "4");
}

TEST(QuantizedProducts, EachFormatAndSize) {
  for (const QuantizeOptions& options : kFormats) {
    for (const auto& [m, n, k] : {std::array{1, 100, 160}, {7, 17, 75}, {34, 49, 288}}) {
      const Array x = Inputs(m, k, options.group), w = Weights(n, k, options);
      EXPECT_TRUE(Matches(linear(ToTensor(x), quantize(ToTensor(w), options)), f32,
                          TimesTransposed(x, w), kSums))
          << Describe(options.bits, options.group, m, n, k);
    }
  }
}

TEST(QuantizedProducts, TypesLayoutsAndABias) {
  const Array x = Inputs(5, 40), w = Weights(20, 40), bias = Sample({20}, bf16, -1, 1);
  const Array expected = Zip(TimesTransposed(x, w), bias, std::plus());
  for (size_t i = 0; const DType dtype : kFloatTypes) {
    const Tensor y = linear(ToTensor(x, dtype, kLayouts[i++]), quantize(ToTensor(w, dtype)),
                            ToTensor(bias, dtype));
    EXPECT_TRUE(Matches(y, dtype, expected, Roundings(8, dtype))) << dtype;
  }
}

TEST(QuantizedProducts, TheLargestNumbersDoNotSaturate) {
  for (const int bits : {8, 4}) {
    const double zero = 1 << (bits - 1);
    const Tensor w = quantize(where(arange(32) == 0, -zero, full({1, 32}, zero - 1)), {bits});
    const double total = 127 * (31 * (zero - 1) - zero);
    EXPECT_TRUE(Is(linear(tensor({{127.0}, {-127.0}}) * ones({32}), w), {{total}, {-total}}));
  }
}

TEST(QuantizedProducts, InputsAreRoundedByDefault) {
  EXPECT_TRUE(Is(linear(tensor({{127.0, 0.25}}), quantize(tensor({{0.0, -128.0}}))), {{0}}));
}

TEST(QuantizedProducts, InputsAreRoundedOnlyIfThatIsAllowed) {
  const Tensor x = tensor({{127.0, 0.25}}), w = tensor({{0.0, -128.0}});
  EXPECT_TRUE(Is(linear(x, quantize(w, {.activations = false})), {{-32}}));
  EXPECT_TRUE(Is(matmul(x, transpose(quantize(w))), {{-32}}));
  EXPECT_TRUE(Is(matmul(x, Computed(transpose(quantize(w)))), {{-32}}));
}

TEST(QuantizedProducts, GradientsReachTheInput) {
  for (const int bits : {8, 4}) {
    const Array w = Weights(70, 300, {bits}), seed = Sample({3, 70}, f32, -1, 1);
    const Tensor q = quantize(ToTensor(w), {bits}), x = watch(Stored({3, 300}));
    const Array expected = MatMul(seed, w, Dot);
    EXPECT_TRUE(
        Matches(gradients(linear(x, q), {x}, {.seed = ToTensor(seed)})[0], expected, kSums));
    EXPECT_TRUE(Matches(matmul(ToTensor(seed), q), expected, kSums));
  }
  const Tensor w = quantize(Stored({5, 6}).to(f64), {4, 4});
  check_gradients([&](const Tensors& x) { return Tensors{tanh(linear(x[0], w))}; },
                  {Stored({2, 6}).to(f64)}, 2);
}

TEST(QuantizedProducts, UnderVmapAndInALoop) {
  const Array x = Inputs(6, 40), w = Weights(9, 40), expected = TimesTransposed(x, w);
  const Tensor q = quantize(ToTensor(w));
  const Function layer = [&](const Tensor& row) { return linear(row, q); };
  EXPECT_TRUE(Matches(vmap(layer)(ToTensor(x)), expected, kSums));
  const auto body = [&](const Tensors& items, const Tensors&) {
    return LoopResult{{layer(items[0])}};
  };
  EXPECT_TRUE(Matches(scan(body, {ToTensor(x)}, {}).outputs[0], expected, kSums));
}

TEST(QuantizedProducts, RepeatedStepsTellTheirWeightsApart) {
  const Array x = Inputs(2, 64), a = Weights(16, 64), b = Flip(a, 0), c = Weights(16, 64, {4});
  const Tensors all = {Computed(quantize(ToTensor(a))), Computed(quantize(ToTensor(b))),
                       Computed(quantize(ToTensor(c), {4}))};
  for (const int i : {0, 0, 0, 0, 1, 1, 0, 2, 2, 2, 2, 1}) {
    const Step step;
    EXPECT_TRUE(
        Matches(linear(ToTensor(x), all[i]), TimesTransposed(x, std::array{a, b, c}[i]), kSums));
  }
}

TEST(QuantizedStorage, RowsAreTakenAndOtherOpsDecode) {
  const Array w = Weights(40, 50, {4});
  const Tensor q = quantize(ToTensor(w), {4});
  EXPECT_TRUE(Matches(take(q, tensor({39, 0, -2, 17})), Take(w, {39, 0, -2, 17}, 0), kExact));
  EXPECT_ERROR(eval(take(q, tensor({40}))), ValueError, "40");
  EXPECT_TRUE(Matches(-q, Map(w, std::negate()), kExact));
  EXPECT_TRUE(Matches(to_storage(q, Storage::dense), w, kExact));
  EXPECT_EQ(q.to(f64).storage(), Storage::quantized);
}

TEST(QuantizedStorage, TakesItsBitsAndAProductDecodesNoCopy) {
  constexpr int64_t kWeights = 512 * 1024;
  for (const int bits : {8, 4}) {
    const Tensor x = Stored({2, 1024});
    const int64_t before = memory().bytes;
    const Tensor q = Computed(quantize(Stored({512, 1024}), {bits}));
    EXPECT_EQ(memory().bytes - before, kWeights * bits / 8 + kWeights / 32 * 2);
    reset_peak_memory();
    const int64_t held = memory().peak_bytes;
    eval({linear(x, q), take(q, tensor({3}))});
    EXPECT_LT(memory().peak_bytes - held, kWeights);
  }
}

TEST(QuantizedVariables, AreFrozenAndAdaptersTrainOverThem) {
  const Parameters parameters;
  const nn::Linear base(parameters / "base", 32, 8);
  quantize(parameters, {4});
  EXPECT_EQ(quantization_of(base.weight), (QuantizeOptions{4}));
  ASSERT_EQ(parameters.trainable().size(), 1);  // The bias.
  parameters.freeze();
  const Array weights = Read(base.weight);
  const nn::Linear adapter(parameters / "adapter", 4, 32);
  optim::Adam adam(parameters.trainable(), {.learning_rate = 0.03});
  const Tensor x = Stored({4, 4}), target = Stored({4, 8}, 2);
  const double first = mse_loss(base(adapter(x)), target).item();
  for (int i = 0; i < 80; ++i) {
    const Step step;
    adam.minimize(mse_loss(base(adapter(x)), target));
  }
  EXPECT_LT(mse_loss(base(adapter(x)), target).item(), first / 20);
  EXPECT_TRUE(Matches(base.weight, weights, kExact));
}

TEST(QuantizedVariables, StayQuantizedWhenFloatsAreRestored) {
  const Parameters parameters;
  const nn::Linear layer(parameters, 40, 3, {.bias = false});
  quantize(parameters, {4});
  const Array w = Weights(3, 40, {4});
  parameters.restore({{"weight", ToTensor(w)}});
  EXPECT_EQ(quantization_of(layer.weight), (QuantizeOptions{4}));
  EXPECT_TRUE(Matches(layer.weight, w, kExact));
}

TEST(QuantizedVariables, RestoringFreezesNothing) {
  const Parameters parameters;
  const nn::Linear layer(parameters, 40, 3, {.bias = false});
  const Array w = Weights(3, 40);
  for (const Storage storage : {Storage::dense, Storage::quantized}) {
    parameters.restore({{"weight", quantize(ToTensor(w))}});
    EXPECT_EQ(Tensor(layer.weight).storage(), storage);
    EXPECT_TRUE(Matches(layer.weight, w, kExact));
    EXPECT_EQ(parameters.freeze().size(), storage == Storage::dense ? 1 : 0);
  }
}

using QuantizedFiles = FileTest;

TEST_F(QuantizedFiles, SaveAndLoadInTheirOwnSize) {
  for (const std::string name : {"a.safetensors", "a.npz"}) {
    for (const QuantizeOptions options : {QuantizeOptions{8, 64}, {4, 32, false}}) {
      const Array w = Weights(64, 256, options);
      save(PathOf(name), {{"w", quantize(ToTensor(w, bf16), options)}});
      const NamedTensors loaded = load(PathOf(name));
      ASSERT_EQ(loaded.size(), 1);
      EXPECT_EQ(quantization_of(loaded.at("w")), options);
      EXPECT_TRUE(Matches(loaded.at("w"), bf16, w));
      EXPECT_LT(Get(name).size(), 64 * 256 * options.bits / 8 + 3000);
    }
  }
}

}  // namespace
}  // namespace lull::test
