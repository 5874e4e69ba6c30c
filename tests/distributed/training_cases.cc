// A job's weights against those of one process on the joint batch. Every rank runs these in step.
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <functional>
#include <optional>
#include <string>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using namespace distributed;

// No size divides by 2 or by 4, so shards need filling up.
struct Model {
  Tensor Loss(int step, bool joint) const {
    const auto own = [&](const Tensor& x) { return joint ? x : shard(x); };
    const Tensor x = own(Stored({8, 5}, step));
    const Tensor labels = own(ToTensor(Sample({8}, i64, 0, 3, step), i64));
    const Tensor y = output(tanh(hidden(x)));
    // Only the first row, which rank 0 has, reaches `rare`, and only in every other step.
    if (step % 2 == 0 || (!joint && rank() > 0)) return cross_entropy(y, labels);
    return cross_entropy(y, labels) + sum(rare * y[0]) / y.shape()[0];
  }

  Parameters parameters;
  nn::Linear hidden{parameters / "hidden", 5, 7}, output{parameters / "output", 7, 3};
  Variable rare = parameters.get("rare", {3}, init::normal(1));
};

void ExpectAlike(const NamedTensors& actual, const NamedTensors& expected) {
  EXPECT_EQ(actual.size(), expected.size());
  for (const auto& [name, value] : expected) {
    SCOPED_TRACE(name);
    EXPECT_TRUE(Matches(actual.at(name), Read(value), {2e-6, 2e-5}));
    EXPECT_TRUE(Identical(broadcast(actual.at(name)), Read(actual.at(name))));
  }
}

TEST(Ranks, ShareEachBatchAndLoseNoRow) {
  // The last batch of 8 has one row, or five, which no number of ranks shares evenly.
  for (const int64_t rows : {17, 21}) {
    Batches own({arange(rows)}, {.batch_size = 8}),
        whole({arange(rows)}, {.batch_size = 8, .shard = false});
    Tensor seen = zeros({rows}, i64);
    for (const Tensors& batch : own) {
      EXPECT_GT(batch[0].size(), 0);
      const Tensor joint = all_reduce(sum(one_hot(batch[0], rows), 0).to(i64));
      EXPECT_EQ(min(joint[whole.next()[0]]).item<int>(), 1);
      seen = seen + joint;
    }
    EXPECT_TRUE(Identical(seen, Read(ones({rows}))));
  }
}

template <class Optimizer, class Options>
void ExpectTrainsAsOne(const Options& options, DataParallelOptions parallel) {
  random::seed(1);
  const Model alone;
  Optimizer plain(alone.parameters.trainable(), options);
  seed(1);  // The other ranks start from other weights.
  const Model model;
  DataParallel shared(Optimizer(model.parameters.trainable(), options), parallel);
  for (int i = 0; i < 6; ++i) {
    const Step step;
    plain.minimize(alone.Loss(i, /*joint=*/true));
    const Tensor loss = model.Loss(i, /*joint=*/false);
    if (i == 2 && rank() == 0) eval(loss);
    if (i != 3) {
      shared.minimize(loss);
      continue;
    }
    backward(loss);
    shared.step();
  }
  ExpectAlike(model.parameters.state(), alone.parameters.state());
  ExpectAlike(shared.state(), plain.state());
}

TEST(DataParallel, MatchesOneProcessOnTheJointBatch) {
  for (const DataParallelOptions parallel :
       {DataParallelOptions{}, {.bucket_bytes = 100}, {.shard_state = true}, {true, 100}}) {
    SCOPED_TRACE(Describe(parallel.shard_state, parallel.bucket_bytes));
    ExpectTrainsAsOne<optim::Sgd>(
        optim::SgdOptions{.learning_rate = 0.1, .momentum = 0.9, .weight_decay = 0.1}, parallel);
    ExpectTrainsAsOne<optim::AdamW>(optim::AdamWOptions{.learning_rate = 0.01, .max_norm = 0.2},
                                    parallel);
  }
}

