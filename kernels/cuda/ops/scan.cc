// Running totals. A long sum goes in chunks, each of which starts from the total of those before.
// A recurrence does not: the product of a chunk's factors could overflow where no result does.
#include <cmath>

#include "kernels/cuda/codegen/kernel_text.h"

namespace lull::kernels::cuda {
namespace {

// A shorter line takes less time than two more launches.
constexpr int64_t kMinChunkedLength = 256;

// Declares `chunk`, its elements from `first` to `end`, and `start`, the line's first element.
constexpr std::string_view kChunkText = R"(
if (thread >= total) return;
const i64 column = thread % inner, chunk = thread / inner % chunks, row = thread / (inner * chunks);
const i64 first = chunk * chunk_length, end = Min(first + chunk_length, length);
const i64 start = (row * length + (stride < 0 ? length - 1 : 0)) * inner + column;
)";

// Floats add up in a wider type, so that a long total does not drift. For f64 that is a sum and
// what it has lost to rounding, by Knuth's two-sum.
constexpr std::string_view kTotalText = R"(
struct Pair {
  f64 sum, lost;
  INLINE Pair(f64 x, f64 rest = 0) : sum(x), lost(rest) {}
  INLINE explicit operator f64() const { return lost != 0 && lost - lost == 0 ? sum + lost : sum; }
};
INLINE Pair Add(Pair a, Pair b) {
  const f64 sum = a.sum + b.sum, taken = sum - a.sum;
  return {sum, (a.sum - (sum - taken)) + (b.sum - taken) + (a.lost + b.lost)};
}
INLINE Pair Multiply(Pair a, Pair b) {
  const f64 product = a.sum * b.sum;
  return {product, fma(a.sum, b.sum, -product) + a.lost * b.sum};
}
)";

}  // namespace

void Lower(const ScanKernel& kernel, Lowering& out) {
  const int64_t length = kernel.layout.length;
  const int64_t inner = kernel.layout.inner_bytes / SizeOf(kernel.dtype);
  const bool chunked = !kernel.factors && length >= kMinChunkedLength;
  const int64_t chunk_length = chunked ? std::llround(std::sqrt(length)) : length;
  const int64_t chunks = DivideRoundingUp(length, chunk_length);
  const int64_t total = kernel.layout.outer * chunks * inner;
  const char* const wide = kernel.dtype == f64 ? "Pair" : kernel.dtype == f32 ? "f64" : "i64";
  const Address totals = out.Scratch(chunked ? 16 * total : 0);
  const auto start = [&](const char* name) {
    KernelText text(name);
    text.Define(kTotalText)
        .Type("T", StoredName(kernel.dtype))
        .Type("Total", wide)
        .Pointer("const T", "terms", kernel.terms)
        .Pointer("Total", "totals", totals)
        .Number("length", length)
        .Number("inner", inner)
        .Number("stride", kernel.backwards ? -inner : inner)
        .Number("chunk_length", chunk_length)
        .Number("chunks", chunks)
        .Number("total", total);
    return text;
  };

  if (chunked) {
    out.launches.emplace_back(start("sum_chunks").Finish(total, std::string(kChunkText) + R"(
Total sum = terms[start + first * stride];
for (i64 i = first + 1; i < end; ++i) sum = Add(sum, (Total)terms[start + i * stride]);
totals[thread] = sum;)"));
    out.launches.emplace_back(start("scan_chunks").Finish(total / chunks, R"(
if (thread >= total / chunks) return;
Total* const line = totals + thread / inner * chunks * inner + thread % inner;
for (i64 i = 1; i < chunks; ++i) line[i * inner] = Add(line[(i - 1) * inner], line[i * inner]);)"));
  }
  KernelText text = start("scan");
  text.Constant("kHasFactors", kernel.factors ? 1 : 0)
      .Pointer("const T", "factors", kernel.factors.value_or(kernel.terms))
      .Pointer("T", "to", kernel.out);
  out.launches.emplace_back(text.Finish(total, std::string(kChunkText) + R"(
Total sum = terms[start + first * stride];
if (chunk > 0) sum = Add(totals[thread - inner], sum);
to[start + first * stride] = (T)sum;
for (i64 i = first + 1; i < end; ++i) {
  const i64 at = start + i * stride;
  sum = Add(kHasFactors ? Multiply(sum, (Total)factors[at]) : sum, (Total)terms[at]);
  to[at] = (T)sum;
})"));
}

}  // namespace lull::kernels::cuda
