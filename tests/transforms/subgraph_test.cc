#include <numeric>
#include <set>
#include <sstream>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

std::string Shown(const std::vector<Spec>& specs) {
  std::ostringstream text;
  for (const Spec& spec : specs) text << (text.tellp() > 0 ? "; " : "") << spec;
  return text.str();
}

Spec Floats(const Shape& shape) { return {shape, f32}; }

Tensors Sum(const Tensors& x) { return {x[0] + x[1]}; }

TEST(Subgraph, InfersWhatBroadcastingSettles) {
  const Subgraph sum(Sum, {Floats({unknown, 10}), Floats({12, unknown})});
  const Signature open = sum.infer();
  EXPECT_EQ(Shown(open.outputs), "f32 (12, 10) dense");
  // Either could be 1.
  EXPECT_EQ(Shown(open.inputs), "f32 (?, 10) dense; f32 (12, ?) dense");
  EXPECT_FALSE(open.complete);
  EXPECT_TRUE(sum.infer({{{Shape{1, 10}}, {Shape{12, 10}}}}).complete);
  EXPECT_ERROR(sum.infer({{{Shape{5, 10}}, {}}}), ShapeError, "5", "12", "axis 0 of input 0");
}

TEST(Subgraph, InfersInputsFromOutputs) {
  const Subgraph layer([](const Tensors& x) { return Tensors{relu(linear(x[0], x[1], x[2]))}; },
                       {Floats({unknown, 10}), Floats({unknown, unknown}), Floats({21})});
  const Signature all = layer.infer({.outputs = {{Shape{5, unknown}}}});
  EXPECT_EQ(Shown(all.inputs), "f32 (5, 10) dense; f32 (21, 10) dense; f32 (21,) dense");
  EXPECT_EQ(Shown(all.outputs), "f32 (5, 21) dense");
  EXPECT_TRUE(all.complete);
  EXPECT_ERROR(layer.infer({{{}, {Shape{1, 10}}, {}}}), ShapeError, "linear", "21",
               "axis 0 of input 1");
  EXPECT_ERROR_HERE(layer.infer({{{Shape{4, 10}}, {}, {}}, {{Shape{5, 21}}}}), ShapeError,
                    "4 (from axis 0 of input 0)", "5 (from axis 0 of output 0)");
}

TEST(Subgraph, InfersThroughArithmeticOnSizes) {
  const auto input_for = [](const Function& f, const Shape& input, const Shape& output) {
    const Subgraph graph([&](const Tensors& x) { return Tensors{f(x[0])}; }, {Floats(input)});
    return *graph.infer({.outputs = {{output}}}).inputs[0].shape;
  };
  const Function flat = [](const Tensor& x) { return flatten(x); };
  EXPECT_EQ(input_for(flat, {unknown, 3}, {12}), Shape({4, 3}));
  EXPECT_ERROR(input_for(flat, {unknown, 3}, {13}), ShapeError, "13", "12");
  const Function padded = [](const Tensor& x) { return pad(x, {{1, 2}}); };
  EXPECT_EQ(input_for(padded, {unknown}, {10}), Shape{7});
  EXPECT_ERROR(input_for(padded, {unknown}, {2}), ShapeError, "-1");
  const Tensor w = ones({4, 2, 3, 3});
  EXPECT_EQ(input_for([&](const Tensor& x) { return conv2d(x, w); },
                      {unknown, unknown, unknown, unknown}, {8, 4, 6, 5}),
            Shape({8, 2, 8, 7}));
  const Function running = [](const Tensor& x) {
    return scan([](const Tensors& row, const Tensors&) { return LoopResult{{sum(row[0])}}; }, {x},
                {})
        .outputs[0];
  };
  EXPECT_EQ(input_for(running, {unknown, unknown}, {6}), Shape({6, unknown}));
}

TEST(Subgraph, InfersTypesAndStorageBothWays) {
  const Subgraph sum(Sum, {{Shape{3, 3}}, {Shape{3, 3}}});
  EXPECT_FALSE(sum.infer().complete);
  EXPECT_TRUE(sum.infer().outputs.empty());
  EXPECT_EQ(Shown(sum.infer({{{.dtype = i32}, {.dtype = f16}}}).outputs), "f16 (3, 3) dense");
  EXPECT_EQ(Shown(sum.infer({.outputs = {{.dtype = f64, .storage = Storage::csr}}}).inputs),
            "f64 (3, 3) csr; f64 (3, 3) csr");
  const Spec sparse{.dtype = f32, .storage = Storage::row_sparse};
  EXPECT_EQ(Shown(sum.infer({{sparse, sparse}}).outputs), "f32 (3, 3) row_sparse");
  EXPECT_EQ(Shown(sum.infer({{sparse, {.dtype = f32}}}).outputs), "f32 (3, 3) dense");
  EXPECT_ERROR_HERE(sum.infer({{sparse, sparse}, {{.dtype = i32}}}), ShapeError, "output 0", "f32",
                    "i32");

  const Subgraph product([](const Tensors& x) { return Tensors{matmul(x[0] * 2, x[1])}; },
                         {{Shape{unknown, unknown}, f32, Storage::csr}, Floats({7, unknown})});
  EXPECT_EQ(Shown(product.infer({.outputs = {{Shape{4, 2}}}}).inputs),
            "f32 (4, 7) csr; f32 (7, 2) dense");
}

