#include "kernels/cuda/products/cudnn_graph.h"

#include <algorithm>
#include <memory>

#include "kernels/cuda/arrays.h"
#include "kernels/cuda/device/counters.h"
#include "kernels/cuda/products/cudnn_plan.h"

namespace lull::kernels::cuda {
namespace {

// No engine asks for more, so arrays that differ beyond this can share a plan.
constexpr int64_t kFullAlignment = 16;

}  // namespace

cudnnDataType_t CudnnType(DType dtype) {
  switch (dtype) {
    case boolean: return CUDNN_DATA_BOOLEAN;
    case u8: return CUDNN_DATA_UINT8;
    case i8: return CUDNN_DATA_INT8;
    case i32: return CUDNN_DATA_INT32;
    case i64: return CUDNN_DATA_INT64;
    case f16: return CUDNN_DATA_HALF;
    case bf16: return CUDNN_DATA_BFLOAT16;
    case f32: return CUDNN_DATA_FLOAT;
    case c64:  // These two are pairs of floats by now.
    case c128:
    case f64: break;
  }
  return CUDNN_DATA_DOUBLE;
}

CudnnTensor CudnnGraph::Tensor(const Dims& dims, const Dims& strides, DType dtype,
                               int64_t alignment, std::vector<CudnnAttribute> attributes) {
  attributes.insert(attributes.end(),
                    {{CUDNN_ATTR_TENSOR_UNIQUE_ID, Dims{std::ssize(problem_.descriptors)}},
                     {CUDNN_ATTR_TENSOR_DATA_TYPE, CudnnType(dtype)},
                     {CUDNN_ATTR_TENSOR_DIMENSIONS, dims},
                     {CUDNN_ATTR_TENSOR_STRIDES, strides},
                     {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, Dims{alignment}}});
  return {Describe(CUDNN_BACKEND_TENSOR_DESCRIPTOR, std::move(attributes)), dims};
}

CudnnTensor CudnnGraph::InMemory(const Dims& dims, const View& view, bool written) {
  const int64_t bytes = BytesSpanned(dims, view);
  operands_.push_back({view.address, bytes, written});
  operand_ids_.push_back(std::ssize(problem_.descriptors));
  const int64_t alignment = std::min(AlignmentOf(view.address, bytes), kFullAlignment);
  return Tensor(dims, view.strides, view.dtype, alignment, {});
}

CudnnTensor CudnnGraph::Virtual(const Dims& dims, DType dtype, const Dims& strides) {
  return Tensor(dims, strides.empty() ? DenseStrides(dims) : strides, dtype, kFullAlignment,
                {{CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, true}});
}

CudnnTensor CudnnGraph::Constant(DType dtype, double value) {
  constants_.push_back(ElementBits(dtype, value));
  constant_ids_.push_back(std::ssize(problem_.descriptors));
  const Dims ones(4, 1);
  return Tensor(ones, ones, dtype, SizeOf(dtype),
                {{CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, true}});
}

CudnnId CudnnGraph::Describe(cudnnBackendDescriptorType_t type,
                             std::vector<CudnnAttribute> attributes) {
  problem_.descriptors.emplace_back(type, std::move(attributes));
  return CudnnId{std::ssize(problem_.descriptors) - 1};
}

void CudnnGraph::Operate(cudnnBackendDescriptorType_t type,
                         std::vector<CudnnAttribute> attributes) {
  problem_.operations.push_back(Describe(type, std::move(attributes)));
}

bool CudnnGraph::LowerTo(Lowering& out) const {
  const std::shared_ptr<const CudnnPlan> plan = PlanCudnn(*out.gpu, problem_);
  if (plan == nullptr) {
    ++counters.fallbacks;
    return false;
  }
  LibraryCall call{operands_};
  if (const int64_t bytes = plan->workspace_bytes; bytes > 0) {
    call.operands.push_back({out.Scratch(bytes), bytes, true});
  }
  std::vector<int64_t> ids = operand_ids_;
  ids.insert(ids.end(), constant_ids_.begin(), constant_ids_.end());
  call.enqueue = [plan, ids, constants = constants_](int stream, CUstream,
                                                     std::span<void* const> at) {
    std::vector<const void*> pointers(at.begin(), at.end());
    pointers.resize(ids.size() - constants.size());
    for (const uint64_t& constant : constants) pointers.push_back(&constant);
    plan->enqueue(stream, ids, pointers, plan->workspace_bytes > 0 ? at.back() : nullptr);
  };
  out.launches.emplace_back(std::move(call));
  return true;
}

}  // namespace lull::kernels::cuda
