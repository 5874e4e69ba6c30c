// vmap itself. Each op's batching rule for floats is in derivatives_test.cc.
#include <set>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

// With each of the two inputs mapped, and with both.
void ExpectAsALoop(const std::function<Tensor(const Tensor&, const Tensor&)>& f, const Tensor& a,
                   const Tensor& b) {
  for (const int mapped : {1, 2, 3}) {
    const auto one = [&](const Tensors& x) {
      return Tensors{f((mapped & 1) != 0 ? x[0] : a[0], (mapped & 2) != 0 ? x[1] : b[0])};
    };
    Tensors looped;
    for (int i = 0; i < a.shape()[0]; ++i) looped.push_back(one({a[i], b[i]})[0]);
    EXPECT_TRUE(Matches(vmap(one)({a, b})[0], looped[0].dtype(), Read(stack(looped)), {1e-5, 1e-4}))
        << mapped;
  }
}
#define EXPECT_AS_A_LOOP(expression, ...) \
  SCOPED_TRACE(#expression);              \
  ExpectAsALoop([](const Tensor& x, const Tensor& i) { return expression; }, __VA_ARGS__)

TEST(Vmap, MapsIndicesAndOtherIntegers) {
  const Tensor xs = Stored({3, 4, 5}), is = tensor({{0, 3, 0, -1}, {1, 1, 2, 0}, {2, -4, 3, 3}});
  EXPECT_AS_A_LOOP(take(x, i, 1) + (x[{i, i}]), xs, is);
  EXPECT_AS_A_LOOP(take_along_axis(x, expand_dims(i, 1), 1), xs, is);
  EXPECT_AS_A_LOOP(scatter_add(x, i, x[{Slice(), Slice(0, 4)}], 1), xs, is);
  EXPECT_AS_A_LOOP(updated(x, {i}, 2 * x), xs, is);
  EXPECT_AS_A_LOOP(cross_entropy(x, abs(i)), xs, is);
  EXPECT_AS_A_LOOP(argmax(x, 1) + argsort(i) + cumsum(i, 0) + floor_divide(9, i * i + 1), xs, is);
  EXPECT_AS_A_LOOP(matmul(expand_dims(i, 1), expand_dims((x[0] * 9).to(i32), 0)), xs, is);
  EXPECT_AS_A_LOOP(any_of(x > 0.5, 1) & (i > 0), xs, is);
  EXPECT_AS_A_LOOP(x.to(bf16) * sum(i).to(f32), xs, is);
  EXPECT_AS_A_LOOP(
      grad([&](const Tensor& v) { return square(updated(v, {i}, take(v, i) * v)); })(x), xs, is);
}

TEST(Vmap, NestsAndSharesWhatItCaptures) {
  const Tensor a = tensor({1.0, 2.0}), b = tensor({10.0, 20.0, 30.0});
  const Tensor table =
      vmap([&](const Tensor& x) { return vmap([&](const Tensor& y) { return x + y; })(b); })(a);
  EXPECT_TRUE(Is(table, {{11, 21, 31}, {12, 22, 32}}));
  EXPECT_TRUE(Is(vmap([&](const Tensor&) { return a; })(b), {{1, 2}, {1, 2}, {1, 2}}));
  EXPECT_TRUE(Is(vmap([](const Tensor& x) { return x; })(a), {1, 2}));
  const Function total = [](const Tensor& x) { return sum(x); };
  EXPECT_EQ(Read(vmap(grad(total))(ones({0, 3}))).shape, Dims({0, 3}));
  EXPECT_TRUE(Is(vmap(total)(ones({2, 0})), {0, 0}));
}

TEST(Vmap, OfALayerIsOneMatmul) {
  const Variable w(Stored({8, 4}));
  const Tensor xs = Stored({16, 4});
  for (const Function& layer : {Function([&](const Tensor& x) { return linear(x, w); }),
                                Function([&](const Tensor& x) { return matmul(w, x); })}) {
    const Tensor ys = vmap(layer)(xs);
    EXPECT_EQ(MatmulsOf([&] { eval(ys); }).size(), 1);
    EXPECT_TRUE(Matches(ys, Read(linear(xs, w))));
    EXPECT_TRUE(Matches(gradient(sum(ys), w), Read(broadcast_to(sum(xs, 0), {8, 4}))));
  }
}

TEST(Vmap, GivesEachExamplesGradientForAModelsVariables) {
  const Parameters parameters;
  const nn::Conv2d conv(parameters / "conv", 1, 2, 2);
  const nn::Linear head(parameters / "head", 8, 3);
  const Tensor images = Stored({4, 1, 5, 5}), labels = tensor({2, 0, 1, 1});
  const MultiFunction one = [&](const Tensors& x) {
    const Tensor logits = head(flatten(max_pool2d(relu(conv(x[0])), 2)));
    return gradients(cross_entropy(logits, x[1]), parameters.trainable());
  };
  const Tensors all = vmap(one)({images, labels});
  for (int example = 0; example < 4; ++example) {
    const Tensors own = one({images[example], labels[example]});
    for (size_t i = 0; i < own.size(); ++i) EXPECT_TRUE(Matches(all[i][example], Read(own[i])));
  }
}

TEST(Vmap, AGradientInsideItReachesWhatItsInputWasMadeFrom) {
  const Variable w(tensor(3.0));
  const Tensor slopes =
      vmap([&](const Tensor& x) { return gradient(x * x, w); })(w * tensor({1.0, 2.0}));
  EXPECT_TRUE(Is(slopes, {6, 24}));
}

TEST(Vmap, EachElementDrawsItsOwnNumbers) {
  const Tensor shared = random::normal({4});
  const Tensor q = Stored({1, 8, 2});
  const MultiFunction draw = [&](const Tensors&) {
    return Tensors{random::uniform({4}),
                   random::permutation(20),
                   dropout(ones({64}), 0.5),
                   checkpoint([](const Tensor& x) { return x + random::normal({4}); })(shared),
                   attention(q, q, q, {.dropout = 0.5}),
                   shared};
  };
  const Tensors draws = vmap(vmap(draw))({zeros({2, 3})});
  for (size_t kind = 0; kind < draws.size(); ++kind) {
    std::set<Values> distinct;
    for (int i = 0; i < 6; ++i) distinct.insert(Read(draws[kind][{i / 3, i % 3}]).data);
    EXPECT_EQ(distinct.size(), kind + 1 == draws.size() ? 1 : 6) << kind;
  }
  EXPECT_TRUE(Matches(sort(draws[1]), Read(broadcast_to(arange(20), {2, 3, 20}))));
}

TEST(Vmap, AGradientSeesTheMaskOfItsOwnElement) {
  const Tensor q = Stored({1, 8, 2}), xs = Stored({3, 1, 8, 2}, 2);
  const Function attend = [&](const Tensor& v) { return attention(q, q, v, {.dropout = 0.5}); };
  // Both are linear, so each value is its gradient times its input.
  for (const Function& f : {attend, Function([](const Tensor& x) { return dropout(x, 0.5); })}) {
    const Tensors results = vmap([&](const Tensors& x) {
      const auto [value, slope] = value_and_grad(f)(x[0]);
      const Tensor moved = jvp([&](const Tensors& v) { return Tensors{f(v[0])}; }, x, x).first[0];
      return Tensors{sum(value), sum(slope * x[0]), moved};
    })({xs});
    EXPECT_TRUE(Matches(results[1], Read(results[0]), {1e-5, 1e-4}));
  }
}

TEST(Vmap, KeepsACheckpoint) {
  const Variable w(Stored({4, 4}));
  const Function block = [&](const Tensor& x) { return tanh(matmul(tanh(matmul(x, w)), w)); };
  const auto matmuls = [&](const Function& f) {
    return MatmulsOf([&] { backward(sum(vmap(f)(Stored({5, 4})))); }).size();
  };
  const size_t plain = matmuls(block);
  const Array expected = Read(w.grad());
  EXPECT_EQ(matmuls(checkpoint(block)), plain + 2);
  EXPECT_TRUE(Matches(w.grad(), expected));
}

TEST(BadVmap, NamesTheShapes) {
  const MultiFunction same = [](const Tensors& xs) { return xs; };
  EXPECT_ERROR_HERE(vmap(same)({ones({2}), ones({3, 1})}), ShapeError, "vmap", "(2,)", "(3, 1)");
  EXPECT_ERROR_HERE(vmap(same)({tensor(1.0)}), ShapeError, "()");
  EXPECT_ERROR_HERE(vmap(same)({}), ValueError, "at least one");
  const Tensor bad = vmap([](const Tensor& i) { return take(ones({3}), i); })(tensor({0, 731}));
  EXPECT_ERROR(eval(bad), ValueError, "take", "731", Line(-1));
}

TEST(BadVmap, AnElementCannotBeReadOrStored) {
  Variable total(tensor(0.0), false);
  const Tensor xs = tensor({1.0, 2.0}), scale = exp(tensor(0.0));
  Tensor escaped;
  const Tensor ys = vmap([&](const Tensor& x) {
    {
      const Step step;
      escaped = x * 2;
    }
    EXPECT_ERROR_HERE(escaped.item(), ScopeError, "element", "vmap");
    EXPECT_ERROR_HERE(total += x, ScopeError, "variable");
    return escaped * scale.item();
  })(xs);
  EXPECT_TRUE(Is(ys, {2, 4}));
  EXPECT_TRUE(Is(total, 0));
  EXPECT_ERROR(eval(escaped + 1), ScopeError, "vmap");
  EXPECT_ERROR(eval(vmap([&](const Tensor& x) { return x + escaped; })(xs)), ScopeError, "vmap");
  const Function leaky = [&](const Tensor& row) {
    vmap([&](const Tensor& x) { return escaped = x; })(row);
    return escaped;
  };
  EXPECT_ERROR(eval(vmap(leaky)(ones({2, 2}))), ScopeError, "vmap");
}

TEST(Vmap, AnEscapedTensorHarmsNoOtherValue) {
  Variable total(tensor(1.0), false);
  Tensor escaped;
  const Function leaky = [&](const Tensor& row) {
    vmap([&](const Tensor& x) { return escaped = x * 2; })(row);
    return escaped;
  };
  Tensor bad;
  {
    const Step step;
    bad = vmap(leaky)(ones({2, 2}));
  }
  EXPECT_TRUE(Is(tensor(1.0) + 1, 2));
  total += escaped;
  EXPECT_ERROR(total.value().item(), ScopeError, "vmap");
  EXPECT_TRUE(Is(total, 1));
}

}  // namespace
}  // namespace lull::test
