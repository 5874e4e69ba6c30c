#include "tests/testing/op_tables.h"

#include <cmath>
#include <numbers>

namespace lull::test {
namespace {

using enum Accuracy;

Real Sigmoid(Real x) { return 1 / (1 + std::exp(-x)); }

Real GeluTanh(Real x) {
  const Real scale = std::sqrt(2 / std::numbers::pi_v<Real>);
  return x / 2 * (1 + std::tanh(scale * (x + 0.044715L * x * x * x)));
}

Real Modulo(Real a, Real b) {
  const Real rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

constexpr UnaryOp kUnaryOps[] = {
    {"negate", [](Input x) { return -x; }, [](Real x) { return -x; }, rounded},
    {"abs", abs, [](Real x) { return std::abs(x); }, rounded},
    {"sign", sign, [](Real x) { return x > 0   ? 1
                                       : x < 0 ? -1
                                               : x; }, rounded},
    {"floor", floor, [](Real x) { return std::floor(x); }, rounded},
    {"ceil", ceil, [](Real x) { return std::ceil(x); }, rounded},
    {"trunc", trunc, [](Real x) { return std::trunc(x); }, rounded},
    {"round", round, [](Real x) { return std::nearbyint(x); }, rounded},
    {"square", square, [](Real x) { return x * x; }, rounded},
    {"relu", relu, [](Real x) { return x < 0 ? 0 : x; }, rounded},
    {"sqrt", sqrt, [](Real x) { return std::sqrt(x); }, four_ulp, 0.1, 9},
    {"rsqrt", rsqrt, [](Real x) { return 1 / std::sqrt(x); }, four_ulp, 0.1, 9},
    {"exp", exp, [](Real x) { return std::exp(x); }, four_ulp},
    {"expm1", expm1, [](Real x) { return std::expm1(x); }, four_ulp},
    {"log", log, [](Real x) { return std::log(x); }, four_ulp, 0.1, 9},
    {"log2", log2, [](Real x) { return std::log2(x); }, four_ulp, 0.1, 9},
    {"log1p", log1p, [](Real x) { return std::log1p(x); }, four_ulp, -0.9, 9},
    {"sin", sin, [](Real x) { return std::sin(x); }, four_ulp},
    {"cos", cos, [](Real x) { return std::cos(x); }, four_ulp},
    {"tan", tan, [](Real x) { return std::tan(x); }, four_ulp, -1.3, 1.3},
    {"asin", asin, [](Real x) { return std::asin(x); }, four_ulp, -0.9, 0.9},
    {"acos", acos, [](Real x) { return std::acos(x); }, four_ulp, -0.9, 0.9},
    {"atan", atan, [](Real x) { return std::atan(x); }, four_ulp},
    {"sinh", sinh, [](Real x) { return std::sinh(x); }, four_ulp},
    {"cosh", cosh, [](Real x) { return std::cosh(x); }, four_ulp},
    {"tanh", tanh, [](Real x) { return std::tanh(x); }, four_ulp},
    {"erf", erf, [](Real x) { return std::erf(x); }, four_ulp},
    {"exp2", exp2, [](Real x) { return std::exp2(x); }, four_ulp},
    {"log10", log10, [](Real x) { return std::log10(x); }, four_ulp, 0.1, 9},
    {"asinh", asinh, [](Real x) { return std::asinh(x); }, four_ulp},
    {"acosh", acosh, [](Real x) { return std::acosh(x); }, four_ulp, 1.1, 9},
    {"atanh", atanh, [](Real x) { return std::atanh(x); }, four_ulp, -0.9, 0.9},
    {"erfc", erfc, [](Real x) { return std::erfc(x); }, composite},
    {"lgamma", lgamma, [](Real x) { return std::lgamma(x); }, composite, 0.1, 9},
    {"sigmoid", sigmoid, Sigmoid, four_ulp},
    {"leaky_relu", [](Input x) { return leaky_relu(x, 0.2); },
     [](Real x) { return x < 0 ? 0.2L * x : x; }, composite},
    {"elu", [](Input x) { return elu(x, 0.5); },
     [](Real x) { return x > 0 ? x : std::expm1(x) / 2; }, composite},
    {"silu", silu, [](Real x) { return x * Sigmoid(x); }, composite},
    {"softplus", softplus, [](Real x) { return std::log1p(std::exp(x)); }, composite},
    {"gelu", gelu, [](Real x) { return x / 2 * std::erfc(-x / std::sqrt(2.0L)); }, composite},
    {"gelu_tanh", gelu_tanh, GeluTanh, composite},
};

constexpr BinaryOp kBinaryOps[] = {
    {"add", operator+, [](Real a, Real b) { return a + b; }, rounded},
    {"subtract", operator-, [](Real a, Real b) { return a - b; }, rounded},
    {"multiply", operator*, [](Real a, Real b) { return a * b; }, rounded},
    {"divide", operator/, [](Real a, Real b) { return a / b; }, rounded, 0.25, 3},
    {"maximum", maximum, [](Real a, Real b) { return a > b || std::isnan(a) ? a : b; }, rounded},
    {"minimum", minimum, [](Real a, Real b) { return a < b || std::isnan(a) ? a : b; }, rounded},
    {"modulo", operator%, Modulo, composite, 0.25, 3},
    {"floor_divide", floor_divide, [](Real a, Real b) { return std::floor(a / b); }, composite,
     0.25, 3},
    {"pow", pow, [](Real a, Real b) { return std::pow(a, b); }, four_ulp, 0.25, 3},
    {"hypot", hypot, [](Real a, Real b) { return std::hypot(a, b); }, four_ulp},
    {"atan2", atan2, [](Real a, Real b) { return std::atan2(a, b); }, four_ulp},
};

}  // namespace

std::span<const UnaryOp> UnaryOps() { return kUnaryOps; }
std::span<const BinaryOp> BinaryOps() { return kBinaryOps; }

}  // namespace lull::test
