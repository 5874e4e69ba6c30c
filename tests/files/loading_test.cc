// When a loaded tensor is read from its file, and what happens if that fails.
#include <sys/resource.h>

#include <filesystem>
#include <iterator>
#include <string>
#include <thread>
#include <vector>

#include "tests/testing/files.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

int64_t OpenDescriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

class Loading : public FileTest, public testing::WithParamInterface<std::string> {
 protected:
  Loading() { save(path, {{"a", tensor({1.0, 2.0})}, {"big", full({1 << 20}, 3)}}); }

  // Keeps its size.
  void ChangeInPlace() const {
    std::string bytes = Get(GetParam());
    bytes[bytes.size() / 2] ^= 1;
    Put(GetParam(), bytes);
  }

  static constexpr int64_t kBigBytes = 4 << 20;
  const std::string path = PathOf(GetParam());
};
INSTANTIATE_TEST_SUITE_P(, Loading, testing::Values("x.safetensors", "x.npz"));

TEST_P(Loading, ReadsEachTensorAtItsFirstUseIntoOneBuffer) {
  const int64_t before = memory().bytes;
  reset_peak_memory();
  NamedTensors all;
  {
    const Step step;
    all = load(path);
  }
  EXPECT_EQ(all.at("big").shape(), Shape({1 << 20}));
  EXPECT_NE(explain({all.at("big") + 1}).find("add"), std::string::npos);
  EXPECT_TRUE(Is(all.at("a") * 2, {2, 4}));
  EXPECT_TRUE(all.at("a").is_evaluated());
  EXPECT_FALSE(all.at("big").is_evaluated());
  EXPECT_LT(memory().peak_bytes - before, 4096);
  EXPECT_EQ(StatsOf([&] { eval(all.at("big")); }).kernels_run, 0);
  EXPECT_EQ(as_span(all.at("big"))[12345], 3);
  EXPECT_LT(memory().peak_bytes - before, kBigBytes + 4096);
}

TEST_P(Loading, ClosesTheFileOnceEachTensorIsReadOrDropped) {
  const int64_t before = OpenDescriptors();
  NamedTensors all = load(path);
  eval(all.at("a"));
  EXPECT_GT(OpenDescriptors(), before);
  all.erase("big");
  EXPECT_EQ(OpenDescriptors(), before);
}

TEST_P(Loading, SurvivesRemovalAndSavingOverTheFile) {
  const NamedTensors first = load(path);
  save(path, load(path));
  const NamedTensors second = load(path);
  save(path, {{"a", tensor({7.0, 8.0})}});
  const NamedTensors third = load(path);
  std::filesystem::remove(path);
  EXPECT_TRUE(Is(first.at("a"), {1, 2}));
  EXPECT_TRUE(Is(second.at("a"), {1, 2}));
  EXPECT_TRUE(Is(third.at("a"), {7, 8}));
}

TEST_P(Loading, ChangeInPlaceFailsWhatIsUnreadAndNothingElse) {
  const NamedTensors all = load(path);
  const std::string line = Line(-1);
  eval(all.at("a"));
  ChangeInPlace();
  Variable total(tensor(5.0));
  total += sum(all.at("big"));
  EXPECT_TRUE(Is(all.at("a") + 1, {2, 3}));
  EXPECT_ERROR(total.item(), FileError, "load", "'big'", path, "changed", line);
  EXPECT_EQ(total.item(), 5);
  EXPECT_ERROR(eval(all.at("big")), FileError, "'big'", "changed");
  EXPECT_ERROR(eval(all.at("big") + 1), FileError, "'big'", "changed");
}

// Writes that follow each other this closely can get the same time stamp.
TEST_P(Loading, NoticesAChangeRightAfterTheLast) {
  save(path, {{"a", tensor({1.0, 2.0})}});
  const std::string bytes = Get(GetParam());
  for (int i = 0; i < 20; ++i) {
    const Tensor a = load(Put(GetParam(), bytes)).at("a");
    Put(GetParam(), bytes);
    EXPECT_ERROR(eval(a), FileError, "changed");
  }
}

TEST_P(Loading, TriesAgainAfterMemoryErrorOrCancellation) {
  const Tensor total = sum(load(path).at("big"));
  {
    const ScopedConfig limit({.memory_limit = memory().bytes + kBigBytes / 2});
    EXPECT_ERROR_HERE(total.item(), MemoryError, "memory_limit");
  }
  request_cancel();
  EXPECT_ERROR_HERE(total.item(), Cancelled, "item");
  EXPECT_EQ(total.item(), 3 << 20);
}

TEST_P(Loading, ThreadsShareOneRead) {
  const NamedTensors all = load(path);
  const int64_t before = memory().bytes;
  reset_peak_memory();
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int i = 0; i < 8; ++i) {
    threads.emplace_back([&, i] {
      EXPECT_EQ(sum(all.at(i % 3 == 0 ? "a" : "big")).item(), i % 3 == 0 ? 3 : 3 << 20);
    });
  }
  threads.clear();
  EXPECT_LT(memory().peak_bytes - before, 2 * kBigBytes);
}

TEST_P(Loading, WorksInGradientsAndCheckpoints) {
  const Variable w(load(path).at("a"));
  const auto body = checkpoint([&](const Tensor& x) { return x * x * load(path).at("a"); });
  EXPECT_TRUE(Is(gradient(sum(body(w)), w), {2, 8}));
}

TEST_P(Loading, RestoreNeitherCopiesNorComputesTheInitialValues) {
  const Parameters parameters;
  const Variable big = parameters.get("big", {1 << 20}, init::normal(1));
  const int64_t before = memory().bytes;
  reset_peak_memory();
  const NamedTensors all = load(path);
  parameters.restore(all, /*strict=*/false);
  EXPECT_EQ(as_span(big).data(), as_span(all.at("big")).data());
  EXPECT_LT(memory().peak_bytes - before, kBigBytes + 4096);
  EXPECT_FALSE(all.at("a").is_evaluated());
}

TEST_P(Loading, RestoreFromAChangedFileChangesNothing) {
  const Parameters parameters;
  const Variable a = parameters.get("a", {2}, init::zeros());
  parameters.get("big", {1 << 20}, init::zeros());
  const NamedTensors all = load(path);
  eval(all.at("a"));
  ChangeInPlace();
  EXPECT_ERROR(parameters.restore(all), FileError, "'big'");
  EXPECT_TRUE(Is(a, {0, 0}));
}

using LoadingArrays = FileTest;

TEST_F(LoadingArrays, NpyIsLazy) {
  const Tensor x = load_array(Put("x.npy", Npy("|u1", "(2,)", "ab")));
  EXPECT_FALSE(x.is_evaluated());
  Put("x.npy", Npy("|u1", "(2,)", "a"));
  EXPECT_ERROR(eval(x), FileError, "load_array", "x.npy", "changed");
}

TEST_F(LoadingArrays, MoreFilesThanDescriptors) {
  const std::string path = Put("x.npy", Npy("|u1", "()", "\2"));
  rlimit outer = {};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &outer), 0);
  const rlimit few = {64, outer.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &few), 0);
  Tensors all;
  EXPECT_NO_THROW(while (all.size() < 200) all.push_back(load_array(path)));
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &outer), 0);
  EXPECT_EQ(sum(stack(all)).item(), 400);
}

}  // namespace
}  // namespace lull::test
