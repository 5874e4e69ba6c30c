// When attention goes to cuDNN's fused kernels, and the copies and parts that they need.
//
// A dropout comes as a mask of our own draws. cuDNN's would depend on how the heads are cut into
// parts, and nothing else could repeat them, as a second derivative must.
#include <algorithm>
#include <cstddef>
#include <tuple>
#include <utility>
#include <vector>

#include "kernels/cuda/arrays.h"
#include "kernels/cuda/products/attention.h"
#include "kernels/cuda/products/attention_graphs.h"
#include "kernels/cuda/products/cudnn_plan.h"
#include "kernels/ir/loop_nest.h"

namespace lull::kernels::cuda {
namespace {

// Its kernels move 16 bytes at a time.
constexpr int64_t kAttentionAlignment = 16, kPack = 8;
// cuDNN compiles for half a second for each shape. That pays for a large problem, and for round
// lengths, which recur, but not for each length of a growing sequence.
constexpr int64_t kRoundLength = 64, kManyScores = 1 << 24;
// Examples and heads lie along a grid's y and z.
constexpr int64_t kMaxGridSide = 65535;
// Its scores come in tiles of up to this many rows and columns. Up to this version, the gradients
// of a partial tile need a padding mask.
constexpr int64_t kAttentionTile = 128, kLastVersionForWholeTiles = 91500;
// The deterministic gradients store the scores' cotangents, and a dropout its mask, so they take
// some heads at a time: in parts of the first size, or in a few of up to the second.
constexpr int64_t kPartBytes = int64_t{512} << 20, kMaxPartBytes = int64_t{5} << 30, kFewParts = 4;

// What an engine may want for one head of keys.
int64_t WorkspaceFor(const AttentionKernel& kernel) {
  const auto whole = [](int64_t length) { return RoundUp(length, kAttentionTile); };
  return kernel.heads / kernel.key_heads * whole(kernel.keys) *
         (whole(kernel.queries) + kernel.width + kernel.value_width) * SizeOf(kernel.q.dtype);
}

// And whether its examples are evenly spaced, as that needs.
std::pair<View, bool> WithOneBatchAxis(const Dims& batch, View view) {
  LoopNest examples{batch, {view}};
  Coalesce(examples);
  const int64_t leap = Product(batch) == 1 ? 0 : examples.operands[0].strides[0];
  view.strides = Joined({leap}, {view.strides.end() - 3, view.strides.end()});
  return {view, examples.dims.size() == 1};
}

// A narrow mask holds only 0 and -infinity. A large finite one would swamp the statistics, from
// which the gradients find the weights again.
bool TakesMask(const AttentionKernel& kernel) {
  const auto [mask, is_even] = WithOneBatchAxis(kernel.batch, kernel.mask.value());
  const auto is_aligned = [](int64_t stride) { return stride >= 0 && stride % kPack == 0; };
  return mask.dtype == kernel.q.dtype && is_even && mask.strides.back() == 1 &&
         kernel.keys % kPack == 0 &&
         std::all_of(mask.strides.begin(), mask.strides.end() - 1, is_aligned) &&
         AlignmentOf(mask.address, kAttentionAlignment) >= kAttentionAlignment;
}

bool Applies(const AttentionKernel& kernel, int architecture) {
  if (SizeOf(kernel.q.dtype) != 2 || architecture < 80) return false;
  if (kernel.causal && kernel.queries > kernel.keys) return false;
  // cuDNN takes neither of these where the causal diagonal is shifted.
  if ((kernel.mask || kernel.dropout) && kernel.causal && kernel.queries != kernel.keys)
    return false;
  if (kernel.mask && !TakesMask(kernel)) return false;
  if (kernel.dropout && (kernel.keys % kPack != 0 || kernel.dropout->first % 4 != 0 ||
                         WorkspaceFor(kernel) > kMaxPartBytes))
    return false;
  const int64_t most = architecture / 10 == 9 ? 256 : 128;
  const auto fits = [&](int64_t width) { return width % kPack == 0 && width <= most; };
  const int64_t examples = Product(kernel.batch);
  if (!fits(kernel.width) || !fits(kernel.value_width) || kernel.queries < kRoundLength ||
      std::max(examples, kernel.heads) > kMaxGridSide) {
    return false;
  }
  const bool is_round = kernel.queries % kRoundLength == 0 && kernel.keys % kRoundLength == 0;
  if (!is_round && examples * kernel.heads * kernel.queries * kernel.keys < kManyScores)
    return false;
  return !kernel.cotangent ||
         (WorkspaceFor(kernel) <= kMaxPartBytes &&
          (kernel.keys % kAttentionTile == 0 || CudnnVersion() > kLastVersionForWholeTiles));
}

// Gives views one batch axis and aligned rows, in scratch memory where they lack those.
class Stage {
 public:
  Stage(Dims batch, Lowering& out) : batch_(std::move(batch)), out_(out) {}

