#include "tests/cuda/testing.h"

#include <cstdlib>
#include <iostream>
#include <stdexcept>

namespace lull::test {

Tensor Data(const Dims& shape, DType dtype, uint64_t seed) {
  Tensor x = ToTensor(Sample(shape, dtype, -2, 2, seed), dtype);
  eval(x);
  return x;
}

Tensor Started(const Tensor& x) {
  const Tensor zero = watch(zeros({}, x.options()));
  Tensor y = x + zero;
  gradient(y, zero);
  EXPECT_TRUE(y.is_evaluated());
  return y;
}

testing::AssertionResult AgreesWithCpu(const std::function<Tensors()>& compute,
                                       Tolerance tolerance) {
  const auto on = [&](Device device) {
    const Defaults defaults(device);
    random::seed(7);
    Tensors results = compute();
    eval(results);
    return results;
  };
  const Tensors expected = on(Cpu()), actual = on(Gpu());
  for (size_t i = 0; i < expected.size(); ++i) {
    if (actual[i].device() != Gpu()) {
      return testing::AssertionFailure() << "result " << i << " is on " << actual[i].device();
    }
    auto result = Matches(actual[i], expected[i].dtype(), Read(expected[i]), tolerance);
    if (!result) return result << ", in result " << i;
  }
  return testing::AssertionSuccess();
}

Tensors WithGradients(const std::function<Tensor(const Tensors&)>& function, Tensors operands) {
  for (Tensor& operand : operands) operand = watch(operand);
  const Tensor y = function(operands);
  const Dims shape(y.shape().begin(), y.shape().end());
  const Tensor seed = from_data(Sample(shape, y.dtype(), -1, 1, 99).data, shape, y.options());
  Tensors results = gradients(y, operands, {.seed = seed});
  results.insert(results.begin(), y);
  return results;
}

std::filesystem::path NewFolder() {
  std::string path = testing::TempDir() + "/XXXXXX";
  if (mkdtemp(path.data()) == nullptr) throw std::runtime_error("cannot make " + path);
  return path;
}

void RunAndExit(const std::function<void()>& body) {
  body();
  const auto& result = *testing::UnitTest::GetInstance()->current_test_info()->result();
  for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
  std::exit(result.Failed() ? 1 : 0);
}

}  // namespace lull::test
