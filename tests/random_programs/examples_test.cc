// A random model for one example, run over many, and over several steps with a few inputs changing.
// Batching must change no result beyond rounding, and the memo no bit.
//
// LULL_TEST_SEED=N runs only that model; LULL_TEST_PROGRAMS=N runs that many.
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

class Model {
 public:
  explicit Model(uint64_t seed) : draws_(seed) {
    rows_ = Below(3) == 0 ? 5 : 1;
    width_ = Below(2) == 0 ? 96 : 6;
    const auto data = [&](const Dims& shape) {
      return ToTensor(Sample(shape, f64, -1, 1, draws_()), f64);
    };
    const double scale = std::sqrt(width_);
    weights_ = {Variable(data({width_, width_}) / scale),
                Variable(data({width_, 2 * width_}) / scale), Variable(data({width_})),
                Variable(data({9, rows_, width_}), Below(2) == 0)};
    labels_ =
        ToTensor(Map(Iota({9, rows_}), [](double i) { return static_cast<int>(i) % 5; }), i64);
    for (int i = 0; i < 3; ++i) inputs_.push_back(data({rows_, width_}));
    for (int i = 0, count = 2 + Below(6); i < count; ++i) cell_.push_back(draws_());
    eval({weights_[0], weights_[1], labels_});
  }

  // Most steps repeat the examples of another.
  std::vector<Array> Step(int number) {
    const lull::Step step;
    std::mt19937_64 shape(cell_[0] + number % 2);
    Tensors results;
    Tensor loss = zeros({}, f64);
    for (int i = 0, count = 3 + static_cast<int>(shape() % 11); i < count; ++i) {
      const Tensor root = Tree(static_cast<int>(shape() % 4), shape);
      const Tensor own =
          cell_[0] % 3 == 0 ? mean(square(root)) : cross_entropy(root, labels_[i % 9]);
      if (shape() % 8 != 0 || i == 0) loss = loss + own * (i == 0 ? number + 1 : 1);
      if (shape() % 4 == 0) results.push_back(root);
    }
    loss = loss + sum(weights_[2]);
    if (cell_[1] % 3 == 0) loss.item();
    const Variables targets(weights_.begin(), weights_.end() - (weights_[3].trainable() ? 0 : 1));
    const GradientOptions options = {.unconnected = Unconnected::zeros};
    const Tensors slopes = gradients(loss, targets, options);
    results.insert(results.end(), slopes.begin(), slopes.end());
    if (cell_[1] % 4 == 1)
      results.push_back(gradient(sum(square(slopes[2])) + loss, weights_[0], options));
    if (number == 5) weights_[draws_() % 4] *= 0.9;
    eval(results);
    std::vector<Array> arrays = {Read(loss)};
    for (const Tensor& result : results) arrays.push_back(Read(result));
    return arrays;
  }

 private:
  int Below(int n) { return static_cast<int>(draws_() % n); }

  Tensor Tree(int depth, std::mt19937_64& shape) const {
    if (depth <= 0) {
      const auto pick = static_cast<int64_t>(shape() % 14);
      return pick < 9    ? weights_[3].value()[pick]
             : pick < 12 ? inputs_[pick - 9]
                         : full({rows_, width_}, 0.25 * static_cast<double>(pick - 12), f64);
    }
    Tensors values = {Tree(depth - 1, shape)};
    values.push_back(shape() % 5 == 0 ? values[0] : Tree(static_cast<int>(shape() % depth), shape));
    for (const uint64_t choice : cell_)
      values.push_back(Op(choice % 20, values.back(), values[choice / 20 % values.size()], shape));
    return tanh(values.back());
  }

  Tensor Op(uint64_t choice, const Tensor& a, const Tensor& b, std::mt19937_64& shape) const {
    const auto start = static_cast<int64_t>(shape() % width_);
    switch (choice) {
      case 0: return linear(a, weights_[0], weights_[2]);
      case 1: return linear(concat({a, b}, 1), weights_[1]);
      case 2: return matmul(a, transpose(weights_[0])) + b;
      case 3: return transpose(matmul(weights_[0], transpose(a)));
      case 4: return sigmoid(a) * b;
      case 5: return a * (0.1 * static_cast<double>(start)) - b;
      case 6: return softmax(a) + b;
      case 7: return layer_norm(a + b, weights_[2], weights_[2], 0.1);
      case 8: return concat({a, b}, 1)[{ellipsis, Slice{start, start + width_}}];
      case 9: return split(linear(a, transpose(weights_[1])), 2, 1)[1];
      case 10: return a * stop_gradient(b);
      case 11: return matmul(matmul(a, transpose(b)), b) / width_;
      case 12: return flip(a, 1) + cumsum(b, 1) / width_;
      case 13: return dropout(a, 0.25) + b;
      case 14: return where(a > 0.123, a, b);
      case 15: return a + take(weights_[0], labels_[start % 9]);
      case 16: return attention(expand_dims(a, 0), expand_dims(b, 0), expand_dims(b, 0))[0];
      case 17: return pad(a, {{0, 0}, {1, 0}})[{ellipsis, Slice{0, -1}}] + sum(b) / width_;
      case 18: return checkpoint([&](const Tensor& x) { return sin(linear(x, weights_[0])); })(a);
      default: return vmap([&](const Tensor& x) { return x * weights_[2]; })(a) + b;
    }
  }

  std::mt19937_64 draws_;
  int64_t rows_, width_;
  Variables weights_;
  Tensor labels_;
  Tensors inputs_;
  std::vector<uint64_t> cell_;
};

std::vector<Array> RunUnder(const Config& settings, uint64_t seed) {
  const ScopedConfig scoped(settings);
  random::seed(seed);
  Model model(seed);
  std::vector<Array> all;
  for (int step = 0; step < 9; ++step) {
    for (Array& array : model.Step(step)) all.push_back(std::move(array));
  }
  return all;
}

TEST(RandomExamples, BatchesAndTheMemoChangeNothing) {
  const char* only = std::getenv("LULL_TEST_SEED");
  const char* count = std::getenv("LULL_TEST_PROGRAMS");
  const uint64_t first = only != nullptr ? std::stoull(only) : 0;
  const uint64_t end = only != nullptr ? first + 1 : count != nullptr ? std::stoull(count) : 150;
  Stats totals[3] = {};
  for (uint64_t seed = first; seed < end; ++seed) {
    SCOPED_TRACE(Describe("LULL_TEST_SEED =", seed));
    // Every third has too little room for all that repeats.
    const Config settings[3] = {{.memoize = false, .auto_batch = false},
                                {.memoize = false},
                                {.memo_limit = seed % 3 == 0 ? 60'000 : 0}};
    std::vector<Array> results[3];
    for (int i = 0; i < 3; ++i) {
      const Stats used = StatsOf([&] { results[i] = RunUnder(settings[i], seed); });
      totals[i].kernels_run += used.kernels_run;
      totals[i].memo_hits += used.memo_hits;
    }
    for (size_t i = 0; i < results[0].size(); ++i) {
      ASSERT_TRUE(Matches(ToTensor(results[1][i], f64), results[0][i], {1e-9, 1e-8}))
          << "result " << i;
      ASSERT_EQ(results[2][i].data, results[1][i].data) << "result " << i;
    }
  }
  if (end - first < 100) return;
  EXPECT_LT(totals[1].kernels_run, totals[0].kernels_run * 9 / 10) << "too little is batched";
  EXPECT_GT(totals[2].memo_hits, 10 * (end - first)) << "too little is served";
}

}  // namespace
}  // namespace lull::test
