// Runs tests with a GPU as the default device. It fails if there is none.
#include "gtest/gtest.h"
#include "lull/lull.h"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const lull::Defaults on(lull::Device::cuda());
  return RUN_ALL_TESTS();
}
