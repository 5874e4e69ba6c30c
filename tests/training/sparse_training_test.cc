// Row-sparse gradients, and what optimizers make of them.
#include <cmath>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

struct Table {
  explicit Table(Storage gradient, int64_t rows = 6) : embedding(params, rows, 2, gradient) {
    embedding.weight.assign(Stored({rows, 2}));
  }
  Tensor Loss(const Tensor& ids) const {
    return sum(square(embedding(ids))) + sum(embedding(ids[0]));
  }

  Parameters params;
  nn::Embedding embedding;
};

TEST(SparseGradient, HasTheRowsThatWereLookedUp) {
  const Table sparse(Storage::row_sparse), dense(Storage::dense);
  const Tensor ids = tensor({{4, 1}, {4, 0}});
  const Tensor slope = gradient(sparse.Loss(ids), sparse.embedding.weight);
  const Array expected = Read(gradient(dense.Loss(ids), dense.embedding.weight));
  EXPECT_EQ(slope.storage(), Storage::row_sparse);
  EXPECT_TRUE(Is(unique(parts(slope)[1]), {0, 1, 4}));
  EXPECT_TRUE(Matches(slope, expected));
  for (int i = 0; i < 4; ++i) backward(sparse.Loss(ids), {.accumulate = true});
  EXPECT_EQ(sparse.embedding.weight.grad().storage(), Storage::row_sparse);
  EXPECT_TRUE(Matches(sparse.embedding.weight.grad() / 4, expected));
}

TEST(SparseGradient, IsDenseIfTheWeightIsUsedOtherwise) {
  const Table table(Storage::row_sparse);
  const Variable& w = table.embedding.weight;
  const Tensor tied = gradient(sum(table.embedding(tensor({1}))) + sum(w), w);
  EXPECT_EQ(tied.storage(), Storage::dense);
  EXPECT_TRUE(Is(tied[{Slice{0, 3}, 0}], {1, 2, 1}));
  const Tensor mapped =
      gradient(vmap([&](const Tensor& id) { return table.embedding(id); })(tensor({1, 1})), w);
  EXPECT_TRUE(Is(mapped[{Slice{0, 3}, 0}], {0, 2, 0}));
  Parameters params;
  EXPECT_ERROR_HERE(nn::Embedding(params, 2, 2, Storage::csr), ValueError, "csr");
}

TEST(SparseGradient, PlainSgdGivesWhatADenseOneDoes) {
  const auto train = [](Storage storage) {
    const Table table(storage);
    optim::Sgd sgd(table.params.trainable(), {.learning_rate = 0.1, .max_norm = 2});
    sgd.minimize(table.Loss(tensor({3, 3, 5})));
    backward(table.Loss(tensor({2, 3})));
    sgd.step();
    sgd.minimize(sum(table.embedding(zeros({0}, i64))));
    return table.embedding.weight.value();
  };
  EXPECT_TRUE(Matches(train(Storage::row_sparse), Read(train(Storage::dense))));
}

TEST(SparseGradient, AdamMovesOnlyTheRowsOfEachStep) {
  const Table table(Storage::row_sparse);
  optim::Adam adam(table.params.trainable(), {.learning_rate = 0.1});
  Array expected = Read(table.embedding.weight);
  std::vector<double> mean(12), variance(12);
  const std::vector<std::vector<int64_t>> steps = {{0, 3, 3}, {5}, {}, {3, 1}};
  for (int step = 1; const std::vector<int64_t>& ids : steps) {
    adam.minimize(sum(square(table.embedding(from_data(ids, {std::ssize(ids)})))));
    for (int64_t i = 0; i < 12; ++i) {
      const auto uses = static_cast<double>(std::ranges::count(ids, i / 2));
      if (uses == 0) continue;
      const double slope = 2 * uses * expected.data[i];
      mean[i] = 0.9 * mean[i] + 0.1 * slope;
      variance[i] = 0.999 * variance[i] + 0.001 * slope * slope;
      expected.data[i] -= 0.1 * mean[i] / (1 - std::pow(0.9, step)) /
                          (std::sqrt(variance[i] / (1 - std::pow(0.999, step))) + 1e-8);
    }
    EXPECT_TRUE(Matches(table.embedding.weight, expected)) << step;
    ++step;
  }
}

TEST(SparseGradient, AStepAllocatesNothingOfTheTablesSize) {
  constexpr int64_t kRows = 100'000;
  const Table table(Storage::row_sparse, kRows);
  optim::Adam adam(table.params.trainable());
  for (int i = 0; i < 3; ++i) {
    const Step step;
    const int64_t before = memory().bytes;
    reset_peak_memory();
    const Tensor loss = table.Loss(tensor({i, 99'999, 7}));
    adam.minimize(loss);
    eval(loss);
    // The first makes the moments.
    if (i > 0) {
      EXPECT_LT(memory().peak_bytes - before, kRows);
    }
  }
}

TEST(SparseGradient, ABadIndexChangesNoRow) {
  const Table table(Storage::row_sparse);
  optim::Sgd sgd(table.params.trainable());
  const Array before = Read(table.embedding.weight);
  const Tensor loss = table.Loss(tensor({1, 731}));
  EXPECT_ERROR((sgd.minimize(loss), loss.item()), ValueError, "731");
  EXPECT_TRUE(Identical(table.embedding.weight, before));
}

}  // namespace
}  // namespace lull::test
