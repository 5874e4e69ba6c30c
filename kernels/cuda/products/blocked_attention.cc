// Attention from matrix products and one kernel over the rows of scores, a block at a time. The
// gradients compute the weights again.
//
// Here the heads are a stack with the axes [batch..., key head, head that shares it].
#include <algorithm>
#include <bit>
#include <cstddef>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/cuda/arrays.h"
#include "kernels/cuda/codegen/kernel_text.h"
#include "kernels/cuda/products/attention.h"
#include "kernels/cuda/products/gemm.h"

namespace lull::kernels::cuda {
namespace {

// Enough that a block's kernels take far longer than their launches.
constexpr int64_t kBlockBytes = int64_t{64} << 20;
// Rows of scores start on a multiple of 16 bytes, as the fast matmul kernels need.
constexpr int64_t kRowMultiple = 8;
// A thread takes about this many scores of a row, to pay for its folds.
constexpr int64_t kScoresPerThread = 8;

// A team of threads takes each row. Spare teams have no columns, and only join the folds.
constexpr std::string_view kPlaceText = R"(
const i64 line = thread / team, row = first_row + line % rows;
const i64 rank = thread % team, end = line < lines ? columns : 0, start = line * leap;
const Lane hidden = -Infinity<Lane>(), factor = *scale;
)";

// A row with nothing to attend to gets zeros. In a lane type, the results overwrite their sources.
constexpr std::string_view kRowsText = R"(
const auto score = [&](i64 j) { return j > row + lead ? hidden : masked(scores[start + j] * factor, j); };
const auto pull = [&](i64 j) { return score(j) == hidden ? Lane(0) : pulled[start + j]; };
Lane top = hidden;
for (i64 j = rank; j < end; j += team) top = Largest()(top, score(j));
top = Fold<Largest>(top, 1, (int)team);
if (top == hidden) top = 0;
Lane total = 0, dot = 0;
for (i64 run = rank; run < end; run += 256 * team) {
  Lane sum = 0, products = 0;
  for (i64 j = run; j < Min(run + 256 * team, end); j += team) {
    const Lane grown = Grown(score(j) - top);
    sum += grown;
    if (kPulls) products += grown * (pull(j) * kept(j));
  }
  total += sum;
  dot += products;
}
total = Fold<Sum>(total, 1, (int)team);
if (kPulls) dot = Fold<Sum>(dot, 1, (int)team);
const Lane share = total == 0 ? Lane(0) : 1 / total;
for (i64 j = rank; j < end; j += team) {
  const Lane weight = Grown(score(j) - top) * share, keep = kept(j);
  if (kPulls) slopes[start + j] = Narrow<T>(weight * (pull(j) * keep - dot * share) * factor);
  weights[start + j] = Narrow<T>(weight * keep);
})";

constexpr std::string_view kSpoiledText = R"(
if (thread >= count) return;
const i64 line = thread / width, column = thread % width, row = first_row + line % rows;
T& out = to[OffsetOf(line, dims, to_strides) + column];
if (Widen(out) == Widen(out)) return;
const Lane hidden = -Infinity<Lane>();
)";

constexpr std::string_view kSkipText = R"(
const T* values = from + OffsetOf(line, dims, from_strides) + column * column_step;
Lane total = 0;
for (i64 j = 0; j < Min(columns, row + lead + 1); ++j) {
  if (masked(0, j) != hidden) total += Widen(square[line * leap + j]) * Widen(values[j * key_step]);
}
out = Narrow<T>(total);)";

// Some rows of some heads' scores, as far along as any of them can see.
struct Block {
  Dims first_head, heads;
  int64_t first_row, rows, columns;
};

class Blocks {
 public:
  Blocks(const AttentionKernel& kernel, Lowering& out)
      : kernel_(kernel),
        dtype_(kernel.q.dtype),
        lane_(LaneOf(dtype_)),
        sharing_(kernel.heads / kernel.key_heads),
        stack_(Joined(kernel.batch, {kernel.key_heads, sharing_})),
        leap_(RoundUp(kernel.keys, kRowMultiple)) {
    ChooseSizes();
    const auto place = [&](DType dtype, int64_t per_head) {
      return out.Scratch(Product(heads_) * per_head * SizeOf(dtype));
    };
    scores_ = place(lane_, rows_ * leap_);
    weights_ = dtype_ == lane_ ? scores_ : place(dtype_, rows_ * leap_);
    pulled_ = kernel.cotangent ? place(lane_, rows_ * leap_) : scores_;
    slopes_ = kernel.cotangent && dtype_ != lane_ ? place(dtype_, rows_ * leap_) : pulled_;
    if (SumsInScratch()) {
      k_sums_ = place(lane_, kernel.keys * kernel.width);
      v_sums_ = place(lane_, kernel.keys * kernel.value_width);
    }
  }

