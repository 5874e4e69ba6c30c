// Workers allocate no part of a plan. The cache would drift into their parts of the heap, and
// resident memory would grow while the bytes in use stayed the same.
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <string>

#include "tests/testing/testing.h"

namespace {

constinit thread_local bool is_caller = false;
constinit std::atomic<size_t> bytes_of_caller = 0, bytes_of_workers = 0;

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
[[gnu::noinline]] void* operator new(size_t bytes, const std::nothrow_t&) noexcept {
  (is_caller ? bytes_of_caller : bytes_of_workers) += bytes;
  return std::malloc(bytes);
}
[[gnu::noinline]] void* operator new(size_t bytes) {
  void* block = operator new(bytes, std::nothrow);
  return block != nullptr ? block : throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, size_t) noexcept { std::free(block); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace lull::test {
namespace {

constexpr int64_t kWidth = 128, kPlans = 200;

Tensors Weights(int count) {
  Tensors weights;
  for (int i = 0; i < count; ++i) weights.push_back(random::normal({kWidth, kWidth}) / kWidth);
  eval(weights);
  return weights;
}

Tensor Forward(const Tensors& weights) {
  Tensor x = random::normal({1, kWidth});
  for (const Tensor& w : weights) x = x + matmul(softmax(rms_norm(x, w[0] + 1), -1), w) * tanh(x);
  return x;
}

// Running a plan takes a few bytes on the workers too.
double WorkersShareOfPlanning(const Tensors& weights) {
  const ScopedConfig scoped({.cache_plans = false});
  const int64_t plans = stats().plans_built;
  is_caller = true;
  bytes_of_caller = bytes_of_workers = 0;
  for (int i = 0; i < kPlans; ++i) eval(Forward(weights));
  EXPECT_GE(stats().plans_built - plans, kPlans);
  return static_cast<double>(bytes_of_workers) / static_cast<double>(bytes_of_caller);
}

TEST(Planning, BindsKernelsOnTheCallersThread) {
  const NoGrad no_grad;
  EXPECT_LT(WorkersShareOfPlanning(Weights(5)), 1e-4);
}

TEST(Planning, PlansLayersOnTheCallersThread) {
  const NoGrad no_grad;
  const Tensors weights = Weights(40);
  ASSERT_NE(explain({Forward(weights)}).find("# layers: "), std::string::npos);
  EXPECT_LT(WorkersShareOfPlanning(weights), 1e-4);
}

}  // namespace
}  // namespace lull::test
