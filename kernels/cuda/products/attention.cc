#include "kernels/cuda/products/attention.h"

#include "kernels/cuda/arrays.h"
#include "kernels/cuda/codegen/kernel_text.h"

namespace lull::kernels::cuda {
namespace {

constexpr std::string_view kCausalRowText = R"(
if (thread >= count) return;
const i64 line = thread / value_width, column = thread % value_width;
T& out = to[OffsetOf(line, dims, to_strides) + column];
if (Widen(out) == Widen(out)) return;
const T* query = q + OffsetOf(line, dims, q_strides);
const T* keys = k + OffsetOf(line, dims, k_strides);
const T* values = v + OffsetOf(line, dims, v_strides) + column * v_steps[1];
f32 top = -Infinity<f32>(), total = 0, mixed = 0;
for (i64 j = 0; j <= line % dims[dims.size - 1] + lead && total == total; ++j) {
  f32 score = 0;
  for (i64 i = 0; i < width; ++i) score += Widen(query[i * q_step]) * Widen(keys[j * k_steps[0] + i * k_steps[1]]);
  score *= *scale;
  const f32 higher = Max(score, top), fade = expf(top - higher), weight = expf(score - higher);
  total = total * fade + weight;
  mixed = mixed * fade + weight * Widen(values[j * v_steps[0]]);
  top = higher;
}
out = Narrow<T>(mixed / total);)";

// cuDNN multiplies a tile's hidden values by zeros, so a later one that is not finite leaves NaNs.
// This computes each NaN of the result again, from what its row sees.
Generated RedoCausalNans(const AttentionKernel& kernel) {
  const int64_t sharing = kernel.heads / kernel.key_heads;
  const Dims dims = Joined(kernel.batch, {kernel.key_heads, sharing, kernel.queries});
  // To a query's row, or to the first key of its head.
  const auto strides = [&](const View& view, bool of_queries) {
    const auto head = view.strides.end() - 3;
    return Joined(Dims(view.strides.begin(), head),
                  of_queries ? Dims{head[0] * sharing, head[0], head[1]} : Dims{head[0], 0, 0});
  };
  const int64_t count = Product(dims) * kernel.value_width;
  return KernelText("redo_causal_nans")
      .Type("T", StoredName(kernel.q.dtype))
      .Pointer("const T", "q", kernel.q.address)
      .Pointer("const T", "k", kernel.k.address)
      .Pointer("const T", "v", kernel.v.address)
      .Pointer("T", "to", kernel.out.address)
      .Pointer("const f32", "scale", kernel.scale)
      .Numbers("dims", dims)
      .Numbers("q_strides", strides(kernel.q, true))
      .Numbers("k_strides", strides(kernel.k, false))
      .Numbers("v_strides", strides(kernel.v, false))
      .Numbers("to_strides", strides(kernel.out, true))
      .Number("q_step", kernel.q.strides.back())
      .Numbers("k_steps", std::span(kernel.k.strides).last(2))
      .Numbers("v_steps", std::span(kernel.v.strides).last(2))
      .Number("width", kernel.width)
      .Number("value_width", kernel.value_width)
      .Number("lead", kernel.keys - kernel.queries)
      .Number("count", count)
      .Finish(count, kCausalRowText);
}

}  // namespace

void Lower(const AttentionKernel& kernel, Lowering& out) {
  if (!LowerCudnnAttention(kernel, out)) return LowerBlockedAttention(kernel, out);
  if (kernel.causal && !kernel.cotangent) out.launches.emplace_back(RedoCausalNans(kernel));
}

}  // namespace lull::kernels::cuda
