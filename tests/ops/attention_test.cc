#include <cmath>
#include <numbers>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

// Arrays are [batch, heads, time, width]. The bias broadcasts to the scores.
Array Naive(const Array& q, const Array& k, const Array& v, const Array& bias, bool causal) {
  const int64_t queries = q.shape[2], keys = k.shape[2], width = q.shape[3];
  Array out{{q.shape[0], q.shape[1], queries, v.shape[3]}, {}};
  Dims at(3);
  for (int64_t row = 0; row < Count(q.shape) / width; ++row) {
    const int64_t shared = at[1] / (q.shape[1] / k.shape[1]);
    const double* key = &k.data[Offset({at[0], shared, 0, 0}, k.shape)];
    const double* value = &v.data[Offset({at[0], shared, 0, 0}, v.shape)];
    Values weights(keys);
    for (int64_t j = 0; j < keys && !(causal && j > at[2] + keys - queries); ++j) {
      double dot = 0;
      for (int64_t c = 0; c < width; ++c) dot += q.data[row * width + c] * key[j * width + c];
      weights[j] = std::exp(dot / std::sqrt(width) + bias.at({at[0], at[1], at[2], j}));
    }
    const double total = Sum(weights);
    for (int64_t c = 0; c < v.shape[3]; ++c) {
      double sum = 0;
      for (int64_t j = 0; j < keys; ++j) sum += weights[j] * value[j * v.shape[3] + c];
      out.data.push_back(total == 0 ? 0 : sum / total);
    }
    Advance(at, {q.shape[0], q.shape[1], queries});
  }
  return out;
}

// The same from plain ops in f64, whose gradients are tested on their own.
Tensor Spelled(const Tensors& x, const Tensor& bias, bool causal) {
  const int64_t sharing = x[0].shape()[1] / x[1].shape()[1];
  const Tensor scores =
      matmul(x[0], swapaxes(repeat(x[1], sharing, 1), -1, -2)) / std::sqrt(x[0].shape()[-1]);
  Tensor weights = exp(scores + bias);
  if (causal) weights = tril(weights, x[1].shape()[2] - x[0].shape()[2]);
  return matmul(weights / (sum(weights, -1, true) + 1e-100), repeat(x[2], sharing, 1));
}

enum class Mask : uint8_t { none, flags, numbers };
struct Problem {
  int64_t batch, heads, key_heads, queries, keys, width, value_width;
};

void ExpectAttends(const Problem& p, bool causal, Mask mask, DType dtype, Layout layout) {
  SCOPED_TRACE(Describe(p.heads, p.queries, p.keys, causal, static_cast<int>(mask), dtype, layout));
  const std::vector<Array> arrays = {
      Sample({p.batch, p.heads, p.queries, p.width}, dtype, -2, 2, 1),
      Sample({p.batch, p.key_heads, p.keys, p.width}, dtype, -2, 2, 2),
      Sample({p.batch, p.key_heads, p.keys, p.value_width}, dtype, -2, 2, 3)};
  AttentionOptions options{.causal = causal};
  Array bias{{}, {0}};
  if (mask == Mask::flags) {
    bias = Map(Sample({p.batch, 1, p.queries, p.keys}, f32, -1, 2, 4),
               [](double x) { return x > 0 ? 0 : -kInf; });
    options.mask =
        ToTensor(Map(bias, [](double x) { return x == 0 ? 1.0 : 0.0; }), boolean, layout);
  } else if (mask == Mask::numbers) {
    bias = Sample({p.heads, 1, p.keys}, dtype, -2, 2, 4);
    options.mask = ToTensor(bias, dtype, layout);
  }
  const Step step;
  Tensors x, exact;
  for (const Array& array : arrays) {
    x.push_back(watch(ToTensor(array, dtype, layout)));
    exact.push_back(watch(ToTensor(array, f64)));
  }
  const Tensor y = attention(x[0], x[1], x[2], options);
  const Array expected = Naive(arrays[0], arrays[1], arrays[2], bias, causal);
  const Tolerance tolerance = Roundings(dtype == f32 || dtype == f64 ? 64 : 2, dtype);
  EXPECT_TRUE(Matches(y, dtype, expected, tolerance));

  const Array seed = Sample(expected.shape, dtype, -1, 1, 5);
  const Tensors got = gradients(y, x, {.seed = ToTensor(seed, dtype, layout)});
  const Tensors slopes =
      gradients(Spelled(exact, ToTensor(bias, f64), causal), exact, {.seed = ToTensor(seed, f64)});
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(Matches(got[i], dtype, Read(slopes[i]), tolerance)) << i;
}

