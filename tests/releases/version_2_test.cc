// A checkpoint of format version 2.
//
// It holds one step of Sgd from w = [1, 2] and a free variable of 3 on sum(w) + free, at a rate of
// 0.25 and a momentum of 0.5, and then an accumulated gradient of 2 for the free variable.

#include "gtest/gtest.h"
#include "lull/lull.h"

namespace {

TEST(Version2, ACheckpointOpensWholeAndResumes) {
  const lull::Parameters parameters;
  const lull::Variable w = parameters.get("w", {2}, lull::init::zeros()), free(lull::zeros({}));
  const lull::NamedTensors state = lull::load("tests/releases/version_2.safetensors");
  lull::optim::Sgd other({w, free}, {.momentum = 0.9}), sgd({w, free}, {.momentum = 0.5});
  EXPECT_THROW(restore_training_state(state, parameters, other), lull::ValueError);
  restore_training_state(state, parameters, sgd);
  sgd.step();
  EXPECT_EQ(w.to_vector(), (std::vector<float>{0.75, 1.75}));
  EXPECT_EQ(free.item(), 2.75 - 0.25 * (0.5 + 2));
}

}  // namespace
