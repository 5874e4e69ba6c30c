// What the tests of the public API share: inputs, comparisons, counters and checks of errors.
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <limits>
#include <string>
#include <typeinfo>
#include <vector>

#include "gtest/gtest.h"
#include "lull/lull.h"
#include "tests/testing/array.h"

namespace lull::test {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

inline constexpr DType kAllTypes[] = {boolean, u8, i8, i32, i64, f16, bf16, f32, f64};
inline constexpr DType kIntegerTypes[] = {u8, i8, i32, i64};
inline constexpr DType kFloatTypes[] = {f16, bf16, f32, f64};

bool IsFloat(DType dtype);
// The distance from 1 to the next number of that type; 0 for integers.
double Epsilon(DType dtype);
// What a conversion gives: floats round to even, and integers truncate and wrap.
double RoundTo(double x, DType dtype);
Array RoundTo(const Array& x, DType dtype);
// Random values that the type holds exactly. For u8 the range moves up to start from zero.
Array Sample(const Dims& shape, DType dtype, double low, double high, uint64_t seed = 1);

// How a tensor's elements lie in the buffer that it views.
enum class Layout : uint8_t { contiguous, transposed, sliced, flipped };
inline constexpr Layout kLayouts[] = {Layout::contiguous, Layout::transposed, Layout::sliced,
                                      Layout::flipped};
std::ostream& operator<<(std::ostream& out, Layout layout);

// Equal to the array in every layout.
Tensor ToTensor(const Array& x, DType dtype = f32, Layout layout = Layout::contiguous);
// A computed f32 tensor with values in [-1, 1].
Tensor Stored(const Dims& shape, uint64_t seed = 1);
Array Read(const Tensor& x);

struct Tolerance {
  double absolute = 1e-6, relative = 1e-4;
};
inline constexpr Tolerance kExact = {0, 0};
// For results of about unit size, whose terms may cancel.
Tolerance Roundings(double count, DType dtype);

// These compare shapes and values. NaN matches NaN.
testing::AssertionResult Is(const Tensor& x, const Literal& expected, Tolerance tolerance = {});
testing::AssertionResult Matches(const Tensor& x, const Array& expected, Tolerance tolerance = {});
// Compares the type too.
testing::AssertionResult Matches(const Tensor& x, DType dtype, const Array& expected,
                                 Tolerance tolerance = kExact);
// Tells 0 from -0.
testing::AssertionResult Identical(const Tensor& x, const Array& expected);

// Runs under the given settings, not merged with those outside, while it lives.
class ScopedConfig {
 public:
  explicit ScopedConfig(const Config& inner) : outer_(config()) { configure(inner); }
  ScopedConfig(const ScopedConfig&) = delete;
  ScopedConfig& operator=(const ScopedConfig&) = delete;
  ~ScopedConfig() { configure(outer_); }

 private:
  Config outer_;
};

// What body adds to stats().
Stats StatsOf(const std::function<void()>& body);
// The matmul kernels that body runs.
std::vector<KernelRecord> MatmulsOf(const std::function<void()>& body);

// Joins anything that prints with spaces, for SCOPED_TRACE.
template <class... Parts>
std::string Describe(const Parts&... parts) {
  testing::Message message;
  ((message << parts << " "), ...);
  return message.GetString();
}

// "file.cc:12", for the line that many below the caller's.
std::string Line(int below = 0, Location location = Location::current());
// Whether body throws exactly that type, with each of the words in its message. "a|b" accepts
// either, and a number does not match part of a longer one.
testing::AssertionResult Throws(const std::function<void()>& body, const std::type_info& type,
                                const std::vector<std::string>& words);

}  // namespace lull::test

#define EXPECT_ERROR(expression, type, ...) \
  EXPECT_TRUE(::lull::test::Throws([&] { (void)(expression); }, typeid(type), {__VA_ARGS__}))
// The message must name this line too.
#define EXPECT_ERROR_HERE(expression, type, ...) \
  EXPECT_ERROR(expression, type, ::lull::test::Line(), __VA_ARGS__)
