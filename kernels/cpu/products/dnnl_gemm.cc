// oneDNN's matmul primitive. The caller has shared out the work already.
#include <algorithm>

#include "kernels/cpu/bind.h"
#include "kernels/cpu/products/dnnl.h"
#include "kernels/cpu/products/gemm.h"

namespace lull::kernels::cpu {
namespace {

// A primitive adds all of its terms in one chain, whose rounding error grows with its length.
constexpr int64_t kMaxDepth = 384;

dnnl::memory::desc Describe(int64_t rows, int64_t columns, const Matrix& matrix) {
  return {{rows, columns}, dnnl::memory::data_type::f32, {matrix.row_stride, matrix.column_stride}};
}

std::optional<PreparedGemm> OneChain(const Gemm& layout, bool has_bias) {
  const DnnlWorkers one(1);
  const auto a = Describe(layout.m, layout.k, layout.a);
  const auto b = Describe(layout.k, layout.n, layout.b);
  const auto c = Describe(layout.m, layout.n, layout.c);
  const auto row = has_bias ? Describe(1, layout.n, {nullptr, layout.n, 1}) : dnnl::memory::desc();
  dnnl::primitive_attr attributes = DnnlAttributes();
  if (layout.add) {
    dnnl::post_ops then;
    then.append_sum();
    attributes.set_post_ops(then);
  }
  const dnnl::matmul::primitive_desc found(DnnlEngine(), a, b, row, c, attributes,
                                           /*allow_empty=*/true);
  if (!IsTuned(found)) return std::nullopt;

  const auto pad = found.scratchpad_desc();
  const auto run = [a, b, row, c, pad, primitive = dnnl::matmul(found)](
                       const Gemm& gemm, const Matrix& bias, std::byte* scratch) {
    Execute(primitive, 1,
            {{DNNL_ARG_SRC, DnnlMemory(a, gemm.a.data)},
             {DNNL_ARG_WEIGHTS, DnnlMemory(b, gemm.b.data)},
             {DNNL_ARG_BIAS, DnnlMemory(row, bias.data)},
             {DNNL_ARG_DST, DnnlMemory(c, gemm.c.data)},
             {DNNL_ARG_SCRATCHPAD, DnnlMemory(pad, scratch)}});
  };
  return PreparedGemm{run, static_cast<int64_t>(pad.get_size())};
}

}  // namespace

std::optional<PreparedGemm> DnnlGemm(const Gemm& layout, bool has_bias) try {
  const auto& [m, n, k, a, b, c, add, panels] = layout;
  const int64_t blocks = DivideRoundingUp(k, kMaxDepth);
  if (blocks == 1) return OneChain({m, n, k, a, b, c}, has_bias);

  // The first block takes what the others leave over.
  const int64_t depth = DivideRoundingUp(k, blocks * 16) * 16;
  const int64_t first_depth = (k - 1) % depth + 1;
  const auto first = OneChain({m, n, first_depth, a, b, c}, has_bias);
  const auto next = OneChain({m, n, depth, a, b, c, /*add=*/true}, /*has_bias=*/false);
  if (!first || !next) return std::nullopt;
  const auto run = [depth, first_depth, first = first->run, next = next->run](
                       const Gemm& gemm, const Matrix& bias, std::byte* scratch) {
    first(gemm, bias, scratch);
    for (int64_t at = first_depth; at < gemm.k; at += depth) {
      Gemm block = gemm;
      block.a.data += at * gemm.a.column_stride * SizeOf(f32);
      block.b.data += at * gemm.b.row_stride * SizeOf(f32);
      next(block, {}, scratch);
    }
  };
  return PreparedGemm{run, std::max(first->scratch_bytes, next->scratch_bytes)};
} catch (const dnnl::error& error) {
  Rethrow(error);
}

}  // namespace lull::kernels::cpu
