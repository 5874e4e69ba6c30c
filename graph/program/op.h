// The primitives. Each one's rules stand together in a file of ops/.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "graph/base/shapes.h"
#include "graph/program/attribute.h"
#include "graph/program/ops/attributes.h"
#include "kernels/ir/kernel.h"
#include "kernels/memory/buffer.h"
#include "lull/types.h"

namespace lull::graph {

using kernels::DeviceIndex;
using kernels::kHost;

inline Device DeviceAt(DeviceIndex index) {
  return index == kHost ? Device::cpu() : Device::cuda(index);
}

// The comments give the operands. Each op's row in the table names its attribute.
enum class Op : uint8_t {
  // Sources, and ops that stand for another value.
  kInput,        // A stored value.
  kFill,         // Every element is the argument.
  kIndex,        // A kIota, once LayOut has made it a view with no memory.
  kBound,        // The same, for a piece that lies where it is below the attribute.
  kIdentity,     // x
  kVersion,      // value, the version before: a variable's state, and a leaf for gradients.
  kGradient,     // See derivative.h. It has a result for each target.
  kTangent,      // See derivative.h. It has a result for each y.
  kCustom,       // value, arguments...: the value, whose derivative is a user's rule.
  kRule,         // a kCustom, a placeholder for its cotangent, those of its arguments...
  kVmap,         // placeholders for its index..., values... Its results stack those.
  kPlaceholder,  // It never has a value. Planning puts something else in its place.
  kElement,      // x, a kVmap's index: that element of x.
  kMark,         // x: that value, which a debug level looks at.
  kCheckpoint,   // The inputs of a body. A gradient runs that again.
  kLoop,         // See loop.h.
  kStack,        // a kLoop, a value of its body: that in each iteration, and zeros after the last.
  kFinal,        // a kLoop, the placeholder of a state: that after the last iteration.
  kIterations,   // a kLoop: how many it ran, on the host.
  kGate,         // x, a kLoop's index: x, but as a value of that body. A branch takes all this way.
  kStored,       // value, history: the value, whose derivative goes to the history.
  kVetted,       // x, a kCheck: x, which fails if that does.
  // Values of linear algebra, whose derivatives are not those of the steps that compute them.
  kSpectralPart,   // a SpectrumPart, the matrix, what its kEigh or kSvd gives
  kCofactors,      // the derivative of a determinant, the matrix
  kPseudoinverse,  // that, a matrix that is not wide
  kSparse,         // The dense value of a sparse tensor, whose node holds its parts.
  kQuantized,      // The same, for a quantized one.
  kResult,         // an op with several results: one of those.
  kJoinedResults,  // a kernel with several results: all of them, side by side along an axis.
  kTuple,          // values...: what a batch rule may give for such a kernel.
  kTransfer,       // x
  // These and complex types are only recorded. LowerComplex replaces them.
  kComplex,      // real parts, imaginary parts
  kComplexPart,  // z: its real parts, or for the number 1 its imaginary ones.
  kReinterpret,  // z as floats with a last axis of 2, or the other way.
  // Views.
  kBarrier,  // x. Its number is its own, so what follows it is not merged with anything.
  kReshape,
  kBroadcast,
  kTranspose,
  kSlice,   // x. The argument is the start.
  kPart,    // x. One of equal slices, whose start is structure.
  kWindow,  // x. LayOut gives it any view of x, for a piece.
  // Elementwise. Operands broadcast, and have one lane type.
  kCopy,
  kPieces,  // For each piece, its kBounds and then its kWindow. See graph/lowering/pieces.h.
  kLookUp,  // a table of one axis, places: its elements there. The table does not broadcast.
  kRank,    // an i32 or f32, an index: an i64 with a key above the index's complement.
  kCast,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kMask,            // x, zeros and ones: their product, which selects as a kWhere does.
  kMultiplyOrZero,  // a tagged cotangent, factor: their product, with its tags. See cotangent.h.
  kIsSelected,      // a tagged cotangent
  kShift,  // x, its maximum: their difference, for a softmax. The axis counts from the end.
  kFloorDivide,
  kModulo,
  kPow,
  kAtan2,
  kMaximum,
  kMinimum,
  kAtLeast,  // x, a bound that is no NaN and has no derivative.
  kAtMost,   // x, a bound as for kAtLeast.
  kWhere,    // condition, a, b
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kAnd,
  kOr,
  kXor,
  kLeftShift,
  kRightShift,
  kNot,
  kNegate,
  kAbs,
  kSign,
  kFloor,
  kCeil,
  kTrunc,
  kRound,
  kRelu,
  kSqrt,
  kInverseRoot,  // x: 1 / sqrt(x), where that is known to be finite.
  kRescaling,    // x: a power of two that brings x within about 2^16 times of 1.
  kExp,
  kExpm1,
  kLog,
  kLog2,
  kLog10,
  kLog1p,
  kExp2,
  kHypot,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kTanh,
  kAsinh,
  kAcosh,
  kAtanh,
  kErf,
  kErfc,
  kErfinv,
  kNdtr,
  kNdtri,
  kLogNdtr,
  kLogNdtrSlope,
  kLgamma,
  kPolygamma,
  kSigmoid,
  kSigmoidSlope,
  // Reductions of a lane type. Each axis stays, with size 1. The extreme
  // of nothing is 0.
  kSum,
  kMax,
  kMin,
  kProduct,
  // Ops with a kernel of their own. ops/products.h has the types of products.
  kMatmul,              // a, b, of rank 2 or more.
  kConvolution,         // input, weights
  kConvolutionInput,    // weights, output: its transpose for the input.
  kConvolutionWeights,  // input, output: its transpose for the weights.
  kMaxPool,             // x, guide: x where the guide is largest in each window.
  kMaxUnpool,           // Its transpose.
  kSumPool,
  kSumUnpool,  // Its transpose.
  kAttention,  // See ops/attention.h.
  kAttentionGradients,
  kAttentionAndStatistics,  // PrepareAttention makes it, for the gradients.
  kSparseProduct,           // CSR columns, offsets, and two of a SparseKernel's parts: the third.
  kQuantizedMatmul,         // a matrix of a lane type, the numbers and scales of a quantized one
  kRoundGroups,      // an f32 matrix: that in 8 bits, as a kQuantizedMatmul on the CPU takes it.
  kConcat,           // parts...
  kPad,              // x, fill: the transpose of a kSlice, with that argument.
  kAddToSlice,       // base, x: the same, added to the base.
  kRoll,             // x. The argument is the shift, from 0 to the length.
  kTake,             // x, checked indices
  kGather,           // See ops/gather.h.
  kScatterAdd,       // x, indices, values
  kScatterAssign,    // x, indices, values. Of the values for one place, the last counts.
  kScatterMultiply,  // These three have no derivative.
  kScatterMax,
  kScatterMin,
  kCumsum,      // x, of a lane type.
  kRecurrence,  // terms, factors: y[i] = y[i - 1] * factors[i] + terms[i].
  kArgsort,     // x, of a lane type. It may keep only the first.
  kSort,        // x, of a lane type.
  kPositions,   // flags: where the first few along the last axis are set, and then zeros.
  // Over stacks of matrices, which have one batch. LinalgKernel says what they give.
  kCholesky,
  kLu,
  kQr,
  kEigh,
  kSvd,
  kTriangularSolve,  // a, b
  kSolve,            // a, b
  kLuSolve,          // the kLu of a, b, a
  kDeterminant,      // the kLu of a, a
  kFourier,          // x, with a last axis of 2 for complex numbers.
  kIota,
  kRandom,      // seed, limit. The argument numbers the draw.
  kCheck,       // i64 values, a flag for each bad one: the values, or a failure. The
                // argument is a size for its message.
  kHostCall,    // arrays...: a user's kernel, which fails as a check does. The argument is its
                // address.
  kCollective,  // x, what must run before it... The argument is its turn.
  kCount,
};

constexpr bool IsDerivative(Op op) { return op == Op::kGradient || op == Op::kTangent; }
// If an op has no value of its own, a kResult stands for each of its results.
constexpr bool HasValue(Op op) {
  return !IsDerivative(op) && op != Op::kCheckpoint && op != Op::kVmap && op != Op::kRule &&
         op != Op::kLoop && op != Op::kTuple && op != Op::kAttentionGradients &&
         op != Op::kAttentionAndStatistics;
}
constexpr bool IsProduct(Op op) {
  return (op >= Op::kMatmul && op <= Op::kConvolutionWeights) || op == Op::kAttention ||
         op == Op::kAttentionGradients;
}
// Its node holds the parts, and stores the dense value only if that is read.
constexpr bool HasParts(Op op) { return op == Op::kSparse || op == Op::kQuantized; }
constexpr bool IsComplexOp(Op op) { return op >= Op::kComplex && op <= Op::kReinterpret; }
// An alias whose other operands are only for its derivative, or to fall back on.
constexpr bool StandsForFirst(Op op) {
  return op == Op::kVersion || op == Op::kCustom || op == Op::kStored ||
         (op >= Op::kSpectralPart && op <= Op::kPseudoinverse);
}
constexpr bool IsIndex(Op op) { return op == Op::kIndex || op == Op::kBound; }
constexpr bool HasNoMemory(Op op) { return op == Op::kFill || IsIndex(op); }
constexpr bool CanFail(Op op) { return op == Op::kCheck || op == Op::kHostCall; }

// No pass may run such an op again, or put it off for want of data.
constexpr bool HasEffect(Op op) { return CanFail(op) || op == Op::kCollective; }
enum class OpKind : uint8_t {
  // These run no kernel, and have no view either.
  kSource,       // A value from outside, or the same everywhere.
  kAlias,        // Its first operand's value, with another identity or history.
  kTransform,    // Expansion replaces it.
  kControlFlow,  // Planning cuts the program at it.
  kTransfer,     // Planning cuts the program at it too.
  kResult,       // One of those of an op that has several.

