// What kernels compute, as plain data with no addresses in it. A back end binds each description
// once, and a plan then runs it many times.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <type_traits>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "kernels/ir/dtype.h"
#include "kernels/ir/quantized.h"
#include "kernels/ir/vector_ir.h"

namespace lull::kernels {

struct CheckFailure {
  int32_t check;
  int64_t value;
};

// What changes from run to run.
struct Frame {
  std::byte* const* slots;                   // The address of each value.
  const uint64_t* arguments;                 // Scalars, indices and random counters.
  std::function<void(CheckFailure)> report;  // From any thread.
  const std::atomic<bool>* has_reported = nullptr;
};

// Where an array starts: in a slot, at an offset that may depend on arguments. In bytes.
struct Address {
  struct Term {
    int32_t argument;
    int64_t stride;
    bool operator==(const Term&) const = default;
  };

  int32_t slot = 0;
  int64_t offset = 0;
  absl::InlinedVector<Term, 1> terms;

  bool operator==(const Address&) const = default;
  int64_t OffsetWith(const uint64_t* arguments) const {
    int64_t total = offset;
    for (const auto [argument, stride] : terms) {
      total += static_cast<int64_t>(arguments[argument]) * stride;
    }
    return total;
  }
  std::byte* In(const Frame& frame) const {
    return frame.slots[slot] + OffsetWith(frame.arguments);
  }
};

// A strided array. A stride is 0 along a broadcast axis, and along an axis that is reduced into it.
struct View {
  Address address;
  DType dtype;
  Dims strides;

  bool operator==(const View&) const = default;
};

// The slot of an i32 or i64 view that has no memory. Element number i of that slot is i.
inline constexpr int32_t kIndexSlot = -1000;

// An operand that lies in pieces, as a pad or a roll does. A load of it reads the first piece whose
// bounds hold, and the operand's own view if none does. A view may reach outside its slot where it
// is not read.
struct Access {
  // It holds if 0 <= index < length. The index is an i64 in kIndexSlot, which varies along one
  // axis.
  struct Bound {
    int32_t index;
    int64_t length;
  };
  struct Piece {
    int32_t operand;
    absl::InlinedVector<Bound, 2> bounds;
  };
  int32_t operand;
  std::vector<Piece> pieces;
};

// Runs the code at every point of `dims`. What it writes is dense over the axes that it keeps.
struct LoopNest {
  Dims dims;
  std::vector<View> operands;
  VectorCode code;
  // Whether it has the memory that it writes to itself: not in place, and in no chain of loops.
  bool may_stream = true;
  std::vector<Access> accesses;  // Their numbers are those of operands.
};

// Elementwise math and reductions. Several loops run block by block over `rows`, which divides the
// first dim of each; a block reads only the same block of what earlier loops wrote.
struct FusedKernel {
  std::vector<LoopNest> loops;
  int64_t rows = 0;
  std::vector<int32_t> local_slots;  // Used by these loops alone, and so given no memory.
};

// Runs a loop of one axis as many times as an argument says, which is not 0. Each operand moves on
// by its step, in elements, from one run to the next. The stores come last, and may be to what it
// loads.
struct IteratedKernel {
  LoopNest loop;
  std::vector<int64_t> steps;
  int32_t count_argument;
};

// The right operand of a matmul with no batch. `b` gives only the address of its numbers.
struct QuantizedOperand {
  QuantizedLayout layout;
  View scales;
  DType dtype;         // To which a decoded weight is rounded.
  bool is_transposed;  // Whether its rows are the result's columns, as in a layer.
};

// out[batch, m, n] = a[batch, m, k] b[batch, k, n]. One of each matrix's two strides is 1, and the
// other spans it. The output is dense.
struct MatmulKernel {
  Dims batch;
  int64_t m, n, k;
  View a, b;
  Address out;
  // The result's. Sums are in its lane type. On the CPU it is that, and each operand may be
  // narrower. On a GPU a and b have one type, and the result has that or its lane type, except that
  // up to kFewRows rows or columns of a lane type may meet a narrower matrix.
  DType dtype = a.dtype;
  // With one, a is dense. It has the sums' type, or else is the u8 of a RoundGroupsKernel.
  std::optional<QuantizedOperand> quantized;
  bool tf32 = false;  // Whether a GPU may round f32 operands to 10 bits of mantissa.

