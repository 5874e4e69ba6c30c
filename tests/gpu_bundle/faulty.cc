// Cases that go wrong in each way that the bundle's report must show.
#include <unistd.h>

#include <cstdlib>

#include "gtest/gtest.h"

namespace {

TEST(Faulty, Fails) { FAIL() << "on purpose"; }
TEST(Faulty, Crashes) { std::abort(); }
TEST(Faulty, Hangs) { pause(); }
TEST(Faulty, Exits) { _exit(0); }
TEST(Faulty, Skips) { GTEST_SKIP(); }
TEST(Faulty, Passes) {}

}  // namespace
