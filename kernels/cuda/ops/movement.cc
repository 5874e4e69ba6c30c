// Kernels that move elements without computing on them, or nearly so.
#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "kernels/cuda/codegen/kernel_text.h"
#include "kernels/ir/loop_nest.h"
#include "kernels/ir/vector_math.h"

namespace lull::kernels::cuda {
namespace {

// Up to here, one thread goes through all the indices sooner than they are sorted.
constexpr int64_t kMaxUnsortedIndices = 32;
// In one launch. It keeps the parameters short.
constexpr size_t kMaxParts = 32;
constexpr size_t kFewSources = 16, kMaxSources = 256;

// The widest word in which runs of that many bytes can move between those addresses.
int64_t WordBytes(int64_t run_bytes, std::initializer_list<Address> addresses) {
  int64_t bytes = std::gcd<int64_t>(run_bytes, 16);
  for (const Address& address : addresses) bytes = std::gcd(bytes, AlignmentOf(address, run_bytes));
  return bytes;
}

// It is left out of a plan that puts both in one place.
void StartFrom(const Address& base, const Address& to, int64_t bytes, Lowering& out) {
  const int64_t word = WordBytes(bytes, {base, to});
  Generated copy = KernelText("copy")
                       .Type("Word", WordName(word))
                       .Pointer("const Word", "from", base)
                       .Pointer("Word", "to", to)
                       .Number("count", bytes / word)
                       .Finish(bytes / word, "if (thread < count) to[thread] = from[thread];");
  copy.copies = true;
  out.launches.emplace_back(std::move(copy));
}

int64_t BytesOf(const AroundAxis& layout) {
  return layout.outer * layout.length * layout.inner_bytes;
}

void LowerParts(const ConcatKernel& kernel, std::span<const ConcatKernel::Part> parts,
                int64_t start, Lowering& out) {
  const auto [outer, length, inner_bytes] = kernel.layout;
  const Address to = Shifted(kernel.out, start * inner_bytes);
  int64_t word = WordBytes(length * inner_bytes, {to});
  for (const auto& [address, count] : parts)
    word = std::gcd(word, WordBytes(count * inner_bytes, {address}));

  KernelText text("concat");
  text.Type("Word", WordName(word)).Pointer("Word", "to", to);
  std::string choice;
  int64_t words = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    const int64_t own = parts[i].length * inner_bytes / word;
    text.Pointer("const Word", absl::StrCat("part", i), parts[i].address)
        .Number(absl::StrCat("words", i), own);
    absl::StrAppend(&choice, "if (at < words", i, ") { *place = part", i, "[row * words", i,
                    " + at]; return; }\nat -= words", i, ";\n");
    words += own;
  }
  if (words == 0) return;
  text.Number("rows", outer)
      .Number("words", words)
      .Number("row_words", length * inner_bytes / word);
  out.launches.emplace_back(text.Finish(outer * words, R"(
const i64 row = (u64)thread / (u64)words;
if (row >= rows) return;
i64 at = thread - row * words;
Word* const place = to + row * row_words + at;
)" + choice));
}

}  // namespace

void Lower(const ConcatKernel& kernel, Lowering& out) {
  const std::span<const ConcatKernel::Part> all = kernel.parts;
  int64_t start = 0;
  for (size_t first = 0; first < all.size(); first += kMaxParts) {
    const auto parts = all.subspan(first, std::min(kMaxParts, all.size() - first));
    LowerParts(kernel, parts, start, out);
    for (const ConcatKernel::Part& part : parts) start += part.length;
  }
}

void Lower(const PadKernel& kernel, Lowering& out) {
  const auto [outer, length, inner_bytes] = kernel.layout;
  const DType dtype = kernel.dtype;
  const int64_t inner = inner_bytes / SizeOf(dtype);
  if (kernel.add) {
    StartFrom(kernel.base, kernel.out, BytesOf(kernel.layout), out);
  } else {
    LowerCopy({outer * length * inner}, {kernel.base, dtype, {0}}, {kernel.out, dtype, {1}}, out);
  }
  if (kernel.count == 0) return;
  View places{kernel.out, dtype, {length * inner, kernel.step * inner, 1}};
  places.address.terms.push_back({kernel.start_argument, inner_bytes});
  LoopNest loop{
      .dims = {outer, kernel.count, inner},
      .operands = {{kernel.values, dtype, {kernel.count * inner, inner, 1}}, places, places}};
  const Vector value = Load(loop.code, dtype, 0);
  Store(kernel.add ? Load(loop.code, dtype, 1) + value : value, dtype, 2);
  Lower(loop, out);
}

void Lower(const TakeKernel& kernel, Lowering& out) {
  const ByteWalk outer(kernel.dims, kernel.source, 0, kernel.first_axis);
  const ByteWalk indexed(kernel.dims, kernel.source, kernel.first_axis, kernel.last_axis + 1);
  ByteWalk inner(kernel.dims, kernel.source, kernel.last_axis + 1, kernel.dims.size());
  int64_t word = SizeOf(kernel.source.dtype);
  if (inner.dims.size() == 1 && inner.strides[0] == word) {
    const int64_t item_bytes = inner.dims[0] * word;
    word = WordBytes(item_bytes, {kernel.source.address, kernel.out});
    for (const ByteWalk* walk : {&outer, &indexed}) {
      for (size_t axis = 0; axis < walk->dims.size(); ++axis) {
        if (walk->dims[axis] != 1) word = std::gcd(word, walk->strides[axis]);
      }
    }
    inner.dims[0] = item_bytes / word;
    inner.strides[0] = word;
  }
  const int64_t total = Product(outer.dims) * kernel.count * Product(inner.dims);
  out.launches.emplace_back(KernelText("take")
                                .Type("Word", WordName(word))
                                .Pointer("const char", "source", kernel.source.address)
                                .Pointer("const i64", "indices", kernel.indices)
                                .Pointer("Word", "to", kernel.out)
                                .Numbers("outer_dims", outer.dims)
                                .Numbers("outer_strides", outer.strides)
                                .Numbers("indexed_dims", indexed.dims)
                                .Numbers("indexed_strides", indexed.strides)
                                .Numbers("inner_dims", inner.dims)
                                .Numbers("inner_strides", inner.strides)
                                .Number("count", kernel.count)
                                .Number("words", Product(inner.dims))
                                .Number("total", total)
                                .Finish(total, R"(
if (thread >= total) return;
const u64 item = (u64)thread / (u64)words;
to[thread] = *(const Word*)(source + OffsetOf(item / (u64)count, outer_dims, outer_strides) +
    OffsetOf(indices[item % (u64)count], indexed_dims, indexed_strides) +
    OffsetOf((u64)thread % (u64)words, inner_dims, inner_strides));)"));
}

// Each launch takes the rows of some sources. Their number is rounded up, so that few texts arise.
void Lower(const GatherKernel& kernel, Lowering& out) {
  const int64_t word = SizeOf(kernel.dtype);
  const int64_t words = kernel.row_bytes / word;
  const size_t all = kernel.sources.size();
  for (size_t first = 0; first == 0 || first < all; first += kMaxSources) {
    std::vector<Address> sources(kernel.sources.begin() + first,
                                 kernel.sources.begin() + std::min(all, first + kMaxSources));
    sources.resize(sources.size() <= kFewSources ? kFewSources : kMaxSources, kernel.out);
    out.launches.emplace_back(KernelText("gather")
                                  .Type("Word", WordName(word))
                                  .Pointer("const i64", "arguments", ArgumentAt(0))
                                  .Pointer("const Pack<i32, 2>", "picks", ArgumentAt(kernel.table))
                                  .Pointer("Word", "to", kernel.out)
                                  .Addresses("sources", sources)
                                  .Number("first", static_cast<int64_t>(first))
                                  .Number("words", words)
                                  .Number("total", kernel.rows * words)
                                  .Finish(kernel.rows * words, R"(
if (thread >= total) return;
const i64 item = (u64)thread / (u64)words, row = picks[item].at[0], source = picks[item].at[1] - first;
if (source == -1 && first == 0) to[thread] = (Word)arguments[row];
if (source < 0 || source >= sources.size) return;
to[thread] = ((const Word*)sources[source])[(row - item) * words + thread];)"));
  }
}

// Without atomics, whose order would vary: one thread has all the values for a place.
void Lower(const ScatterKernel& kernel, Lowering& out) {
  const auto [outer, length, inner_bytes] = kernel.layout;
  StartFrom(kernel.base, kernel.out, BytesOf(kernel.layout), out);
  if (kernel.count == 0) return;
  constexpr std::array kMerges = {"value", "Add(old, value)", "Multiply(old, value)",
                                  "Largest()(old, value)", "Smallest()(old, value)"};
  const bool assigns = kernel.merge == ScatterKernel::kAssign;
  const int64_t word =
      assigns ? WordBytes(inner_bytes, {kernel.values, kernel.out}) : SizeOf(kernel.dtype);
  const int64_t inner = inner_bytes / word;
  const bool sorts = kernel.count > kMaxUnsortedIndices;
  const int64_t total = outer * (sorts ? kernel.count : 1) * inner;
  KernelText text(sorts ? "scatter_sorted" : "scatter");
  text.Type("T", assigns ? WordName(word) : StoredName(kernel.dtype))
      .Define(
          absl::StrCat("INLINE T Merge(T old, T value) { return ", kMerges[kernel.merge], "; }\n"))
      .Pointer("const i64", "indices", kernel.indices)
      .Pointer("const T", "values", kernel.values)
      .Pointer("T", "to", kernel.out)
      .Number("length", length)
      .Number("count", kernel.count)
      .Number("inner", inner)
      .Number("total", total);
  if (!sorts) {
    out.launches.emplace_back(text.Finish(total, R"(
if (thread >= total) return;
const i64 row = (u64)thread / (u64)inner, column = thread - row * inner;
for (i64 i = 0; i < count; ++i) {
  T& place = to[(row * length + indices[i]) * inner + column];
  place = Merge(place, values[(row * count + i) * inner + column]);
})"));
    return;
  }
  const Address order = out.Scratch(8 * kernel.count);
  Lower(
      ArgsortKernel{
          {1, kernel.count, 8}, i64, /*descending=*/false, kernel.count, kernel.indices, order},
      out);
  // A long sum goes in blocks, or it would drift.
  text.Constant("kBlock", kernel.merge == ScatterKernel::kAdd ? kMaxBlockRows : 0);
  out.launches.emplace_back(text.Pointer("const i64", "order", order).Finish(total, R"(
if (thread >= total) return;
const i64 item = (u64)thread / (u64)inner, column = thread - item * inner;
const i64 row = (u64)item / (u64)count, first = item - row * count, index = indices[order[first]];
if (first > 0 && indices[order[first - 1]] == index) return;
T& place = to[(row * length + index) * inner + column];
T merged = place;
bool has_blocks = false;
for (i64 i = first; i < count && indices[order[i]] == index; ++i) {
  const T value = values[(row * count + order[i]) * inner + column];
  const bool starts_block = kBlock > 0 && i > first && (i - first) % Max<i64>(kBlock, 1) == 0;
  if (starts_block) place = has_blocks ? Merge(place, merged) : merged;
  merged = starts_block ? value : Merge(merged, value);
  has_blocks |= starts_block;
}
place = has_blocks ? Merge(place, merged) : merged;)"));
}

// A device assertion would ruin the process, so a bad value closes the gate instead.
void Lower(const CheckKernel& kernel, Lowering& out) {
  out.launches.emplace_back(KernelText("check")
                                .Pointer("const i64", "values", kernel.values)
                                .Pointer("const u8", "flags", kernel.flags)
                                .Constant("kCopies", kernel.out ? 1 : 0)
                                .Pointer("i64", "to", kernel.out.value_or(kernel.values))
                                .Pointer("u64", "first_bad", {kCheckSlot})
                                .Number("count", kernel.count)
                                .Finish(kernel.count, R"(
if (thread >= count) return;
const bool bad = flags[thread] != 0;
if (kCopies) to[thread] = bad ? 0 : values[thread];
if (bad) atomicMin(first_bad, (u64)thread);)"));
  out.launches.emplace_back(KernelText("report")
                                .Pointer("const i64", "values", kernel.values)
                                .Pointer("const i64", "first_bad", {kCheckSlot})
                                .Pointer("i64", "gate", {kGateSlot})
                                .Pointer("i64", "report", {kReportSlot})
                                .Finish(1, R"(
if (thread > 0 || *first_bad < 0) return;
*gate = report[0] = 1;
report[1] = values[*first_bad];)"));
}

}  // namespace lull::kernels::cuda
