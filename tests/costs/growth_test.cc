// Ten times as much of anything that a user controls takes about ten times the instructions. The
// test runs itself under Callgrind, which counts them exactly, whatever else the machine is doing.
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "lull/lull.h"
#include "tests/costs/dimensions.h"

// Callgrind writes a file of counts for each call.
extern "C" [[gnu::noipa]] void RunCounted(const lull::test::Dimension& dimension, int size) {
  dimension.run(size);
}

namespace lull::test {
namespace {

// Sorting and hash tables take a little more than their share. Quadratic work would take 100.
constexpr double kMaxGrowth = 14;

std::string CountsPath() { return testing::TempDir() + "counts"; }

int64_t InstructionsOfCall(size_t number) {
  std::ifstream counts(CountsPath() + "." + std::to_string(number));
  int64_t total = 0;
  for (std::string word; counts >> word;) {
    if (word == "totals:") counts >> total;
  }
  return total;
}

void RunEachAtBothSizes() {
  configure(
      {.threads = 1, .roll_loops = false});  // Most dimensions are loops, for the other passes.
  for (const Dimension& dimension : Dimensions()) {
    dimension.run(dimension.size + 1);  // Whatever happens only once would flatter the larger run.
    for (const int size : {dimension.size, 10 * dimension.size}) RunCounted(dimension, size);
  }
}

TEST(Growth, IsLinearInEachDimension) {
  if (std::getenv("LULL_TEST_COUNTED") != nullptr) return RunEachAtBothSizes();
  const std::string command =
      "LULL_TEST_COUNTED=1 LULL_VERIFY=0 $LULL_PREFIX/bin/valgrind --quiet --tool=callgrind "
      "--smc-check=all-non-file --zero-before=RunCounted --dump-after=RunCounted "
      "--callgrind-out-file=" +
      CountsPath() + " " + std::filesystem::read_symlink("/proc/self/exe").string();
  // NOLINTNEXTLINE(bugprone-command-processor): the paths are the build's own.
  ASSERT_EQ(std::system(command.c_str()), 0);
  for (size_t calls = 0; const Dimension& dimension : Dimensions()) {
    const int64_t small = InstructionsOfCall(++calls), large = InstructionsOfCall(++calls);
    std::cout << dimension.name << ": " << small << " and " << large << '\n';
    EXPECT_GT(large, 3 * small) << dimension.name << " hardly grows, so it shows nothing";
    EXPECT_LT(static_cast<double>(large), kMaxGrowth * static_cast<double>(small))
        << dimension.name;
  }
}

}  // namespace
}  // namespace lull::test