TEST(Subgraph, IsTracedOnceForAllSizes) {
  int calls = 0;
  const MultiFunction plain = [](const Tensors& x) {
    return Tensors{softmax(concat({x[0], x[0] * mean(x[0])})), x[0]};
  };
  const Subgraph graph([&](const Tensors& x) { return ++calls, plain(x); }, {{}});
  EXPECT_EQ(calls, 0);
  for (const Dims& shape : {Dims{2, 3}, Dims{5, 1}, Dims{0, 4}}) {
    const Tensor x = watch(Stored(shape));
    Tensors results;
    EXPECT_EQ(StatsOf([&] { results = graph({x}); }).flushes, 0);
    EXPECT_TRUE(Identical(results[0], Read(plain({x})[0])));
    EXPECT_TRUE(Matches(gradient(square(results[0]), x), Read(gradient(square(plain({x})[0]), x))));
    EXPECT_TRUE(Identical(results[1], Read(x)));
  }
  const Tensor many = Stored({4, 2, 3});
  EXPECT_TRUE(Matches(vmap(MultiFunction(graph))({many})[0], Read(vmap(plain)({many})[0])));
  EXPECT_EQ(calls, 1);
  graph({Stored({3})});
  EXPECT_EQ(calls, 2);
}

TEST(Subgraph, ReadsVariablesAndDrawsAtEachCall) {
  Variable w(tensor(2.0));
  eval(w);
  const MultiFunction plain = [&](const Tensors& x) {
    return Tensors{x[0] * w * stop_gradient(w), dropout(x[0], 0.5)};
  };
  random::seed(3);
  const Subgraph graph(plain, {Floats({unknown})});
  const Tensor x = ones({64});
  const Tensor first = graph({x})[1];
  w += 1;
  const Tensors second = graph({x});
  EXPECT_TRUE(Is(second[0][0], 9));
  EXPECT_TRUE(Is(gradient(second[0], w), 3 * 64));
  random::seed(3);
  EXPECT_TRUE(Identical(first, Read(plain({x})[1])));
  EXPECT_TRUE(Identical(second[1], Read(plain({x})[1])));
}

TEST(Subgraph, NonzeroAndUniqueGiveSizesThatACallReads) {
  int calls = 0;
  const Subgraph graph(
      [&](const Tensors& x) {
        ++calls;
        const Tensor distinct = unique(x[0]);
        return Tensors{mean(distinct), nonzero(distinct - 2), nonzero(x[0])};
      },
      {Floats({unknown, 2})});
  EXPECT_EQ(Shown(graph.infer().outputs), "f32 () dense; i64 (?, 1) dense; i64 (?, 2) dense");
  const Tensors results = graph({tensor({{2.0, 0.0}, {7.0, 2.0}})});
  EXPECT_TRUE(Is(results[0], 3));
  EXPECT_TRUE(Is(results[1], {{0}, {2}}));
  EXPECT_TRUE(Is(results[2], {{0, 0}, {1, 0}, {1, 1}}));
  EXPECT_EQ(graph({zeros({3, 2})})[2].shape(), Shape({0, 2}));
  EXPECT_EQ(calls, 1);
}

TEST(Subgraph, ABodyThatLooksAtSizesOrValuesIsCalledEachTime) {
  Variable w(tensor(2.0));
  const Tensor x = ones({4});
  const auto result_of = [&](const Function& f) {
    const Subgraph graph([&](const Tensors& v) { return Tensors{f(v[0])}; }, {Floats({unknown})});
    w += 1;
    EXPECT_EQ(graph.infer({{{Shape{4}}}}).outputs.size(), 1);
    return sum(graph({x})[0]);
  };
  EXPECT_TRUE(Is(result_of([](const Tensor& v) { return v * (1.0 / v.shape()[0]); }), 1));
  EXPECT_TRUE(Is(result_of([](const Tensor& v) { return ones({2 * v.size()}); }), 8));
  EXPECT_TRUE(Is(result_of([&](const Tensor& v) { return v * w.value().item(); }), 20));
  const Tensor snapshot = w;
  EXPECT_TRUE(Is(result_of([&](const Tensor& v) { return v * snapshot; }), 20));
  EXPECT_TRUE(Is(result_of(grad([](const Tensor& v) { return v * v; })), 8));
}

