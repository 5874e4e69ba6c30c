// When attention goes to cuDNN's fused kernels, and the copies and parts that they need.
//
// Masks stay away, since cuDNN does not promise zeros for a hidden row. So does dropout, for which
// it draws numbers of its own.
#include <algorithm>
#include <cstddef>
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
// The deterministic gradients store the scores' cotangents, so they take a few heads at a time. The
// first limit has enough tiles to fill a large GPU. The second is for one key head, and is under
// 2^31 elements.
constexpr int64_t kPartBytes = int64_t{256} << 20, kMaxPartBytes = int64_t{3} << 30;

// What an engine may want for one head of keys.
int64_t WorkspaceFor(const AttentionKernel& kernel) {
  const auto whole = [](int64_t length) { return RoundUp(length, kAttentionTile); };
  return kernel.heads / kernel.key_heads * whole(kernel.keys) *
         (whole(kernel.queries) + kernel.width + kernel.value_width) * SizeOf(kernel.q.dtype);
}

bool Applies(const AttentionKernel& kernel, int architecture) {
  if (SizeOf(kernel.q.dtype) != 2 || kernel.mask || kernel.dropout || architecture < 80)
    return false;
  if (kernel.causal && kernel.queries > kernel.keys) return false;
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
    LoopNest examples{batch_, {view}};
    Coalesce(examples);
    const Dims dims = Joined({Product(batch_)}, sizes);
    view.strides =
        Joined({examples.operands[0].strides[0]}, {view.strides.end() - 3, view.strides.end()});
    bool fits = examples.dims.size() == 1 && view.strides.back() == 1;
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

bool LowerGradients(const AttentionKernel& kernel, const View& statistics, Lowering& out) {
  const int64_t room = kPartBytes / WorkspaceFor(kernel);
  const int64_t examples = ShareOf(kernel.batch[0], room / kernel.key_heads);
  const int64_t key_heads = ShareOf(kernel.key_heads, room);
  const int64_t sharing = kernel.heads / kernel.key_heads;
  ScratchTurns turns(out);
  for (int64_t example = 0; example < kernel.batch[0]; example += examples) {
    for (int64_t head = 0; head < kernel.key_heads; head += key_heads) {
      AttentionKernel part = kernel;
      part.batch[0] = std::min(examples, kernel.batch[0] - example);
      part.key_heads = std::min(key_heads, kernel.key_heads - head);
      part.heads = part.key_heads * sharing;
      View own = statistics;
      auto& [to_q, to_k, to_v] = part.gradients;
      for (View* view : {&part.q, &part.out, &*part.cotangent, &to_q, &own}) {
        *view = From(From(*view, 0, example), 1, head * sharing);
      }
      for (View* view : {&part.k, &part.v, &to_k, &to_v})
        *view = From(From(*view, 0, example), 1, head);

      const View dots =
          DenseScratch({part.batch[0], part.heads, part.queries, 1}, f32, turns.Next());
      // Dense already, but for the stride of a lone example.
      own.strides = dots.strides;
      // Twice the estimate leaves room for whatever else an engine keeps.
      CudnnGraph graph(/*may_use_tensor_cores=*/true,
                       2 * std::max(kPartBytes, WorkspaceFor(kernel)));
      graph.NoteAttentionGradients();
      AddAttentionGradients(part, own, dots, graph);
      if (!graph.LowerTo(out)) return false;
    }
  }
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
  if (staged.cotangent) {
    stage.Read(*staged.cotangent, out_sizes);
    stage.Write(staged.gradients[0], q_sizes);
    stage.Write(staged.gradients[1], k_sizes);
    stage.Write(staged.gradients[2], v_sizes);
    staged.out = ResultInScratch(staged, attempt);
  } else {
    stage.Write(staged.out, out_sizes);
  }

  const View statistics =
      DenseScratch({staged.batch[0], kernel.heads, kernel.queries, 1}, f32, attempt);
  CudnnGraph graph(/*may_use_tensor_cores=*/true, kPartBytes);
  AddAttention(staged, statistics, graph);
  if (!graph.LowerTo(attempt)) return false;
  if (staged.cotangent && !LowerGradients(staged, statistics, attempt)) return false;
  stage.CopyResults();
  out = std::move(attempt);
  return true;
}

}  // namespace lull::kernels::cuda
