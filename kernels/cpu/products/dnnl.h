// What every use of oneDNN shares.
#pragma once

#include <cstddef>
#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>

namespace lull::kernels::cpu {

const dnnl::engine& DnnlEngine();

// While it lives, the primitives that this thread makes are for that many workers.
class DnnlWorkers {
 public:
  explicit DnnlWorkers(int workers);
  DnnlWorkers(const DnnlWorkers&) = delete;
  DnnlWorkers& operator=(const DnnlWorkers&) = delete;
  ~DnnlWorkers();

 private:
  int outer_ = 0;
};

// Full precision, and scratch memory from the plan.
dnnl::primitive_attr DnnlAttributes();

// False for its reference code, which is far slower than Highway, and for what it builds on its
// sgemm, which generates code for 70 ms at its first call and allocates at every one. False too if
// the system would refuse its generated code.
bool IsTuned(const dnnl::primitive_desc_base& found);

inline dnnl::memory DnnlMemory(const dnnl::memory::desc& layout, std::byte* data) {
  return {layout, DnnlEngine(), data};
}

// Runs on our arena, with the workers that the primitive was made for.
void Execute(const dnnl::primitive& primitive, int workers,
             const std::unordered_map<int, dnnl::memory>& arguments);

// As std::bad_alloc or DeviceError.
[[noreturn]] void Rethrow(const dnnl::error& error);

}  // namespace lull::kernels::cpu