  kView,
  kElementwise,
  kReduction,
  kKernel,
};
constexpr bool IsStructural(OpKind kind) { return kind < OpKind::kView; }

// How large an op's derivative can get, and so whether a zero could turn into NaN against it.
enum class Slope : uint8_t {
  kBounded,   // Whatever its operands are.
  kFinite,    // Where its operands are finite.
  kSingular,  // It may be infinite anywhere.
};

struct Type {
  [[no_unique_address]] Shape shape;
  DType dtype = f32;

  int64_t size() const { return kernels::Product(shape); }
  int64_t bytes() const { return size() * kernels::SizeOf(dtype); }
  bool operator==(const Type&) const = default;
};

// A complex type as floats with a last axis of 2. Any other is itself.
inline Type AsPairs(const Type& type) {
  return kernels::IsComplex(type.dtype)
             ? Type{WithAxis(type.shape, type.shape.rank(), 2), kernels::RealOf(type.dtype)}
             : type;
}

// Whether a size is unknown, or was while a Subgraph's body was traced.
inline bool HasUnknownSize(const Type& type) {
  return std::ranges::any_of(type.shape, [](int64_t size) { return size < 0; });
}

// The number of an instruction. Operands come before their users.
using Id = int32_t;
inline constexpr int32_t kNone = -1;

class Value;
struct Batch;
struct Program;
using Types = std::span<const Type* const>;
using Values = std::span<const Value>;
using Vectors = std::span<const kernels::Vector>;
using Views = std::span<const kernels::View* const>;

// How an op with a kernel of its own describes that. kKernel makes one from a function.
struct KernelRule {
  kernels::KernelKind kind{};
  kernels::Kernel (*describe)(Value y, Views x, Views results) = nullptr;
};

// In each rule, y is the op's own result, through which its operands and attribute can be reached.
struct OpRules {
  Op op;
  const char* name;
  OpKind kind;
  AttributeType attribute;
  // Every op states these two. Whether the same operands and argument always give the same value,
  // or the same failure, so that the memo may serve it:
  bool (*is_pure)(const Program& program, Id id) = nullptr;
  // Whether AutoBatch may run several as one, through `batch`.
  bool (*is_batchable)(const Program& program, Id id) = nullptr;
  bool takes_argument = false;
  // Whether history keeps its value, rather than computing it again for a gradient.
  bool worth_keeping = false;
  // Whether an empty operand makes it all zeros, as a sum of no terms is.
  bool zero_without_terms = false;
  // Whether its kernel can put the result in its first operand's memory.
  bool in_place = false;
  // Every op has one of these two. `infer` throws ShapeError, and is the only rule in which sizes
  // may be unknown. `fits` is for an op whose caller states the type, and tells whether that can
  // be.
  Type (*infer)(Types operands, Attribute attribute) = nullptr;
  bool (*fits)(Value y) = nullptr;
  // For a kernel with several results.
  std::vector<Type> (*result_types)(Value y) = nullptr;
  // Gives its value from other ops, for an op whose form depends on its sizes. It needs no rule
  // below.
  Value (*expand)(Value x, Attribute attribute) = nullptr;

