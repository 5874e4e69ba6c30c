// Elementwise ops against naive loops.
#include <cmath>
#include <cstdint>

#include "tests/testing/op_tables.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

Tolerance ToleranceOf(Accuracy accuracy, DType dtype) {
  // An f64 result that went through long double was rounded twice.
  if (accuracy == Accuracy::rounded) return {0, dtype == f64 ? Epsilon(f64) : 0};
  if (accuracy == Accuracy::four_ulp) return {dtype == f16 ? 0x1p-22 : 0, 4.5 * Epsilon(dtype)};
  return Roundings(6, dtype);
}

Array Expected(const UnaryOp& op, const Array& x, DType dtype) {
  return Map(x, [&](double e) { return RoundTo(static_cast<double>(op.exact(e)), dtype); });
}

Array Expected(const BinaryOp& op, const Array& a, const Array& b, DType dtype) {
  return Zip(a, b, [&](double x, double y) {
    return RoundTo(static_cast<double>(op.exact(x, y)), dtype);
  });
}

const Array kSpecials = {{16},
                         {kNan, kInf, -kInf, 0.0, -0.0, 1, -1, 0.5, -0.5, 2.5, -3, 0x1p-140,
                          -0x1p-149, 0x1p-126, 0x1.fffffep127, -0x1.fffffep127}};
const Array kSpecialsColumn = {{16, 1}, kSpecials.data};

TEST(Elementwise, UnaryOpsInEveryFloatTypeAndLayout) {
  for (const UnaryOp& op : UnaryOps()) {
    for (DType dtype : kFloatTypes) {
      for (const Dims& shape : {Dims{}, Dims{3, 0}, Dims{3, 2, 37}}) {
        const Array x = Sample(shape, dtype, op.low, op.high);
        for (Layout layout : kLayouts) {
          EXPECT_TRUE(Matches(op.op(ToTensor(x, dtype, layout)), dtype, Expected(op, x, dtype),
                              ToleranceOf(op.accuracy, dtype)))
              << Describe(op.name, dtype, layout);
        }
      }
    }
  }
}

TEST(Elementwise, BinaryOpsInEveryFloatTypeLayoutAndBroadcast) {
  const std::pair<Dims, Dims> shapes[] = {{{5, 37}, {5, 37}}, {{5, 37}, {37}},
                                          {{5, 1}, {5, 37}},  {{3, 1, 19}, {1, 4, 1}},
                                          {{}, {19}},         {{0, 3}, {1}}};
  for (const BinaryOp& op : BinaryOps()) {
    for (DType dtype : kFloatTypes) {
      for (const auto& [a_shape, b_shape] : shapes) {
        const Array a = Sample(a_shape, dtype, op.low, op.high, 1);
        const Array b = Sample(b_shape, dtype, op.low, op.high, 2);
        for (int i = 0; i < 4; ++i) {
          const Tensor y =
              op.op(ToTensor(a, dtype, kLayouts[i]), ToTensor(b, dtype, kLayouts[3 * i % 4]));
          EXPECT_TRUE(Matches(y, dtype, Expected(op, a, b, dtype), ToleranceOf(op.accuracy, dtype)))
              << Describe(op.name, dtype, ToString(a_shape), ToString(b_shape), kLayouts[i]);
        }
      }
    }
  }
}

TEST(Elementwise, HostNumberOnEitherSide) {
  for (const BinaryOp& op : BinaryOps()) {
    for (DType dtype : kFloatTypes) {
      SCOPED_TRACE(Describe(op.name, dtype));
      const Array x = Sample({37}, dtype, op.low, op.high), number = {{}, {1.75}};
      const Tensor t = ToTensor(x, dtype);
      const Tolerance tolerance = ToleranceOf(op.accuracy, dtype);
      EXPECT_TRUE(Matches(op.op(t, 1.75), dtype, Expected(op, x, number, dtype), tolerance));
      EXPECT_TRUE(Matches(op.op(1.75, t), dtype, Expected(op, number, x, dtype), tolerance));
    }
  }
}