TEST(DataParallel, GivesFrozenWeightsRank0sValuesToo) {
  seed(3);
  Model model;
  model.hidden.weight.set_trainable(false);
  const DataParallel sgd(optim::Sgd((model.parameters / "output").trainable()));
  ExpectAlike(model.parameters.state(), model.parameters.state());
}

TEST(DataParallel, MovesOnlyTheRowsThatSomeRankLooksUp) {
  for (const bool shards : {false, true}) {
    const Parameters parameters;
    parameters.get("weight", {5, 1}, init::ones());
    const nn::Embedding words(parameters, 5, 1, Storage::row_sparse);
    DataParallel adam(optim::Adam(parameters.trainable(), {.learning_rate = 0.1}),
                      {.shard_state = shards});
    for (const int row : {0, 1, 1, 1}) adam.minimize(sum(words(tensor({rank() == 0 ? row : 1}))));
    EXPECT_TRUE(Is(take(flatten(words.weight), tensor({0, 2})), {0.9, 1.0}));
  }
}

TEST(DataParallel, ACheckpointHoldsEachRanksOwnState) {
  const auto job = broadcast(tensor(getpid())).item<int>();
  const std::string path = testing::TempDir() + "own-" + std::to_string(job) + ".safetensors";
  for (const bool resumes : {false, true}) {
    const Parameters parameters;
    const nn::BatchNorm norm(parameters, 1, {.momentum = 1});
    DataParallel sgd(optim::Sgd(parameters.trainable(), {.learning_rate = 1}));
    if (resumes) {
      EXPECT_TRUE(Is(load_checkpoint(path, parameters, sgd).at("position"), 10 * rank()));
    } else {
      eval(norm(full({2, 1}, rank()), /*training=*/true));
      backward(rank() == 0 ? norm.weight * 0 + norm.bias : norm.bias * 2, {.accumulate = true});
      save_checkpoint(path, parameters, sgd, {{"position", tensor(10 * rank())}});
    }
    EXPECT_TRUE(Is(norm.running_mean, {rank()}));
    EXPECT_EQ(norm.weight.grad().defined(), rank() == 0);
    sgd.step();
    EXPECT_TRUE(Is(norm.bias, {1.0 / world_size() - 2}));
  }
  barrier();
  if (rank() == 0) std::remove(path.c_str());
}

TEST(DataParallel, TakesOverTheStateOfRank0) {
  for (const bool shard_state : {false, true}) {
    Variable w(zeros({3}));
    optim::Sgd sgd({w}, {.learning_rate = rank() + 1.0, .momentum = 0.5});
    for (int i = 0; i <= rank(); ++i) sgd.minimize(sum(w));
    DataParallel(sgd, {shard_state}).minimize(sum(w));
    EXPECT_TRUE(Is(w, {-2.5, -2.5, -2.5}, kExact));
  }
}

// Its first bucket is plain zeros on all ranks but one, and must still wait for the backward pass.
TEST(DataParallel, ALossThatHasACollective) {
  const Variable w(ones({2})), rare(zeros({2}));
  DataParallel sgd(optim::Sgd({w, rare}, {.learning_rate = 1}), {.bucket_bytes = 0});
  const Tensor loss = sum(all_reduce(w * 3));
  sgd.minimize(rank() == 0 ? loss + sum(rare) * world_size() : loss);
  EXPECT_TRUE(Is(w, {1 - 3 * world_size(), 1 - 3 * world_size()}));
  EXPECT_TRUE(Is(rare, {-1, -1}));
}

TEST(DataParallel, FrozenVariablesAreBroadcastOnRequest) {
  const Parameters parameters;
  const Variable frozen = parameters.get(
      "frozen", {2}, [](const Shape& shape) { return full(shape, rank()); }, /*trainable=*/false);
  broadcast(parameters, world_size() - 1);
  EXPECT_TRUE(Is(frozen, {world_size() - 1, world_size() - 1}));
}

