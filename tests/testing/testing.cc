#include "tests/testing/testing.h"

#include <cctype>
#include <cmath>
#include <exception>
#include <ostream>
#include <sstream>
#include <string_view>

namespace lull::test {
namespace {

using testing::AssertionFailure;
using testing::AssertionResult;
using testing::AssertionSuccess;

void Flatten(const Literal& literal, size_t depth, Array& out) {
  if (literal.number) {
    out.data.push_back(std::visit([](auto x) { return static_cast<double>(x); }, *literal.number));
    return;
  }
  if (out.shape.size() == depth) out.shape.push_back(static_cast<int64_t>(literal.items.size()));
  for (const Literal& item : literal.items) Flatten(item, depth + 1, out);
}

AssertionResult Compare(const Tensor& x, const Array& expected,
                        const std::function<bool(double, double)>& agree) {
  const Array actual = Read(x);
  if (actual.shape != expected.shape || actual.data.size() != expected.data.size()) {
    return AssertionFailure() << "the shape is " << ToString(actual.shape) << ", not "
                              << ToString(expected.shape);
  }
  for (size_t i = 0; i < actual.data.size(); ++i) {
    const double got = actual.data[i], want = expected.data[i];
    if (std::isnan(want) ? !std::isnan(got) : !agree(got, want)) {
      return AssertionFailure() << "element " << i << " of " << ToString(actual.shape) << " is "
                                << got << ", not " << want;
    }
  }
  return AssertionSuccess();
}

bool Mentions(std::string_view text, std::string_view word) {
  if (const size_t bar = word.find('|'); bar != word.npos) {
    return Mentions(text, word.substr(0, bar)) || Mentions(text, word.substr(bar + 1));
  }
  const auto digit = [&](size_t i) { return i < text.size() && std::isdigit(text[i]) != 0; };
  for (size_t at = text.find(word); at != text.npos; at = text.find(word, at + 1)) {
    const size_t end = at + word.size();
    if (!(digit(at) && digit(at - 1)) && !(digit(end - 1) && digit(end))) return true;
  }
  return false;
}

double Overflow(double x, double largest) { return std::abs(x) > largest ? x * kInf : x; }

}  // namespace

bool IsFloat(DType dtype) { return Epsilon(dtype) > 0; }

double Epsilon(DType dtype) {
  switch (dtype) {
    case f16: return 0x1p-10;
    case bf16: return 0x1p-7;
    case f32: return 0x1p-23;
    case f64: return 0x1p-52;
    default: return 0;
  }
}

double RoundTo(double x, DType dtype) {
  switch (dtype) {
    case boolean: return x != 0;
    case u8: return static_cast<uint8_t>(static_cast<int64_t>(x));
    case i8: return static_cast<int8_t>(static_cast<int64_t>(x));
    case i32: return static_cast<int32_t>(static_cast<int64_t>(x));
    case i64: return static_cast<double>(static_cast<int64_t>(x));
    case f16: return Overflow(RoundToBits(x, 11, -14), 65504);
    case bf16: return Overflow(RoundToBits(x, 8, -126), 0x1.fep127);
    case f32: return static_cast<float>(x);
    default: return x;
  }
}

Array RoundTo(const Array& x, DType dtype) {
  return Map(x, [&](double element) { return RoundTo(element, dtype); });
}

Array Sample(const Dims& shape, DType dtype, double low, double high, uint64_t seed) {
  if (dtype == boolean) return RoundTo(Uniform(shape, 0, 2, seed), u8);
  const double shift = dtype == u8 && low < 0 ? -low : 0;
  return RoundTo(Uniform(shape, low + shift, high + shift, seed), dtype);
}

std::ostream& operator<<(std::ostream& out, Layout layout) {
  constexpr const char* kNames[] = {"contiguous", "transposed", "sliced", "flipped"};
  return out << kNames[static_cast<int>(layout)];
}

Tensor ToTensor(const Array& x, DType dtype, Layout layout) {
  if (layout == Layout::contiguous || x.rank() == 0) return from_data(x.data, x.shape, dtype);
  if (layout == Layout::transposed) {
    std::vector<int> order;
    for (int axis = x.rank(); axis-- > 0;) order.push_back(axis);
    return transpose(ToTensor(Transpose(x, order), dtype));
  }
  if (layout == Layout::flipped) {
    Array flipped = x;
    std::ranges::reverse(flipped.data);
    return flip(ToTensor(flipped, dtype));
  }
  // The odd places of the last axis, between values that must not show.
  Dims wide = x.shape;
  wide.back() = 2 * wide.back() + 1;
  const Array spread = Generate(wide, [&](Dims i) {
    if (i.back() % 2 == 0) return IsFloat(dtype) ? kNan : 1.0;
    i.back() /= 2;
    return x.at(i);
  });
  return ToTensor(spread, dtype)[{ellipsis, Slice{1, {}, 2}}];
}

Tensor Stored(const Dims& shape, uint64_t seed) {
  Tensor x = ToTensor(Sample(shape, f32, -1, 1, seed));
  eval(x);
  return x;
}

Array Read(const Tensor& x) {
  return {Dims(x.shape().begin(), x.shape().end()), x.to_vector<double>()};
}

Tolerance Roundings(double count, DType dtype) {
  return {count * Epsilon(dtype), count * Epsilon(dtype)};
}

AssertionResult Is(const Tensor& x, const Literal& expected, Tolerance tolerance) {
  Array flat;
  Flatten(expected, 0, flat);
  return Matches(x, flat, tolerance);
}

AssertionResult Matches(const Tensor& x, const Array& expected, Tolerance tolerance) {
  return Compare(x, expected, [&](double got, double want) {
    if (std::isinf(want)) return got == want;
    return std::abs(got - want) <= tolerance.absolute + tolerance.relative * std::abs(want);
  });
}

AssertionResult Matches(const Tensor& x, DType dtype, const Array& expected, Tolerance tolerance) {
  if (x.dtype() == dtype) return Matches(x, expected, tolerance);
  return AssertionFailure() << "the type is " << x.dtype() << ", not " << dtype;
}

AssertionResult Identical(const Tensor& x, const Array& expected) {
  return Compare(x, expected, [](double got, double want) {
    return got == want && std::signbit(got) == std::signbit(want);
  });
}

Stats StatsOf(const std::function<void()>& body) {
  const Stats before = stats();
  body();
  Stats added = stats();
  for (int64_t Stats::*field :
       {&Stats::nodes_recorded, &Stats::flushes, &Stats::forced_flushes, &Stats::kernels_run,
        &Stats::kernels_compiled, &Stats::plans_built, &Stats::plan_hits, &Stats::memo_hits,
        &Stats::system_allocations, &Stats::gpu_waits, &Stats::graph_replays,
        &Stats::elements_computed, &Stats::repeats}) {
    added.*field -= before.*field;
  }
  return added;
}

std::vector<KernelRecord> MatmulsOf(const std::function<void()>& body) {
  std::vector<KernelRecord> kernels = profile(body).kernels;
  std::erase_if(kernels, [](const KernelRecord& k) { return !k.name.starts_with("matmul"); });
  return kernels;
}

std::string Line(int below, Location location) {
  const std::string path = location.file_name();
  return path.substr(path.rfind('/') + 1) + ":" + std::to_string(location.line() + below);
}

AssertionResult Throws(const std::function<void()>& body, const std::type_info& type,
                       const std::vector<std::string>& words) {
  try {
    body();
  } catch (const std::exception& error) {
    if (typeid(error) != type) {
      return AssertionFailure() << "it threw " << typeid(error).name() << ": " << error.what();
    }
    for (const std::string& word : words) {
      if (!Mentions(error.what(), word)) {
        return AssertionFailure() << "\"" << word << "\" is not in: " << error.what();
      }
    }
    return AssertionSuccess();
  }
  return AssertionFailure() << "it threw nothing";
}

}  // namespace lull::test
