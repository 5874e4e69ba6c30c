// cuDNN multiplies what is hidden by zeros, so a hidden value that is not finite leaves NaNs, and
// so may a row that sees no key. These kernels compute each NaN again, from what is visible alone.
// Without a NaN they only read the results once.
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "kernels/cuda/arrays.h"
#include "kernels/cuda/products/attention.h"

namespace lull::kernels::cuda {
namespace {

// A line is a query's row, counted over all examples and heads.
constexpr std::string_view kScoresText = R"(
const i64 queries = dims[dims.size - 1], sharing = dims[dims.size - 2];
const f32 hidden = -Infinity<f32>();
const auto offset = [&](i64 line, i64 j) { return j > line % queries + lead ? hidden : bias(line, j); };
const auto score = [&](i64 line, i64 j) {
  const T *query = q + OffsetOf(line, dims, q_strides), *key = k + OffsetOf(line, dims, k_strides) + j * k_steps[0];
  f32 sum = 0;
  for (i64 i = 0; i < width; ++i) sum += Widen(query[i * q_step]) * Widen(key[i * k_steps[1]]);
  return sum * *scale + offset(line, j);
};
const auto value = [&](i64 line, i64 j, i64 i) { return Widen(v[OffsetOf(line, dims, v_strides) + j * v_steps[0] + i * v_steps[1]]); };
const auto has_nan = [](const T* at) {
  const Pack<T, 8> part = *(const Pack<T, 8>*)at;
  bool found = false;
#pragma unroll
  for (int i = 0; i < 8; ++i) found |= Widen(part.at[i]) != Widen(part.at[i]);
  return found;
};
)";

// A warp takes a line. Its threads share out the search for a visible key, and then the columns.
constexpr std::string_view kResultText = R"(
const i64 line = Min(thread / 32, lines - 1), rank = thread % 32;
T* const row = out + OffsetOf(line, dims, out_strides);
const f32 known = statistics[line];
int spoiled = known - known != 0 || (8 * rank < value_width && has_nan(row + 8 * rank));
spoiled = Fold<Largest>(spoiled, 1, 32);
int sees = 0;
for (i64 j = rank; spoiled != 0 && sees == 0 && j < keys; j += 32) sees = offset(line, j) != hidden;
sees = Fold<Largest>(sees, 1, 32);
if (spoiled == 0 || thread / 32 >= lines) return;
for (i64 column = rank; column < value_width; column += 32) {
  f32 top = hidden, total = 0, mixed = 0;
  for (i64 j = 0; sees != 0 && j < keys && total == total; ++j) {
    if (offset(line, j) == hidden) continue;
    const f32 own = score(line, j), higher = Largest()(own, top);
    if (higher == hidden) continue;
    const f32 fade = expf(top - higher), weight = expf(own - higher);
    total = total * fade + weight;
    mixed = mixed * fade + weight * kept(line, j) * value(line, j, column);
    top = higher;
  }
  row[column] = Narrow<T>(total == 0 ? 0.f : mixed / total);
  if (column == 0) statistics[line] = total == 0 ? -hidden : top + logf(total);
})";

// A thread takes eight neighbours of one of the three gradients.
constexpr std::string_view kGradientsText = R"(
const i64 key_lines = lines / sharing / queries * keys;
i64 at = thread * 8;
const int part = at < lines * width ? 0 : (at -= lines * width) < key_lines * width ? 1 : 2;
if (part == 2 && (at -= key_lines * width) >= key_lines * value_width) return;
const i64 own = at / (part == 2 ? value_width : width), first = at % (part == 2 ? value_width : width);
// The lines that meet a key follow one another.
const i64 first_line = part == 0 ? own : own / keys * sharing * queries;
T* const to = first + (part == 0 ? to_q + OffsetOf(own, dims, to_q_strides)
                       : part == 1 ? to_k + OffsetOf(first_line, dims, to_k_strides) + own % keys * to_k_step
                                   : to_v + OffsetOf(first_line, dims, to_v_strides) + own % keys * to_v_step);
