// An op that is recorded once, on placeholders whose sizes are all unknown, holds for every size:
// its nodes, with the sizes filled in, give what recording on real tensors gives.
#include <algorithm>
#include <functional>
#include <map>
#include <random>
#include <vector>

#include "graph/base/size_solver.h"
#include "imperative/core/record.h"
#include "tests/testing/op_tables.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using graph::SizeTrace;
using internal::Node;
using internal::NodeOf;
using internal::ShapeOf;
using Body = std::function<Tensor(const Tensors&)>;

Tensor Placeholder(const Dims& sizes, DType dtype = f32) {
  return internal::Wrap(graph::Record({.op = graph::Op::kInput}, {sizes, dtype}));
}

class Traced {
 public:
  // Only the examples' ranks and types count.
  Traced(const Body& body, const Tensors& examples) {
    for (const Tensor& example : examples) {
      Dims sizes(example.shape().rank());
      for (int64_t& size : sizes) size = trace_.NewSize().code();
      placeholders_.push_back(Placeholder(sizes, example.dtype()));
    }
    result_ = body(placeholders_);
  }

  Tensor operator()(const Tensors& inputs) const {
    graph::SizeSolver solver(trace_.rules());
    std::map<const Node*, Tensor> copies;
    for (size_t i = 0; i < inputs.size(); ++i) {
      for (int axis = 0; axis < inputs[i].shape().rank(); ++axis) {
        solver.Give(ShapeOf(placeholders_[i])[axis], inputs[i].shape()[axis], {});
      }
      copies[NodeOf(placeholders_[i])] = inputs[i];
    }
    solver.Solve();
    return Replay(NodeOf(result_), solver, copies);
  }

 private:
  static Tensor Replay(Node* node, const graph::SizeSolver& solution,
                       std::map<const Node*, Tensor>& copies) {
    if (node->evaluated) return internal::Wrap(graph::Handle(node));
    if (copies.contains(node)) return copies[node];
    std::vector<Node*> inputs;
    std::vector<const graph::Type*> types;
    for (Node* input : node->inputs) {
      inputs.push_back(NodeOf(Replay(input, solution, copies)));
      types.push_back(&inputs.back()->type);
    }
    Dims sizes;
    for (const int64_t size : node->type.shape) sizes.push_back(solution(size).value());
    const graph::Type type{sizes, node->type.dtype};
    if (const auto infer = graph::RulesOf(node->op).infer) {
      EXPECT_EQ(infer(types, node->attribute).shape, type.shape);
    }
    graph::Detail detail = node->detail ? *node->detail : graph::Detail();
    const auto argument =
        static_cast<uint64_t>(solution(static_cast<int64_t>(node->argument)).value());
    return copies[node] = internal::Wrap(graph::Record({.op = node->op,
                                                        .inputs = inputs,
                                                        .attribute = node->attribute,
                                                        .argument = argument,
                                                        .detail = node->detail ? &detail : nullptr},
                                                       type));
  }

  SizeTrace trace_;
  Tensors placeholders_;
  Tensor result_;
};

// On inputs with sizes from 0 to 6, most of them equal.
// Where real tensors throw, the trace must too.
void ExpectHolds(const Body& body, const std::vector<std::pair<int, DType>>& inputs) {
  std::mt19937 random(7);
  const auto draw = [&] {
    Tensors tensors;
    const int64_t usual = 1 + random() % 6;
    for (const auto& [rank, dtype] : inputs) {
      Dims shape(rank);
      for (int64_t& size : shape) size = random() % 3 == 0 ? random() % 7 : usual;
      tensors.push_back(
          ToTensor(Sample(shape, dtype, IsFloat(dtype) ? -2 : 0, 2, random()), dtype));
    }
    return tensors;
  };
  const Traced traced(body, draw());
  int valid = 0;
  for (int round = 0; round < 60; ++round) {
    const Tensors tensors = draw();
    SCOPED_TRACE(Describe(tensors.front().shape(), tensors.back().shape()));
    Array expected;
    try {
      expected = Read(body(tensors));
    } catch (const Error&) {
      EXPECT_THROW(eval(traced(tensors)), Error);
      continue;
    }
    ++valid;
    EXPECT_TRUE(Matches(traced(tensors), expected, kExact));
  }
  EXPECT_GT(valid, 0);
}

