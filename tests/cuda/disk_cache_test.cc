// Compiled kernels are kept on disk, and nothing that happens to them there changes a result.
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "tests/cuda/simulator/cache.h"
#include "tests/cuda/simulator/simulator.h"
#include "tests/cuda/testing.h"

namespace lull::test {
namespace {

namespace fs = std::filesystem;

constexpr int kKernels = 4;

// As a new process would. Returns how many kernels it compiled.
int64_t Compute(Device device = Gpu()) {
  clear_caches();
  const Tensor x = tensor({{1.0, 2.0}, {3.0, 4.0}}, device);
  const auto compute = [&] {
    EXPECT_TRUE(Is(x + x, {{2, 4}, {6, 8}}));
    EXPECT_TRUE(Is(x * x, {{1, 4}, {9, 16}}));
    EXPECT_TRUE(Is(-x, {{-1, -2}, {-3, -4}}));
    EXPECT_TRUE(Is(x / x, {{1, 1}, {1, 1}}));
  };
  return StatsOf(compute).kernels_compiled;
}

fs::path UseNewCache() {
  const fs::path folder = NewFolder();
  setenv("LULL_CACHE", folder.c_str(), 1);
  return folder / "kernels";
}

std::vector<fs::path> FilesIn(const fs::path& folder) {
  return {fs::directory_iterator(folder), {}};
}

std::string Content(const fs::path& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

TEST(DiskCache, SparesTheSecondCompile) {
  const fs::path folder = UseNewCache();
  EXPECT_EQ(Compute(), kKernels);
  EXPECT_EQ(FilesIn(folder).size(), kKernels);
  EXPECT_EQ(Compute(), 0);
}

TEST(DiskCache, ReplacesDamagedFiles) {
  const fs::path folder = UseNewCache();
  Compute();
  const std::vector<fs::path> files = FilesIn(folder);
  const std::string whole = Content(files[0]);
  const auto flipped = [&](size_t at) {
    std::string text = whole;
    text[at] ^= 1;
    return text;
  };
  for (const std::string& damaged :
       {std::string(), whole.substr(0, whole.size() / 2), whole.substr(0, whole.size() - 1),
        whole + "more", flipped(0), flipped(whole.size() - 40), flipped(whole.size() - 1),
        std::string(whole.size(), '\0'), Content(files[1])}) {
    std::ofstream(files[0]) << damaged;
    EXPECT_EQ(Compute(), 1);
    EXPECT_EQ(Content(files[0]), whole);
  }
}

TEST(DiskCache, IsNotNeeded) {
  const fs::path folder = UseNewCache();
  std::ofstream(folder) << "a file in the folder's place";
  EXPECT_EQ(Compute(), kKernels);
  fs::remove(folder);
  Compute();
  const fs::path file = FilesIn(folder)[0];
  fs::remove(file);
  fs::create_directories(file / "a folder in a file's place");
  EXPECT_EQ(Compute(), 1);
  EXPECT_EQ(FilesIn(folder).size(), kKernels);
}

TEST(DiskCache, KeepsArchitecturesApart) {
  IN_NEW_PROCESS({
    UseNewCache();
    EXPECT_EQ(Compute(Gpu(0)), kKernels);
    simulator::GetSettings().architecture = 80;
    EXPECT_EQ(Compute(Gpu(1)), kKernels);
  });
}

// The next test runs this in several processes.
TEST(DiskCache, MayBeEmptiedWhileInUse) {
  if (std::getenv("LULL_CACHE") == nullptr) UseNewCache();
  for (int round = 0; round < 40; ++round) {
    Compute();
    std::error_code another_was_first;
    fs::remove_all(fs::path(std::getenv("LULL_CACHE")) / "kernels", another_was_first);
  }
  Compute();
}

TEST(DiskCache, IsSharedByProcesses) {
  const fs::path folder = UseNewCache();
  unsetenv("XML_OUTPUT_FILE");
  unsetenv("TEST_PREMATURE_EXIT_FILE");
  std::vector<std::jthread> parents(4);
  for (std::jthread& parent : parents) {
    parent = std::jthread([] {
      EXPECT_TRUE(simulator::RunProgram(
          {fs::read_symlink("/proc/self/exe"), "--gtest_filter=*.MayBeEmptiedWhileInUse"}));
    });
  }
  parents.clear();
  EXPECT_EQ(FilesIn(folder).size(), kKernels);
  EXPECT_EQ(Compute(), 0);
}

}  // namespace
}  // namespace lull::test