TEST(Attention, ShapesAndMasks) {
  const Problem problems[] = {
      {2, 3, 3, 5, 5, 4, 4},       {1, 6, 2, 70, 70, 16, 9},  {2, 2, 1, 1, 37, 64, 64},
      {1, 2, 2, 130, 60, 8, 1},    {1, 1, 1, 66, 150, 1, 70}, {3, 2, 2, 4, 1, 3, 2},
      {2, 4, 4, 128, 128, 32, 32},
  };
  for (const Problem& problem : problems) {
    for (const Mask mask : {Mask::none, Mask::flags, Mask::numbers}) {
      for (const bool causal : {false, true}) {
        ExpectAttends(problem, causal, mask, f32, Layout::contiguous);
      }
    }
  }
}

// Each of its five products may run as it is or transposed, by these sizes.
TEST(Attention, NarrowHeadsAndFewKeys) {
  for (const int64_t width : {2, 4, 12, 32, 48}) {
    for (const int64_t keys : {7, 16, 24, 160})
      ExpectAttends({1, 3, 3, 150, keys, width, width}, /*causal=*/false, Mask::none, f32,
                    Layout::contiguous);
  }
}

TEST(Attention, TypesAndLayouts) {
  for (const DType dtype : kFloatTypes) {
    for (const Layout layout : kLayouts) {
      for (const Mask mask : {Mask::flags, Mask::numbers}) {
        ExpectAttends({2, 4, 2, 19, 21, 6, 5}, /*causal=*/true, mask, dtype, layout);
      }
    }
  }
}

TEST(Attention, LengthsStartsAndAWindowHideKeys) {
  for (const auto& [queries, keys] : {std::array<int64_t, 2>{70, 70}, {1, 600}, {5, 140}}) {
    const Array q = Sample({2, 4, queries, 8}, f32, -2, 2, 1);
    const Array k = Sample({2, 2, keys, 8}, f32, -2, 2, 2), v = Flip(k, 3);
    const Dims lengths = {keys, keys - 9}, starts = {3, 0};
    for (int i = 1; i < 8; ++i) {
      const bool causal = (i & 1) != 0, is_padded = (i & 2) != 0;
      AttentionOptions options{.causal = causal, .window = (i & 4) != 0 ? 20 : 0};
      if (is_padded) options.lengths = from_data(lengths, {2});
      if (is_padded) options.starts = from_data(starts, {2});
      const Array bias = Generate({2, 1, queries, keys}, [&](const Dims& at) {
        const int64_t distance = std::abs(at[2] + keys - queries - at[3]);
        const bool is_padding = is_padded && (at[3] < starts[at[0]] || at[3] >= lengths[at[0]]);
        return is_padding || (options.window > 0 && distance >= options.window) ? -kInf : 0;
      });
      SCOPED_TRACE(Describe(queries, keys, i));
      const Tensors x = {watch(ToTensor(q)), watch(ToTensor(k)), watch(ToTensor(v))};
      const Tensor y = attention(x[0], x[1], x[2], options);
      EXPECT_TRUE(Matches(y, Naive(q, k, v, bias, causal), Roundings(64, f32)));
      const Tensors got = gradients(sum(y * y), x);
      const Tensor spelled =
          Spelled({x[0].to(f64), x[1].to(f64), x[2].to(f64)}, ToTensor(bias, f64), causal);
      const Tensors slopes = gradients(sum(spelled * spelled), x);
      for (int j = 0; j < 3; ++j) EXPECT_TRUE(Matches(got[j], Read(slopes[j]), {1e-4, 1e-4})) << j;
    }
  }
}

