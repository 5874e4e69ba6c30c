// Attention, a block of one head's rows at a time. The gradients compute the weights again.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <ranges>
#include <vector>

#include "absl/container/fixed_array.h"
#include "kernels/cpu/bind.h"
#include "kernels/cpu/ops/random.h"
#include "kernels/cpu/products/attention_rows.h"
#include "kernels/cpu/products/gemm.h"
#include "scheduler/threads.h"

namespace lull::kernels::cpu {
namespace {

using enum AttentionRows::Array;

// Enough to pay for packing the keys, and few enough to skip most of what a causal mask hides.
constexpr int64_t kBlockRows = 64;
constexpr double kNsPerScore = 1;

template <class T>
T ElementAs(const Matrix& matrix) {
  return VisitStored(matrix.dtype, [&]<class Stored>(Stored) {
    return static_cast<T>(static_cast<LaneType<Stored>>(*reinterpret_cast<Stored*>(matrix.data)));
  });
}

// With one query, a few heads that share their keys are the rows of one head, which reads them
// once. All those rows are at the last position.
AttentionKernel WithHeadsAsRows(AttentionKernel kernel) {
  int64_t sharing = 8;  // More would take more scratch memory, and leave fewer tasks.
  while (kernel.heads / kernel.key_heads % sharing != 0) --sharing;
  if (kernel.queries > 1 || sharing == 1 || kernel.cotangent || kernel.dropout ||
      kernel.q.strides.back() != 1 || kernel.q.strides.end()[-3] < kernel.width)
    return kernel;
  for (View* view : {&kernel.q, &kernel.out, kernel.mask ? &*kernel.mask : nullptr}) {
    if (view == nullptr) continue;
    view->strides.end()[-2] = view->strides.end()[-3];
    view->strides.end()[-3] *= sharing;
  }
  kernel.heads /= sharing;
  kernel.queries = sharing;
  kernel.causal = false;
  return kernel;
}

// A few short blocks would leave cores idle, so each is cut along its keys.
int64_t KeySharesOf(const AttentionKernel& kernel) {
  constexpr int64_t kFewQueries = 16, kLeastKeys = 256;
  if (kernel.cotangent || kernel.dropout || kernel.queries > kFewQueries) return 1;
  return SharesFor(4 * Product(kernel.batch) * kernel.heads, 2 * kernel.keys, kLeastKeys);
}

class Attention {
 public:
  Attention(const AttentionKernel& kernel, bool jit)
      : kernel_(kernel),
        rows_(kernel, jit),
        lane_(SumTypeOf(kernel)),
        size_(SizeOf(lane_)),
        shares_(KeySharesOf(kernel)),
        height_(std::min(kBlockRows, kernel.queries)),
        // An odd number of lines keeps a column's elements in different sets of the cache.
        row_bytes_(WholeLines(kernel.keys * size_) | 64),
        column_bytes_(WholeLines(height_ * size_)),
        worker_bytes_(3 * column_bytes_ + Matrices() * height_ * row_bytes_) {
    const Matrix scores{nullptr, lane_, row_bytes_ / size_};
    const auto add = [&](int64_t m, int64_t n, int64_t k, const Matrix& a, const Matrix& b) {
      gemm_offsets_.push_back(worker_bytes_);
      worker_bytes_ +=
          WholeLines(gemms_.emplace_back(MatrixProduct{m, n, k, a, b, scores}).scratch_bytes());
    };
    const Matrix q = LayoutOf(kernel.q), k = LayoutOf(kernel.k), v = LayoutOf(kernel.v);
    add(height_, kernel.keys, kernel.width, q, k.Transposed());
    add(height_, kernel.cotangent ? kernel.width : kernel.value_width, kernel.keys, scores,
        kernel.cotangent ? k : v);
    if (kernel.cotangent) {
      const Matrix cotangent = LayoutOf(*kernel.cotangent);
      add(height_, kernel.keys, kernel.value_width, cotangent, v.Transposed());
      add(kernel.keys, kernel.value_width, height_, scores.Transposed(), cotangent);
      add(kernel.keys, kernel.width, height_, scores.Transposed(), q);
    }
    workers_ = scheduler::WorkersFor(cost_ns());
    // A row's flags are those of the row below, from one further on.
    if (kernel.causal) {
      if (kernel.window > 0) visible_.resize(std::max<int64_t>(kernel.keys - kernel.window, 0));
      visible_.resize(kernel.keys, std::byte{1});
      visible_.resize(kernel.keys + kernel.queries);
    }
  }

