// Pads, rolls, concats, iotas and lookups are a part of the loop that reads them. Short axes, and
// axes of size 1, end no loop.
#include <cmath>
#include <cstdint>
#include <functional>
#include <random>
#include <vector>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

int64_t KernelsOf(const std::function<Tensor()>& make) {
  const ScopedConfig plain({.memoize = false});
  return StatsOf([&] { eval(make()); }).kernels_run;
}

Tensor Computed(const Array& x, DType dtype) {
  Tensor tensor = ToTensor(x, dtype);
  eval(tensor);
  return tensor;
}

Array Rolled(const Array& x, int64_t shift, int axis) {
  const int64_t length = x.shape[axis];
  Dims positions = Range(0, length);
  for (int64_t& position : positions) position = (position - shift % length + length) % length;
  return Take(x, positions, axis);
}

Array Plus(const Array& a, const Array& b) { return Zip(a, b, std::plus()); }

// A tensor, and what it should be.
struct Pair {
  Tensor tensor;
  Array expected;
};

Pair MovedAtRandom(const Pair& x, std::mt19937& bits) {
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(bits() % limit); };
  const int rank = x.expected.rank(), axis = static_cast<int>(below(rank));
  const int64_t length = x.expected.shape[axis];
  switch (below(7)) {
    case 0: {
      const int64_t shift = below(2 * length) - length;
      return {roll(x.tensor, shift, axis), Rolled(x.expected, shift, axis)};
    }
    case 1: {
      Widths widths(rank);
      for (auto& width : widths) width = {below(3), below(2)};
      const int64_t fill = below(2);
      return {pad(x.tensor, widths, fill), Pad(x.expected, widths, static_cast<double>(fill))};
    }
    case 2:
      return {concat({x.tensor, flip(x.tensor, axis)}, axis),
              Concat(x.expected, Flip(x.expected, axis), axis)};
    case 3: {
      const int64_t start = below(length) / 2, step = 1 + below(3);
      return {x.tensor[Slice{std::min(start, x.expected.shape[0] - 1), {}, step}],
              Take(x.expected,
                   Range(std::min(start, x.expected.shape[0] - 1), x.expected.shape[0], step), 0)};
    }
    case 4: return {flip(x.tensor, axis), Flip(x.expected, axis)};
    case 5: {
      std::vector<int> order(rank);
      for (int i = 0; i < rank; ++i) order[i] = (i + 1) % rank;
      return {transpose(x.tensor, order), Transpose(x.expected, order)};
    }
    default: {
      if (rank > 3) return x;
      Array wider = x.expected;
      wider.shape.insert(wider.shape.begin() + axis + 1, 1);
      return {expand_dims(x.tensor, axis + 1), wider};
    }
  }
}

TEST(Movement, RandomChainsReadWhatTheyShould) {
  const std::vector<Dims> shapes = {{70}, {9, 37}, {40, 3}, {3, 5, 18}};
  for (uint32_t seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 bits(seed);
    const DType dtype = kAllTypes[seed % std::size(kAllTypes)];
    const Array first =
        Sample(shapes[bits() % shapes.size()], dtype, 0, dtype == boolean ? 2 : 100, seed);
    Pair x{Computed(first, dtype), first};
    for (int i = 0; i < 4; ++i) x = MovedAtRandom(x, bits);
    const int axis = static_cast<int>(bits() % x.expected.rank());
    const Array rounded = RoundTo(x.expected, f32);
    EXPECT_TRUE(Matches(sum(x.tensor.to(f32), axis), Reduce(rounded, {axis}, false, Sum)));
    EXPECT_TRUE(Matches(x.tensor, dtype, x.expected));
  }
}

struct Stencil {
  const char* name;
  Tensor (*step)(const Tensor& u);
  Array (*expected)(const Array& u);
};

const Slice kBefore{0, -2}, kInside{1, -1}, kAfter{2, {}};

Tensor Neighbours(const Tensor& u) {
  return u[{kBefore, kInside}] + u[{kAfter, kInside}] + u[{kInside, kBefore}] +
         u[{kInside, kAfter}];
}

Array WithinWalls(const Array& u) {
  return Generate(u.shape, [&](const Dims& i) {
    const auto at = [&](int64_t row, int64_t column) {
      return row < 0 || column < 0 || row == u.shape[0] || column == u.shape[1]
                 ? 0
                 : u.at({row, column});
    };
    return at(i[0] - 1, i[1]) + at(i[0] + 1, i[1]) + at(i[0], i[1] - 1) + at(i[0], i[1] + 1);
  });
}

