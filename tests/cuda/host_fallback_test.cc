// What a GPU has no kernel for runs on the host. Such an op is not "on both back ends".
#include <algorithm>
#include <variant>
#include <vector>

#include "kernels/cuda/backend.h"
#include "tests/cuda/testing.h"

namespace lull::test {
namespace {

TEST(HostFallback, TheKernelsThatAGpuLacks) {
  using kernels::KindOf;
  std::vector<kernels::KernelKind> lacking;
  for (uint8_t kind = 0; kind < std::variant_size_v<kernels::Kernel>; ++kind) {
    if (!kernels::cuda::TheBackend()->Supports(kernels::KernelKind{kind}))
      lacking.push_back(kernels::KernelKind{kind});
  }
  EXPECT_EQ(lacking,
            (std::vector{
                KindOf<kernels::SortKernel>(),  // It runs these two from other ops.
                KindOf<kernels::PositionsKernel>(),
                KindOf<kernels::HostKernel>(),         // A user's own.
                KindOf<kernels::RoundGroupsKernel>(),  // Its quantized products round nothing.
                KindOf<kernels::LinalgKernel>(),
                KindOf<kernels::FourierKernel>(),
            }));
}

TEST(HostFallback, FactorsAndTransforms) {
  const Tensor a = watch(tensor({{4.0, 2.0}, {2.0, 5.0}}).to(Gpu()));
  const Tensor factor = linalg::cholesky(a), spectrum = abs(fft::rfft(a));
  for (const Tensor& y : {factor, spectrum}) {
    EXPECT_NE(explain({y}).find("which has no such kernel"), std::string::npos) << explain({y});
    EXPECT_EQ(y.device(), Gpu());
  }
  EXPECT_TRUE(Is(factor, {{2, 0}, {1, 2}}));
  EXPECT_TRUE(Is(spectrum, {{6, 2}, {7, 3}}));
  EXPECT_TRUE(Is(gradient(linalg::det(a), a), {{5, -2}, {-2, 4}}));
  EXPECT_ERROR(linalg::cholesky(-a).to_vector(), ValueError, "not positive definite");
}

TEST(HostFallback, GivesItsValueOnTheGpuAndIsExplained) {
  const auto reversed = custom_op(
      {.name = "reversed", .run = [](const KernelInputs& inputs, const KernelResult& result) {
         std::ranges::reverse_copy(inputs[0].as<float>(), result.as<float>().begin());
       }});
  const Tensor x = tensor({1.0, 2.0, 3.0});
  const Tensor y = reversed({x.to(Gpu()) * 2}) + 1;
  const std::string note = "for cuda:0, which has no such kernel";
  EXPECT_NE(explain({y}).find(note), std::string::npos) << explain({y});
  EXPECT_EQ(y.device(), Gpu());
  EXPECT_TRUE(Is(y, {7, 5, 3}));
  EXPECT_EQ(explain({reversed({x})}).find(note), std::string::npos);
}

}  // namespace
}  // namespace lull::test
