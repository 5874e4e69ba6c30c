#include "kernels/cuda/products/attention.h"

#include "absl/strings/str_cat.h"
#include "kernels/cuda/arrays.h"
#include "kernels/cuda/codegen/kernel_text.h"

namespace lull::kernels::cuda {

Dims DimsOfQueries(const AttentionKernel& kernel) {
  return Joined(kernel.batch, {kernel.key_heads, kernel.heads / kernel.key_heads, kernel.queries});
}

Dims StridesOfQueries(const AttentionKernel& kernel, const View& view) {
  const auto head = view.strides.end() - 3;
  return Joined(Dims(view.strides.begin(), head),
                {head[0] * (kernel.heads / kernel.key_heads), head[0], head[1]});
}

Dims StridesOfKeys(const View& view) {
  return Joined(Dims(view.strides.begin(), view.strides.end() - 2), {0, 0});
}

void DeclareDropout(const AttentionKernel::Dropout& dropout, DType lane, KernelText& text) {
  text.Define(kPhiloxText)
      .Pointer(absl::StrCat("const ", StoredName(lane)), "probability", dropout.probability)
      .Pointer("const u64", "seed", dropout.seed)
      .Pointer("const u64", "draw", ArgumentAt(dropout.draw_argument))
      .Number("first_draw", dropout.first);
}

void DeclareOperands(const AttentionKernel& kernel, KernelText& text) {
  text.Type("T", StoredName(kernel.q.dtype))
      .Pointer("const T", "q", kernel.q.address)
      .Pointer("const T", "k", kernel.k.address)
      .Pointer("const T", "v", kernel.v.address)
      .Pointer(absl::StrCat("const ", StoredName(LaneOf(kernel.q.dtype))), "scale", kernel.scale)
      .Numbers("q_strides", StridesOfQueries(kernel, kernel.q))
      .Numbers("k_strides", StridesOfKeys(kernel.k))
      .Numbers("v_strides", StridesOfKeys(kernel.v))
      .Number("q_step", kernel.q.strides.back())
      .Numbers("k_steps", std::span(kernel.k.strides).last(2))
      .Numbers("v_steps", std::span(kernel.v.strides).last(2))
      .Number("width", kernel.width);
}

void Lower(const AttentionKernel& kernel, Lowering& out) {
  out.tf32 |= kernel.tf32;
  if (kernel.length) return LowerCachedAttention(kernel, out);
  if (!LowerCudnnAttention(kernel, out)) LowerBlockedAttention(kernel, out);
}

}  // namespace lull::kernels::cuda
