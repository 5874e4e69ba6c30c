// Sizes past 32 bits, and graphs far deeper than the stack.
#include <pthread.h>

#include <cstdint>
#include <functional>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

TEST(Scale, OffsetsPast32Bits) {
  constexpr int64_t kSize = (int64_t{1} << 31) + 7;
  // A plain constant could be stored as one element.
  const Tensor x = pad(ones({kSize - 1}, u8), {{1, 0}}, 1);
  eval(x);
  ASSERT_GE(memory().bytes, kSize);
  EXPECT_EQ(sum(x).item<int64_t>(), 2147483655);
  EXPECT_TRUE(Is(x[Slice{kSize - 3, {}}] + 1, {2, 2, 2}));
  EXPECT_TRUE(Is(take(x, tensor({kSize - 1}, i64)), {1}));
}

void OnSmallStack(std::function<void()> body) {
  pthread_attr_t attributes;
  ASSERT_EQ(pthread_attr_init(&attributes), 0);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, size_t{256} << 10), 0);
  const auto start = [](void* function) -> void* {
    EXPECT_NO_THROW((*static_cast<std::function<void()>*>(function))());
    return nullptr;
  };
  pthread_t thread;
  ASSERT_EQ(pthread_create(&thread, &attributes, start, &body), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

Tensor SplitAndRejoin(Tensor x) {
  for (int i = 0; i < 1'000'000; ++i) x = concat(split(x, 2));
  return x;
}

TEST(Scale, DeepGraphIsDropped) {
  const int64_t nodes = memory().nodes;
  OnSmallStack([] { EXPECT_EQ(SplitAndRejoin(tensor({1.0, 2.0})).size(), 2); });
  EXPECT_EQ(memory().nodes, nodes);
}

TEST(Scale, DeepGraphIsRead) {
  OnSmallStack([] {
    EXPECT_TRUE(Is(SplitAndRejoin(tensor({1.0, 2.0})), {1, 2}));
    clear_caches();  // The plan too must go without recursion.
  });
}

TEST(Scale, DeepGraphIsDifferentiated) {
  OnSmallStack([] {
    Step step;
    const Tensor x = watch(tensor({1.0, 2.0}));
    EXPECT_TRUE(Is(gradient(SplitAndRejoin(x), x, {.seed = tensor({3.0, 4.0})}), {3, 4}));
    clear_caches();
  });
}

TEST(Scale, LongElementwiseChain) {
  OnSmallStack([] {
    const Tensor x = watch(tensor({1.0, 2.0}));
    Tensor y = x;
    for (int i = 0; i < 1'000'000; ++i) y = y + x;
    EXPECT_TRUE(Is(gradient(y, x), {1'000'001, 1'000'001}, kExact));
    EXPECT_TRUE(Is(y, {1'000'001, 2'000'002}, kExact));
  });
}

}  // namespace
}  // namespace lull::test
