// A merge sort in which each element finds its own place, so that no thread waits for another.
#include <utility>

#include "kernels/cuda/codegen/kernel_text.h"

namespace lull::kernels::cuda {
namespace {

// Up to here, counting the smaller elements is quicker than the merges that it spares.
constexpr int64_t kFirstRun = 128;

// An integer that sorts as the value does, with both zeros equal and NaN above infinity.
constexpr std::string_view kKeyText = R"(
template <class T> INLINE i64 KeyOf(T x) { return x; }
template <class Bits, class T> INLINE i64 FloatKey(T x) {
  const Bits most = (Bits)(~(u64)0 >> (65 - 8 * sizeof(T))), magnitude = As<Bits>(x) & most;
  return x != x ? most : x < 0 ? -magnitude : magnitude;
}
INLINE i64 KeyOf(f32 x) { return FloatKey<i32>(x); }
INLINE i64 KeyOf(f64 x) { return FloatKey<i64>(x); }
)";

}  // namespace

// Entries are a key and an index, for each line in turn.
void Lower(const ArgsortKernel& kernel, Lowering& out) {
  const int64_t length = kernel.layout.length;
  const int64_t inner = kernel.layout.inner_bytes / SizeOf(kernel.dtype);
  const int64_t total = kernel.layout.outer * length * inner;
  Address sorted = out.Scratch(16 * total);
  out.launches.emplace_back(KernelText("sort_runs")
                                .Type("T", StoredName(kernel.dtype))
                                .Constant("kRun", kFirstRun)
                                .Define(kKeyText)
                                .Pointer("const T", "values", kernel.values)
                                .Pointer("Pack<i64, 2>", "entries", sorted)
                                .Number("flip", kernel.descending ? -1 : 0)
                                .Number("length", length)
                                .Number("inner", inner)
                                .Number("total", total)
                                .Finish(total, R"(
if (thread >= total) return;
const i64 line = (u64)thread / (u64)length, own = thread - line * length;
const T* const start = values + line / inner * length * inner + line % inner;
const i64 key = KeyOf(start[own * inner]) ^ flip, first = own / kRun * kRun;
i64 place = first;
for (i64 i = first; i < Min(first + kRun, length); ++i) {
  const i64 other = KeyOf(start[i * inner]) ^ flip;
  place += other < key || (other == key && i < own);
}
entries[line * length + place] = {{key, own}};)"));

  Address spare = length > kFirstRun ? out.Scratch(16 * total) : sorted;
  for (int64_t run = kFirstRun; run < length; run *= 2, std::swap(sorted, spare)) {
    out.launches.emplace_back(KernelText("merge_runs")
                                  .Pointer("const Pack<i64, 2>", "from", sorted)
                                  .Pointer("Pack<i64, 2>", "to", spare)
                                  .Number("run", run)
                                  .Number("length", length)
                                  .Number("total", total)
                                  .Finish(total, R"(
if (thread >= total) return;
const i64 own = (u64)thread % (u64)length, start = thread - own;
const Pack<i64, 2> entry = from[thread];
const bool is_second = (own & run) != 0;
const i64 other = Min((own ^ run) & ~(run - 1), length);
i64 low = other, high = Min(other + run, length);
while (low < high) {
  const i64 middle = (low + high) / 2, key = from[start + middle].at[0];
  if (key < entry.at[0] || (is_second && key == entry.at[0])) low = middle + 1; else high = middle;
}
to[start + (own & ~run) + (low - other)] = entry;)"));
  }

  const int64_t kept = kernel.layout.outer * kernel.count * inner;
  out.launches.emplace_back(KernelText("sorted_indices")
                                .Pointer("const Pack<i64, 2>", "entries", sorted)
                                .Pointer("i64", "to", kernel.out)
                                .Number("length", length)
                                .Number("count", kernel.count)
                                .Number("inner", inner)
                                .Number("total", kept)
                                .Finish(kept, R"(
if (thread >= total) return;
const i64 line = thread / (count * inner) * inner + thread % inner;
to[thread] = entries[line * length + thread / inner % count].at[1];)"));
}

}  // namespace lull::kernels::cuda