  // The last rows come first, since they see all the keys, and so start every sum.
  void LowerTo(Lowering& out) const {
    Dims counts = stack_;
    std::ranges::transform(stack_, heads_, counts.begin(), DivideRoundingUp);
    ScratchTurns turns(out);
    for (int64_t number = 0; number < Product(counts); ++number) {
      Block block{stack_, stack_};
      int64_t rest = number;
      for (size_t axis = stack_.size(); axis-- > 0; rest /= counts[axis]) {
        block.first_head[axis] = rest % counts[axis] * heads_[axis];
        block.heads[axis] = std::min(heads_[axis], stack_[axis] - block.first_head[axis]);
      }
      for (int64_t end = kernel_.queries; end > 0; end = block.first_row) {
        block.rows = std::min(rows_, end);
        block.first_row = end - block.rows;
        block.columns = std::clamp<int64_t>(end + Lead(), 1, kernel_.keys);
        kernel_.cotangent ? Pull(block, turns) : Attend(block, turns);
      }
    }
  }

 private:
  // How far past its own number a row sees.
  int64_t Lead() const { return kernel_.keys - (kernel_.causal ? kernel_.queries : 0); }
  // Whether several blocks add to a key's gradients, which are too narrow to hold the sums.
  bool SumsInScratch() const {
    return kernel_.cotangent && dtype_ != lane_ && (sharing_ > 1 || rows_ < kernel_.queries);
  }

  void ChooseSizes() {
    const int64_t row_bytes = (kernel_.cotangent ? 2 : 1) * leap_ *
                              (SizeOf(lane_) + (dtype_ != lane_ ? SizeOf(dtype_) : 0));
    rows_ = std::clamp<int64_t>(kBlockBytes / row_bytes, 1, kernel_.queries);
    const int64_t sum_bytes =
        SumsInScratch() ? kernel_.keys * (kernel_.width + kernel_.value_width) * SizeOf(lane_) : 0;
    int64_t room = kBlockBytes / (rows_ * row_bytes + sum_bytes);
    heads_ = Dims(stack_.size(), 1);
    // Heads that add to the same gradients take turns.
    for (size_t axis = stack_.size() - (kernel_.cotangent ? 1 : 0); axis-- > 0;) {
      heads_[axis] = std::clamp<int64_t>(room, 1, stack_[axis]);
      room /= stack_[axis];
    }
  }

  // A view's part for a block, from its first row for one with a head for each query head.
  View InBlock(View view, const Block& block, bool has_all_heads) const {
    const auto head = view.strides.end() - 3;
    const int64_t stride = *head;
    *head = has_all_heads ? stride : 0;
    view.strides.insert(head, has_all_heads ? stride * sharing_ : stride);
    for (size_t axis = 0; axis < stack_.size(); ++axis)
      view = From(view, axis, block.first_head[axis]);
    return has_all_heads ? From(view, stack_.size(), block.first_row) : view;
  }
  View RowsOf(const View& view, const Block& block) const { return InBlock(view, block, true); }
  View KeysOf(const View& view, const Block& block) const { return InBlock(view, block, false); }
  View Square(const Address& address, DType dtype, const Block& block) const {
    return {address, dtype, DenseStrides(Joined(block.heads, {block.rows, leap_}))};
  }

  // A view whose offsets count the elements of a dense array, with so many for each query.
  View CounterOf(int64_t each, const Block& block) const {
    const Dims all = Joined(kernel_.batch, {kernel_.heads, kernel_.queries, each});
    return RowsOf({{}, u8, DenseStrides(all)}, block);
  }

