// oneDNN's matmul primitive. Its sgemm needs none, but generates code for 70 ms at its first call,
// and allocates at every one.
#include <new>
#include <oneapi/dnnl/dnnl.hpp>
#include <oneapi/dnnl/dnnl_threadpool.hpp>
#include <string>
#include <string_view>

#include "absl/cleanup/cleanup.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/isa.h"
#include "lull/errors.h"

namespace lull::kernels::cpu {
namespace {

// The caller has shared out the work already, on lull's arena.
class OneThread final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  int get_num_threads() const override { return 1; }
  bool get_in_parallel() const override { return false; }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}
  void parallel_for(int n, const std::function<void(int, int)>& body) override {
    for (int i = 0; i < n; ++i) body(i, n);
  }
};

const dnnl::engine& Engine() {
  static const dnnl::engine& engine = *new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

dnnl::memory::desc Describe(int64_t rows, int64_t columns, const Matrix& matrix) {
  return {{rows, columns}, dnnl::memory::data_type::f32, {matrix.row_stride, matrix.column_stride}};
}

[[noreturn]] void Rethrow(const dnnl::error& error) {
  if (error.status == dnnl_out_of_memory) throw std::bad_alloc();
  throw DeviceError(std::string("matmul: oneDNN ") + error.what());
}

}  // namespace

std::optional<PreparedGemm> DnnlGemm(const Gemm& layout) try {
  ActiveIsa();  // Limits oneDNN before its first use.
  // A primitive is made for as many threads as this says. It is the calling thread's own setting.
  int threads = 0;
  dnnl_threadpool_interop_get_max_concurrency(&threads);
  const absl::Cleanup restore = [threads] { dnnl_threadpool_interop_set_max_concurrency(threads); };
  dnnl_threadpool_interop_set_max_concurrency(1);

  const auto a = Describe(layout.m, layout.k, layout.a);
  const auto b = Describe(layout.k, layout.n, layout.b);
  const auto c = Describe(layout.m, layout.n, layout.c);
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  const dnnl::matmul::primitive_desc found(Engine(), a, b, c, attributes, /*allow_empty=*/true);
  if (!found || std::string_view(found.impl_info_str()).starts_with("ref")) return std::nullopt;

  const auto pad = found.scratchpad_desc();
  const auto run = [a, b, c, pad, primitive = dnnl::matmul(found)](const Gemm& gemm,
                                                                   std::byte* scratch) {
    try {
      OneThread pool;
      primitive.execute(dnnl::threadpool_interop::make_stream(Engine(), &pool),
                        {{DNNL_ARG_SRC, {a, Engine(), gemm.a.data}},
                         {DNNL_ARG_WEIGHTS, {b, Engine(), gemm.b.data}},
                         {DNNL_ARG_DST, {c, Engine(), gemm.c.data}},
                         {DNNL_ARG_SCRATCHPAD, {pad, Engine(), scratch}}});
    } catch (const dnnl::error& error) {
      Rethrow(error);
    }
  };
  return PreparedGemm{run, static_cast<int64_t>(pad.get_size())};
} catch (const dnnl::error& error) {
  Rethrow(error);
}

}  // namespace lull::kernels::cpu
