// A table that is filled a few elements at a time costs what those do, and so does its gradient.
#include <gtest/gtest.h>

#include <cmath>

#include "lull/lull.h"
#include "tests/costs/cost.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

TEST(Tables, AreFilledInPlaceByAHostLoop) {
  for (const bool reads : {false, true}) {
    Tensor table = zeros({20'000, 64});
    const Cost cost = CostOf([&] {
      for (int64_t i = 0; i < 20'000; i += 4) {
        table = updated(table, {Slice{i, i + 4}}, full({4, 64}, i));
        if (reads) sum(table[i]).item();
      }
      eval(table);
    });
    EXPECT_LT(cost.peak_bytes, 16 * kMegabyte);  // Of 808.
    EXPECT_LT(cost.elements, 6 * table.size());
    EXPECT_LE(cost.plans, 5);
    EXPECT_TRUE(all_of(table == expand_dims(floor_divide(arange(20'000), 4) * 4, 1)));
  }
}

TEST(Tables, ThatAScanReadsGetTheirGradientInPlace) {
  for (const DType dtype : {f32, bf16, f16}) {
    const Tensor table = watch(zeros({5000, 64}, dtype) + 0);
    eval(table);
    const auto add_row = [&](const Tensors& index, const Tensors& total) {
      return LoopResult{{}, {total[0] + table[index[0]]}};
    };
    Tensor slope;
    const Cost cost = CostOf([&] {
      slope =
          gradient(sum(scan(add_row, {arange(100) % 50}, {zeros({64}, dtype)}).states[0]), table);
      eval(slope);
    });
    EXPECT_LT(cost.elements, 6 * table.size());
    EXPECT_TRUE(all_of(slope == expand_dims(where(arange(5000) < 50, 2, 0), 1)));
  }
}

// Adds 1 to what is at i - 1, and puts that at i.
struct Fill {
  const char* name;
  int64_t elements;  // That each step writes.
  Tensor (*on_host)(const Tensor& table, int64_t i);
  Tensor (*in_scan)(const Tensor& table, const Tensor& i);
  bool by_columns = false;
};

template <class I>
Tensor NextRow(const Tensor& t, I i) {
  return updated(t, {i}, t[i - 1] + 1);
}
template <class I>
Tensor NextColumn(const Tensor& t, I i) {
  return updated(t, {Slice{}, i}, t[{Slice{}, i - 1}] + 1);
}
template <class I>
Tensor NextElement(const Tensor& t, I i) {
  return updated(t, {i, 3}, t[{i - 1, 3}] + 1);
}
template <class I>
Tensor NextPart(const Tensor& t, I i) {
  return updated(t, {i, Slice{8, 40}}, t[{i - 1, Slice{8, 40}}] + 1);
}

constexpr Fill kFills[] = {
    {"rows", 64, NextRow<int64_t>, NextRow<const Tensor&>},
    {"columns", 64, NextColumn<int64_t>, NextColumn<const Tensor&>, true},
    {"elements", 1, NextElement<int64_t>, NextElement<const Tensor&>},
    {"parts of rows", 32, NextPart<int64_t>, NextPart<const Tensor&>},
    {"scatter_add", 64,
     [](const Tensor& t, int64_t i) { return scatter_add(t, tensor(i), t[i - 1] + 1); },
     [](const Tensor& t, const Tensor& i) { return scatter_add(t, i, take(t, i - 1) + 1); }},
};

Cost CostOfGradient(const Fill& fill, bool in_scan, int64_t n) {
  return CostOf([&] {
    const Tensor start = watch(zeros(fill.by_columns ? Shape{64, n} : Shape{n, 64}));
    const auto body = [&](const Tensors& items, const Tensors& states) {
      return LoopResult{.states = {fill.in_scan(states[0], items[0])}};
    };
    Tensor table = in_scan ? scan(body, {arange(n - 1) + 1}, {start}).states[0] : start;
    for (int64_t i = 1; !in_scan && i < n; ++i) table = fill.on_host(table, i);
    const Tensor total = sum(table.to(f64));
    const Tensor grad = gradient(total, start);
    EXPECT_EQ(total.item(), fill.elements * n * (n - 1) / 2);
    EXPECT_EQ(max(grad).item(), n);  // The first row reaches them all.
  });
}

TEST(Tables, HaveGradientsOfLinearCost) {
  for (const Fill& fill : kFills) {
    for (const bool in_scan : {false, true}) {
      SCOPED_TRACE(Describe(fill.name, in_scan ? "in a scan" : "on the host"));
      const Cost few = CostOfGradient(fill, in_scan, 300),
                 many = CostOfGradient(fill, in_scan, 3000);
      EXPECT_LT(many.elements, 12 * few.elements);
      EXPECT_LT(many.peak_bytes, 40 * kMegabyte);  // A table for each step would take 2,300.
    }
  }
}

TEST(Tables, AreReadBeforeTheyAreWrittenWhateverTheOrderOfTheCalls) {
  const auto cost_of = [](int64_t n) {
    return CostOf([n] {
      const auto body = [](const Tensors& items, const Tensors& states) {
        const Tensor next = updated(states[0], {items[0]}, 5);
        return LoopResult{{states[0][items[0]] + states[0][-1]}, {next}};
      };
      const LoopResult result = scan(body, {arange(n)}, {ones({n, 64})});
      EXPECT_TRUE(all_of(result.outputs[0] == 2) & all_of(result.states[0] == 5));
    });
  };
  EXPECT_LT(cost_of(3000).elements, 12 * cost_of(300).elements);
}

TEST(Tables, GiveTheGradientOfARepeatedPlaceToItsLastValue) {
  const Tensor values = watch(ones({5, 1}));
  const Tensor table = updated(zeros({100'000, 1}), {tensor({9, 4, 9, 70'000, 4})}, values);
  EXPECT_TRUE(Is(gradient(sum(table), values), {{0}, {0}, {1}, {1}, {1}}));
}

// Where a view of it would be large, a tracked tensor is read as `updated` writes.
TEST(Tables, AreReadAlikeWhetherTheyAreTrackedOrNot) {
  const Tensor plain = Stored({40, 50, 60}), tracked = watch(plain);
  const Tensor at = tensor({{3}, {-1}}), other = tensor({5, 0, 7});
  const std::function<Tensor(const Tensor&)> reads[] = {
      [&](const Tensor& x) { return x[{Slice{1, 30}, 4, -2}]; },
      [&](const Tensor& x) { return x[{Slice{30, 1, -2}, new_axis, Slice{2, 4}}]; },
      [&](const Tensor& x) { return x[{at, Slice{9, 0, -4}, other}]; },
      [&](const Tensor& x) { return x[{Slice{}, at, 5}]; },
      [&](const Tensor& x) { return x[{at, new_axis, other, Slice{0, 2}}]; },
      [&](const Tensor& x) { return x[{Slice{5, 35}, at, other}]; },
  };
  for (const auto& read : reads) {
    EXPECT_TRUE(Identical(read(tracked), Read(read(plain))));
    // The gradient of half the sum of squares is each element that was read.
    const Tensor grad = gradient(sum(square(read(tracked))) / 2, tracked);
    EXPECT_TRUE(Identical(read(grad), Read(read(plain))));
    EXPECT_EQ(sum(grad != 0).item(), sum(read(plain) != 0).item());
  }
}

TEST(AStateThatIsOnlyPassedOn, IsNotStackedForTheGradient) {
  const Tensor w = watch(eye(256) * 1.001);
  const auto body = [](const Tensors&, const Tensors& states) {
    return LoopResult{.outputs = {}, .states = {matmul(states[0], states[1]), states[1]}};
  };
  const Tensor last = scan(body, {zeros({200})}, {ones({1, 256}), w}).states[0];
  const int64_t before = memory().bytes;
  reset_peak_memory();
  EXPECT_TRUE(Is(gradient(last, w)[{3, 5}], 200 * std::pow(1.001, 199)));
  EXPECT_LT(memory().peak_bytes - before, 5'000'000);
}

TEST(Tables, Of16BitsHaveGradientsOfLinearCost) {
  for (const bool in_scan : {false, true}) {
    const auto cost_of = [in_scan](int64_t n) {
      return CostOf([&] {
        const Tensor start = watch(zeros({n, 64}, bf16));
        const auto body = [](const Tensors& items, const Tensors& states) {
          return LoopResult{
              .states = {updated(states[0], {items[0]}, states[0][items[0] - 1] / 2)}};
        };
        Tensor table = in_scan ? scan(body, {arange(n - 1) + 1}, {start}).states[0] : start;
        for (int64_t i = 1; !in_scan && i < n; ++i) table = updated(table, {i}, table[i - 1] / 2);
        const Tensor grad = gradient(sum(table), start);
        EXPECT_EQ(grad.dtype(), bf16);
        EXPECT_TRUE(all_of(grad[0] == 2) & all_of(grad[Slice{1, {}}] == 0));  // 1 + 1/2 + ...
      });
    };
    EXPECT_LT(cost_of(3000).elements, 12 * cost_of(300).elements);
  }
}

TEST(Tables, AreNotStackedForTheGradientOfNestedScans) {
  const Tensor start = watch(zeros({2000, 64}));
  const auto outer = [](const Tensors& rows, const Tensors& tables) {
    const auto inner = [](const Tensors& i, const Tensors& t) {
      return LoopResult{.states = {updated(t[0], {i[0]}, sin(t[0][i[0] - 1]))}};
    };
    return scan(inner, rows, tables);
  };
  const Cost cost = CostOf([&] {
    const Tensor table = scan(outer, {reshape(arange(2000), {200, 10})}, {start}).states[0];
    EXPECT_TRUE(all_of(gradient(sum(table), start)[-1] == 2000));  // The slope of sin at 0 is 1.
  });
  EXPECT_LT(cost.peak_bytes, 10 * kMegabyte);  // A table for each outer iteration would take 100.
}

}  // namespace
}  // namespace lull::test
