// The ops on 8-bit numbers with a scale and a zero point.
#include <algorithm>

#include "onnx/ops/windows.h"

namespace lull::onnx::detail {
namespace {

// Where a scale or a zero point belongs.
struct Granularity {
  explicit Granularity(Builder& node)
      : axis(node.Int("axis", 1)), block(node.Size("block_size", 0, 0)) {}

  Tensor Spread(const Value& numbers, const Value& x) const {
    if (CountOf(numbers.shape()) == 1 && block == 0) return Reshaped(numbers, {}).tensor();
    const int own = x.axis(axis);
    if (block == 0) return AlongAxis(numbers.tensor(), own, x.rank());
    return take(numbers.tensor(), floor_divide(arange(x.size(own)), block), own);
  }

  int64_t axis;
  int block;
};

Tensor Saturated(const Tensor& steps, const Tensor& zero, DType dtype) {
  if (dtype != u8 && dtype != i8) Fail<ShapeError>("it cannot quantize to ", dtype);
  const Tensor rounded = zero.defined() ? round(steps) + zero : round(steps);
  return (dtype == u8 ? clip(rounded, 0, UINT8_MAX) : clip(rounded, INT8_MIN, INT8_MAX)).to(dtype);
}

Action BuildQuantizeLinear(Builder& node) {
  node.Ignore({"saturate"});
  return [where = Granularity(node), dtype = node.Type("output_dtype"),
          precision = node.Type("precision")](const Inputs& x) {
    const DType type = precision.value_or(x[1].dtype());
    return Saturated(x.tensor(0).to(type) / where.Spread(x[1], x[0]).to(type),
                     x[2].defined() ? where.Spread(x[2], x[0]) : Tensor(),
                     x[2].defined() ? x[2].dtype() : dtype.value_or(u8));
  };
}

Action BuildDequantizeLinear(Builder& node) {
  return [where = Granularity(node), dtype = node.Type("output_dtype")](const Inputs& x) {
    Tensor steps = x.tensor(0).to(f32);
    if (x[2].defined()) steps -= where.Spread(x[2], x[0]);
    return (steps * where.Spread(x[1], x[0])).to(dtype.value_or(x[1].dtype()));
  };
}

Values QuantizeDynamically(const Inputs& x) {
  const Tensor y = x.tensor(0), low = minimum(min(y), 0), range = maximum(max(y), 0) - low;
  const Tensor scale = where(range == 0, 1, range / UINT8_MAX),
               zero = Saturated(-low / scale, {}, u8);
  return {Saturated(y / scale, zero, u8), scale, zero};
}

bool IsZero(const Value& zero) {
  return !zero.defined() ||
         (zero.known() != nullptr &&
          std::ranges::count(zero.known()->elements, 0) == std::ssize(zero.known()->elements));
}

// A scale or a zero point for each row of a matrix.
Tensor ForRows(const Value& numbers) {
  return numbers.rank() == 1 ? expand_dims(numbers.tensor(), 1) : numbers.tensor();
}

// The bytes are multiplied as they are, and the zero points then take off the sums of their lines.
Tensor IntegerProduct(const Value& a, const Value& b, const Value& a_zero, const Value& b_zero) {
  const Tensor left = a.rank() == 1 ? expand_dims(a.tensor(), 0) : a.tensor();
  const Tensor right = b.rank() == 1 ? expand_dims(b.tensor(), 1) : b.tensor();
  Tensor y = matmul(left, right, i32);
  const auto sums = [](const Tensor& x, int axis) {
    return sum(x, axis, /*keep_dims=*/true).to(i32);
  };
  if (!IsZero(a_zero)) y -= ForRows(a_zero).to(i32) * sums(right, -2);
  if (!IsZero(b_zero)) {
    const Tensor rows =
        IsZero(a_zero) ? sums(left, -1) : sums(left, -1) - ForRows(a_zero).to(i32) * a.size(-1);
    y -= rows * b_zero.tensor().to(i32);
  }
  if (a.rank() == 1) y = squeeze(y, -2);
  return b.rank() == 1 ? squeeze(y, -1) : y;
}

Tensor QLinearMatMul(const Inputs& x) {
  const Tensor scale = ForRows(x[1]).to(f32) * x.tensor(4).to(f32) / ForRows(x[6]).to(f32);
  return Saturated(IntegerProduct(x[0], x[3], x[2], x[5]).to(f32) * scale, ForRows(x[7]),
                   x[7].dtype());
}

// The padding is the zero point, so that is taken off first.
Tensor IntegerConvolution(const Convolution& convolve, const Value& x, const Value& weight,
                          const Value& x_zero, const Value& weight_zero) {
  const auto centered = [](const Value& bytes, const Value& zero) {
    const Tensor wide = bytes.tensor().to(f64);
    return IsZero(zero) ? wide : wide - AlongAxis(zero.tensor(), 0, bytes.rank());
  };
  return convolve(centered(x, x_zero), centered(weight, weight_zero), {}).to(i32);
}

Action BuildConvInteger(Builder& node) {
  return [convolve = ConvolutionOf(node)](const Inputs& x) {
    return IntegerConvolution(convolve, x[0], x[1], x[2], x[3]);
  };
}

Action BuildQLinearConv(Builder& node) {
  return [convolve = ConvolutionOf(node)](const Inputs& x) {
    const int rank = x[0].rank();
    Tensor sums = IntegerConvolution(convolve, x[0], x[3], x[2], x[5]);
    if (x[8].defined()) sums += AlongAxis(x.tensor(8), 1, rank);
    const Tensor scale = x.tensor(1) * AlongAxis(x.tensor(4), 1, rank) / x.tensor(6);
    return Saturated(sums.to(f32) * scale, x.tensor(7), x[7].dtype());
  };
}

}  // namespace

void AddQuantizedOps(OpTable& ops) {
  ops.insert({
      {"QuantizeLinear", {2, 3, BuildQuantizeLinear}},
      {"DequantizeLinear", {2, 3, BuildDequantizeLinear}},
      {"DynamicQuantizeLinear", Plain(1, 1, QuantizeDynamically)},
      {"MatMulInteger",
       Plain(2, 4, [](const Inputs& x) { return IntegerProduct(x[0], x[1], x[2], x[3]); })},
      {"QLinearMatMul", Plain(8, 8, QLinearMatMul)},
      {"ConvInteger", {2, 4, BuildConvInteger}},
      {"QLinearConv", {8, 9, BuildQLinearConv}},
  });
}

}  // namespace lull::onnx::detail