TEST(Elementwise, VectorTailsAndSplitsAcrossThreads) {
  std::vector<Dims> shapes = {{300'007}, {1009, 301}, {3, 100'003}, {100'003, 3}};
  for (int64_t size = 1; size <= 70; ++size) shapes.insert(shapes.end(), {{size}, {3, size}});
  for (const Dims& shape : shapes) {
    for (DType dtype : {f32, f64, i32, bf16}) {
      // Small integers, which are exact in each type.
      const Array a = Sample(shape, i32, -9, 9, 1), b = Sample({shape.back()}, i32, -9, 9, 2);
      const Tensor x = ToTensor(a, dtype), y = broadcast_to(ToTensor(b, dtype), shape);
      const Tensor less = x < y, result = where(less, x * y, x - y) + 1;
      eval({less, result});
      const auto formula = [](double p, double q) { return (p < q ? p * q : p - q) + 1; };
      SCOPED_TRACE(Describe(ToString(shape), dtype));
      ASSERT_TRUE(Matches(result, dtype, Zip(a, b, formula)));
      ASSERT_TRUE(Matches(less, boolean, Zip(a, b, std::less<>())));
    }
  }
}

TEST(Elementwise, ManyInputsAndLiveValuesInOneExpression) {
  // More than there are registers, for pointers or for vectors.
  Tensors terms;
  Array expected = {{37}, Values(37, 0)};
  for (int i = 0; i < 48; ++i) {
    const Array x = Sample({37}, i32, -9, 9, i);
    terms.push_back(ToTensor(x) * (i + 1));
    expected = Zip(expected, x, [&](double total, double e) { return total + e * (i + 1); });
  }
  Tensor total = terms[0];
  for (int i = 1; i < 48; ++i) total += terms[i];
  Tensor back = total;
  for (int i = 47; i >= 0; --i) back -= terms[i] * 2;
  terms.clear();
  EXPECT_TRUE(Matches(-back, expected, kExact));
}

TEST(Elementwise, ComparisonsInEveryType) {
  const struct {
    Tensor (*op)(Operand, Operand);
    std::function<bool(double, double)> exact;
  } comparisons[] = {{operator==, std::equal_to<>()}, {operator!=, std::not_equal_to<>()},
                     {operator<, std::less<>()},      {operator<=, std::less_equal<>()},
                     {operator>, std::greater<>()},   {operator>=, std::greater_equal<>()}};
  for (const auto& [op, exact] : comparisons) {
    for (DType dtype : kAllTypes) {
      const Array a = RoundTo(IsFloat(dtype) ? kSpecials : Sample({16}, i32, -4, 4), dtype);
      const Array b = {{16, 1}, a.data};
      const Tensor y = op(ToTensor(a, dtype), ToTensor(b, dtype));
      EXPECT_TRUE(Matches(y, boolean, Zip(a, b, exact))) << dtype;
    }
  }
}

TEST(Elementwise, IntegerOpsWrap) {
  using I = int64_t;
  const struct {
    const char* name;
    Tensor (*op)(Operand, Operand);
    I (*exact)(I, I);
  } ops[] = {
      {"+", operator+, [](I a, I b) { return a + b; }},
      {"-", operator-, [](I a, I b) { return a - b; }},
      {"*", operator*, [](I a, I b) { return a * b; }},
      {"%", operator%, [](I a, I b) { return (a % b + b) % b; }},
      {"floor_divide", floor_divide, [](I a, I b) { return (a - (a % b + b) % b) / b; }},
      {"&", operator&, [](I a, I b) { return a & b; }},
      {"|", operator|, [](I a, I b) { return a | b; }},
      {"^", operator^, [](I a, I b) { return a ^ b; }},
      {"maximum", maximum, [](I a, I b) { return a > b ? a : b; }},
      {"minimum", minimum, [](I a, I b) { return a < b ? a : b; }},
      {"negate", [](Operand a, Operand) { return -a.tensor(); }, [](I a, I) { return -a; }},
      {"~", [](Operand a, Operand) { return ~a.tensor(); }, [](I a, I) { return ~a; }},
      {"abs", [](Operand a, Operand) { return abs(a.tensor()); },
       [](I a, I) { return std::abs(a); }},
      {"sign", [](Operand a, Operand) { return sign(a.tensor()); },
       [](I a, I) -> I { return (a > 0) - (a < 0); }},
      {"square", [](Operand a, Operand) { return square(a.tensor()); },
       [](I a, I) { return a * a; }},
      {"relu", [](Operand a, Operand) { return relu(a.tensor()); },
       [](I a, I) { return a > 0 ? a : 0; }},
      {"rounding", [](Operand a, Operand) { return round(ceil(floor(a.tensor()))); },
       [](I a, I) { return a; }},
  };
  for (const auto& entry : ops) {
    for (DType dtype : kIntegerTypes) {
      const Array a = Sample({5, 37}, dtype, -6e7, 6e7, 1);
      const Array b = Map(Sample({5, 37}, dtype, -3e3, 3e3, 2), [](double e) { return e + !e; });
      const Array expected = Zip(a, b, [&](double x, double y) {
        return RoundTo(static_cast<double>(entry.exact(static_cast<I>(x), static_cast<I>(y))),
                       dtype);
      });
      for (Layout layout : kLayouts) {
        const Tensor y = entry.op(ToTensor(a, dtype, layout), ToTensor(b, dtype));
        EXPECT_TRUE(Matches(y, dtype, expected)) << Describe(entry.name, dtype, layout);
      }
    }
  }
  EXPECT_TRUE(Matches(pow(tensor({2, -3, 0, 7}), tensor({31, 3, 0, 1})), i32,
                      {{4}, {INT32_MIN, -27, 1, 7}}));
  EXPECT_EQ(pow(tensor(3, i64), 39).item<int64_t>(), 4052555153018976267);
  EXPECT_EQ((tensor(INT64_MAX, i64) + 1).item<int64_t>(), INT64_MIN);
}

TEST(Elementwise, Booleans) {
  const Tensor a = tensor({false, false, true, true}), b = tensor({false, true, false, true});
  for (const Tensor& y : {a + b, a | b, maximum(a, b)}) {
    EXPECT_TRUE(Matches(y, boolean, {{4}, {0, 1, 1, 1}}));
  }
  for (const Tensor& y : {a * b, a & b, minimum(a, b)}) {
    EXPECT_TRUE(Matches(y, boolean, {{4}, {0, 0, 0, 1}}));
  }
  EXPECT_TRUE(Matches(a ^ b, boolean, {{4}, {0, 1, 1, 0}}));
  EXPECT_TRUE(Matches(~a, boolean, {{4}, {1, 1, 0, 0}}));
  EXPECT_TRUE(Is((a + b) * 3, {0, 3, 3, 3}));
}

TEST(Elementwise, FloatDivisionFollowsTheDivisorsSign) {
  const Tensor a = tensor({-7.5, 7.5, -7.5, 1.0, 1.0, 1e10});
  const Tensor b = tensor({2.0, -2.0, -2.0, 0.0, 0.1, 3.0});
  // 0.1f is a little over a tenth.
  EXPECT_TRUE(Is(a % b, {0.5, -0.5, -1.5, kNan, 0.1, 1}));
  EXPECT_TRUE(Is(floor_divide(a, b), {-4, -4, 3, kInf, 9, 3333333333.0}));
}

TEST(Elementwise, WhereAndClip) {
  for (DType dtype : kAllTypes) {
    const Array condition = RoundTo(Sample({5, 1, 19}, i32, -2, 2), dtype);
    const Array a = Sample({3, 19}, dtype, -9, 9, 2), b = Sample({3, 1}, dtype, -9, 9, 3);
    const Array expected = Generate(
        {5, 3, 19}, [&](const Dims& i) { return condition.at(i) != 0 ? a.at(i) : b.at(i); });
    const Tensor y = where(ToTensor(condition, dtype), ToTensor(a, dtype), ToTensor(b, dtype));
    EXPECT_TRUE(Matches(y, dtype, expected)) << dtype;
  }
  EXPECT_TRUE(Is(where(tensor({kNan, -0.0, 1e-40}), 1, 2), {1, 2, 1}));
  EXPECT_TRUE(Is(clip(tensor({-5.0, 0.5, 5.0, kNan}), -1, 2), {-1, 0.5, 2, kNan}));
  EXPECT_TRUE(Matches(clip(tensor({0, 5, 9}), tensor({1, 2, 3}), 7), i32, {{3}, {1, 5, 7}}));
}

TEST(Specials, ArithmeticIsIeee) {
  for (DType dtype : kFloatTypes) {
    const Array a = RoundTo(kSpecials, dtype), b = RoundTo(kSpecialsColumn, dtype);
    const Tensor x = ToTensor(a, dtype), y = ToTensor(b, dtype);
    for (const BinaryOp& op : BinaryOps()) {
      if (op.accuracy != Accuracy::rounded) continue;
      EXPECT_TRUE(Matches(op.op(x, y), Expected(op, a, b, dtype), ToleranceOf(op.accuracy, dtype)))
          << Describe(op.name, dtype);
    }
    for (const UnaryOp& op : UnaryOps()) {
      if (op.accuracy != Accuracy::rounded) continue;
      EXPECT_TRUE(Matches(op.op(x), Expected(op, a, dtype), kExact)) << Describe(op.name, dtype);
    }
    EXPECT_TRUE(Matches(isnan(x), boolean, Map(a, [](double e) { return std::isnan(e); })));
    EXPECT_TRUE(Matches(isinf(x), boolean, Map(a, [](double e) { return std::isinf(e); })));
    EXPECT_TRUE(Matches(isfinite(x), boolean, Map(a, [](double e) { return std::isfinite(e); })));
  }
  EXPECT_TRUE(Is(isfinite(tensor({INT32_MAX})) & ~isnan(tensor({0})), {true}));
}

TEST(Specials, NoRewriteChangesNanInfinityOrTheSignOfZero) {
  const Tensor x = ToTensor(kSpecials);
  const auto expected = [](auto formula) {
    return Map(kSpecials, [&](double e) { return formula(static_cast<float>(e)); });
  };
#define EXPECT_AS_IN_CPP(formula) \
  EXPECT_TRUE(Identical(formula, expected([](float x) { return formula; })))
  EXPECT_AS_IN_CPP(x + 0);
  EXPECT_AS_IN_CPP(x - 0);
  EXPECT_AS_IN_CPP(0 - x);
  EXPECT_AS_IN_CPP(-x);
  EXPECT_AS_IN_CPP(x * 0);
  EXPECT_AS_IN_CPP(0 / x);
  EXPECT_AS_IN_CPP(x - x);
  EXPECT_AS_IN_CPP(x / x);
  EXPECT_AS_IN_CPP(-(x - 1));
  EXPECT_AS_IN_CPP(x * 2 / 2);
  EXPECT_AS_IN_CPP(x / 4 * 4);
  EXPECT_AS_IN_CPP(x + 1 - 1);
#undef EXPECT_AS_IN_CPP
  EXPECT_TRUE(Identical(x + zeros({16}), expected([](float e) { return e + 0.0F; })));
  EXPECT_TRUE(Identical(abs(x), expected([](float e) { return std::abs(e); })));
  EXPECT_TRUE(Identical(ceil(x), expected([](float e) { return std::ceil(e); })));
  EXPECT_TRUE(Identical(floor(x), expected([](float e) { return std::floor(e); })));
  EXPECT_TRUE(Identical(trunc(x), expected([](float e) { return std::trunc(e); })));
  EXPECT_TRUE(Identical(round(x), expected([](float e) { return std::nearbyint(e); })));
}

TEST(Specials, ActivationsSaturateAndKeepNan) {
  const Tensor x = tensor({-1e30, -200.0, 200.0, 1e30, kNan});
  for (Tensor (*activation)(Input) : {relu, silu, softplus, gelu, gelu_tanh}) {
    EXPECT_TRUE(Is(activation(x), {0, 0, 200, 1e30, kNan}));
  }
  EXPECT_TRUE(Is(leaky_relu(x), {-1e28, -2, 200, 1e30, kNan}));
  EXPECT_TRUE(Is(elu(x, 2), {-2, -2, 200, 1e30, kNan}));
  EXPECT_TRUE(Is(softplus(tensor(-30.0)), std::exp(-30.0), {0, 1e-5}));
}

TEST(Rounding, EachOpRoundsToItsOwnType) {
  for (DType dtype : {f16, bf16, f32}) {
    const Array a = Sample({1000}, dtype, -3, 3, 1), b = Sample({1000}, dtype, 1, 3, 2);
    const Tensor x = ToTensor(a, dtype), y = ToTensor(b, dtype);
    const auto r = [&](double e) { return RoundTo(e, dtype); };
    const Array expected =
        Zip(a, b, [&](double p, double q) { return r(r(r(r(p * q) + p) / q) - r(p * p)); });
    EXPECT_TRUE(Identical((x * y + x) / y - x * x, expected)) << dtype;
  }
  // A fused multiply-add would keep the 2^-60.
  const Tensor x = tensor(1 + 0x1p-30, f64);
  EXPECT_EQ((x * x - (1 + 0x1p-29)).item(), 0);
}

TEST(Rounding, FusionAndGeneratedCodeChangeNoBit) {
  const auto expect_same_bits = [](const std::function<Tensor()>& build) {
    const Array fused = Read(build());
    for (const Config& settings :
         {Config{.fuse = false}, Config{.jit = false}, Config{.fuse = false, .jit = false}}) {
      ScopedConfig scoped(settings);
      EXPECT_TRUE(Identical(build(), fused))
          << Describe("fuse", settings.fuse, "jit", settings.jit);
    }
  };
  for (DType dtype : kFloatTypes) {
    const Array values =
        Concat(Concat(kSpecials, Uniform({500}, -4, 4, 1), 0), Uniform({101}, -1e5, 1e5, 2), 0);
    const Tensor x = ToTensor(RoundTo(values, dtype), dtype);
    for (const UnaryOp& op : UnaryOps()) {
      SCOPED_TRACE(Describe(op.name, dtype));
      expect_same_bits([&] { return op.op(x * 0.7) * 1.3 - x * 0.1; });
    }
    for (const BinaryOp& op : BinaryOps()) {
      SCOPED_TRACE(Describe(op.name, dtype));
      expect_same_bits([&] { return op.op(x * 0.7, roll(x, 3, 0) + 0.1) * 1.3; });
    }
  }
}

TEST(LargeLoops, StreamedStoresReachEveryElement) {
  const Tensor x = arange((1 << 22) + 21, f32);
  eval(x);
  const Tensor half = x / 2, next = half + 1;
  eval({half, next});
  const std::vector<float> halves = half.to_vector(), nexts = next.to_vector();
  for (size_t i = 0; i < halves.size(); ++i) {
    ASSERT_EQ(halves[i], static_cast<double>(i) / 2);
    ASSERT_EQ(nexts[i], static_cast<double>(i) / 2 + 1);
  }
}

}  // namespace
}  // namespace lull::test