// Both are their own transposes.
constexpr Stencil kStencils[] = {
    {"rolls",
     [](const Tensor& u) {
       return roll(u, 1, 0) + roll(u, -1, 0) + roll(u, 1, 1) + roll(u, -1, 1);
     },
     [](const Array& u) {
       return Plus(Plus(Rolled(u, 1, 0), Rolled(u, -1, 0)),
                   Plus(Rolled(u, 1, 1), Rolled(u, -1, 1)));
     }},
    {"pad", [](const Tensor& u) { return Neighbours(pad(u, {{1, 1}})); }, WithinWalls},
};

TEST(Stencils, AStepIsOneKernelAndItsGradientAtMostTwo) {
  const Array u = Sample({45, 70}, i32, -9, 9), seed = Sample({45, 70}, i32, 1, 9, 2);
  const Tensor x = watch(Computed(u, f32)), dy = Computed(seed, f32);
  eval(x);
  for (const Stencil& stencil : kStencils) {
    SCOPED_TRACE(stencil.name);
    const Tensor y = stencil.step(x);
    const auto slope = [&] { return gradient(y, x, {.seed = dy}); };
    EXPECT_EQ(KernelsOf([&] { return y; }), 1);
    EXPECT_LE(KernelsOf(slope), 2);
    EXPECT_TRUE(Matches(stencil.step(x), stencil.expected(u), kExact));
    EXPECT_TRUE(Matches(slope(), stencil.expected(seed), kExact));
  }
}

TEST(Stencils, WithFixedWallsTakeAtMostTwoKernels) {
  const Array u = Sample({45, 70}, i32, -9, 9), inner = WithinWalls(u);
  const Tensor x = Computed(u, f32);
  const auto step = [&] { return updated(x, {kInside, kInside}, Neighbours(x)); };
  EXPECT_LE(KernelsOf(step), 2);
  EXPECT_TRUE(Matches(step(),
                      Generate(u.shape,
                               [&](const Dims& i) {
                                 return i[0] % 44 == 0 || i[1] % 69 == 0 ? u.at(i) : inner.at(i);
                               }),
                      kExact));
}

TEST(Movement, APieceOfAnInputIsNotOverwrittenWhileItIsRead) {
  const Array values = Iota({5000});
  Tensor x = Computed(values, f32);
  x = concat({zeros({1}), x[Slice{0, -1}]}) + 1;
  EXPECT_TRUE(Matches(x, Generate({5000}, [](const Dims& i) { return std::max<double>(i[0], 1); }),
                      kExact));
}