  double cost_ns() const {
    const int64_t keys =
        kernel_.window > 0 ? std::min(kernel_.keys, kernel_.window + height_) : kernel_.keys;
    const double products = kernel_.cotangent ? 2.5 : 1;
    return static_cast<double>(Product(kernel_.batch) * kernel_.heads) *
           static_cast<double>((kernel_.queries + 4) * keys) *
           (kNsPerScore + products * gemms_[kMix].ns_per_term() *
                              static_cast<double>(kernel_.width + kernel_.value_width));
  }
  int64_t scratch_bytes() const {
    return workers_ * worker_bytes_ + (shares_ > 1 ? AllHeads() * shares_ * ShareBytes() : 0);
  }

  void operator()(const Frame& frame, std::byte* scratch) const {
    const int64_t blocks = DivideRoundingUp(kernel_.queries, height_);
    absl::FixedArray<Worker, 8> workers(workers_);
    const auto run = [&](int64_t index, int worker) {
      Worker& own = workers[worker];
      own.scratch = scratch + worker * worker_bytes_;
      if (kernel_.cotangent) return PullKeyHead(frame, own, index);
      if (shares_ > 1) return AttendShare(frame, own, index, ShareAt(scratch, index));
      const Rows rows = BlockAt(frame, index / blocks, index % blocks * height_);
      Attend(frame, own, rows, RowsOf(kernel_.out, frame, rows));
    };
    const int64_t tasks = kernel_.cotangent ? kernel_.key_heads : kernel_.heads * blocks * shares_;
    scheduler::ParallelFor(Product(kernel_.batch) * tasks, workers_, std::cref(run));
    for (int64_t head = 0; shares_ > 1 && head < AllHeads(); ++head) {
      lane_ == f32 ? JoinShares<float>(frame, scratch, head)
                   : JoinShares<double>(frame, scratch, head);
    }
  }

 private:
  // The products. kMix is with the values, or for a gradient with the keys.
  enum Step : uint8_t { kScore, kMix, kPull, kSumValues, kSumKeys, kStepCount };

  struct alignas(64) Worker {
    std::byte* scratch;
    std::array<Workspace, kStepCount> workspaces;
  };

  // Some rows of one head's scores, for the keys that any of them can see. Heads count through the
  // batch.
  struct Rows {
    int64_t head, key_head, first, count, first_key, keys;
  };

  int64_t AllHeads() const { return Product(kernel_.batch) * kernel_.heads; }
  // Each row of a share's result is followed by its largest score, and the sum of its exponentials.
  int64_t ShareBytes() const { return WholeLines(height_ * (kernel_.value_width + 2) * size_); }
  Matrix ShareAt(std::byte* scratch, int64_t index) const {
    return {scratch + workers_ * worker_bytes_ + index * ShareBytes(), lane_,
            kernel_.value_width + 2};
  }

  int64_t Matrices() const { return 1 + (kernel_.cotangent ? 1 : 0) + (kernel_.dropout ? 1 : 0); }
  int64_t SharingKeys() const { return kernel_.heads / kernel_.key_heads; }

  int64_t KeysIn(const Frame& frame) const {
    return kernel_.length ? *Elements<int64_t>(*kernel_.length, frame) : kernel_.keys;
  }

  Rows BlockAt(const Frame& frame, int64_t head, int64_t first) const {
    const int64_t end = std::min(first + height_, kernel_.queries);
    const int64_t unseen = kernel_.causal ? kernel_.queries - end : 0;
    const int64_t position = KeysIn(frame) - (kernel_.causal ? kernel_.queries - first : 1);
    const int64_t first_key =
        kernel_.window > 0 ? std::max<int64_t>(position + 1 - kernel_.window, 0) : 0;
    return {head,      head / SharingKeys(),
            first,     end - first,
            first_key, std::max<int64_t>(KeysIn(frame) - unseen, 1) - first_key};
  }

  Matrix Stacked(const View& view, const Frame& frame, int64_t heads, int64_t head,
                 int64_t row) const {
    Dims stack = kernel_.batch;
    stack.push_back(heads);
    return MatrixAt(view, frame, stack, head).At(row, 0);
  }
  Matrix RowsOf(const View& view, const Frame& frame, const Rows& rows) const {
    return Stacked(view, frame, kernel_.heads, rows.head, rows.first);
  }
  Matrix KeysOf(const View& view, const Frame& frame, const Rows& rows) const {
    return Stacked(view, frame, kernel_.key_heads, rows.key_head, rows.first_key);
  }
  Matrix Scratch(std::byte* scratch, AttentionRows::Array array) const {
    const int64_t number = array == kDraws ? Matrices() - 1 : int64_t{array};
    return {scratch + 3 * column_bytes_ + number * height_ * row_bytes_, lane_, row_bytes_ / size_};
  }

