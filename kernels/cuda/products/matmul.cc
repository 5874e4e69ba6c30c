// Brings a product into a form that cuBLASLt takes, or else gives it to our own kernel.
#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "kernels/cuda/arrays.h"
#include "kernels/cuda/device/counters.h"
#include "kernels/cuda/products/cublas.h"
#include "kernels/cuda/products/gemm.h"
#include "kernels/cuda/products/tiled_product.h"
#include "kernels/ir/loop_nest.h"
#include "kernels/ir/vector_math.h"

namespace lull::kernels::cuda {
namespace {

// Some of cuBLASLt's kernels lay the batch along a grid's z, which stops at 65,535.
constexpr int64_t kMaxBatch = 1 << 15;
// A call takes one batch axis. Beyond a few calls, their launches would take longer than our own
// kernel does, unless each has this many multiply-adds.
constexpr int64_t kFewCalls = 8;
constexpr double kMinWorkPerCall = 1 << 24;

std::array<View*, 3> ViewsOf(Gemm& gemm) { return {&gemm.a, &gemm.b, &gemm.out}; }

// Leaves at least one batch axis, and as few as it can.
void MergeBatchAxes(Gemm& gemm) {
  LoopNest loop{gemm.batch, {gemm.a, gemm.b, gemm.out}};
  Coalesce(loop);
  gemm.batch = loop.dims;
  auto merged = loop.operands.begin();
  for (View* view : ViewsOf(gemm)) {
    view->strides = Joined((merged++)->strides, {view->strides.end()[-2], view->strides.back()});
  }
}

// Products that share b, and whose rows follow on from each other, are one taller product.
void MergeBatchIntoRows(Gemm& gemm) {
  const size_t axis = gemm.batch.size() - 1;
  const auto follows_on = [&](const View& view, int64_t columns) {
    const int64_t step = view.strides[axis];
    return view.strides.back() == 1 &&
           (gemm.m == 1 ? step >= columns : step == gemm.m * view.strides[axis + 1]);
  };
  const bool has_bias_by_row = gemm.epilogue.bias && gemm.epilogue.bias->strides[0] != 0;
  if (gemm.b.strides[axis] != 0 || has_bias_by_row || !follows_on(gemm.a, gemm.k) ||
      !follows_on(gemm.out, gemm.n)) {
    return;
  }
  for (View* view : {&gemm.a, &gemm.out}) view->strides[axis + 1] = view->strides[axis] / gemm.m;
  gemm.m *= std::exchange(gemm.batch[axis], 1);
  MergeBatchAxes(gemm);
}

// How many products each call takes along each batch axis. All but one of these are 1.
Dims ShareOfOneCall(const Gemm& gemm) {
  Dims share = gemm.batch;
  for (size_t axis = 0; axis < share.size(); ++axis) {
    const bool runs_backwards =
        std::min({gemm.a.strides[axis], gemm.b.strides[axis], gemm.out.strides[axis]}) < 0;
    share[axis] = runs_backwards ? 1 : std::min(share[axis], kMaxBatch);
  }
  const auto longest = std::ranges::max_element(share);
  for (int64_t& count : share) count = &count == &*longest ? count : 1;
  return share;
}

void LowerTiled(const Gemm& gemm, Lowering& out) {
  KernelText text("matmul");
  text.Type("T", StoredName(gemm.a.dtype))
      .Pointer("const T", "a", gemm.a.address)
      .Pointer("const T", "b", gemm.b.address)
      .Numbers("a_strides", gemm.a.strides)
      .Numbers("b_strides", gemm.b.strides);
  LowerTiledProduct({gemm.batch, gemm.m, gemm.n, gemm.k, gemm.out, gemm.add}, std::move(text), R"(
const Strided<const T> left = MatrixAt(a, product, batch, a_strides);
const Strided<const T> right = MatrixAt(b, product, batch, b_strides);
)",
                    out);
  LowerEpilogueOf(gemm, gemm.epilogue, out);
}

// Gives cuBLASLt as much of the epilogue as it takes.
void LowerOneCall(const Gemm& gemm, Lowering& out) {
  const Epilogue& all = gemm.epilogue;
  const bool takes_bias = !all.bias || all.bias->strides == Dims{0, 1};
  const auto attempt = [&](const Epilogue& inside, const Epilogue& after) {
    Gemm call = gemm;
    call.epilogue = inside;
    if (!LowerToCublas(call, out)) return false;
    LowerEpilogueOf(gemm, after, out);
    return true;
  };
  if (all.relu && takes_bias && attempt(all, {})) return;
  if (all.bias && takes_bias && attempt({.bias = all.bias}, {.relu = all.relu})) return;
  if (attempt({}, all)) return;
  ++counters.fallbacks;
  LowerTiled(gemm, out);
}

// One loop over the large matrix, which has a sum for each of the few rows. For a few columns
// instead, neighbouring teams read the same part of it.
void LowerFewRows(const MatmulKernel& kernel, Lowering& out) {
  const View &a = kernel.a, &b = kernel.b;
  const int64_t sums = a.dtype == kernel.dtype ? kernel.m : 1;
  const bool along_terms = b.strides.end()[-2] == 1 || a.dtype != kernel.dtype;
  const auto in_loop = [&](int64_t down, int64_t across, int64_t deeper) {
    return along_terms ? Dims{down, across, deeper} : Dims{down, deeper, across};
  };
  LoopNest loop{in_loop(kernel.m / sums, kernel.n, kernel.k)};
  const auto load = [&](const View& view) {
    loop.operands.push_back(view);
    const Vector value = Load(loop.code, view.dtype, static_cast<int>(loop.operands.size() - 1));
    return LaneOf(view.dtype) == kernel.dtype ? value : Cast(value, view.dtype, kernel.dtype);
  };
  const Vector right =
      load({b.address, b.dtype, in_loop(0, b.strides.back(), b.strides.end()[-2])});
  for (int64_t row = 0; row < sums; ++row) {
    const View rows{a.address, a.dtype, in_loop(a.strides.end()[-2], 0, a.strides.back())};
    const Vector terms = load(From(rows, 0, row)) * right;
    loop.operands.push_back(From({kernel.out, kernel.dtype, in_loop(kernel.n, 1, 0)}, 0, row));
    Apply(Opcode::kReduceSum, terms, static_cast<int>(loop.operands.size() - 1));
  }
  Lower(loop, out);
}

}  // namespace

