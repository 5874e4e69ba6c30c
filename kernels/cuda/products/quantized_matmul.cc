// A product with a quantized matrix. A few rows read it in place. For more, it is decoded into
// scratch memory a block at a time, for the library.
#include <algorithm>
#include <string_view>

#include "kernels/cuda/codegen/kernel_text.h"
#include "kernels/cuda/products/gemm.h"

namespace lull::kernels::cuda {
namespace {

constexpr int64_t kMaxRowsInPlace = 4, kDecodedBytes = 64 << 20;

// See kernels/ir/quantized.h.
constexpr std::string_view kWeightText = R"(
INLINE T WeightAt(const u8* numbers, const Scale* scales, i64 group, i64 groups, i64 words, i64 row, i64 term) {
  const i64 index = (u64)term / (u64)group, at = term - index * group, place = row / 16 * groups + index;
  const int byte = numbers[((place * words + at * kBits / 32) * 16 + row % 16) * 4 + at % 4];
  const int number = kBits == 8 ? byte : byte >> (at & 4) & 15;
  const f32 weight = Multiply((f32)(number - (1 << (kBits - 1))), Widen(scales[place * 16 + row % 16]));
  return (T)Widen(Narrow<Decoded>(weight));
}
#define WEIGHT(row, term) WeightAt(numbers, scales, group, groups, words, row, term)
)";

KernelText WithWeights(const char* name, const MatmulKernel& kernel) {
  const QuantizedOperand& b = *kernel.quantized;
  KernelText text(name);
  text.Type("T", StoredName(kernel.dtype))
      .Type("Scale", StoredName(b.scales.dtype))
      .Type("Decoded", StoredName(b.dtype))
      .Constant("kBits", b.layout.bits)
      .Define(kWeightText)
      .Pointer("const u8", "numbers", kernel.b.address)
      .Pointer("const Scale", "scales", b.scales.address)
      .Number("group", b.layout.group)
      .Number("groups", b.layout.groups())
      .Number("words", b.layout.words())
      .Number("length", b.layout.length);
  return text;
}

// A block of threads takes one panel for one row of a. They share out the terms by words.
void LowerInPlace(const MatmulKernel& kernel, Lowering& out) {
  const int64_t panels = kernel.quantized->layout.panels();
  out.launches.emplace_back(WithWeights("quantized_rows", kernel)
                                .Pointer("const T", "a", kernel.a.address)
                                .Pointer("T", "sums", kernel.out)
                                .Number("n", kernel.n)
                                .Number("panels", panels)
                                .Finish(kernel.m * panels * kBlockThreads, R"(
__shared__ T shares[kBlockThreads];
const int own = thread % kBlockThreads;
const i64 block = thread / kBlockThreads, i = block / panels, row = block % panels * 16 + own % 16;
T sum = 0;
for (i64 first = own / 16 * 8; first < length; first += kBlockThreads / 16 * 8) {
  for (i64 term = first; term < Min(first + 8, length); ++term)
    sum = MultiplyAdd(a[i * length + term], WEIGHT(row, term), sum);
}
shares[own] = sum;
__syncthreads();
if (own >= 16 || row >= n) return;
for (int other = own + 16; other < kBlockThreads; other += 16) sum = Add(sum, shares[other]);
sums[i * n + row] = sum;)"));
}

}  // namespace

void LowerQuantized(const MatmulKernel& kernel, Lowering& out) {
  const QuantizedOperand& b = *kernel.quantized;
  if (b.is_transposed && kernel.m <= kMaxRowsInPlace) return LowerInPlace(kernel, out);
  const int64_t length = b.layout.length, size = SizeOf(kernel.dtype);
  const int64_t most = std::min(RoundUp(kDecodedBytes / size / length + 1, 16), b.layout.rows);
  const Address decoded = out.Scratch(most * length * size);
  for (int64_t first = 0; first < b.layout.rows; first += most) {
    const int64_t rows = std::min(most, b.layout.rows - first);
    out.launches.emplace_back(WithWeights("decode", kernel)
                                  .Pointer("T", "decoded", decoded)
                                  .Number("first", first)
                                  .Number("total", rows * length)
                                  .Finish(rows * length, R"(
if (thread >= total) return;
const i64 row = (u64)thread / (u64)length;
decoded[thread] = WEIGHT(first + row, thread - row * length);)"));
    Gemm gemm{.m = kernel.m,
              .n = kernel.n,
              .k = kernel.k,
              .a = kernel.a,
              .b = {decoded, kernel.dtype, b.is_transposed ? Dims{1, length} : Dims{length, 1}},
              .out = {kernel.out, kernel.dtype, {kernel.n, 1}},
              .add = !b.is_transposed && first > 0};
    (b.is_transposed ? gemm.n : gemm.k) = rows;
    (b.is_transposed ? gemm.out : gemm.a).address.offset += first * size;
    LowerGemm(gemm, out);
  }
}

}  // namespace lull::kernels::cuda