  // b is one of the kernel's inputs, while a may be scratch memory.
  void Multiply(Step step, MatrixProduct product, Worker& worker) const {
    product.b_version = 0;
    worker.workspaces[step].data = worker.scratch + gemm_offsets_[step];
    gemms_[step](product, worker.workspaces[step]);
  }

  // Leaves the weights in scratch memory.
  void Weigh(const Frame& frame, Worker& worker, const Rows& rows) const {
    std::byte* const scratch = worker.scratch;
    Multiply(kScore,
             {rows.count, rows.keys, kernel_.width, RowsOf(kernel_.q, frame, rows),
              KeysOf(kernel_.k, frame, rows).Transposed(), Scratch(scratch, kScores)},
             worker);

    AttentionRows::Arrays arrays;
    const auto set = [&arrays](int array, std::byte* pointer, int64_t row_stride) {
      arrays.pointers[array] = pointer;
      arrays.row_strides[array] = row_stride;
    };
    for (const auto array : {kScores, kPulled, kDraws})
      set(array, Scratch(scratch, array).data, row_bytes_);
    for (const int array : {kTop, kTotal, kDot}) {
      set(array, scratch + (array - kTop) * column_bytes_, size_);
    }
    set(kScale, kernel_.scale.In(frame), 0);
    if (kernel_.mask) {
      const Matrix mask = RowsOf(*kernel_.mask, frame, rows).At(0, rows.first_key);
      set(kMask, mask.data, mask.row_stride * SizeOf(kernel_.mask->dtype));
    }
    if (kernel_.causal) {
      set(kVisible,
          const_cast<std::byte*>(&visible_[kernel_.keys - KeysIn(frame) + kernel_.queries - 1 -
                                           rows.first + rows.first_key]),
          -1);
    }
    if (const auto& dropout = kernel_.dropout) {
      set(kProbability, dropout->probability.In(frame), 0);
      for (int64_t row = 0; row < rows.count; ++row) {
        FillUniform(
            *Elements<uint64_t>(dropout->seed, frame), frame.arguments[dropout->draw_argument],
            dropout->first + (rows.head * kernel_.queries + rows.first + row) * kernel_.keys +
                rows.first_key,
            rows.keys, arrays.pointers[kDraws] + row * row_bytes_);
      }
    }
    rows_.Run(arrays, rows.count, rows.keys);
  }

  template <class T>
  bool Sees(const Frame& frame, const Rows& rows, int64_t row, int64_t key) const {
    const int64_t back = rows.first + row + KeysIn(frame) - kernel_.queries - rows.first_key - key;
    if (kernel_.causal && (back < 0 || (kernel_.window > 0 && back >= kernel_.window)))
      return false;
    if (!kernel_.mask) return true;
    const Matrix mask = RowsOf(*kernel_.mask, frame, rows).At(0, rows.first_key);
    const int64_t at = row * mask.row_stride + key * mask.column_stride;
    return kernel_.mask->dtype == boolean
               ? mask.data[at] != std::byte{0}
               : reinterpret_cast<const T*>(mask.data)[at] != -std::numeric_limits<T>::infinity();
  }

  // Multiplies a number for each score by the keys' rows. A hidden row that is not finite spoils
  // the product, which is then added up again without the hidden ones.
  void Mix(const Frame& frame, Worker& worker, const Rows& rows, const Matrix& factors,
           const View& keys, int64_t width, const Matrix& out) const {
    const Matrix from = KeysOf(keys, frame, rows);
    Multiply(kMix, {rows.count, width, rows.keys, factors, from, out}, worker);
    if (!kernel_.mask && !kernel_.causal) return;
    VisitLane(lane_, [&]<class T>(T) {
      const auto at = [](const Matrix& matrix, int64_t row, int64_t column) -> T& {
        return reinterpret_cast<T*>(
            matrix.data)[row * matrix.row_stride + column * matrix.column_stride];
      };
      // It spoils its column in every row of the block, so the first tells.
      const auto is_spoiled = [&](int64_t column) { return !std::isfinite(at(out, 0, column)); };
      if (std::ranges::none_of(std::views::iota(int64_t{0}, width), is_spoiled)) return;
      for (int64_t row = 0; row < rows.count; ++row) {
        std::fill_n(&at(out, row, 0), width, 0);
        for (int64_t key = 0; key < rows.keys; ++key) {
          if (!Sees<T>(frame, rows, row, key)) continue;
          for (int64_t column = 0; column < width; ++column)
            at(out, row, column) += at(factors, row, key) * ElementAs<T>(from.At(key, column));
        }
      }
    });
  }

  void Attend(const Frame& frame, Worker& worker, const Rows& rows, const Matrix& out) const {
    Weigh(frame, worker, rows);
    Mix(frame, worker, rows, Scratch(worker.scratch, kScores), kernel_.v, kernel_.value_width, out);
  }