  static constexpr int64_t kFewRows = 8;
};

// Rounds each row of an f32 matrix to 8 bits, in the groups of a quantized one that it is to meet.
// A group that is not finite gets the scale NaN.
struct RoundGroupsKernel {
  QuantizedLayout layout;  // With this matrix's rows.
  Address values, out;
};

// A window's way along one axis of an image. At place i it covers the elements
// i * stride - padding + j * dilation, for each j below its size. With a stride of 0 it adapts, and
// covers each element that overlaps the i-th of as many equal parts as there are places.
struct Slide {
  int64_t size = 0, stride = 0, padding = 0, dilation = 1;
  auto operator<=>(const Slide&) const = default;
};
struct SweepAxis : Slide {
  int64_t length, places;
};
// At least two axes. The last two run down and across a plane.
using Sweep = absl::InlinedVector<SweepAxis, 2>;

// One part of a convolution from the other two. Images are dense, with their channels innermost,
// and weights are [groups, out_channels, in_channels, window...].
struct ConvolutionKernel {
  enum Part : uint8_t { kInput, kWeights, kOutput };
  Part result;
  DType dtype;  // The result's, as for a matmul.
  int64_t batch, groups;
  int64_t in_channels, out_channels;  // For each group.
  Sweep sweep;
  std::array<Address, 3> parts;
  std::array<DType, 3> types = {dtype, dtype, dtype};
  bool tf32 = false;  // As for a matmul.
};

// A product, and the loops that take its sums a tile at a time.
struct Contraction {
  std::variant<MatmulKernel, ConvolutionKernel> product;
  // The sums may be local. On the CPU, each loop's dims are their rows and columns, or the rows.
  FusedKernel epilogue;
  std::optional<Address> known_sums;  // In a run it is null, unless the memo has them.
};

// Several that need nothing of each other, or else a chain of convolutions. There each but the last
// writes only its passed slot, which is the next one's input and is given no memory.
struct ContractionKernel {
  std::vector<Contraction> contractions;
  std::vector<int32_t> passed_slots;
};

// The sum of the values in each window, or with a guide, the value where that is largest: at its
// last NaN, or else its first maximum. A zero comes out positive. Images are as for a convolution,
// and no window is empty.
struct PoolKernel {
  bool spreads;  // The transpose: from a value for each window back to the image.
  DType dtype;   // A lane type.
  int64_t batch, channels;
  std::array<SweepAxis, 2> sweep;
  Address values;
  std::optional<Address> guide;
  Address out;
};

// Views have the axes [batch..., head, row, column], and matrices' strides as for a matmul. A
// weight is dropped if the element of a uniform f32 draw in the scores' shape is below the
// probability. q, k, v and the cotangent may be narrower than a lane, and on a GPU the results are
// then so too. The scale, the probability and a mask that is not boolean have the lane type.
// On a GPU a boolean mask may come as 0 and -infinity, in q's type.
struct AttentionKernel {
  struct Dropout {
    Address probability, seed;
    int32_t draw_argument;
    int64_t first = 0;  // Where it starts in a longer draw.
  };
  Dims batch;
  int64_t heads, key_heads, queries, keys, width, value_width;
  bool causal;
  View q, k, v;
  Address scale;  // Not zero or negative.
  std::optional<View> mask;
  std::optional<Dropout> dropout;
  // If there is one, it writes the gradients for q, k and v instead of out. Rows are contiguous in
  // all that it writes.
  std::optional<View> cotangent;
  View out;
  std::array<View, 3> gradients;
  // An i64 from 1 to `keys`: the number of them in use. Only with no dropout or cotangent.
  std::optional<Address> length;
  // Only on the CPU, and if it is causal: the most keys that a query sees, or 0 for all.
  int64_t window = 0;
  // Only on a GPU: a dense f32 for each query, the logarithm of its softmax's sum, or infinity if
  // it sees no key. With a cotangent, it reads these and `out`, as the forward kernel wrote them.
  std::optional<Address> statistics;
  bool tf32 = false;  // As for a matmul.
};

// One part of `product = matrix * dense` from the other two, where the matrix is CSR, and its part
// is its values. Those past the last offset count as zeros. All are dense, and of one lane type.
struct SparseKernel {
  enum Part : uint8_t { kValues, kDense, kProduct };
  Part result;
  DType dtype;
  int64_t rows, inner, width, capacity;
  Address columns, offsets;  // i64, and checked.
  std::array<Address, 3> parts;
};

// The kernels below take dense arrays, seen as [outer, length, inner bytes] around one axis.
// Where there is a base, out may be the same memory.
struct AroundAxis {
  int64_t outer, length, inner_bytes;
};

struct ConcatKernel {
  struct Part {
    Address address;
    int64_t length;
  };
  AroundAxis layout;  // The result's.
  DType dtype;
  absl::InlinedVector<Part, 2> parts;
  Address out;
};

// out = base, then out[start + i * step] = or += values[i].
struct PadKernel {
  AroundAxis layout;  // The result's.
  DType dtype;        // A lane type, to add.
  bool add;           // If not, base is one element, to fill with.
  int64_t count, step;
  int32_t start_argument;
  Address base, values, out;
};

// out[outer, i, inner] = source[outer, indices[i], inner]. Indices are i64 and in range, and count
// through the source's axes [first_axis, last_axis] in row-major order. The source may be strided.
struct TakeKernel {
  Dims dims;  // The source's.
  int first_axis, last_axis;
  int64_t count;
  View source;
  Address indices, out;
};

// Each row of out is a row of one of the sources, or is filled with an argument. The arguments from
// `table` on say which, with a word for each row.
struct GatherKernel {
  struct Pick {
    static constexpr int32_t kArgument = -1;
    int32_t row;     // For kArgument, the argument's number.
    int32_t source;  // The source's number, or kArgument.
  };
  int64_t rows, row_bytes;
  DType dtype;
  int32_t table;
  std::vector<Address> sources;
  Address out;
};

// out = base, then each values[i] is merged into out[indices[i]], in order.
struct ScatterKernel {
  enum Merge : uint8_t { kAssign, kAdd, kMultiply, kMax, kMin };  // NaN wins in the last two.
  AroundAxis layout;                                              // The result's.
  DType dtype;                                                    // A lane type, unless it assigns.
  Merge merge;
  int64_t count;
  Address base, indices, values, out;
  // The indices and the places each have so many equal parts, and a part names only its own.
  int64_t lines = 1;
};

// out[0] = terms[0], and out[i] = out[i - 1] * factors[i] + terms[i], or the same from the other
// end.
struct ScanKernel {
  AroundAxis layout;
  DType dtype;  // A lane type.
  bool backwards;
  Address terms;
  std::optional<Address> factors;  // All 1 by default.
  Address out;
};

// The i64 indices of the first `count` values in sorted order. Stable, with NaN as the largest.
struct ArgsortKernel {
  AroundAxis layout;  // The values'.
  DType dtype;        // A lane type.
  bool descending;
  int64_t count;
  Address values, out;
};

// The values in the order of an ascending ArgsortKernel.
struct SortKernel {
  AroundAxis layout;
  DType dtype;  // A lane type.
  Address values, out;
};

// For each row of booleans, the i64 positions of the first that are set, and then zeros.
struct PositionsKernel {
  int64_t rows, length, capacity;
  Address flags, out;
};

// A factorization or a solution for each matrix of a stack. The operands' strides are as for a
// matmul, and the result is dense. A factorization fills the column-major matrix that is given here
// from the top down, and the rest are row-major. Where one fails, its result is NaN.
struct LinalgKernel {
  enum Routine : uint8_t {
    kCholesky,  // Row-major, from the lower triangle.
    kLu,        // L and U in one square; the LuRows.
    kQr,        // Q; R. For this and kSvd, there are no more columns than rows.
    kEigh,      // The vectors, if it has them; the values, rising. From the lower triangle.
    kSvd,       // U and V, if it has vectors; the values, falling.
    kTriangularSolve,
    // The solution, and a row that is zero if `a` is singular. It is for a small `a` alone, whose
    // factors cost less to compute again than to store.
    kSolve,
    // In these, `a` is the matrix that kLu has filled.
    kLuSolve,
    kDeterminant,
    kLogDeterminant,  // Of its absolute value.
    kDeterminantSign,
  };
  enum LuRow : uint8_t {
    kSources,  // The row of `a` that each of the factors' is for.
    kScales,   // The power of two that each row of `a` was multiplied by.
    // For each step -1 if it swapped rows and else 1, or a zero of that sign once a pivot is lost
    // in rounding.
    kSigns,
    kLuRows,
  };
  // A small matrix, and the most right sides for it, go in one lane of the vectors.
  static constexpr int64_t kMaxSmallSide = 8, kMaxSmallColumns = 32;
  struct Mode {
    Routine routine;
    bool upper = false, is_unit = false;  // A triangle's.
    bool transposes = false;              // It solves with the transpose.
    bool has_vectors = false;
    bool keeps_scales = false;  // Otherwise an LU brings rows of unlike sizes near 1 first.
  };

