#include "kernels/cuda/products/attention.h"

#include "absl/strings/str_cat.h"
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
  const Dims dims = DimsOfQueries(kernel);
  const int64_t count = Product(dims) * kernel.value_width;
  KernelText text("redo_causal_nans");
  DeclareOperands(kernel, text);
  return text.Pointer("T", "to", kernel.out.address)
      .Numbers("dims", dims)
      .Numbers("to_strides", StridesOfQueries(kernel, kernel.out))
      .Number("value_width", kernel.value_width)
      .Number("lead", kernel.keys - kernel.queries)
      .Number("count", count)
      .Finish(count, kCausalRowText);
}

}  // namespace

Dims DimsOfQueries(const AttentionKernel& kernel) {
  return Joined(kernel.batch, {kernel.key_heads, kernel.heads / kernel.key_heads, kernel.queries});
}

Dims StridesOfQueries(const AttentionKernel& kernel, const View& view) {
  const auto head = view.strides.end() - 3;
  return Joined(Dims(view.strides.begin(), head),
                {head[0] * (kernel.heads / kernel.key_heads), head[0], head[1]});
}

void DeclareOperands(const AttentionKernel& kernel, KernelText& text) {
  const auto to_first_key = [](const View& view) {
    return Joined(Dims(view.strides.begin(), view.strides.end() - 2), {0, 0});
  };
  text.Type("T", StoredName(kernel.q.dtype))
      .Pointer("const T", "q", kernel.q.address)
      .Pointer("const T", "k", kernel.k.address)
      .Pointer("const T", "v", kernel.v.address)
      .Pointer(absl::StrCat("const ", StoredName(LaneOf(kernel.q.dtype))), "scale", kernel.scale)
      .Numbers("q_strides", StridesOfQueries(kernel, kernel.q))
      .Numbers("k_strides", to_first_key(kernel.k))
      .Numbers("v_strides", to_first_key(kernel.v))
      .Number("q_step", kernel.q.strides.back())
      .Numbers("k_steps", std::span(kernel.k.strides).last(2))
      .Numbers("v_steps", std::span(kernel.v.strides).last(2))
      .Number("width", kernel.width);
}

void Lower(const AttentionKernel& kernel, Lowering& out) {
  if (kernel.length) return LowerCachedAttention(kernel, out);
  if (!LowerCudnnAttention(kernel, out)) return LowerBlockedAttention(kernel, out);
  if (kernel.causal && !kernel.cotangent) out.launches.emplace_back(RedoCausalNans(kernel));
}

}  // namespace lull::kernels::cuda
