// Variables: writes in program order, versions, and gradients across them.
#include <cstdint>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

TEST(Variables, AreSharedHandles) {
  Variable v(tensor({1.0, 2.0})), same = v, other(tensor({1.0, 2.0}));
  same *= 3;
  EXPECT_TRUE(v.is(same));
  EXPECT_FALSE(v.is(other));
  EXPECT_TRUE(Is(v, {3, 6}));
  EXPECT_TRUE(Is(v[-1], 6));
  EXPECT_TRUE(Is(v[{new_axis, Slice{}}], {{3, 6}}));
  EXPECT_EQ(v.name(), "");
  EXPECT_EQ(v.shape(), Shape({2}));
}

TEST(Variables, CompoundAssignmentOfATensorRebindsOneHandle) {
  const Tensor original = tensor({1.0, 2.0});
  Tensor x = original;
  (((x += 3) *= original) -= 2) /= 4;
  EXPECT_TRUE(Is(x, {0.5, 2}));
  EXPECT_TRUE(Is(original, {1, 2}));
}

TEST(Variables, WritesTakeEffectInOrderExactlyOnce) {
  for (int reads = 0; reads < 32; ++reads) {  // Each subset of the versions is read early.
    Variable v(tensor(1.0));
    Tensors versions;
    const auto note = [&] {
      versions.push_back(v * 1);
      if ((reads >> (versions.size() - 1) & 1) != 0) eval(versions.back());
    };
    v += 3, note();
    v *= v, note();
    v -= 6, note();
    v /= 4, note();
    v.assign(v + versions[0]), note();
    EXPECT_EQ(v.version(), 5);
    EXPECT_TRUE(Is(v, 6.5));
    EXPECT_TRUE(Is(stack(versions), {4, 16, 10, 2.5, 6.5}));
  }
}

TEST(Variables, WritesInPlaceHarmNoOtherHolder) {
  const Tensor initial = ToTensor(Iota({4}));
  Variable v(initial), twin(initial);
  for (int i = 0; i < 8; ++i) {
    const Tensor version = v.value(), view = flip(v)[Slice{0, 2}];
    if (i % 2 == 0) eval(view);
    v += 1;
    eval(v);
    EXPECT_TRUE(Is(version, {i, i + 1, i + 2, i + 3}));
    EXPECT_TRUE(Is(view, {i + 3, i + 2}));
  }
  EXPECT_TRUE(Is(initial, {0, 1, 2, 3}));
  EXPECT_TRUE(Is(twin, {0, 1, 2, 3}));
}

TEST(Variables, WriteMayReadOtherPlacesOfTheSameVariable) {
  Array expected = Iota({300, 300});
  Variable v(ToTensor(expected));
  const auto add = [](double a, double b) { return a + b; };
  for (int i = 0; i < 2; ++i) {
    v += transpose(v);
    expected = Zip(expected, Transpose(expected, {1, 0}), add);
    EXPECT_TRUE(Matches(v, expected, kExact));
    v += v[0];
    expected = Zip(expected, Take(expected, {0}, 0), add);
    EXPECT_TRUE(Matches(v, expected, kExact));
    v.assign(flip(v, 1));
    expected = Flip(expected, 1);
    EXPECT_TRUE(Matches(v, expected, kExact));
  }
}

TEST(Variables, Swap) {
  Variable a(tensor(1.0)), b(tensor(2.0));
  for (int i = 1; i <= 4; ++i) {
    {
      const Tensor old_a = a + 0;
      a.assign(b + 0);
      b.assign(old_a);
    }
    EXPECT_EQ(a.item(), 1 + i % 2);
    EXPECT_EQ(b.item(), 2 - i % 2);
  }
}

TEST(Variables, StartedFromABroadcastHasItsOwnElements) {
  Variable v(broadcast_to(tensor({1.0, 2.0}), {2, 2}));
  eval(v);
  v += tensor({{10.0}, {20.0}});
  EXPECT_TRUE(Is(v, {{11, 12}, {21, 22}}));
}

