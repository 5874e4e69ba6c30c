// The rows of elementwise ops, conversions and writes to variables.
#include "bench/ops/table.h"
#include "lull/lull.h"

namespace bench::ops {
namespace {

using namespace lull;

constexpr std::string_view kBits = "i32 i64 u8 bool";

// clang-format off
constexpr Row kRows[] = {
  {"operator+", "N N", "f32 f64 bf16 f16 i32 i64 u8 i8 bool backward", OP(a + b), "a + b", "a + b"},
  {"operator+ row", "RxC C", kNumbers, OP(a + b), "a + b", "a + b"},
  {"operator-", "N N", kNumbers, OP(a - b), "a - b", "a - b"},
  {"operator- negation", "N", "f32 f64 bf16 i32 i8 backward", OP(-a), "-a", "-a"},
  {"operator*", "N N", "f32 f64 bf16 i32 i64 u8 backward", OP(a * b), "a * b", "a * b"},
  {"operator* column", "RxC Rx1", kFloats, OP(a * b), "a * b", "a * b"},
  {"operator* outer", "Rx1 C", "f32 backward", OP(a * b), "a * b", "a * b"},
  {"operator/", "N pos:N", kFloats, OP(a / b), "a / b", "a / b"},
  {"operator%", "N pos:N", "f32 f64 bf16 i32 i64 u8 backward", OP(a % b), "a % b", "a % b"},
  {"operator% constant", "N", "i32 i64 u8", OP(a % 7), "a % 7", "a % 7"},
  {"floor_divide", "N pos:N", "f32 f64 bf16 i32 i64 u8", OP(floor_divide(a, b)), "a // b", "a // b"},
  {"floor_divide constant", "N", "i32 i64 u8", OP(floor_divide(a, 7)), "a // 7", "a // 7"},

  {"operator==", "N N", "f32 i64 u8 bool", OP(a == b), "a == b", "a == b"},
  {"operator!=", "N N", "f32 bf16 i32", OP(a != b), "a != b", "a != b"},
  {"operator<", "N N", kNumbersForward, OP(a < b), "a < b", "a < b"},
  {"operator<=", "N N", "f32 i8", OP(a <= b), "a <= b", "a <= b"},
  {"operator>", "N", "f32 f64", OP(a > 0.5), "a > 0.5", "a > 0.5"},
  {"operator>=", "RxC C", "f32 i32", OP(a >= b), "a >= b", "a >= b"},
  {"operator&", "N N", kBits, OP(a & b), "a & b", "a & b"},
  {"operator|", "N N", kBits, OP(a | b), "a | b", "a | b"},
  {"operator^", "N N", kBits, OP(a ^ b), "a ^ b", "a ^ b"},
  {"left_shift", "N N", "i32 i64 u8", OP(left_shift(a, b)), "a << b", "a << b"},
  {"right_shift", "N", "i32 i64 u8", OP(right_shift(a, 3)), "a >> 3", "a >> 3"},
  {"operator~", "N", kBits, OP(~a), "~a", "~a"},


  {"operator+=", "N N", kNumbersForward, WITH(Variable(a, false), (m += b).value()), "m = a.clone(); m.add_(b)", "m = a.copy(); np.add(m, b, m)"},
  {"operator-=", "N N", "f32", WITH(Variable(a, false), (m -= b).value()), "m = a.clone(); m.sub_(b)", "m = a.copy(); np.subtract(m, b, m)"},
  // These factors are near -1, so that no number of runs reaches an infinity or a subnormal.
  {"operator*=", "N", "f32", WITH(Variable(a, false), (m *= -1.00001).value()), "m = a.clone(); m.mul_(-1.00001)", "m = a.copy(); np.multiply(m, -1.00001, m)"},
  {"operator/=", "N", "f32", WITH(Variable(a, false), (m /= -1.00001).value()), "m = a.clone(); m.div_(-1.00001)", "m = a.copy(); np.divide(m, -1.00001, m)"},

  {"abs", "N", "f32 f64 bf16 i32 i8 backward", OP(abs(a)), "a.abs()", "np.abs(a)"},
  {"sign", "N", "f32 f64 bf16 i32 i8", OP(sign(a)), "a.sign()", "np.sign(a)"},
  {"floor", "N", kFloatsForward, OP(floor(a)), "a.floor()", "np.floor(a)"},
  {"ceil", "N", kFloatsForward, OP(ceil(a)), "a.ceil()", "np.ceil(a)"},
  {"trunc", "N", kFloatsForward, OP(trunc(a)), "a.trunc()", "np.trunc(a)"},
  {"round", "N", kFloatsForward, OP(round(a)), "a.round()", "np.rint(a)"},
  {"square", "N", kNumbers, OP(square(a)), "a.square()", "np.square(a)"},

  {"sqrt", "pos:N", kFloats, OP(sqrt(a)), "a.sqrt()", "np.sqrt(a)"},
  {"rsqrt", "pos:N", kFloats, OP(rsqrt(a)), "a.rsqrt()"},
  {"exp", "N", kFloats, OP(exp(a)), "a.exp()", "np.exp(a)"},
  {"expm1", "N", kFloats, OP(expm1(a)), "a.expm1()", "np.expm1(a)"},
  {"log", "pos:N", kFloats, OP(log(a)), "a.log()", "np.log(a)"},
  {"log2", "pos:N", kFloats, OP(log2(a)), "a.log2()", "np.log2(a)"},
  {"log1p", "pos:N", kFloats, OP(log1p(a)), "a.log1p()", "np.log1p(a)"},
  {"sin", "N", kFloats, OP(sin(a)), "a.sin()", "np.sin(a)"},
  {"cos", "N", kFloats, OP(cos(a)), "a.cos()", "np.cos(a)"},
  {"tan", "N", kFloats, OP(tan(a)), "a.tan()", "np.tan(a)"},
  {"asin", "N", kFloats, OP(asin(a)), "a.asin()", "np.arcsin(a)"},
  {"acos", "N", kFloats, OP(acos(a)), "a.acos()", "np.arccos(a)"},
  {"atan", "N", kFloats, OP(atan(a)), "a.atan()", "np.arctan(a)"},
  {"sinh", "N", kFloats, OP(sinh(a)), "a.sinh()", "np.sinh(a)"},
  {"cosh", "N", kFloats, OP(cosh(a)), "a.cosh()", "np.cosh(a)"},
  {"tanh", "N", kFloats, OP(tanh(a)), "a.tanh()", "np.tanh(a)"},
  {"erf", "N", kFloats, OP(erf(a)), "a.erf()"},
  {"sigmoid", "N", kFloats, OP(sigmoid(a)), "a.sigmoid()"},
  {"atan2", "N N", kFloats, OP(atan2(a, b)), "a.atan2(b)", "np.arctan2(a, b)"},
  {"pow", "pos:N N", kFloats, OP(pow(a, b)), "a ** b", "a ** b"},
  {"pow constant", "pos:N", kFloats, OP(pow(a, 1.7)), "a ** 1.7", "a ** 1.7"},
  {"pow integers", "N i32<4:N", "i32", OP(pow(a, b)), "a ** b", "a ** b"},

  {"isnan", "N", kFloatsForward, OP(isnan(a)), "a.isnan()", "np.isnan(a)"},
  {"isinf", "N", kFloatsForward, OP(isinf(a)), "a.isinf()", "np.isinf(a)"},
  {"isfinite", "N", kFloatsForward, OP(isfinite(a)), "a.isfinite()", "np.isfinite(a)"},
  {"maximum", "N N", kNumbers, OP(maximum(a, b)), "a.maximum(b)", "np.maximum(a, b)"},
  {"minimum", "N N", kNumbers, OP(minimum(a, b)), "a.minimum(b)", "np.minimum(a, b)"},
  {"clip", "N", kFloats, OP(clip(a, -0.5, 0.5)), "a.clamp(-0.5, 0.5)", "a.clip(-0.5, 0.5)"},
  {"clip integers", "N", "i32 u8", OP(clip(a, 20, 80)), "a.clamp(20, 80)", "a.clip(20, 80)"},
  {"where", "bool:N N N", kWidths, OP(where(a, b, c)), "torch.where(a, b, c)", "np.where(a, b, c)"},

  {"relu", "N", kFloats, OP(relu(a)), "a.relu()", "np.maximum(a, 0)"},
  {"leaky_relu", "N", kFloats, OP(leaky_relu(a)), "F.leaky_relu(a)"},
  {"elu", "N", kFloats, OP(elu(a)), "F.elu(a)"},
  {"silu", "N", kFloats, OP(silu(a)), "F.silu(a)"},
  {"softplus", "N", kFloats, OP(softplus(a)), "F.softplus(a)"},
  {"gelu", "N", kFloats, OP(gelu(a)), "F.gelu(a)"},
  {"gelu_tanh", "N", kFloats, OP(gelu_tanh(a)), "F.gelu(a, approximate='tanh')"},

  {"Tensor::to f32", "N", "f64 bf16 f16 i32 i64 u8 bool backward", OP(a.to(f32)), "a.float()", "a.astype(np.float32)"},
  {"Tensor::to f64", "N", "f32 i64", OP(a.to(f64)), "a.double()", "a.astype(np.float64)"},
  {"Tensor::to bf16", "N", "f32 f64", OP(a.to(bf16)), "a.bfloat16()"},
  {"Tensor::to f16", "N", "f32", OP(a.to(f16)), "a.half()", "a.astype(np.float16)"},
  {"Tensor::to i64", "pos:N", "f32 f64 i32", OP(a.to(i64)), "a.long()", "a.astype(np.int64)"},
  {"Tensor::to u8", "pos:N", "f32 i32", OP(a.to(u8)), "a.byte()", "a.astype(np.uint8)"},
};
// clang-format on

}  // namespace

Rows ElementwiseRows() { return kRows; }

}  // namespace bench::ops
