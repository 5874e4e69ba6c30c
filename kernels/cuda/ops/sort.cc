// A merge sort in which each element finds its own place, so that no thread waits for another.
#include <algorithm>
#include <utility>

#include "kernels/cuda/codegen/kernel_text.h"

namespace lull::kernels::cuda {
namespace {

// Up to here, counting the smaller elements is quicker than the merges that it spares.
constexpr int64_t kFirstRun = 128;
// So many of the first are found without sorting the rest.
constexpr int64_t kMaxSelected = 64;

// An integer that sorts as the value does, with both zeros equal and NaN above infinity.
constexpr std::string_view kKeyText = R"(
template <class T> INLINE i64 KeyOf(T x) { return x; }
template <class Bits, class T> INLINE i64 FloatKey(T x) {
  const Bits most = (Bits)(~(u64)0 >> (65 - 8 * sizeof(T))), magnitude = As<Bits>(x) & most;
  return x != x ? most : x < 0 ? -magnitude : magnitude;
}
INLINE i64 KeyOf(f32 x) { return FloatKey<i32>(x); }
INLINE i64 KeyOf(f64 x) { return FloatKey<i64>(x); }
using Entry = Pack<i64, 2>;
INLINE i64 KeyOf(Entry x) { return x.at[0]; }
template <class T> INLINE i64 IndexOf(T, i64 own) { return own; }
INLINE i64 IndexOf(Entry x, i64) { return x.at[1]; }
)";

// Each element counts those before it in its run, and the first `keep` of each run stay.
constexpr std::string_view kSortRunsText = R"(
if (thread >= total) return;
const i64 line = (u64)thread / (u64)length, own = thread - line * length;
const T* const start = values + line / inner * length * inner + line % inner;
const i64 key = KeyOf(start[own * inner]) ^ flip, first = own / run * run;
i64 place = 0;
for (i64 i = first; i < Min(first + run, length); ++i) {
  const i64 other = KeyOf(start[i * inner]) ^ flip;
  place += other < key || (other == key && i < own);
}
if (place < keep) entries[line * kept + own / run * keep + place] = {{key, IndexOf(start[own * inner], own)}};)";

// Lines of values, or of entries. An entry is a key and an index.
struct Lines {
  const char* type;
  Address address;
  int64_t count, length, inner = 1;
  bool flips = false;
};

Lines SortRuns(const Lines& from, int64_t run, int64_t keep, Lowering& out) {
  const int64_t kept = from.length / run * keep + std::min(from.length % run, keep);
  const Address entries = out.Scratch(16 * from.count * kept);
  out.launches.emplace_back(KernelText("sort_runs")
                                .Define(kKeyText)
                                .Type("T", from.type)
                                .Pointer("const T", "values", from.address)
                                .Pointer("Entry", "entries", entries)
                                .Number("flip", from.flips ? -1 : 0)
                                .Number("length", from.length)
                                .Number("inner", from.inner)
                                .Number("run", run)
                                .Number("keep", keep)
                                .Number("kept", kept)
                                .Number("total", from.count * from.length)
                                .Finish(from.count * from.length, kSortRunsText));
  return {"Entry", entries, from.count, kept};
}

// Each round drops all but a quarter or less.
Lines SelectFirst(Lines lines, int64_t count, Lowering& out) {
  const int64_t run = std::max(kFirstRun, 4 * count);
  do {
    lines = SortRuns(lines, run, count, out);
  } while (lines.length > count);
  return lines;
}

Lines SortAll(const Lines& values, Lowering& out) {
  Lines lines = SortRuns(values, kFirstRun, kFirstRun, out);
  const int64_t length = lines.length, total = lines.count * length;
  Address spare = length > kFirstRun ? out.Scratch(16 * total) : lines.address;
  for (int64_t run = kFirstRun; run < length; run *= 2, std::swap(lines.address, spare)) {
    out.launches.emplace_back(KernelText("merge_runs")
                                  .Pointer("const Pack<i64, 2>", "from", lines.address)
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
  return lines;
}

}  // namespace

void Lower(const ArgsortKernel& kernel, Lowering& out) {
  const int64_t inner = kernel.layout.inner_bytes / SizeOf(kernel.dtype);
  const Lines values{StoredName(kernel.dtype), kernel.values, kernel.layout.outer * inner,
                     kernel.layout.length,     inner,         kernel.descending};
  const Lines sorted =
      kernel.count <= kMaxSelected ? SelectFirst(values, kernel.count, out) : SortAll(values, out);
  const int64_t kept = kernel.layout.outer * kernel.count * inner;
  out.launches.emplace_back(KernelText("sorted_indices")
                                .Pointer("const Pack<i64, 2>", "entries", sorted.address)
                                .Pointer("i64", "to", kernel.out)
                                .Number("length", sorted.length)
                                .Number("count", kernel.count)
                                .Number("inner", inner)
                                .Number("total", kept)
                                .Finish(kept, R"(
if (thread >= total) return;
const i64 line = thread / (count * inner) * inner + thread % inner;
to[thread] = entries[line * length + thread / inner % count].at[1];)"));
}

}  // namespace lull::kernels::cuda