  Mode mode;
  DType dtype;  // f32 or f64.
  Dims batch;
  int64_t rows, columns;  // Of the matrix that is factored, or of a solution.
  int64_t out_elements;   // For each matrix.
  View a;
  std::optional<View> b;
  Address out;
};

// The discrete Fourier transform of each line of a dense [outer, length, inner] array, times a
// scale. A complex number is a pair of floats.
struct FourierKernel {
  enum Kind : uint8_t {
    kForward,
    kBackward,
    // These two have an even length and an inner of 1. A spectrum has length / 2 + 1 numbers.
    kFromReal,
    kToReal,
  };
  // A length with a larger prime factor is complex, and has an inner of 1.
  static constexpr int64_t kMaxRadix = 61;
  static constexpr bool HasRadices(int64_t length) {
    for (int64_t factor = 2; factor <= kMaxRadix; ++factor) {
      while (length % factor == 0) length /= factor;
    }
    return length == 1;
  }

  Kind kind;
  DType dtype;  // f32 or f64.
  int64_t outer, length, inner;
  double scale;
  Address values, out;
};

enum class Distribution : uint8_t {
  kUniform,      // f32 or f64.
  kNormal,       // f32 or f64.
  kInteger,      // i64, below a limit.
  kPermutation,  // i64.
};

// Element i comes from Philox at the counter ((first + i) / elements per block, draw) under the key
// `seed`.
struct RandomKernel {
  Distribution distribution;
  DType dtype;
  int64_t count;
  int32_t draw_argument;
  Address seed, limit, out;
  int64_t first = 0;  // A multiple of 4, and 0 for a permutation.
};

// A draw of floats and a loop of one axis, which takes them a tile at a time. The draw's slot is
// given no memory.
struct DrawnLoopKernel {
  RandomKernel draw;
  LoopNest loop;
};

// Copies i64 values. If a flag is set, it reports the first such value and writes zeros instead,
// with which later kernels are safe to run.
struct CheckKernel {
  int32_t check;
  int64_t count;
  Address values, flags;
  std::optional<Address> out;  // Without one, it only reports.
};

// Fills `out` from dense inputs, or returns false. It throws nothing.
using HostFunction =
    std::function<bool(std::span<const std::byte* const> inputs, std::span<std::byte> out)>;

// Calls the HostFunction whose address is an argument, for each element of the batch. If that
// fails, so does the check.
struct HostKernel {
  struct Input {
    Address address;
    Dims strides;  // In bytes, along the batch.
  };
  int32_t check, function_argument;
  Dims batch;
  int64_t out_bytes;  // For each element of the batch.
  std::vector<Input> inputs;
  Address out;
};

// Exchanges a dense array with the other ranks of the job, each of which runs the same.
struct CollectiveKernel {
  enum Kind : uint8_t { kAllReduce, kReduceScatter, kAllGather, kBroadcast, kBarrier };
  Kind kind;
  int32_t root;
  bool in_derivative;
  DType dtype;  // A lane type, to add.
  Dims dims;    // The values' shape.
  // Whether checks have run since the collective before it. After a failed one it sends nothing.
  bool follows_checks;
  Address values, out;
};

using Kernel =
    std::variant<FusedKernel, IteratedKernel, MatmulKernel, SparseKernel, ConvolutionKernel,
                 ContractionKernel, DrawnLoopKernel, PoolKernel, AttentionKernel, ConcatKernel,
                 PadKernel, TakeKernel, GatherKernel, ScatterKernel, ScanKernel, ArgsortKernel,
                 SortKernel, PositionsKernel, RandomKernel, CheckKernel, HostKernel,
                 CollectiveKernel, RoundGroupsKernel, LinalgKernel, FourierKernel>;

// Which of those a description is.
enum class KernelKind : uint8_t {};
template <class Description, size_t kIndex = 0>
consteval KernelKind KindOf() {
  if constexpr (std::is_same_v<Description, std::variant_alternative_t<kIndex, Kernel>>) {
    return KernelKind{kIndex};
  } else {
    return KindOf<Description, kIndex + 1>();
  }
}

// A kernel that is bound for the CPU. Any number of threads may run it at once.
struct Executable {
  std::function<void(const Frame&, std::byte* scratch)> run;
  double cost_ns = 0;  // On one thread.
  int64_t scratch_bytes = 0;
};

}  // namespace lull::kernels