TEST(Variables, AnyFlushTakesPendingWritesAlong) {
  Variable v(Stored({}) * 0);
  v += 1;
  eval(Stored({4}) + 1);
  EXPECT_EQ(StatsOf([&] { EXPECT_EQ(v.item(), 1); }).kernels_run, 0);
}

TEST(Variables, Scatter) {
  Variable v(zeros({3, 2}));
  v.scatter_assign(tensor({2, 0, 2}), tensor({{1, 2}, {3, 4}, {5, 6}}, f32));
  EXPECT_TRUE(Is(v, {{3, 4}, {0, 0}, {5, 6}}));
  v.scatter_add(tensor({1, -1, 1}), tensor({10.0, 20.0}));
  EXPECT_TRUE(Is(v, {{3, 4}, {20, 40}, {15, 26}}));
  EXPECT_EQ(v.version(), 2);
}

TEST(Variables, OfEveryTypeKeepIt) {
  for (DType dtype : kAllTypes) {
    SCOPED_TRACE(dtype);
    Variable v(zeros({2}, dtype));
    EXPECT_EQ(v.trainable(), IsFloat(dtype));
    v += tensor({1, 0}, dtype);
    EXPECT_TRUE(Matches(v, dtype, {{2}, {1, 0}}));
  }
  Variable narrow(ones({1}, f16));
  narrow += ones({1}, f64);
  EXPECT_TRUE(Matches(narrow, f16, {{1}, {2}}));
}

TEST(Variables, RejectedWriteChangesNothing) {
  Variable v(tensor({1, 2}));
  EXPECT_ERROR_HERE(v.assign(tensor({1, 2, 3})), ShapeError, "assign", "(2", "(3");
  EXPECT_ERROR_HERE(v.assign(tensor({1.0, 2.0})), ShapeError, "assign", "i32", "f32");
  EXPECT_ERROR_HERE(v += ones({3, 2}, i32), ShapeError, "(3, 2)");
  EXPECT_ERROR_HERE(v += 0.5, ShapeError, "i32");
  EXPECT_ERROR_HERE(v /= 2, ShapeError, "i32");
  EXPECT_ERROR_HERE(v.scatter_add(tensor({0}), tensor({1, 2, 3})), ShapeError, "(3");
  EXPECT_EQ(v.version(), 0);
  EXPECT_TRUE(Is(v, {1, 2}));
}

TEST(Variables, GradientSumsOverReads) {
  const Variable w(zeros({3, 3}));
  Tensor y = ones({3, 3});
  for (int i = 0; i < 3; ++i) y = y + w;
  EXPECT_TRUE(Matches(gradient(y, w), {{3, 3}, Values(9, 3)}));
  EXPECT_TRUE(Matches(gradients(y, Variables{w})[0], {{3, 3}, Values(9, 3)}));
}

TEST(Variables, GradientUsesTheValuesThatWereRead) {
  for (bool flush : {false, true}) {
    Variable v(tensor(2.0));
    Tensor y = v * v;
    v *= 5;  // Not differentiated.
    if (flush) eval({y, v});
    y = y + v * v;
    v.assign(tensor(0.0));
    if (flush) eval({y, v});
    EXPECT_EQ(gradient(y, v).item(), 2 * 2 + 2 * 10);
  }
}

TEST(Variables, NoGradientFlowsThroughAWrite) {
  const Tensor x = watch(tensor(2.0));
  Variable assigned(tensor(0.0)), initialized(x * 3);
  assigned.assign(x * x);
  EXPECT_EQ(gradient(assigned + initialized + x, x).item(), 1);
}

TEST(Variables, TrainableAppliesToLaterReads) {
  Variable v(tensor(2.0));
  const Tensor tracked = v * 3;
  v.set_trainable(false);
  EXPECT_FALSE(v.trainable());
  const Variable other(tensor(1.0));
  backward(v * other);
  EXPECT_FALSE(v.grad().defined());
  v.set_trainable(true);
  EXPECT_EQ(gradient(tracked + v, v).item(), 4);
}

}  // namespace
}  // namespace lull::test