  void AttendShare(const Frame& frame, Worker& worker, int64_t index, const Matrix& out) const {
    Rows rows = BlockAt(frame, index / shares_, 0);
    const int64_t length = RoundUp(DivideRoundingUp(rows.keys, shares_), 16);
    const int64_t skipped = index % shares_ * length;
    rows.first_key += skipped;
    rows.keys = std::min(length, rows.keys - skipped);
    if (rows.keys <= 0) return void(std::memset(out.data, 0, ShareBytes()));
    Attend(frame, worker, rows, out);
    Copy(out.At(0, kernel_.value_width), {worker.scratch, lane_, 1, column_bytes_ / size_},
         rows.count, 2);
  }

  template <class T>
  void JoinShares(const Frame& frame, std::byte* scratch, int64_t head) const {
    const int64_t width = kernel_.value_width;
    for (int64_t row = 0; row < kernel_.queries; ++row) {
      absl::InlinedVector<const T*, 16> shares;
      T top = -std::numeric_limits<T>::infinity(), total = 0;
      for (int64_t index = head * shares_; index < (head + 1) * shares_; ++index) {
        const auto* share = reinterpret_cast<const T*>(ShareAt(scratch, index).At(row, 0).data);
        if (share[width + 1] == 0) continue;  // It has seen no key.
        shares.push_back(share);
        top = std::max(top, share[width]);
      }
      const auto weight_of = [&](const T* share) {
        return share[width + 1] * std::exp(share[width] - top);
      };
      for (const T* share : shares) total += weight_of(share);
      auto* const out =
          reinterpret_cast<T*>(Stacked(kernel_.out, frame, kernel_.heads, head, row).data);
      std::fill_n(out, width, 0);
      for (const T* share : shares) {
        const T weight = weight_of(share) / total;
        for (int64_t column = 0; column < width; ++column) out[column] += weight * share[column];
      }
    }
  }

  // All the rows that read one head of keys add to its gradients, so they are one task.
  void PullKeyHead(const Frame& frame, Worker& worker, int64_t key_head) const {
    const int64_t width = kernel_.width;
    const int64_t value_width = kernel_.value_width;
    const Matrix k_sum = Stacked(kernel_.gradients[1], frame, kernel_.key_heads, key_head, 0);
    const Matrix v_sum = Stacked(kernel_.gradients[2], frame, kernel_.key_heads, key_head, 0);
    for (int64_t row = 0; row < kernel_.keys; ++row) {
      std::memset(k_sum.data + row * k_sum.row_stride * size_, 0, width * size_);
      std::memset(v_sum.data + row * v_sum.row_stride * size_, 0, value_width * size_);
    }

    const Matrix weights = Scratch(worker.scratch, kScores);
    const Matrix pulled = Scratch(worker.scratch, kPulled);
    for (int64_t head = key_head * SharingKeys(); head < (key_head + 1) * SharingKeys(); ++head) {
      for (int64_t first = 0; first < kernel_.queries; first += height_) {
        const Rows rows = BlockAt(frame, head, first);
        const Matrix cotangent = RowsOf(*kernel_.cotangent, frame, rows);
        Multiply(kPull,
                 {rows.count, rows.keys, value_width, cotangent,
                  KeysOf(kernel_.v, frame, rows).Transposed(), pulled},
                 worker);
        Weigh(frame, worker, rows);
        Multiply(kSumValues,
                 {rows.keys, value_width, rows.count, weights.Transposed(), cotangent,
                  v_sum.At(rows.first_key, 0),
                  /*add=*/true},
                 worker);
        Multiply(kSumKeys,
                 {rows.keys, width, rows.count, pulled.Transposed(), RowsOf(kernel_.q, frame, rows),
                  k_sum.At(rows.first_key, 0), /*add=*/true},
                 worker);
        Mix(frame, worker, rows, pulled, kernel_.k, width,
            RowsOf(kernel_.gradients[0], frame, rows));
      }
    }
  }

  AttentionKernel kernel_;
  AttentionRows rows_;
  DType lane_;
  int64_t size_, shares_, height_;
  int64_t row_bytes_, column_bytes_, worker_bytes_;  // Of scratch memory.
  std::vector<Gemm> gemms_;  // By step, as are their offsets in scratch memory.
  std::vector<int64_t> gemm_offsets_;
  int workers_;
  std::vector<std::byte> visible_;
};

}  // namespace

Executable BindKernel(const AttentionKernel& kernel, bool jit) {
  const Attention attention(WithHeadsAsRows(kernel), jit);
  return {attention, attention.cost_ns(), attention.scratch_bytes()};
}

}  // namespace lull::kernels::cpu