  // Forward mode needs no rule of its own, since it is the transpose of these.
  Slope slope = Slope::kBounded;
  // An elementwise op's partial derivative for operand i. An empty Value is zero.
  Value (*partial)(Value y, int i) = nullptr;
  // If such an op chooses between its operands: where it has chosen operand i, or empty for all.
  Value (*selects)(Value y, int i) = nullptr;
  // Any other op's cotangent for operand i; it may still have to be summed over broadcast axes.
  Value (*pullback)(Value y, Value cotangent, int i) = nullptr;
  // Whether `pullback` only moves elements, and so their tags. That of a view or a source does.
  bool moves_tags = false;
  // For a `pullback` that mixes elements: those of operand i that the flagged ones of y depend on.
  // The result may flag more, and need only broadcast to the operand. Empty means all.
  Value (*reaches)(Value y, Value flags, int i) = nullptr;
  // In place of `pullback`, for an op whose slope is finite only if the elements that are not
  // flagged are left out.
  Value (*pull_selected)(Value y, Value cotangent, Value flags, int i) = nullptr;
  // In place of `pullback`, for an op that moves only some of operand i. The others get `rest`.
  Value (*pull_part)(Value y, Value cotangent, int i, double rest) = nullptr;
  // The cotangent added onto a sum, for an op that reads only a part of its one float operand.
  Value (*pull_onto)(Value y, Value cotangent, Value sum) = nullptr;
  // In place of all these rules: its results from other ops on the operands x, to differentiate
  // instead. A back end that lacks its kernel runs those.
  std::vector<Value> (*decompose)(Value y, Values x) = nullptr;
  // Its results for many sets of operands, along a new first axis.
  Value (*batch)(const Batch& x) = nullptr;

