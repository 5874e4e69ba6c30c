// oneDNN's matmul primitive. The caller has shared out the work already.
#include "kernels/cpu/dnnl.h"
#include "kernels/cpu/gemm.h"

namespace lull::kernels::cpu {
namespace {

dnnl::memory::desc Describe(int64_t rows, int64_t columns, const Matrix& matrix) {
  return {{rows, columns}, dnnl::memory::data_type::f32, {matrix.row_stride, matrix.column_stride}};
}

}  // namespace

std::optional<PreparedGemm> DnnlGemm(const Gemm& layout, bool has_bias) try {
  const DnnlLanes one(1);
  const auto a = Describe(layout.m, layout.k, layout.a);
  const auto b = Describe(layout.k, layout.n, layout.b);
  const auto c = Describe(layout.m, layout.n, layout.c);
  const auto row = has_bias ? Describe(1, layout.n, {nullptr, layout.n, 1}) : dnnl::memory::desc();
  const dnnl::matmul::primitive_desc found(DnnlEngine(), a, b, row, c, DnnlAttributes(),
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
} catch (const dnnl::error& error) {
  Rethrow(error);
}

}  // namespace lull::kernels::cpu
