// Attention of a few queries over a cache, whose length comes with each run. A block takes one
// query and one tile of keys, so that a long cache fills the GPU. A second launch joins the tiles.
#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "kernels/cuda/arrays.h"
#include "kernels/cuda/codegen/kernel_text.h"
#include "kernels/cuda/products/attention.h"

namespace lull::kernels::cuda {
namespace {

// A tile's record is its largest score, its weights' total and its mix of the values.
constexpr int64_t kRecordHead = 2;
// So many neighbouring threads read one key, and so whole sectors of it.
constexpr int64_t kKeyTeam = 16;

constexpr std::string_view kSeenText = R"(
const i64 queries = dims[dims.size - 1], record_size = 2 + value_width;
const i64 seen = *length - (causal != 0 ? queries - 1 - line % queries : 0);
const Lane hidden = -Infinity<Lane>();
)";

// What a key or value that is not seen holds reaches no result.
constexpr std::string_view kTileText = R"(
const i64 first = blockIdx.x % tiles * kBlockThreads, own = first + threadIdx.x;
if (first >= seen) return;
__shared__ Lane weights[kBlockThreads];
const T* query = q + OffsetOf(line, dims, q_strides);
const T* keys = k + OffsetOf(line, dims, k_strides) + first * k_steps[0];
for (int j = threadIdx.x / kTeam; j < kBlockThreads; j += kBlockThreads / kTeam) {
  Lane dot = 0;
  for (i64 i = threadIdx.x % kTeam; i < width && first + j < seen; i += kTeam)
    dot = MultiplyAdd(Widen(query[i * q_step]), Widen(keys[j * k_steps[0] + i * k_steps[1]]), dot);
  dot = Fold<Sum>(dot, 1, kTeam);
  if (threadIdx.x % kTeam == 0) weights[j] = dot;
}
__syncthreads();
const Lane bias = own < seen ? bias_of(own) : hidden;
const Lane score = bias != hidden ? weights[threadIdx.x] * *scale + bias : hidden;
const Lane top = Fold<Largest>(score, 1, kBlockThreads), weight = score == hidden ? 0 : Grown(score - top);
weights[threadIdx.x] = bias != hidden ? weight : -1;
const Lane total = Fold<Sum>(weight, 1, kBlockThreads);
Lane* const record = records + blockIdx.x * record_size;
if (threadIdx.x == 0) record[0] = top, record[1] = total;
const T* values = v + OffsetOf(line, dims, v_strides) + first * v_steps[0];
const int across = (int)columns_at_once;
for (i64 start = 0; start < value_width; start += across) {
  const i64 column = start + threadIdx.x % across;
  Lane mixed = 0;
  for (int j = threadIdx.x / across; j < kBlockThreads && column < value_width; j += kBlockThreads / across) {
    if (weights[j] != -1) mixed = MultiplyAdd(weights[j], Widen(values[j * v_steps[0] + column * v_steps[1]]), mixed);
  }
  mixed = Fold<Sum>(mixed, across, kBlockThreads);
  if (threadIdx.x < across && column < value_width) record[2 + column] = mixed;
})";

// A row with nothing to attend to gets zeros.
constexpr std::string_view kJoinText = R"(
if (thread >= count) return;
const Lane* const first = records + line * tiles * record_size;
const i64 column = thread % value_width, used = (seen + kBlockThreads - 1) / kBlockThreads;
Lane top = hidden, total = 0, mixed = 0;
for (i64 tile = 0; tile < used; ++tile) top = Largest()(top, first[tile * record_size]);
for (i64 tile = 0; tile < used; ++tile) {
  const Lane* const record = first + tile * record_size;
  const Lane share = record[0] == hidden ? 0 : Grown(record[0] - top);
  total += record[1] * share;
  mixed += record[2 + column] * share;
}
to[OffsetOf(line, dims, to_strides) + column] = Narrow<Out>(total == 0 ? mixed : mixed / total);)";

// Defines bias_of(key), which is `hidden` for one that the mask hides.
std::string DeclareBias(const AttentionKernel& kernel, KernelText& text) {
  if (!kernel.mask) return "const auto bias_of = [](i64) { return Lane(0); };\n";
  text.Pointer(absl::StrCat("const ", StoredName(kernel.mask->dtype)), "mask", kernel.mask->address)
      .Numbers("mask_strides", StridesOfQueries(kernel, *kernel.mask))
      .Number("mask_step", kernel.mask->strides.back());
  return absl::StrCat(
      "const auto bias_of = [&](i64 key) {\n"
      "const auto value = mask[OffsetOf(line, dims, mask_strides) + key * mask_step];\n  return ",
      kernel.mask->dtype == boolean ? "value != 0 ? Lane(0) : hidden" : "Widen(value)", ";\n};\n");
}

}  // namespace

void LowerCachedAttention(const AttentionKernel& kernel, Lowering& out) {
  const DType lane = LaneOf(kernel.q.dtype);
  const Dims dims = DimsOfQueries(kernel);
  const int64_t lines = Product(dims), tiles = DivideRoundingUp(kernel.keys, kBlockThreads);
  const Address records =
      out.Scratch(lines * tiles * (kRecordHead + kernel.value_width) * SizeOf(lane));
  const auto start = [&](const char* name) {
    KernelText text(name);
    text.Type("Lane", StoredName(lane))
        .Define(kExpText)
        .Pointer("Lane", "records", records)
        .Pointer("const i64", "length", kernel.length.value())
        .Numbers("dims", dims)
        .Number("causal", kernel.causal ? 1 : 0)
        .Number("tiles", tiles)
        .Number("value_width", kernel.value_width);
    return text;
  };
  KernelText tile = start("attend_to_tile");
  const std::string bias = DeclareBias(kernel, tile);
  DeclareOperands(kernel, tile);
  tile.Constant("kTeam", kKeyTeam)
      .Number("columns_at_once", static_cast<int64_t>(std::bit_ceil<uint64_t>(
                                     std::min<int64_t>(kernel.value_width, kBlockThreads))));
  out.launches.emplace_back(tile.Finish(
      lines * tiles * kBlockThreads,
      absl::StrCat("const i64 line = blockIdx.x / tiles;", kSeenText, bias, kTileText)));
  const int64_t count = lines * kernel.value_width;
  out.launches.emplace_back(
      start("join_tiles")
          .Type("Out", StoredName(kernel.out.dtype))
          .Pointer("Out", "to", kernel.out.address)
          .Numbers("to_strides", StridesOfQueries(kernel, kernel.out))
          .Number("count", count)
          .Finish(count,
                  absl::StrCat("const i64 line = thread / value_width;", kSeenText, kJoinText)));
}

}  // namespace lull::kernels::cuda