  void Read(View& view, const Dims& sizes) {
    const View given = view;
    if (!Fit(view, sizes)) LowerCopy(Joined(batch_, sizes), given, Unmerged(view, sizes), out_);
  }
  void Write(View& view, const Dims& sizes) {
    const View given = view;
    if (!Fit(view, sizes)) copies_.push_back({Joined(batch_, sizes), Unmerged(view, sizes), given});
  }
  // After what writes them.
  void CopyResults() const {
    for (const auto& [dims, from, to] : copies_) LowerCopy(dims, from, to, out_);
  }

 private:
  struct Copy {
    Dims dims;
    View from, to;
  };

  View Unmerged(const View& dense, const Dims& sizes) const {
    return {dense.address, dense.dtype, DenseStrides(Joined(batch_, sizes))};
  }

  // False if it had to move.
  bool Fit(View& view, const Dims& sizes) {
    const Dims dims = Joined({Product(batch_)}, sizes);
    bool fits = false;
    std::tie(view, fits) = WithOneBatchAxis(batch_, view);
    fits = fits && view.strides.back() == 1;
    for (size_t axis = 3; axis-- > 0;) {
      // The stride of a lone element means nothing, but cuDNN checks it.
      if (dims[axis] == 1) view.strides[axis] = dims[axis + 1] * view.strides[axis + 1];
      fits = fits && view.strides[axis] >= dims[3] && view.strides[axis] % kPack == 0;
    }
    if (fits && AlignmentOf(view.address, BytesSpanned(dims, view)) >= kAttentionAlignment)
      return true;
    view = DenseScratch(dims, view.dtype, out_);
    return false;
  }

  Dims batch_;
  Lowering& out_;
  std::vector<Copy> copies_;
};

// Room for the result, with q's order of axes. The forward kernel's own mostly has that too, and
// then the two share a plan.
View ResultInScratch(const AttentionKernel& kernel, Lowering& out) {
  View result = DenseScratch({kernel.batch[0], kernel.heads, kernel.queries, kernel.value_width},
                             kernel.q.dtype, out);
  if (kernel.q.strides[1] < kernel.q.strides[2]) {
    result.strides[1] = kernel.value_width;
    result.strides[2] = kernel.heads * kernel.value_width;
  }
  return result;
}

// As even as can be, so that the parts mostly share one plan.
int64_t ShareOf(int64_t count, int64_t room) {
  return DivideRoundingUp(count, DivideRoundingUp(count, std::max<int64_t>(room, 1)));
}

// Zeros and ones for the part's scores, whose draws follow one another, and the two factors.
Generated DrawKept(const AttentionKernel& part, const AttentionExtras& extras) {
  const int64_t count = part.batch[0] * part.heads * part.queries * part.keys;
  KernelText text("draw_kept");
  DeclareDropout(part.dropout.value(), f32, text);
  return text.Type("T", StoredName(part.q.dtype))
      .Pointer("T", "kept", extras.kept.address)
      .Pointer("f32", "factors", extras.factors)
      .Number("count", count)
      .Number("keys", part.keys)
      .Number("queries", part.queries)
      .Number("lead", part.causal ? 0 : part.keys)
      .Finish(count / kPack, R"(
const i64 at = 8 * thread;
const f32 chance = *probability;
if (at >= count) return;
if (at == 0) {
  factors[0] = chance < 1 ? 1 / (1 - chance) : 0;
  factors[1] = 1 - chance;
}
Pack<T, 8> flags = {};
if ((u64)at % (u64)keys <= (u64)at / (u64)keys % (u64)queries + lead) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const Pack<u32, 4> block = Philox(*seed, (first_draw + at) / 4 + half, *draw);
#pragma unroll
    for (int i = 0; i < 4; ++i) flags.at[4 * half + i] = Narrow<T>(UnitFloat(block.at[i]) < chance ? 0.f : 1.f);
  }
}
StorePack(*(Pack<T, 8>*)(kept + at), flags);)");
}

// Some examples, or some of one's heads of keys.
AttentionKernel PartOf(const AttentionKernel& kernel, int64_t example, int64_t examples,
                       int64_t head, int64_t key_heads) {
  const int64_t sharing = kernel.heads / kernel.key_heads;
  AttentionKernel part = kernel;
  part.batch[0] = std::min(examples, kernel.batch[0] - example);
  part.key_heads = std::min(key_heads, kernel.key_heads - head);
  part.heads = part.key_heads * sharing;
  const auto move = [&](View& view, int64_t heads) {
    view = From(From(view, 0, example), 1, heads);
  };
  for (View* view : {&part.q, &part.out}) move(*view, head * sharing);
  for (View* view : {&part.k, &part.v}) move(*view, head);
  if (part.mask) move(*part.mask, head * sharing);
  if (part.cotangent) {
    for (View* view : {&*part.cotangent, &part.gradients[0]}) move(*view, head * sharing);
    for (View* view : {&part.gradients[1], &part.gradients[2]}) move(*view, head);
  }
  const int64_t line = (example * kernel.heads + head * sharing) * kernel.queries;
  part.statistics = Shifted(kernel.statistics.value(), line * SizeOf(f32));
  if (part.dropout) part.dropout->first += line * kernel.keys;
  return part;
}