TEST(Attention, ASoftCapBoundsTheScoresAndPaddingMayHoldAnything) {
  const Tensor q = tensor({{{1.0}}}), k = tensor({{{100.0}, {-1.0}, {kNan}}});
  const Tensor v = tensor({{{1.0}, {0.0}, {kInf}}}), lengths = tensor({2});
  const double share = 1 / (1 + std::exp(2 * std::tanh(-0.5) - 2));
  EXPECT_TRUE(Is(attention(q, k, v, {.lengths = lengths, .soft_cap = 2}), {{{share}}}));
  EXPECT_TRUE(Is(attention(q, k, v, {.lengths = lengths}), {{{1}}}));
  const AttentionOptions options{.causal = true, .window = 2, .soft_cap = 0.5};
  check_gradients([&](const Tensors& x) { return Tensors{attention(x[0], x[1], x[1], options)}; },
                  {Stored({2, 3, 2}).to(f64), Stored({1, 3, 2}, 2).to(f64)});
  EXPECT_ERROR(eval(attention(q, k, v, {.lengths = tensor({4})})), ValueError, "lengths", "4");
  EXPECT_ERROR_HERE(attention(q, k, v, {.starts = tensor({1.0})}), ShapeError, "starts");
  EXPECT_ERROR_HERE(attention(q, k, v, {.window = -1}), ValueError, "window");
}

TEST(Attention, HeadsThatAreViewsOfOneProjectionAreNotCopied) {
  const Tensor packed = Stored({2, 9, 3 * 4, 8});
  const auto [q, k, v] = split<3>(swapaxes(packed, 1, 2), 1);
  const Tensor y = reshape(swapaxes(attention(q, k, v, {.causal = true}), 1, 2), {2, 9, 32});
  const Tensor mixed = linear(y, Stored({5, 32}));
  EXPECT_EQ(StatsOf([&] { eval(mixed); }).kernels_run, 2);
  const Array expected = Naive(Read(q), Read(k), Read(v), {{}, {0}}, true);
  EXPECT_TRUE(Matches(y, {{2, 9, 32}, Transpose(expected, {0, 2, 1, 3}).data}));
}

TEST(Attention, AFullyMaskedRowGivesZerosAndFiniteGradients) {
  const Tensor q = watch(zeros({2, 1})), v = watch(tensor({{1.0}, {3.0}}));
  for (const Tensor& mask :
       {tensor({{true, true}, {false, false}}), tensor({{0.0, 0.0}, {-kInf, -kInf}})}) {
    const Tensor y = attention(q, q, v, {.mask = mask});
    EXPECT_TRUE(Is(y, {{2}, {0}}));
    EXPECT_TRUE(Is(gradient(y, q), {{0}, {0}}));
    EXPECT_TRUE(Is(gradient(y, v), {{0.5}, {0.5}}));
  }
}

TEST(Attention, LargeScoresScalesAndEmptyAxes) {
  const Tensor k = tensor({{1.0}, {2.0}}), v = tensor({{10.0}, {20.0}});
  EXPECT_TRUE(Is(attention(tensor({{1e4}, {-1e4}, {kNan}}), k, v), {{20}, {10}, {kNan}}));
  EXPECT_TRUE(Is(attention(ones({1, 1}), k, v, {.scale = std::log(3)}), {{17.5}}));
  EXPECT_TRUE(Is(attention(ones({1, 1}), zeros({0, 1}), zeros({0, 2})), {{0, 0}}));
  EXPECT_EQ(Read(attention(zeros({0, 3, 4, 1}), k, v)).shape, Dims({0, 3, 4, 1}));
}

// With the identity for v, the result is the weights.
TEST(Attention, DropoutIsAFixedDrawThatTheGradientsShare) {
  for (const DType dtype : {f32, f64}) {
    const Tensor q = watch(Stored({3, 70, 4}).to(dtype)), v = watch(eye(70, dtype));
    const Tensor whole = attention(q, q, v, {.causal = true});
    const Tensor dropped = attention(q, q, v, {.causal = true, .dropout = 0.25});
    const Tensor expected = where(dropped == 0, 0, whole / 0.75);
    EXPECT_TRUE(Matches(dropped, Read(expected)));
    EXPECT_NEAR((sum(dropped > 0) / sum(whole > 0)).item<double>(), 0.75, 0.02);
    const Tensor seed = Stored({3, 70, 70}, 2).to(dtype);
    EXPECT_TRUE(Matches(gradient(dropped, q, {.seed = seed}),
                        Read(gradient(expected, q, {.seed = seed})), {1e-5, 1e-4}));
    EXPECT_TRUE(Matches(gradient(dropped, v, {.seed = seed}),
                        Read(sum(matmul(swapaxes(dropped, 1, 2), seed), 0)), {1e-5, 1e-4}));
    EXPECT_TRUE(
        any_of(dropped != attention(q, q, v, {.causal = true, .dropout = 0.25})).item<bool>());
    EXPECT_TRUE(Is(sum(abs(attention(q, q, v, {.dropout = 1}))), 0));
  }
}