if (!has_nan(to)) return;
for (int column = first; column < first + 8; ++column) {
  f32 sum = 0;
  for (i64 turn = 0; turn < (part == 0 ? keys : sharing * queries) && sum == sum; ++turn) {
    const i64 line = part == 0 ? own : first_line + turn, j = part == 0 ? turn : own % keys;
    if (offset(line, j) == hidden) continue;
    const T *given = cotangent + OffsetOf(line, dims, cotangent_strides), *result = out + OffsetOf(line, dims, out_strides);
    const f32 weight = expf(score(line, j) - statistics[line]), keep = kept(line, j);
    if (part == 2) {
      sum += weight * keep * Widen(given[column]);
      continue;
    }
    f32 pulled = 0;
    for (i64 i = 0; i < value_width; ++i) pulled += Widen(given[i]) * (keep * value(line, j, i) - Widen(result[i]));
    const T other = part == 0 ? k[OffsetOf(line, dims, k_strides) + j * k_steps[0] + column * k_steps[1]]
                              : q[OffsetOf(line, dims, q_strides) + column * q_step];
    sum += weight * pulled * *scale * Widen(other);
  }
  to[column - first] = Narrow<T>(sum);
})";

// Declares what kScoresText needs, and returns that with the functions bias and kept before it.
std::string DeclareScores(const AttentionKernel& kernel, KernelText& text) {
  const Dims dims = DimsOfQueries(kernel);
  DeclareOperands(kernel, text);
  text.Pointer("T", "out", kernel.out.address)
      .Pointer("f32", "statistics", kernel.statistics.value())
      .Numbers("dims", dims)
      .Numbers("out_strides", StridesOfQueries(kernel, kernel.out))
      .Number("lines", Product(dims))
      .Number("keys", kernel.keys)
      .Number("value_width", kernel.value_width)
      .Number("lead", kernel.keys - (kernel.causal ? kernel.queries : 0));
  if (kernel.mask) {
    text.Pointer("const T", "mask", kernel.mask->address)
        .Numbers("mask_strides", StridesOfQueries(kernel, *kernel.mask));
  }
  if (kernel.dropout) DeclareDropout(*kernel.dropout, f32, text);
  return absl::StrCat(
      "const auto bias = [&](i64 line, i64 j) { return ",
      kernel.mask ? "Widen(mask[OffsetOf(line, dims, mask_strides) + j])" : "0.f", "; };\n",
      "const auto kept = [&](i64 line, i64 j) { return ",
      kernel.dropout ? "UniformFloat(*seed, *draw, first_draw + line * keys + j) < *probability ? "
                       "0.f : 1 / (1 - *probability)"
                     : "1.f",
      "; };", kScoresText);
}

}  // namespace

Generated RepairResult(const AttentionKernel& kernel) {
  KernelText text("repair_attention");
  const std::string scores = DeclareScores(kernel, text);
  return text.Finish(32 * Product(DimsOfQueries(kernel)), absl::StrCat(scores, kResultText));
}

Generated RepairGradients(const AttentionKernel& kernel) {
  const auto& [to_q, to_k, to_v] = kernel.gradients;
  KernelText text("repair_attention_gradients");
  const std::string scores = DeclareScores(kernel, text);
  const int64_t per_example = kernel.heads * kernel.queries * kernel.width +
                              kernel.key_heads * kernel.keys * (kernel.width + kernel.value_width);
  return text.Pointer("const T", "cotangent", kernel.cotangent.value().address)
      .Pointer("T", "to_q", to_q.address)
      .Pointer("T", "to_k", to_k.address)
      .Pointer("T", "to_v", to_v.address)
      .Numbers("cotangent_strides", StridesOfQueries(kernel, *kernel.cotangent))
      .Numbers("to_q_strides", StridesOfQueries(kernel, to_q))
      .Numbers("to_k_strides", StridesOfKeys(to_k))
      .Numbers("to_v_strides", StridesOfKeys(to_v))
      .Number("to_k_step", to_k.strides.end()[-2])
      .Number("to_v_step", to_v.strides.end()[-2])
      .Finish(Product(kernel.batch) * per_example / 8, absl::StrCat(scores, kGradientsText));
}

}  // namespace lull::kernels::cuda
