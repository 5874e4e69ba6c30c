#include "kernels/cpu/products/dnnl.h"

#include <sys/mman.h>

#include <functional>
#include <new>
#include <oneapi/dnnl/dnnl_threadpool.hpp>
#include <string>
#include <string_view>

#include "absl/strings/match.h"
#include "kernels/cpu/isa.h"
#include "lull/errors.h"
#include "scheduler/threads.h"

namespace lull::kernels::cpu {
namespace {

class WorkerPool final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  explicit WorkerPool(int workers) : workers_(workers) {}

  int get_num_threads() const override { return workers_; }
  bool get_in_parallel() const override { return busy_; }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}
  void parallel_for(int count, const std::function<void(int, int)>& body) override {
    busy_ = true;
    const auto run = [&](int64_t index, int) { body(static_cast<int>(index), count); };
    scheduler::ParallelFor(count, workers_, std::cref(run));
    busy_ = false;
  }

 private:
  int workers_;
  bool busy_ = false;
};

// oneDNN makes its code writable and executable at once, which a hardened system forbids.
bool MayDnnlGenerateCode() {
  void* page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) throw std::bad_alloc();
  const bool allowed = mprotect(page, 1, PROT_READ | PROT_WRITE | PROT_EXEC) == 0;
  munmap(page, 1);
  return allowed;
}

}  // namespace

const dnnl::engine& DnnlEngine() {
  ActiveIsa();  // Limits oneDNN before its first use.
  static const dnnl::engine& engine = *new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

DnnlWorkers::DnnlWorkers(int workers) {
  dnnl_threadpool_interop_get_max_concurrency(&outer_);
  dnnl_threadpool_interop_set_max_concurrency(workers);
}

DnnlWorkers::~DnnlWorkers() { dnnl_threadpool_interop_set_max_concurrency(outer_); }

dnnl::primitive_attr DnnlAttributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  return attributes;
}

bool IsTuned(const dnnl::primitive_desc_base& found) {
  if (!found || !MayDnnlGenerateCode()) return false;
  const std::string_view name = found.impl_info_str();
  return !absl::StrContains(name, "ref") && !name.starts_with("gemm:") &&
         !absl::StrContains(name, ":gemm:");
}

void Execute(const dnnl::primitive& primitive, int workers,
             const std::unordered_map<int, dnnl::memory>& arguments) try {
  const DnnlWorkers limit(workers);
  WorkerPool pool(workers);
  primitive.execute(dnnl::threadpool_interop::make_stream(DnnlEngine(), &pool), arguments);
} catch (const dnnl::error& error) {
  Rethrow(error);
}

void Rethrow(const dnnl::error& error) {
  if (error.status == dnnl_out_of_memory) throw std::bad_alloc();
  throw DeviceError(std::string("oneDNN ") + error.what());
}

}  // namespace lull::kernels::cpu