TEST(Attention, TheScaleMayBeZeroOrNegative) {
  const Tensor q = tensor({{1.0}}), k = tensor({{0.0}, {std::log(3.0)}}),
               v = tensor({{4.0}, {8.0}});
  EXPECT_TRUE(Is(attention(q, k, v, {.scale = -1}), {{5}}));
  EXPECT_TRUE(Is(attention(q, k, v, {.scale = 0}), {{6}}));
}

TEST(Attention, AFullyMaskedRowIsZeroWhateverTheValues) {
  const Tensor x = zeros({2, 1}), mask = tensor({{true, true}, {false, false}});
  EXPECT_TRUE(Is(attention(x, x, tensor({{1.0}, {kInf}}), {.mask = mask}), {{kInf}, {0}}));
}

TEST(Attention, GradientsOfUnequalLengthsTakeNoMoreRoomThanTheirOwn) {
  const Tensor q = watch(Stored({32, 1, 16})), k = Stored({1, 2048, 16}, 2);
  const int64_t before = memory().bytes;
  reset_peak_memory();
  gradient(attention(q, k, k), q);
  // Padded to the keys' length, q's gradient alone would take 32 times the keys' room.
  EXPECT_LT(memory().peak_bytes - before, 8 * k.size() * 4);
}

TEST(KeyValueCache, TruncatingLeavesEarlierResultsAlone) {
  KeyValueCache cache;
  const auto add = [&](double x) { return cache.append(full({1, 1}, x), full({1, 1}, -x)); };
  add(1);
  const KeysAndValues first = add(2);
  cache.truncate(1);
  EXPECT_TRUE(Is(add(3).values, {{-1}, {-3}}));
  EXPECT_TRUE(Is(first.keys, {{1}, {2}}));
  EXPECT_ERROR_HERE(cache.truncate(3), ValueError, "2", "3");
  cache.truncate(0);
  EXPECT_TRUE(Is(add(4).keys, {{4}}));
}

TEST(MultiHeadAttention, AMaskWithThreeAxesIsForEachExampleAndHead) {
  const Parameters parameters;
  const nn::MultiHeadAttention layer(parameters, 4, 2);
  const Tensor x = Stored({2, 3, 4}), mask = Stored({2, 2, 3, 3}, 2);
  EXPECT_TRUE(Matches(layer(x, x, x, {.mask = reshape(mask, {4, 3, 3})}),
                      Read(layer(x, x, x, {.mask = mask}))));
  EXPECT_ERROR_HERE(layer(x, x, x, {.mask = mask[0]}), ShapeError, "batch * heads");
}

TEST(Attention, NeverHoldsEvenOneHeadsScores) {
  const ScopedConfig two({.threads = 2});
  constexpr int64_t kTime = 1024;
  const Tensor x = watch(Stored({4, kTime, 8}));
  reset_peak_memory();
  const int64_t before = memory().bytes;
  gradient(attention(x, x, x, {.causal = true, .dropout = 0.1}), x);
  EXPECT_LT(memory().peak_bytes - before, kTime * kTime * 4);
}

TEST(Attention, BadArguments) {
  const Tensor x = zeros({2, 4, 5, 3}), wide = zeros({2, 4, 5, 6});
  EXPECT_ERROR_HERE(attention(x, wide, x), ShapeError, "width", "(2, 4, 5, 6)");
  EXPECT_ERROR_HERE(attention(x, x, zeros({2, 4, 7, 3})), ShapeError, "length");
  EXPECT_ERROR_HERE(attention(x, zeros({3, 5, 3}), zeros({3, 5, 3})), ShapeError, "heads");
  EXPECT_ERROR_HERE(attention(x, zeros({3, 4, 5, 3}), x), ShapeError, "broadcast");
  EXPECT_ERROR_HERE(attention(zeros({3}), x, x), ShapeError, "(3,)");
  EXPECT_ERROR_HERE(attention(x, x, x, {.mask = zeros({2, 5})}), ShapeError, "(2, 4, 5, 5)");
  EXPECT_ERROR_HERE(attention(x, x, x, {.mask = zeros({5}, i32)}), ShapeError, "boolean");
  EXPECT_ERROR_HERE(attention(x, x, x, {.dropout = 2}), ValueError, "dropout");
  EXPECT_ERROR_HERE(nn::MultiHeadAttention(Parameters(), 10, 4), ValueError, "10", "4");
  EXPECT_ERROR_HERE(nn::MultiHeadAttention(Parameters(), 6, 2)(x, wide, wide), ShapeError, "6");
}

