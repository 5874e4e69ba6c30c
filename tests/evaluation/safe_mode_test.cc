// SafeMode, tidy and keep.
#include <memory>
#include <thread>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

TEST(SafeMode, RefusesOpsOutsideAnyChildGraph) {
  const Tensor x = tensor({1.0, 2.0}) + 1;
  {
    const SafeMode safe;
    EXPECT_ERROR_HERE(x * 2, ScopeError, "SafeMode", "Step");
    EXPECT_ERROR_HERE(tensor(1.0), ScopeError, "SafeMode");
    EXPECT_TRUE(Is(x, {2, 3}));
    EXPECT_TRUE(Is(tidy("double", [&] { return x * 2; }), {4, 6}));
  }
  EXPECT_TRUE(Is(x * 2, {4, 6}));
}

TEST(SafeMode, RefusesATensorAfterItsStepUnlessItWasKept) {
  const SafeMode safe;
  const Step outer;
  Tensor leaked, kept, sparse;
  const Tensor own = ones({2});
  {
    const Step inner;
    leaked = own * 2;
    kept = keep(leaked);
    sparse = keep(to_storage(watch(eye(2)), Storage::csr));
    std::jthread([&] {
      const SafeMode too;
      const Step other;
      EXPECT_TRUE(Is(leaked + 1, {3, 3}));
    }).join();
  }
  EXPECT_ERROR_HERE(leaked + 1, ScopeError, "operator*", "keep", Line(-9));
  EXPECT_ERROR(leaked.to_vector(), ScopeError, "closed");
  EXPECT_ERROR(keep(leaked), ScopeError, "closed");
  EXPECT_EQ(sparse.storage(), Storage::csr);
  EXPECT_TRUE(Is(matmul(sparse, kept + own), {3, 3}));
}

TEST(SafeMode, LetsVariablesGradientsAndCachesCarryOver) {
  const Variable w(tensor(1.0));
  optim::Sgd sgd({w}, {.learning_rate = 0.25, .momentum = 1e-9});
  KeyValueCache cache;
  const SafeMode safe;
  for (int i = 0; i < 2; ++i) {
    {
      const Step step;
      backward(w * w);
      EXPECT_TRUE(Is(sum(cache.append(ones({1, 1}), ones({1, 1})).keys), i + 1));
    }
    const Step step;
    sgd.step();
  }
  EXPECT_TRUE(Is(w, 0.25));
}

TEST(Tidy, IsAScopeAroundAnyFunction) {
  const Tensor x = watch(tensor(3.0));
  EXPECT_TRUE(Is(gradient(tidy("square", [&] { return x * x; }), x), 6));
  EXPECT_EQ(
      *tidy("moved", [number = std::make_unique<int>(7)]() mutable { return std::move(number); }),
      7);
  EXPECT_ERROR(tidy("layer", [&] { matmul(x, x); }), ShapeError, "in layer");
}

}  // namespace
}  // namespace lull::test