bool LowerPart(const AttentionKernel& part, int64_t workspace_bytes, Lowering& out) {
  const Dims rows = {part.batch[0], part.heads, part.queries, 1};
  AttentionExtras extras{{part.statistics.value(), f32, DenseStrides(rows)}};
  if (part.dropout) {
    extras.kept = DenseScratch({rows[0], rows[1], rows[2], part.keys}, part.q.dtype, out);
    extras.factors = out.Scratch(2 * SizeOf(f32));
    out.launches.emplace_back(DrawKept(part, extras));
  }
  CudnnGraph graph(/*may_use_tensor_cores=*/true, workspace_bytes);
  if (part.cotangent) graph.NoteAttentionGradients();
  part.cotangent ? AddAttentionGradients(part, extras, DenseScratch(rows, f32, out), graph)
                 : AddAttention(part, extras, graph);
  return graph.LowerTo(out);
}

// The kernel has been staged, and has its statistics.
bool LowerInParts(const AttentionKernel& kernel, Lowering& out) {
  const int64_t all = kernel.batch[0] * kernel.key_heads, each = WorkspaceFor(kernel);
  const int64_t room =
      !kernel.cotangent && !kernel.dropout
          ? all
          : std::clamp(DivideRoundingUp(all, kFewParts), kPartBytes / each, kMaxPartBytes / each);
  const int64_t examples = ShareOf(kernel.batch[0], room / kernel.key_heads);
  const int64_t key_heads = ShareOf(kernel.key_heads, room);
  // Twice the estimate leaves room for whatever else an engine keeps.
  const int64_t workspace_bytes = 2 * std::max(kPartBytes, kernel.cotangent ? room * each : 0);
  {
    ScratchTurns turns(out);
    for (int64_t example = 0; example < kernel.batch[0]; example += examples) {
      for (int64_t head = 0; head < kernel.key_heads; head += key_heads) {
        if (!LowerPart(PartOf(kernel, example, examples, head, key_heads), workspace_bytes,
                       turns.Next()))
          return false;
      }
    }
  }
  if (kernel.causal || kernel.mask)
    out.launches.emplace_back(kernel.cotangent ? RepairGradients(kernel) : RepairResult(kernel));
  return true;
}

}  // namespace

bool LowerCudnnAttention(const AttentionKernel& kernel, Lowering& out) {
  if (!Applies(kernel, out.gpu->architecture())) return false;
  const Dims q_sizes = {kernel.heads, kernel.queries, kernel.width};
  const Dims k_sizes = {kernel.key_heads, kernel.keys, kernel.width};
  const Dims v_sizes = {kernel.key_heads, kernel.keys, kernel.value_width};
  const Dims out_sizes = {kernel.heads, kernel.queries, kernel.value_width};

  Lowering attempt = out;
  Stage stage(kernel.batch, attempt);
  AttentionKernel staged = kernel;
  staged.batch = {Product(kernel.batch)};
  stage.Read(staged.q, q_sizes);
  stage.Read(staged.k, k_sizes);
  stage.Read(staged.v, v_sizes);
  if (staged.mask) staged.mask = WithOneBatchAxis(kernel.batch, *kernel.mask).first;
  if (!kernel.statistics)
    staged.statistics = attempt.Scratch(Product(DimsOfQueries(kernel)) * SizeOf(f32));
  if (!kernel.cotangent) {
    stage.Write(staged.out, out_sizes);
  } else if (kernel.statistics) {
    stage.Read(staged.out, out_sizes);
  } else {
    staged.out = ResultInScratch(staged, attempt);
  }
  if (staged.cotangent) {
    stage.Read(*staged.cotangent, out_sizes);
    stage.Write(staged.gradients[0], q_sizes);
    stage.Write(staged.gradients[1], k_sizes);
    stage.Write(staged.gradients[2], v_sizes);
  }
  {
    ScratchTurns turns(attempt);
    AttentionKernel forward = staged;
    forward.cotangent.reset();
    if (kernel.cotangent && !kernel.statistics && !LowerInParts(forward, turns.Next()))
      return false;
    if (!LowerInParts(staged, turns.Next())) return false;
  }
  stage.CopyResults();
  out = std::move(attempt);
  return true;
}

}  // namespace lull::kernels::cuda
