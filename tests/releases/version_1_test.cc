// A program written against the first release, and the checkpoints of format version 1 that it
// saved.
//
// They hold one step of Adam from w = [[0, 1, 2], [3, 4, 5]] on sum(w * slopes), at a rate of 0.25.
#include <cstdint>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "lull/lull.h"

namespace {

using lull::Tensor;

void ExpectNear(const Tensor& x, const std::vector<float>& expected) {
  const std::vector<float> values = x.to(lull::f32).to_vector<float>();
  ASSERT_EQ(values.size(), expected.size());
  for (size_t i = 0; i < values.size(); ++i) EXPECT_NEAR(values[i], expected[i], 1e-5) << i;
}

TEST(Version1, ACheckpointOpensWholeAndResumes) {
  for (const std::string extension : {".safetensors", ".npz"}) {
    const std::string path = "tests/releases/version_1" + extension;
    const lull::Parameters parameters;
    const lull::nn::Linear layer(parameters / "layer", 3, 2, {.bias = false});
    lull::optim::Adam adam(parameters.trainable());
    const lull::NamedTensors state = lull::load(path);
    restore_training_state(state, parameters, adam);

    const lull::Variable w = parameters.trainable()[0];
    ExpectNear(w, {-0.25, 1.25, 1.75, 3.25, 3.75, 5.25});
    ExpectNear(lull::random::state(), {42, 0});
    EXPECT_EQ(lull::load_metadata(path).at("epoch"), "3");
    EXPECT_EQ(state.at("narrow").dtype(), lull::bf16);
    ExpectNear(state.at("narrow"), {1.5, -2});
    EXPECT_EQ(state.at("links").storage(), lull::Storage::csr);
    ExpectNear(state.at("links"), {0, 7, 8, 0});

    // Without the moments, the step would be 0.25 the other way; with them it is a nineteenth.
    const lull::Step step;
    adam.minimize(-sum(w * lull::tensor({{1.0, -2.0, 3.0}, {-4.0, 5.0, -6.0}})));
    constexpr float kMoved = 0.25F - 0.25F / 19;
    ExpectNear(w, {-kMoved, 1 + kMoved, 2 - kMoved, 3 + kMoved, 4 - kMoved, 5 + kMoved});
  }
}

TEST(Version1, AProgramStillCompiles) {
  const lull::Config config{.threads = 1, .fuse = true, .memory_limit = 0, .pending_limit = 0};
  lull::configure(config);
  const Tensor x = watch(lull::tensor({1.0, 2.0, 3.0}));
  {
    const lull::Scope scope("layer");
    ExpectNear(gradient(sum(square(x[lull::Slice{1, {}}])), x), {0, 4, 6});
  }
  const auto body = [](const lull::Tensors& items, const lull::Tensors& states) {
    return lull::LoopResult{.outputs = {}, .states = {states[0] + items[0]}};
  };
  EXPECT_EQ(lull::scan(body, {x}, {lull::zeros({})}).states[0].item<int64_t>(), 6);
  ExpectNear(lull::einsum("i,i", {x, x}), {14});
  ExpectNear(lull::eval_async({softmax(x * 0) * 3}).get()[0], {1, 1, 1});
  EXPECT_THROW(matmul(x, lull::ones({2})), lull::ShapeError);
  EXPECT_GT(lull::stats().kernels_run, 0);
}

}  // namespace
