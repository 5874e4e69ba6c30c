// Random draws, from the same counters as on the CPU.
#include "kernels/cuda/ops/random.h"

namespace lull::kernels::cuda {
namespace {

constexpr std::string_view kFloatsText = R"(
INLINE Pack<f32, 4> Uniform(Pack<u32, 4> block, f32) {
  return {{UnitFloat(block.at[0]), UnitFloat(block.at[1]), UnitFloat(block.at[2]), UnitFloat(block.at[3])}};
}
INLINE f64 UnitDouble(u32 low, u32 high) { return (f64)(((u64)high << 32 | low) >> 11) * 0x1p-53; }
INLINE Pack<f64, 2> Uniform(Pack<u32, 4> block, f64) {
  return {{UnitDouble(block.at[0], block.at[1]), UnitDouble(block.at[2], block.at[3])}};
}
// Box and Muller's transform.
INLINE void MakeNormal(f32& a, f32& b) {
  const f32 radius = sqrtf(-2 * logf(1 - a)), angle = 6.283185307179586f * b;
  a = radius * cosf(angle);
  b = radius * sinf(angle);
}
INLINE void MakeNormal(f64& a, f64& b) {
  const f64 radius = sqrt(-2 * log(1 - a)), angle = 6.283185307179586 * b;
  a = radius * cos(angle);
  b = radius * sin(angle);
}
)";

KernelText& DeclareCounters(const RandomKernel& kernel, KernelText& text) {
  return text.Define(kPhiloxText)
      .Pointer("const u64", "seed", kernel.seed)
      .Pointer("const u64", "draw", ArgumentAt(kernel.draw_argument))
      .Number("first", kernel.first)
      .Number("count", kernel.count);
}

Generated DrawFloats(const RandomKernel& kernel) {
  KernelText text("draw_floats");
  const std::string block = DeclareDrawnBlock(kernel, text);
  return text.Pointer("T", "to", kernel.out)
      .Finish(DivideRoundingUp(kernel.count * SizeOf(kernel.dtype), 16), block + R"(
if (thread * kPerBlock + kPerBlock <= count) {
  ((Pack<T, kPerBlock>*)to)[thread] = drawn;
  return;
}
#pragma unroll
for (int i = 0; i < kPerBlock; ++i) {
  if (thread * kPerBlock + i < count) to[thread * kPerBlock + i] = drawn.at[i];
})");
}

// Below the limit, or for a permutation, element i is at most i.
Generated DrawIntegers(const RandomKernel& kernel, const Address& to) {
  KernelText text("draw_integers");
  return DeclareCounters(kernel, text)
      .Pointer("const u64", "limit", kernel.limit)
      .Number("grows", kernel.distribution == Distribution::kPermutation ? 1 : 0)
      .Pointer("i64", "to", to)
      .Finish(kernel.count, R"(
if (thread >= count) return;
const Pack<u32, 4> block = Philox(*seed, first + thread, *draw);
const unsigned __int128 high = (u64)block.at[3] << 32 | block.at[2];
const unsigned __int128 bits = high << 64 | (u64)block.at[1] << 32 | block.at[0];
to[thread] = (i64)(bits % (grows != 0 ? (u64)thread + 1 : *limit));)");
}

// Fisher and Yates's shuffle puts i at targets[i] in step i, and what was there at i. So a place
// ends with the last step that aims at it, or else with what it got in its own step, which is found
// in the same way.
void Permute(const RandomKernel& kernel, Lowering& out) {
  const int64_t count = kernel.count;
  const Address targets = out.Scratch(8 * count);
  const Address order = out.Scratch(8 * count);
  out.launches.emplace_back(DrawIntegers(kernel, targets));
  Lower(ArgsortKernel{{1, count, 8}, i64, /*descending=*/false, count, targets, order}, out);
  out.launches.emplace_back(KernelText("permute")
                                .Pointer("const i64", "targets", targets)
                                .Pointer("const i64", "order", order)
                                .Pointer("i64", "to", kernel.out)
                                .Number("count", count)
                                .Finish(count, R"(
if (thread >= count) return;
for (i64 place = thread, before = count;; before = place, place = targets[place]) {
  i64 low = 0, high = count;
  while (low < high) {
    const i64 middle = (low + high) / 2, step = order[middle];
    if (targets[step] < place || (targets[step] == place && step < before)) low = middle + 1; else high = middle;
  }
  if (low > 0 && targets[order[low - 1]] == place) {
    to[thread] = order[low - 1];
    return;
  }
})"));
}

}  // namespace

std::string DeclareDrawnBlock(const RandomKernel& kernel, KernelText& text) {
  DeclareCounters(kernel, text)
      .Type("T", StoredName(kernel.dtype))
      .Constant("kNormal", kernel.distribution == Distribution::kNormal ? 1 : 0)
      .Define(kFloatsText);
  return R"(constexpr int kPerBlock = 16 / sizeof(T);
if (thread * kPerBlock >= count) return;
Pack<T, kPerBlock> drawn = Uniform(Philox(*seed, first / kPerBlock + thread, *draw), T());
#pragma unroll
for (int i = 0; kNormal && i < kPerBlock; i += 2) MakeNormal(drawn.at[i], drawn.at[i + 1]);
)";
}

void Lower(const RandomKernel& kernel, Lowering& out) {
  if (kernel.distribution == Distribution::kPermutation) return Permute(kernel, out);
  out.launches.emplace_back(kernel.distribution == Distribution::kInteger
                                ? DrawIntegers(kernel, kernel.out)
                                : DrawFloats(kernel));
}

}  // namespace lull::kernels::cuda
