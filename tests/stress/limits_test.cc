// What docs/limits.md allows works, and what is past it is refused before it costs much.
#include <string>

#include "tests/testing/files.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using Limits = FileTest;

TEST_F(Limits, AxesAndElements) {
  const Tensor x = ones(Dims(16, 1));
  EXPECT_EQ(sum(x + x).item(), 2);
  EXPECT_ERROR(expand_dims(x, 0), ShapeError, "16");
  const Tensor vast = broadcast_to(tensor(3.0), {int64_t{1} << 30, int64_t{1} << 29});
  EXPECT_EQ((vast[{-1, -1}].item()), 3);
  EXPECT_ERROR(eval(vast + 1), MemoryError, "bytes");
  EXPECT_ERROR(broadcast_to(tensor(3.0), {int64_t{1} << 30, int64_t{1} << 30}), ShapeError,
               "1073741824");
}

TEST_F(Limits, AWriteThatNeverFitsCanBeReplaced) {
  const ScopedConfig scoped({.memory_limit = 1 << 20});
  Variable total(tensor(1.0));
  total += max(cumsum(ones({1 << 20}), 0));
  EXPECT_ERROR(total.item(), MemoryError, "memory_limit");
  total.assign(tensor(5.0));
  EXPECT_EQ(total.item(), 5);
}

Tensor Nested(const Tensor& x, int depth) {
  if (depth == 0) return x;
  const auto body = [&](const Tensors&, const Tensors& states) {
    return LoopResult{{}, {Nested(states[0], depth - 1) + 1}};
  };
  return scan(body, {ones({1})}, {x}).states[0];
}

TEST_F(Limits, NestingOfLoops) {
  const int64_t plans = stats().plans_built;
  EXPECT_NO_THROW(Nested(tensor(0), 1000));
  EXPECT_ERROR(Nested(tensor(0), 1001), ScopeError, "1000");
  EXPECT_EQ(stats().plans_built, plans);
  EXPECT_EQ(Nested(tensor(0), 100).item(), 100);
}

TEST_F(Limits, ZerosExpandAThousandfoldButNothingFurther) {
  const std::string honest = Npy("|u1", "(20000000,)", std::string(20'000'000, '\0'));
  EXPECT_EQ(max(load_array(Put("x.gz", Gzip(honest)))).item(), 0);
  EXPECT_EQ(max(load(Put("x.npz", Zip({{"a.npy", honest, true}}))).at("a")).item(), 0);
  {
    const ScopedConfig scoped({.memory_limit = 1 << 20});
    EXPECT_ERROR(load_array(PathOf("x.gz")), MemoryError, "inflates", "20000000");
    EXPECT_ERROR(eval(load(PathOf("x.npz")).at("a")), MemoryError, "inflates", "20000000");
  }
  const std::string header = Npy("|u1", "(2000000000,)", "");
  const auto claim = static_cast<uint32_t>(header.size() + 2'000'000'000);
  EXPECT_ERROR(load_array(Put("x.gz", Gzip(header))), FileError, "1032");
  EXPECT_ERROR(eval(load(Put("x.npz", Zip({{"a.npy", header, true, claim}}))).at("a")), FileError,
               "1032");
}

TEST_F(Limits, Headers) {
  const std::string nested = R"({"a":)" + std::string(100'000, '[');
  EXPECT_ERROR(load(Put("x", Safetensors(nested, ""))), FileError, "64");
  EXPECT_ERROR(load(Put("x", Bytes<uint64_t>({100'000'001}) + "{}")), FileError, "100000001");
  const std::string long_npy =
      std::string("\x93NUMPY\2\0", 8) + Bytes<uint32_t>({(1 << 20) + 1}) + "{";
  EXPECT_ERROR(load_array(Put("x", long_npy)), FileError, "1048577");
}

}  // namespace
}  // namespace lull::test