TEST(Movement, IotasAndMasksNeedNoMemory) {
  const Tensor x = Stored({60, 70});
  EXPECT_EQ(KernelsOf([&] { return sum(arange(100'000)); }), 1);
  EXPECT_EQ(KernelsOf([&] { return concat({x, x}, 1) * 2; }), 1);
  EXPECT_EQ(KernelsOf([&] { return argmax(x, 1); }), 1);
  EXPECT_EQ(sum(arange(100'000)).item<int64_t>(), 4'999'950'000);
}

TEST(Movement, OfAnIota) {
  const Array counted = Iota({5000}), stored = Sample({5000}, i64, -99, 99);
  const Tensor x = Computed(stored, i64);
  EXPECT_TRUE(Matches(pad(arange(5000), {{1, 2}}), Pad(counted, {{1, 2}}, 0.0), kExact));
  EXPECT_TRUE(Matches(roll(arange(5000), 7, 0) * 1, Rolled(counted, 7, 0), kExact));
  EXPECT_TRUE(Matches(concat({arange(5000), x}) * 1, Concat(counted, stored, 0), kExact));
  EXPECT_TRUE(
      Matches(concat({x, flip(arange(5000), 0)}) * 1, Concat(stored, Flip(counted, 0), 0), kExact));
}

// Each term has eight pieces, and a GPU's kernel could not take those of all.
TEST(Stencils, OfManyPointsInThreeAxes) {
  const Array u = Sample({5, 6, 7}, i32, -9, 9);
  const Tensor x = Computed(u, f32);
  Tensor total = zeros({5, 6, 7});
  Array expected = Broadcast(Array{{}, {0}}, u.shape);
  for (int64_t i = 0; i < 27; ++i) {
    total += roll(roll(roll(x, i / 9, 0), i / 3 % 3, 1), i % 3 + 1, 2);
    expected = Plus(expected, Rolled(Rolled(Rolled(u, i / 9, 0), i / 3 % 3, 1), i % 3 + 1, 2));
  }
  EXPECT_TRUE(Matches(total, expected, kExact));
}

TEST(Lookups, ShareTheLoopThatChecksTheirIndices) {
  const Array table = Sample({300}, i32, -99, 99), places = Sample({70, 80}, i64, -300, 300);
  const Tensor indices = Computed(places, i64);
  for (const DType dtype : {i8, bf16, f32, i64}) {
    const Tensor x = Computed(table, dtype);
    const auto doubled = [&] { return take(x, indices).to(f32) * 2; };
    EXPECT_EQ(KernelsOf(doubled), 2);  // The second only looks for a flag.
    EXPECT_TRUE(Matches(
        doubled(),
        Map(places, [&](double i) { return 2 * table.data[std::lround(i + 300) % 300]; }), kExact));
  }
}

TEST(Lookups, TheFirstBadIndexNamesItsLineAndChangesNothing) {
  Array places = Iota({6000});
  places.data[4321] = -6001;
  places.data[5000] = 1e15;
  const Tensor indices = Computed(places, i64);
  Variable x(Computed(Iota({6000}), f32));
  EXPECT_ERROR_HERE(eval(take(x, indices) + 1), ValueError, "take", "-6001");
  EXPECT_ERROR_HERE((x.assign(scatter_add(x, indices, 1)), eval(x)), ValueError, "-6001");
  EXPECT_TRUE(Matches(x, Iota({6000}), kExact));
}

TEST(UnitAxes, EndNoLoop) {
  const Array a = Sample({50, 20}, i32, -9, 9), b = Sample({20}, i32, -9, 9, 2);
  const Tensor x = Computed(a, f32), row = Computed(b, f32);
  const auto mixed = [&] {
    return sum(squeeze(expand_dims(x * row, -1) + 1, -1) * expand_dims(x + 2, 0), -1);
  };
  EXPECT_EQ(KernelsOf(mixed), 1);
  const Array terms = Zip(Zip(a, b, [](double p, double q) { return p * q + 1; }), a,
                          [](double p, double q) { return p * (q + 2); });
  EXPECT_TRUE(Matches(mixed()[0], Reduce(terms, {1}, false, Sum), kExact));

  // One vector, which broadcasts along another axis in each of the loop's two shapes.
  const Tensor square = Computed(Iota({20, 20}), f32);
  const Tensor y = expand_dims(square + row, -1) * expand_dims(row, -1);
  EXPECT_TRUE(Matches(
      squeeze(y, -1),
      Generate({20, 20},
               [&](const Dims& i) { return (20 * i[0] + i[1] + b.data[i[1]]) * b.data[i[1]]; }),
      kExact));
}

TEST(ShortAxes, PairwiseForcesKeepNoArrayOfPairs) {
  constexpr int64_t kBodies = 150;
  const Array at = Sample({kBodies, 3}, f32, -1, 1);
  const Tensor x = Computed(at, f32);
  const Tensor d = x - expand_dims(x, 1);
  const Tensor closeness = rsqrt(sum(d * d, -1) + 0.5);  // Its name costs nothing.
  const Tensor forces = sum(d * expand_dims(closeness, -1), 1);
  reset_peak_memory();
  const int64_t before = memory().bytes;
  eval(forces);
  EXPECT_LT(memory().peak_bytes - before, 4 * kBodies * kBodies);
  EXPECT_TRUE(Matches(forces,
                      Generate({kBodies, 3},
                               [&](const Dims& i) {
                                 double total = 0;
                                 for (int64_t j = 0; j < kBodies; ++j) {
                                   const auto gap = [&](int64_t c) {
                                     return at.data[3 * j + c] - at.data[3 * i[0] + c];
                                   };
                                   total +=
                                       gap(i[1]) / std::sqrt(gap(0) * gap(0) + gap(1) * gap(1) +
                                                             gap(2) * gap(2) + 0.5);
                                 }
                                 return total;
                               }),
                      {1e-4, 1e-4}));
}

TEST(ShortAxes, OfEveryLengthAndType) {
  for (int64_t length = 2; length <= 17; ++length) {
    const DType dtype = kAllTypes[1 + length % 8];
    SCOPED_TRACE(Describe(length, dtype));
    const Array a = Sample({3, 75, length}, i32, 0, 9, length), b = Sample({3, 75, 1}, i32, 0, 9);
    const Tensor x = Computed(a, dtype), y = Computed(b, dtype);
    EXPECT_TRUE(Matches(flip(x, 1) + y, dtype, Plus(Flip(a, 1), b)));
    for (const int axis : {1, 2})
      EXPECT_TRUE(Matches(sum(x.to(f32), axis), Reduce(a, {axis}, false, Sum), kExact));
  }
}

TEST(Bytes, WrapAndCompareAsTheirTypesDo) {
  for (const DType dtype : {u8, i8}) {
    const Array a = Sample({5, 777}, dtype, -128, 127), b = Sample({5, 777}, dtype, -128, 127, 2);
    const Tensor x = Computed(a, dtype), y = Computed(b, dtype);
    const Array wrapped = RoundTo(Plus(a, b), dtype);
    const Array chosen = Zip(wrapped, b, [](double p, double q) { return p < q ? p : q; });
    EXPECT_TRUE(Matches(where(x + y < y, x + y, y), dtype, chosen));
    for (const int axis : {0, 1}) {
      EXPECT_TRUE(
          Matches(max(x + y, axis), dtype, Reduce(wrapped, {axis}, false, std::ranges::max)));
      EXPECT_TRUE(Matches(min(x, axis), dtype, Reduce(a, {axis}, false, std::ranges::min)));
      EXPECT_TRUE(Matches(any_of(x == y, axis), boolean,
                          Reduce(Zip(a, b, std::equal_to()), {axis}, false, std::ranges::max)));
    }
  }
}

TEST(TinyLoops, AreOneKernelWithTheirProductsAndSlices) {
  constexpr int64_t kSteps = 40;
  const Array matrix = Sample({3, 3}, f64, -0.5, 0.5), inputs = Sample({kSteps, 3}, f64, -1, 1, 2);
  const Tensor a = Computed(matrix, f64), items = Computed(inputs, f64),
               first = Computed({{3}, {0, 0, 0}}, f64);
  for (const int64_t picked : {0, 2}) {
    const auto run = [&] {
      const auto body = [&](const Tensors& item, const Tensors& state) {
        const Tensor next = matmul(a, state[0]) + item[0] * cos(state[0][picked]);
        return LoopResult{{sum(next * next)}, {next}};
      };
      return scan(body, {items}, {first}).outputs[0];
    };
    EXPECT_LE(KernelsOf(run), 2);
    Values state(3), expected;
    for (int64_t step = 0; step < kSteps; ++step) {
      Values next(3);
      for (int64_t i = 0; i < 3; ++i)
        next[i] = Dot({&matrix.data[3 * i], &matrix.data[3 * i] + 3}, state) +
                  inputs.data[3 * step + i] * std::cos(state[picked]);
      expected.push_back(Dot(next, next));
      state = next;
    }
    EXPECT_TRUE(Matches(run(), {{kSteps}, expected}, {1e-12, 1e-12}));
  }
}

TEST(TinyLoops, ASamplerIsOneKernelAndDrawsWhatKernelsDo) {
  for (const DType dtype : {f32, f64}) {
    const Tensor steps = Computed(Iota({300}), dtype), first = Computed({{3}, {1, 2, 3}}, dtype);
    const auto chain = [&] {
      random::seed(5);
      const auto metropolis = [&](const Tensors&, const Tensors& state) {
        const Tensor proposal = state[0] + random::normal({3}, dtype),
                     luck = random::uniform({}, dtype);
        const Tensor next =
            where(log(luck) < sum(square(state[0]) - square(proposal)), proposal, state[0]);
        return LoopResult{{luck, next}, {next}};
      };
      return scan(metropolis, {steps}, {first}).outputs;
    };
    EXPECT_EQ(KernelsOf([&] { return chain()[1]; }), 3);  // Each draw prepares its seed first.
    const Tensors unrolled = chain();
    eval(unrolled);
    const ScopedConfig by_kernels({.jit = false});
    const Tensors expected = chain();
    EXPECT_TRUE(Identical(unrolled[0], Read(expected[0])));
    EXPECT_TRUE(Matches(unrolled[1], Read(expected[1]), {1e-4, 1e-4}));
  }
}

}  // namespace
}  // namespace lull::test