TEST(KeyValueCache, DecodingMatchesTheWholeSequence) {
  const Tensor q = Stored({2, 4, 140, 8}, 1), k = watch(Stored({2, 2, 140, 8}, 2));
  const Tensor v = Stored({2, 2, 140, 3}, 3);
  KeyValueCache cache;
  Tensors rows;
  for (const int64_t count : {5, 1, 1, 0, 57, 1, 70, 5}) {
    const auto next = [&, first = cache.size()](const Tensor& x) {
      return x[{ellipsis, Slice{first, first + count}, Slice{}}];
    };
    const auto [keys, values] = cache.append(next(k), next(v));
    eval(rows.emplace_back(attention(next(q), keys, values, {.causal = true})));
  }
  const Tensor decoded = concat(rows, 2);
  EXPECT_TRUE(Matches(decoded, Naive(Read(q), Read(k), Read(v), {{}, {0}}, true)));
  EXPECT_TRUE(Matches(gradient(decoded, k), Read(gradient(attention(q, k, v, {.causal = true}), k)),
                      {1e-5, 1e-4}));
}

TEST(KeyValueCache, ItsLengthIsAnArgument) {
  for (const DType dtype : {f32, bf16}) {
    const Array q = Sample({2, 4, 125, 40}, dtype, -1, 1),
                k = Sample({2, 2, 125, 40}, dtype, -1, 1, 2),
                v = Sample({2, 2, 125, 3}, dtype, -1, 1, 3);
    const Tensors all = {ToTensor(q, dtype), ToTensor(k, dtype), ToTensor(v, dtype)};
    for (const int64_t count : {1, 3}) {
      // What has been truncated away is still in the room.
      KeyValueCache cache;
      {
        const auto spoiled = [](const Tensor& x) {
          return concat({x[{ellipsis, Slice{0, 2}, Slice{}}], x * kNan}, 2);
        };
        const auto [keys, values] = cache.append(spoiled(all[1]), spoiled(all[2]));
        eval({keys, values});
      }
      cache.truncate(2);
      Tensors rows;
      const Stats used = StatsOf([&] {
        while (cache.size() < 125) {
          const Step step;
          const auto next = [&, first = cache.size()](const Tensor& x) {
            return x[{ellipsis, Slice{first, first + count}, Slice{}}];
          };
          const auto attend = [&] {
            const auto [keys, values] = cache.append(next(all[1]), next(all[2]));
            return attention(next(all[0]), keys, values, {.causal = true});
          };
          eval(rows.emplace_back(attend()));
        }
      });
      EXPECT_LE(used.plans_built, 2);
      const Tensor expected =
          ToTensor(Naive(q, k, v, {{}, {0}}, true), f64)[{ellipsis, Slice{2, {}}, Slice{}}];
      EXPECT_TRUE(Matches(concat(rows, 2), Read(expected), {dtype == f32 ? 1e-5 : 1e-2, 1e-4}));
    }
  }
}

TEST(KeyValueCache, AppendsInPlace) {
  KeyValueCache cache;
  const Tensor prompt = Stored({4, 600, 64}), token = Stored({4, 1, 64}, 2);
  const auto decode = [&](const Tensor& x) {
    const Step step;
    const auto [keys, values] = cache.append(x, x);
    eval(attention(token, keys, values));
  };
  decode(prompt);
  reset_peak_memory();
  const int64_t before = memory().bytes;
  decode(token);
  decode(token);
  EXPECT_LT(memory().peak_bytes - before, 4 * 600 * 64);
}