  // Returns a last statement for kRowsText, which writes the statistics if they are asked for.
  std::string DeclareStatistics(const Block& block, KernelText& text) const {
    if (!kernel_.statistics || kernel_.cotangent) return "";
    const View rows = CounterOf(1, block);
    text.Pointer("f32", "statistics", Shifted(*kernel_.statistics, 4 * rows.address.offset))
        .Numbers("row_strides", std::span(rows.strides).first(stack_.size() + 1));
    return R"(
if (rank == 0 && line < lines) statistics[OffsetOf(line, dims, row_strides)] = total == 0 ? -hidden : top + logf(total);)";
  }

  // Defines masked(score, column).
  std::string DeclareMask(const Block& block, KernelText& text) const {
    if (!kernel_.mask) return "const auto masked = [](Lane x, i64) { return x; };\n";
    const View mask = RowsOf(*kernel_.mask, block);
    text.Type("Mask", StoredName(mask.dtype))
        .Pointer("const Mask", "mask", mask.address)
        .Numbers("mask_strides", std::span(mask.strides).first(stack_.size() + 1))
        .Number("mask_step", mask.strides.back());
    return absl::StrCat("const i64 mask_row = OffsetOf(line, dims, mask_strides);\n",
                        "const auto masked = [&](Lane x, i64 j) {\n",
                        "  const Mask value = mask[mask_row + j * mask_step];\n  return ",
                        mask.dtype == boolean
                            ? "value != 0 ? x : hidden"
                            : "Widen(value) == hidden ? hidden : x + Widen(value)",
                        ";\n};\n");
  }

  // Defines kept(column), the factor of a weight.
  std::string DeclareKept(const Block& block, KernelText& text) const {
    if (!kernel_.dropout) return "const auto kept = [](i64) { return Lane(1); };\n";
    const View draws = CounterOf(kernel_.keys, block);
    AttentionKernel::Dropout dropout = *kernel_.dropout;
    dropout.first += draws.address.offset;
    DeclareDropout(dropout, lane_, text);
    text.Numbers("draw_strides", std::span(draws.strides).first(stack_.size() + 1));
    return R"(const i64 draw_row = first_draw + OffsetOf(line, dims, draw_strides);
const Lane chance = *probability, boost = 1 / (1 - chance);
const auto kept = [&](i64 j) { return (Lane)UniformFloat(*seed, *draw, draw_row + j) < chance ? Lane(0) : boost; };
)";
  }

  // From the scores to the weights, and from the weights' cotangents to the scores'.
  Generated Softmax(const Block& block) const {
    const int64_t lines = Product(block.heads) * block.rows;
    const auto team = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(
        std::clamp<int64_t>(block.columns / kScoresPerThread, 1, kBlockThreads))));
    KernelText text("attention_rows");
    text.Type("T", StoredName(dtype_))
        .Type("Lane", StoredName(lane_))
        .Constant("kPulls", kernel_.cotangent ? 1 : 0)
        .Define(kExpText)
        .Pointer("const Lane", "scores", scores_)
        .Pointer("const Lane", "pulled", pulled_)
        .Pointer("T", "weights", weights_)
        .Pointer("T", "slopes", slopes_)
        .Pointer("const Lane", "scale", kernel_.scale)
        .Number("team", team)
        .Number("lines", lines)
        .Number("first_row", block.first_row)
        .Number("rows", block.rows)
        .Number("columns", block.columns)
        .Number("leap", leap_)
        .Number("lead", Lead());
    if (kernel_.mask || kernel_.dropout || kernel_.statistics)
      text.Numbers("dims", Joined(block.heads, {block.rows}));
    const std::string mask = DeclareMask(block, text);
    const std::string dropout = DeclareKept(block, text);
    const std::string statistics = DeclareStatistics(block, text);
    return text.Finish(lines * team,
                       absl::StrCat(kPlaceText, mask, dropout, kRowsText, statistics));
  }

  // A hidden row of the keys that is not finite leaves NaNs in Mix's product. This adds those
  // elements up again without the hidden ones.
  Generated SkipHidden(const Block& block, const Address& square, const View& keys, int64_t width,
                       const View& result) const {
    const View from = KeysOf(keys, block);
    const View to = RowsOf(result, block);
    const size_t axes = stack_.size() + 1;
    Dims from_strides(from.strides.begin(), from.strides.begin() + axes);
    from_strides.back() = 0;
    const int64_t count = Product(block.heads) * block.rows * width;
    KernelText text("skip_hidden");
    text.Type("T", StoredName(dtype_))
        .Type("Lane", StoredName(lane_))
        .Pointer("const T", "square", square)
        .Pointer("const T", "from", from.address)
        .Pointer("T", "to", to.address)
        .Numbers("dims", Joined(block.heads, {block.rows}))
        .Numbers("from_strides", from_strides)
        .Numbers("to_strides", std::span(to.strides).first(axes))
        .Number("key_step", from.strides[axes - 1])
        .Number("column_step", from.strides[axes])
        .Number("count", count)
        .Number("width", width)
        .Number("first_row", block.first_row)
        .Number("rows", block.rows)
        .Number("columns", block.columns)
        .Number("leap", leap_)
        .Number("lead", Lead());
    const std::string mask = DeclareMask(block, text);
    return text.Finish(count, absl::StrCat(kSpoiledText, mask, kSkipText));
  }

  // Leaves rows times the transpose of keys in scratch memory.
  void Score(const Block& block, const View& rows, const View& keys, int64_t width,
             const Address& to, ScratchTurns& turns) const {
    LowerGemm({block.heads, block.rows, block.columns, width, RowsOf(rows, block),
               Transposed(KeysOf(keys, block)), Square(to, lane_, block)},
              turns.Next());
  }

  void Mix(const Block& block, const Address& square, const View& keys, int64_t width,
           const View& to, ScratchTurns& turns) const {
    LowerGemm({block.heads, block.rows, width, block.columns, Square(square, dtype_, block),
               KeysOf(keys, block), RowsOf(to, block)},
              turns.Next());
    if (kernel_.mask || (kernel_.causal && block.first_row + Lead() + 1 < block.columns))
      turns.Next().launches.emplace_back(SkipHidden(block, square, keys, width, to));
  }

  // Adds the transpose of the square times the rows to a key's gradient.
  void Gather(const Block& block, const Address& square, const View& rows, int64_t width,
              const Address& scratch, const View& gradient, ScratchTurns& turns) const {
    const Dims dims = Joined(block.heads, {kernel_.keys, width});
    const View to = KeysOf(gradient, block);
    const View sums = SumsInScratch() ? View{scratch, lane_, DenseStrides(dims)} : to;
    const int64_t turn = block.first_head.back();
    const bool is_first = turn == 0 && block.first_row + block.rows == kernel_.queries;
    LowerGemm(
        {block.heads, block.columns, width, block.rows, Transposed(Square(square, dtype_, block)),
         RowsOf(rows, block), sums, /*add=*/!is_first},
        turns.Next());
    if (SumsInScratch() && turn == sharing_ - 1 && block.first_row == 0) {
      LowerCopy(dims, sums, to, turns.Next());
    }
  }

  void Attend(const Block& block, ScratchTurns& turns) const {
    Score(block, kernel_.q, kernel_.k, kernel_.width, scores_, turns);
    turns.Next().launches.emplace_back(Softmax(block));
    Mix(block, weights_, kernel_.v, kernel_.value_width, kernel_.out, turns);
  }

  void Pull(const Block& block, ScratchTurns& turns) const {
    const auto& [to_q, to_k, to_v] = kernel_.gradients;
    Score(block, kernel_.q, kernel_.k, kernel_.width, scores_, turns);
    Score(block, *kernel_.cotangent, kernel_.v, kernel_.value_width, pulled_, turns);
    turns.Next().launches.emplace_back(Softmax(block));
    Mix(block, slopes_, kernel_.k, kernel_.width, to_q, turns);
    Gather(block, slopes_, kernel_.q, kernel_.width, k_sums_, to_k, turns);
    Gather(block, weights_, *kernel_.cotangent, kernel_.value_width, v_sums_, to_v, turns);
  }

  const AttentionKernel& kernel_;
  DType dtype_, lane_;
  int64_t sharing_;
  Dims stack_;
  int64_t leap_;  // From one row of scores to the next.
  // The most that a block has.
  Dims heads_;
  int64_t rows_ = 0;
  // Products are in the lane type, and what the softmax makes of them is in the operands' type.
  Address scores_, pulled_, weights_, slopes_;
  Address k_sums_, v_sums_;
};

}  // namespace

void LowerBlockedAttention(const AttentionKernel& kernel, Lowering& out) {
  Blocks(kernel, out).LowerTo(out);
}

}  // namespace lull::kernels::cuda
