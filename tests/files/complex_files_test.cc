// Complex numbers in files, and in memory that is shared.
#include <complex>

#include "tests/testing/files.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using namespace std::complex_literals;
using Numbers = std::vector<std::complex<double>>;
using ComplexFiles = FileTest;

TEST_F(ComplexFiles, GoThereAndBack) {
  const Numbers numbers = {1.0 + 2i, -3i};
  save(PathOf("a.npz"), {{"z", tensor(numbers)}}, {.float_type = f16});
  save(PathOf("a.safetensors"), {{"z", tensor(numbers, c64)}});
  for (const char* name : {"a.npz", "a.safetensors"})
    EXPECT_EQ(load(PathOf(name)).at("z").to_vector<std::complex<double>>(), numbers);
  EXPECT_ERROR(save(PathOf("a.safetensors"), {{"z", tensor(numbers)}}), ShapeError, "c128", ".npz");
  EXPECT_EQ(load(PathOf("a.safetensors")).at("z").dtype(), c64);
}

TEST(ComplexMemory, IsSharedWithoutACopy) {
  const Numbers numbers = {1.0 + 2i, -3i};
  const Tensor z = from_dlpack(to_dlpack(borrow(numbers, {2}, {})));
  EXPECT_EQ(as_span<std::complex<double>>(z).data(), numbers.data());
  EXPECT_TRUE(Is(imag(z), {2, -3}));
}

}  // namespace
}  // namespace lull::test