TEST(DataParallel, AFileThatOneRankCannotOpenIsRestoredOnNone) {
  const Parameters parameters;
  Variable w = parameters.get("w", {2}, init::ones());
  DataParallel sgd(optim::Sgd({w}));
  const std::string path = testing::TempDir() + "one_rank_lacks_it.safetensors";
  save_checkpoint(path, parameters, sgd);
  w += 1;
  EXPECT_ERROR(load_checkpoint(rank() == world_size() - 1 ? path + "~" : path, parameters, sgd),
               FileError, "lacks_it");
  EXPECT_TRUE(Is(w, {2, 2}));
  std::remove(path.c_str());
}

TEST(DataParallel, ShardsDivideTheMomentsAndStepsRepeatTheirPlans) {
  constexpr int64_t kSize = 1 << 16;
  const Variable w(Stored({kSize}));
  const Tensor slopes = Stored({kSize}, 2);
  const int64_t before = memory().bytes;
  DataParallel adam(optim::Adam({w}), {.shard_state = true});
  const auto train = [&] {
    const Step step;
    adam.minimize(sum(w * slopes));
  };
  for (int i = 0; i < 3; ++i) train();
  EXPECT_EQ(StatsOf(train).plans_built, 0);
  EXPECT_LE(memory().bytes - before, 2 * 4 * kSize / world_size() + 64);
  if (world_size() > 1) {
    EXPECT_ERROR(DataParallel(adam, {}), ValueError, "already");
  }
}

TEST(DataParallel, ABucketLeavesBeforeTheBackwardPassEnds) {
  if (world_size() == 1 || ones({}).device() != Device::cpu())
    GTEST_SKIP() << "no bucket runs on the host";
  const ScopedConfig in_order({.threads = 1});
  const Parameters parameters;
  const nn::Linear first(parameters / 0, 64, 64), second(parameters / 1, 64, 64),
      third(parameters / 2, 64, 64);
  DataParallel sgd(optim::Sgd(parameters.trainable()), {.bucket_bytes = 17'000});
  std::string kernels;
  for (const KernelRecord& kernel :
       profile([&] {
         sgd.minimize(sum(third(tanh(second(tanh(first(Stored({8, 64}))))))));
       }).kernels) {
    if (kernel.name.starts_with("matmul") || kernel.name.starts_with("collective"))
      kernels += kernel.name[0];
  }
  // After the exchange of which gradients there are, and the forward pass.
  EXPECT_LT(kernels.find('c', 1), kernels.rfind('m')) << kernels;
  EXPECT_EQ(std::ranges::count(kernels, 'c'), 1 + 3 + 1) << kernels;
}

TEST(DataParallel, EmbeddingsNarrowTypesAndABatchNorm) {
  const Parameters parameters;
  const nn::Embedding table(parameters / "table", 5, 2, Storage::row_sparse);
  const nn::BatchNorm norm(parameters / "norm", 2);
  Variable narrow(zeros({3}, bf16)), weight = table.weight;
  weight.assign(zeros({5, 2}));
  Variables all = parameters.trainable();
  all.push_back(narrow);
  DataParallel sgd(optim::Sgd(all, {.learning_rate = static_cast<double>(world_size())}));
  sgd.minimize(sum(table(tensor({rank()}))) + sum(narrow) +
               sum(norm(full({2, 2}, rank()), /*training=*/true)));
  EXPECT_TRUE(Matches(
      weight, Generate({5, 2}, [](const Dims& i) { return i[0] < world_size() ? -1.0 : 0; })));
  EXPECT_TRUE(Matches(narrow, bf16, {{3}, Values(3, -world_size())}));
  EXPECT_TRUE(Is(norm.running_mean, {0.1 * rank(), 0.1 * rank()}));
}

}  // namespace
}  // namespace lull::test