  // An elementwise op in the vector IR, before rounding to its type.
  kernels::Vector (*lower)(Vectors x, Value y) = nullptr;
  // Whether that rounding changes nothing, if each operand has the result's type or is boolean.
  bool is_exact = false;
  // How a reduction folds.
  kernels::Opcode fold = kernels::Opcode::kReduceSum;
  // Turns its operand's view into a view's own. False if the operand must be made dense first.
  bool (*view)(Value y, kernels::View& view) = nullptr;
  // Whether a kernel can read operand i through this view, or write kItsResult through one that is
  // dense in some order. Null: only if it is dense in its own order.
  bool (*accepts)(int i, const Shape& shape, const kernels::View& view) = nullptr;
  // The order of axes that a kernel likes for operand i or kItsResult, which it always accepts.
  Order (*order)(Op op, int i, int rank) = [](Op, int, int) { return kRowMajor; };
  KernelRule kernel;
};
inline constexpr int kItsResult = -1;

using OpTable = std::array<const OpRules*, static_cast<size_t>(Op::kCount)>;
// Filled as the library loads, before any static tensor is made.
inline constinit OpTable op_table{};

// The `partial` of an op that is constant between its steps.
Value ZeroPartial(Value y, int i);

inline const OpRules& RulesOf(Op op) { return *op_table[static_cast<size_t>(op)]; }

}  // namespace lull::graph