// The expression's inputs are x[0], x[1] and so on; then come their ranks and types.
#define EXPECT_HOLDS(expression, ...)                                        \
  do {                                                                       \
    SCOPED_TRACE(#expression);                                               \
    ExpectHolds([](const Tensors& x) { return expression; }, {__VA_ARGS__}); \
  } while (false)

constexpr std::pair kVector(1, f32), kMatrix(2, f32), kCube(3, f32);
constexpr std::pair kIndexVector(1, i32), kIndexMatrix(2, i64);

TEST(UnknownSizes, BroadcastingTakesTheSizesThatAreKnown) {
  SizeTrace trace;
  const int64_t rows = trace.NewSize().code(), columns = trace.NewSize().code();
  EXPECT_EQ(ShapeOf(Placeholder({rows, 10}) + Placeholder({12, columns})), Shape({12, 10}));
  EXPECT_EQ(ShapeOf(linear(Placeholder({rows, 10}), Placeholder({21, columns}))),
            Shape({rows, 21}));
  EXPECT_ERROR_HERE(Placeholder({rows, 10}) + Placeholder({12, 9}), ShapeError, "10", "9");
  EXPECT_ERROR_HERE(squeeze(Placeholder({rows, 1})), ShapeError, "unknown");
}

TEST(UnknownSizes, ABrokenDemandNamesItsOpAndLine) {
  const std::string line = Line(1);
  const Traced traced([](const Tensors& x) { return matmul(x[0], x[1]); },
                      {ones({1, 1}), ones({1, 1})});
  EXPECT_TRUE(Is(traced({ones({1, 3}), ones({3, 2})}), {{3, 3}}));
  EXPECT_ERROR(traced({ones({2, 3}), ones({4, 5})}), ShapeError, "matmul", "3", "4", line);
}

TEST(UnknownSizes, AFailedCheckNamesTheRealSize) {
  const Traced traced([](const Tensors& x) { return take(x[0], tensor({9})); }, {ones({1})});
  EXPECT_ERROR(eval(traced({ones({7})})), ValueError, "9", "size 7");
}

TEST(UnknownSizes, AreNoSizesOutsideTheirTrace) {
  const int64_t code = SizeTrace().NewSize().code();
  EXPECT_ERROR_HERE(zeros({code}), ShapeError, "negative");
}

TEST(UnknownSizes, OfNestedTracesAreNotConfused) {
  SizeTrace outer;
  const Tensor x = Placeholder({outer.NewSize().code()});
  SizeTrace inner;
  const Tensor y = Placeholder({inner.NewSize().code()});
  EXPECT_EQ(ShapeOf(exp(x)), ShapeOf(x));
  EXPECT_ERROR_HERE(x + y, ShapeError, "enclosing");
  const int64_t doubled = ShapeOf(concat({y, y}))[0];
  graph::SizeSolver solution(inner.rules());
  solution.Give(ShapeOf(y)[0], 3, {});
  solution.Solve();
  EXPECT_EQ(solution(doubled), 6);
  EXPECT_EQ(solution(ShapeOf(x)[0]), ShapeOf(x)[0]);
}

TEST(UnknownSizes, Elementwise) {
  for (const UnaryOp& op : UnaryOps()) {
    ExpectHolds([&](const Tensors& x) { return op.op(x[0]); }, {kMatrix});
  }
  EXPECT_HOLDS(x[0] * x[1] - x[2], kCube, kMatrix, kVector);
  EXPECT_HOLDS(where(x[0] > 0, x[1], ones({3})), kMatrix, kMatrix);
  EXPECT_HOLDS(ones_like(x[0]) + zeros_like(x[1]) + isinf(x[1]), kMatrix, kIndexVector);
}

TEST(UnknownSizes, Reductions) {
  EXPECT_HOLDS(sum(x[0], {0, 2}) + prod(x[0], {0, 2}), kCube);
  EXPECT_HOLDS(mean(x[0], 1) + var(x[0], 1, false, 1) + logsumexp(x[0], 1), kCube);
  EXPECT_HOLDS(max(x[0], 0, true) - min(x[0]), kMatrix);
  EXPECT_HOLDS(argmax(x[0], 1), kCube);
  EXPECT_HOLDS(any_of(x[0] > 1, 0) ^ all_of(x[0] > -1, 0), kMatrix);
  EXPECT_HOLDS(cumsum(x[0], 0) + cumprod(x[0], 1), kMatrix);
  EXPECT_HOLDS(sort(x[0], 0), kMatrix);
  EXPECT_HOLDS(topk(x[0], 2).values, kMatrix);
}

TEST(UnknownSizes, Views) {
  EXPECT_HOLDS(reshape(x[0], {2, -1, 1}), kCube);
  EXPECT_HOLDS(reshape(x[0], {3, 2}), kMatrix);
  EXPECT_HOLDS(transpose(flatten(expand_dims(x[0], 1), 2)), kCube);
  EXPECT_HOLDS(squeeze(x[0], 1), kCube);
  EXPECT_HOLDS(broadcast_to(x[0], {2, 3, 3}), kMatrix);
  EXPECT_HOLDS(flip(x[0]) + roll(x[0], -8, 0) + roll(x[0], 5, 1), kMatrix);
  EXPECT_HOLDS(repeat(tile(x[0], {2, 1, 3}), 2, 1), kMatrix);
  EXPECT_HOLDS(tril(x[0], 1) + 2 * triu(x[0], -1), kCube);
}

TEST(UnknownSizes, Indexing) {
  EXPECT_HOLDS((x[0][{Slice{1, -1}, new_axis, Slice{-2, {}}}]), kCube);
  EXPECT_HOLDS((x[0][{Slice{4, -9, -2}, Slice{{}, 5, 3}}]), kMatrix);
  EXPECT_HOLDS((x[0][{-2, ellipsis, 1}]), kCube);
  EXPECT_HOLDS((x[0][{x[1], Slice{}, x[1] - 1}]), kCube, kIndexVector);
  EXPECT_HOLDS(take(x[0], x[1], 1), kCube, kIndexMatrix);
  EXPECT_HOLDS(take_along_axis(x[0], x[1], 0), kMatrix, kIndexMatrix);
  EXPECT_HOLDS(scatter_add(x[0], x[1], x[2]), kMatrix, kIndexVector, kVector);
  EXPECT_HOLDS(updated(x[0], {Slice{1, {}}, x[1]}, x[2]), kMatrix, kIndexVector, kVector);
  EXPECT_HOLDS(one_hot(x[0], 3), kIndexMatrix);
}

TEST(UnknownSizes, Joining) {
  EXPECT_HOLDS(concat({x[0], x[1], x[0]}, 1), kMatrix, kMatrix);
  EXPECT_HOLDS(stack(x, 1), kMatrix, kMatrix);
  EXPECT_HOLDS(split(x[0], 2, -1)[1], kMatrix);
  EXPECT_HOLDS(pad(x[0], {{1, 0}, {2, 3}}, 7), kMatrix);
}

TEST(UnknownSizes, WindowsAndAttention) {
  constexpr std::pair kImages(4, f32);
  EXPECT_HOLDS(conv2d(x[0], x[1], x[2], {.stride = 2, .padding = 1}), kImages, kImages, kVector);
  EXPECT_HOLDS(conv_transpose1d(x[0], x[1], {}, {.stride = 2, .padding = 1}), kCube, kCube);
  EXPECT_HOLDS(max_pool2d(x[0], 3, {.stride = 2, .padding = 1, .ceil_mode = true}), kCube);
  EXPECT_HOLDS(avg_pool2d(x[0], 2, {.padding = 1, .ceil_mode = true}), kCube);
  EXPECT_HOLDS(adaptive_avg_pool2d(x[0], 2), kImages);
  EXPECT_HOLDS(attention(x[0], x[1], x[1], {.causal = true, .mask = x[2]}), kImages, kCube,
               kVector);
  EXPECT_HOLDS(attention(x[0], x[0], x[0], {.window = 2}), kCube);
  EXPECT_HOLDS(attention(x[0], x[0], x[0], {.causal = true, .soft_cap = 2}), kCube);
  EXPECT_HOLDS(rotary_embedding(x[0]), kCube);
}

TEST(UnknownSizes, ProductsAndLosses) {
  EXPECT_HOLDS(matmul(x[0], x[1]), kCube, kCube);
  EXPECT_HOLDS(matmul(x[0], x[1]), kCube, kVector);
  EXPECT_HOLDS(matmul(x[0], x[1]), kVector, kCube);
  EXPECT_HOLDS(linear(x[0], x[1], x[2]), kCube, kMatrix, kVector);
  EXPECT_HOLDS(softmax(x[0]) + log_softmax(x[0], 0), kMatrix);
  EXPECT_HOLDS(cross_entropy(x[0], x[1], {.label_smoothing = 0.1}), kMatrix, kIndexVector);
  EXPECT_HOLDS(einsum("...ij,jj,k->k...", x), kCube, kMatrix, kVector);
  EXPECT_HOLDS(layer_norm(x[0], x[1], x[1]) + rms_norm(x[0], x[1]), kCube, kVector);
  EXPECT_HOLDS(mse_loss(x[0], x[1]), kMatrix, kMatrix);
}

}  // namespace
}  // namespace lull::test