TEST(KeyValueCache, CopiesAndEarlierResultsKeepTheirValues) {
  KeyValueCache cache;
  const auto add = [](KeyValueCache& to, double x) {
    const Tensor keys = to.append(full({1, 1}, x), full({1, 1}, -x)).keys;
    eval(keys);
    return keys;
  };
  const Tensor first = add(cache, 1);
  KeyValueCache beam = cache;
  const Tensor left = add(cache, 2), right = add(beam, 3);
  EXPECT_ERROR_HERE(cache.append(zeros({1, 1}), zeros({1, 2})), ShapeError, "values", "(1, 2)");
  EXPECT_ERROR_HERE(cache.append(zeros({1, 1}), zeros({2, 1})), ShapeError, "time");
  EXPECT_TRUE(Is(add(cache, 4), {{1}, {2}, {4}}));
  EXPECT_TRUE(Is(first, {{1}}));
  EXPECT_TRUE(Is(left, {{1}, {2}}));
  EXPECT_TRUE(Is(right, {{1}, {3}}));
}

TEST(KeyValueCache, IsReadAndReordered) {
  KeyValueCache cache;
  EXPECT_FALSE(cache.read().keys.defined());
  const Tensor x = tensor({{{1.0}}, {{2.0}}});
  cache.append(x, -x);
  EXPECT_ERROR(cache.reorder(tensor({2})), ValueError, "2");
  cache.reorder(tensor({1, 1, 0}));
  cache.append(tensor({{{3.0}}, {{4.0}}, {{5.0}}}), zeros({3, 1, 1}));
  EXPECT_TRUE(Is(cache.read().keys, {{{2}, {3}}, {{2}, {4}}, {{1}, {5}}}));
  EXPECT_TRUE(Is(cache.read().values, {{{-2}, {0}}, {{-2}, {0}}, {{-1}, {0}}}));
}

TEST(RotaryEmbedding, TakesPositionsAndFrequencies) {
  const Tensor x = broadcast_to(tensor({1.0, 0.0}), {2, 1, 2});
  const auto turned = [&](const Literal& positions, double frequency) {
    return rotary_embedding(
        x, {.offset = 1, .positions = tensor(positions), .frequencies = tensor({frequency})});
  };
  // All are pending at once, and must not share their angles.
  const Tensor a = turned({{1}, {5}}, 0.5), b = turned({{0}, {2}}, 0.5), c = turned({{0}, {2}}, 1);
  const auto at = [](double first, double second) {
    return Array{{2, 1, 2}, {std::cos(first), std::sin(first), std::cos(second), std::sin(second)}};
  };
  EXPECT_TRUE(Matches(a, at(1, 3)));
  EXPECT_TRUE(Matches(b, at(0.5, 1.5)));
  EXPECT_TRUE(Matches(c, at(1, 3)));
  EXPECT_ERROR_HERE(rotary_embedding(x, {.positions = arange(3)}), ShapeError, "positions");
  EXPECT_ERROR_HERE(rotary_embedding(x, {.frequencies = ones({2})}), ShapeError, "frequencies");
}

TEST(RotaryEmbedding, TurnsEachPairByItsAngle) {
  const Array x = Sample({2, 3, 6}, f32, -1, 1);
  for (const bool interleaved : {false, true}) {
    const Array expected = Generate(x.shape, [&](const Dims& at) {
      const int64_t pair = interleaved ? at[2] / 2 : at[2] % 3;
      const int64_t first = interleaved ? 2 * pair : pair, second = first + (interleaved ? 1 : 3);
      const double angle = (100'000.0 + at[1]) * std::pow(500, -pair / 3.0);
      const double a = x.at({at[0], at[1], first}), b = x.at({at[0], at[1], second});
      return at[2] == first ? a * std::cos(angle) - b * std::sin(angle)
                            : a * std::sin(angle) + b * std::cos(angle);
    });
    EXPECT_TRUE(Matches(rotary_embedding(ToTensor(x), {100'000, 500, interleaved}), expected));
  }
  EXPECT_ERROR_HERE(rotary_embedding(zeros({2, 3})), ShapeError, "even");
  EXPECT_ERROR_HERE(rotary_embedding(zeros({2, 2}), {.base = 0}), ValueError, "base");
}

}  // namespace
}  // namespace lull::test
