#include "kernels/cpu/loops/library.h"

#include <cmath>
#include <concepts>
#include <cstring>
#include <stdexcept>
#include <type_traits>

#include "kernels/ir/dtype.h"

namespace lull::kernels::cpu {
namespace {

template <std::floating_point T>
T Modulo(T a, T b) {
  const T rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(T{0}, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

// From the exact remainder, since floor(a / b) is one too high where the quotient rounds up.
template <std::floating_point T>
T FloorDivide(T a, T b) {
  if (b == 0) return a / b;
  const T rest = std::fmod(a, b);
  const T quotient = std::round((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
  return quotient == 0 ? std::copysign(T{0}, a / b) : quotient;
}

template <std::floating_point T>
T Power(T a, T b) {
  return a == 1 || b == 0 ? 1 : std::pow(a, b);  // Even beside a signalling NaN.
}

// Near a large multiple of pi / 2, glibc's reduction of a double is off by up to 15 ulp.
template <class T, class F>
T Periodic(T a, F function) {
  if (sizeof(T) == 4 || std::abs(a) < 1e8) return function(a);
  return static_cast<T>(function(static_cast<long double>(a)));
}

// The processor traps on the lowest integer over -1, as it does on a zero divisor.
template <std::integral T>
T Modulo(T a, T b) {
  if (b == 0 || b == -1) return 0;
  const T rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <std::integral T>
T FloorDivide(T a, T b) {
  if (b == 0) return 0;
  if (b == -1) return static_cast<T>(0 - static_cast<std::make_unsigned_t<T>>(a));
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

template <std::integral T>
T Power(T a, T b) {
  std::make_unsigned_t<T> result = b >= 0 ? 1 : 0;
  for (std::make_unsigned_t<T> base = a; b > 0; b /= 2, base *= base) {
    if (b % 2 == 1) result *= base;
  }
  return static_cast<T>(result);
}

template <class T, class F>
LibraryFunction Each(F /*function*/) {
  return [](const void* a, const void* b, void* c, int64_t count) {
    constexpr uint64_t kUnknown = Unknown(sizeof(T));
    for (int64_t i = 0; i < count; ++i) {
      T& result = static_cast<T*>(c)[i];
      if (std::memcmp(static_cast<const void*>(&result), &kUnknown, sizeof result) == 0)
        result = F{}(static_cast<const T*>(a)[i], static_cast<const T*>(b)[i]);
    }
  };
}

template <std::floating_point T>
LibraryFunction Transcendental(Function function) {
  using enum Function;
  switch (function) {
    case kSin:
      return Each<T>([](T a, T) { return Periodic(a, [](auto x) { return std::sin(x); }); });
    case kCos:
      return Each<T>([](T a, T) { return Periodic(a, [](auto x) { return std::cos(x); }); });
    case kTan:
      return Each<T>([](T a, T) { return Periodic(a, [](auto x) { return std::tan(x); }); });
    default: throw std::logic_error("not a transcendental function");
  }
}

}  // namespace

LibraryFunction FindFunction(Function function, DType lane) {
  return VisitLane(lane, [function]<class T>(T) -> LibraryFunction {
    switch (function) {
      case Function::kPow: return Each<T>([](T a, T b) { return Power(a, b); });
      case Function::kFloorDivide: return Each<T>([](T a, T b) { return FloorDivide(a, b); });
      case Function::kModulo: return Each<T>([](T a, T b) { return Modulo(a, b); });
      default: break;
    }
    if constexpr (std::floating_point<T>) return Transcendental<T>(function);
    throw std::logic_error("a transcendental function of integers");
  });
}

}  // namespace lull::kernels::cpu