void LowerEpilogueOf(const Gemm& gemm, const Epilogue& epilogue, Lowering& out) {
  if (!epilogue.bias && !epilogue.relu) return;
  const Dims dims = Joined(gemm.batch, {gemm.m, gemm.n});
  const View& values = gemm.out;
  LoopNest loop{.dims = dims, .operands = {values, values}, .may_stream = false};
  Vector value = Load(loop.code, values.dtype, 0);
  if (const auto& bias = epilogue.bias) {
    loop.operands.push_back(
        {bias->address, bias->dtype, Joined(Dims(dims.size() - 2, 0), bias->strides)});
    value = RoundTo(value + Load(loop.code, bias->dtype, 2), values.dtype);
  }
  if (epilogue.relu) value = Apply(Opcode::kMax, value.Constant(0), value);
  Store(value, values.dtype, 1);
  Lower(loop, out);
}

void LowerGemm(Gemm gemm, Lowering& out) {
  MergeBatchAxes(gemm);
  MergeBatchIntoRows(gemm);
  const Dims share = ShareOfOneCall(gemm);
  Dims calls = share;
  std::ranges::transform(gemm.batch, share, calls.begin(), DivideRoundingUp);
  const double work =
      static_cast<double>(Product(share) * gemm.m * gemm.n) * static_cast<double>(gemm.k);
  if (!IsFloat(gemm.a.dtype) || (Product(calls) > kFewCalls && work < kMinWorkPerCall)) {
    return LowerTiled(gemm, out);
  }
  // The part that one call writes need not be dense.
  const Epilogue after = Product(calls) > 1 ? std::exchange(gemm.epilogue, {}) : Epilogue{};
  ScratchTurns turns(out);
  for (int64_t call = 0; call < Product(calls); ++call) {
    Gemm part = gemm;
    int64_t rest = call;
    for (size_t axis = 0; axis < calls.size(); rest /= calls[axis++]) {
      const int64_t first = rest % calls[axis] * share[axis];
      part.batch[axis] = std::min(share[axis], gemm.batch[axis] - first);
      for (View* view : ViewsOf(part)) *view = From(*view, axis, first);
    }
    MergeBatchAxes(part);
    LowerOneCall(part, turns.Next());
  }
  LowerEpilogueOf(gemm, after, out);
}

void Lower(const MatmulKernel& kernel, Lowering& out) {
  if (kernel.quantized) return LowerQuantized(kernel, out);
  kernel.a.dtype != kernel.b.dtype ? LowerFewRows(kernel, out) : LowerMatmul(kernel, {}, out);
}

void LowerMatmul(const MatmulKernel& kernel, const Epilogue& epilogue, Lowering& out) {
  out.tf32 |= kernel.tf32;
  const Dims strides = DenseStrides(Joined(kernel.batch, {kernel.m, kernel.n}));
  LowerGemm({.batch = kernel.batch,
             .m = kernel.m,
             .n = kernel.n,
             .k = kernel.k,
             .a = kernel.a,
             .b = kernel.b,
             .out = {kernel.out, kernel.dtype, strides},
             .epilogue = epilogue},
            out);
}

}  // namespace lull::kernels::cuda