TEST(Subgraph, ABodySeesOnlyRealSizes) {
  std::vector<int64_t> seen;
  const auto ramp = [&](const Tensor& v) {
    seen.push_back(v.shape()[0]);
    std::vector<float> weights(v.size());
    std::iota(weights.begin(), weights.end(), 1);
    return v * from_data(weights, v.shape());
  };
  const auto sum_of_ramp = [&](const Tensor& v) { return sum(ramp(v)); };
  const auto in_a_branch = [&](const Tensor& v) {
    return cond(sum(v) > 0, [&] { return Tensors{ramp(v)}; }, [&] { return Tensors{v}; })[0];
  };
  const auto of_data = [&](const Tensor& v) { return ramp(flatten(nonzero(v)) * 0 + 1.0); };
  for (const Function& f : std::vector<Function>{ramp, grad(sum_of_ramp), in_a_branch, of_data}) {
    const Subgraph graph([&](const Tensors& v) { return Tensors{f(v[0])}; }, {Floats({unknown})});
    seen.clear();
    EXPECT_FALSE(graph.infer().complete);
    EXPECT_TRUE(Is(graph({ones({3})})[0], {1, 2, 3}));
    EXPECT_EQ(std::set(seen.begin(), seen.end()), std::set<int64_t>{3});
  }
}

TEST(Subgraph, Nests) {
  const Subgraph inner(Sum, {Floats({unknown}), Floats({3})});
  const Subgraph outer([&](const Tensors& x) { return inner({x[0], x[1] * 2}); },
                       {Floats({1}), Floats({unknown})});
  EXPECT_EQ(Shown(outer.infer().inputs), "f32 (1,) dense; f32 (3,) dense");
  EXPECT_TRUE(Is(outer({ones({1}), ones({3})})[0], {3, 3, 3}));
}

TEST(Subgraph, BadInput) {
  const Subgraph product(
      [](const Tensors& x) { return Tensors{take(matmul(x[0], x[1]), tensor(2))}; },
      {Floats({unknown, unknown}), Floats({unknown})});
  EXPECT_ERROR(product({ones({3, 4}), ones({5})}), ShapeError, "matmul", "4", "5", "input 0",
               "input 1");
  EXPECT_ERROR(eval(product({ones({2, 4}), ones({4})})), ValueError, "take", "size 2");
  EXPECT_ERROR_HERE(product({ones({3})}), ValueError, "2 inputs", "1");
  EXPECT_ERROR_HERE(product({ones({3}), ones({3})}), ShapeError, "input 0", "(?, ?)", "(3,)");
  EXPECT_ERROR_HERE(product.infer({.outputs = {{}, {}}}), ValueError, "1 outputs", "2");
  EXPECT_ERROR_HERE(Subgraph(Sum, {Floats({-2})}), ShapeError, "negative");
  EXPECT_ERROR_HERE(Subgraph({}, {}), ValueError, "empty");
  EXPECT_ERROR(Subgraph(Sum, {Floats({2}), Floats({3})}), ShapeError, "(2,)", "(3,)");

  Tensors escaped;
  Variable v(tensor(0.0));
  const std::vector<Spec> any = {Floats({unknown})};
  EXPECT_ERROR(Subgraph([&](const Tensors& x) { return v += sum(x[0]), x; }, any), ScopeError,
               "Subgraph");
  EXPECT_ERROR(Subgraph([&](const Tensors& x) { return sum(x[0]).item(), x; }, any), ScopeError,
               "Subgraph");
  {
    const Step step;
    const Subgraph leaky([&](const Tensors& x) { return escaped = {x[0] + 1, ones_like(x[0])}; },
                         any);
  }
  EXPECT_TRUE(Is(v + 1, 1));
  for (const Tensor& x : escaped) EXPECT_ERROR(eval(x), ScopeError, "Subgraph");
}

TEST(Subgraph, InfersThroughRollsJoinsAndSplits) {
  const Subgraph graph(
      [](const Tensors& x) {
        return Tensors{roll(x[0], 4, 0), concat({x[1], x[1]}), split(x[2], 2)[1]};
      },
      {Floats({unknown}), Floats({unknown}), Floats({unknown})});
  EXPECT_EQ(Shown(graph.infer({.outputs = {{Shape{5}}, {Shape{6}}, {Shape{2}}}}).inputs),
            "f32 (5,) dense; f32 (3,) dense; f32 (4,) dense");
  EXPECT_ERROR(graph.infer({.outputs = {{}, {Shape{7}}, {}}}), ShapeError, "7", "6");
}

TEST(Subgraph, KeepsItsBodysGuardsAndWatches) {
  const Subgraph graph(
      [](const Tensors& x) {
        const DebugMode debug_mode;
        const Tensor watched = watch(x[0]);
        return Tensors{watched, sqrt(watched)};
      },
      {Floats({})});
  const Tensors results = graph({tensor(4.0)});
  EXPECT_TRUE(Is(gradient(results[1], results[0]), 0.25));
  EXPECT_ERROR(eval(graph({tensor(-1.0)})), ValueError, "sqrt");

  const Variable w(tensor(1.0));
  backward(w * 2);
  const Subgraph with_slope([&](const Tensors& x) { return Tensors{x[0] * w.grad()}; },
                            {Floats({})});
  backward(w * 5);
  EXPECT_TRUE(Is(with_slope({tensor(1.0)})[0], 5));
}

}  // namespace
}  // namespace lull::test
