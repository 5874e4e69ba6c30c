// A graph for cuDNN's backend API, as plain data, so that it is its own key in the cache of plans.
#pragma once

#include <cudnn_graph.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "kernels/cuda/lowering.h"

namespace lull::kernels::cuda {

// A descriptor, by its place in its graph. A tensor's unique id is that place too.
enum class CudnnId : int64_t {};

struct CudnnAttribute {
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  template <class T>
  CudnnAttribute(Name name, Type type, const T& value)
      : name(name), type(type), bytes(reinterpret_cast<const char*>(&value), sizeof(T)) {}
  CudnnAttribute(Name name, const Dims& values)
      : name(name),
        type(CUDNN_TYPE_INT64),
        count(std::ssize(values)),
        bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(int64_t)) {}
  CudnnAttribute(Name name, CudnnId id) : CudnnAttribute(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, id) {}
  CudnnAttribute(Name name, cudnnDataType_t value)
      : CudnnAttribute(name, CUDNN_TYPE_DATA_TYPE, value) {}

  bool operator==(const CudnnAttribute&) const = default;
  template <class H>
  friend H AbslHashValue(H state, const CudnnAttribute& a) {
    return H::combine(std::move(state), a.name, a.type, a.bytes);
  }

  Name name;
  Type type;
  int64_t count = 1;
  std::string bytes;
};

// All that a plan depends on.
struct CudnnProblem {
  // Each refers only to earlier ones.
  std::vector<std::pair<cudnnBackendDescriptorType_t, std::vector<CudnnAttribute>>> descriptors;
  std::vector<CudnnId> operations;
  bool may_use_tensor_cores = true;
  int64_t max_workspace_bytes = 0;
  bool is_attention_gradients = false;

  bool operator==(const CudnnProblem&) const = default;
  template <class H>
  friend H AbslHashValue(H state, const CudnnProblem& p) {
    return H::combine(std::move(state), p.descriptors, p.operations, p.may_use_tensor_cores,
                      p.max_workspace_bytes);
  }
};

struct CudnnTensor {
  CudnnId id;
  Dims dims;
};

class CudnnGraph {
 public:
  CudnnGraph(bool may_use_tensor_cores, int64_t max_workspace_bytes)
      : problem_{.may_use_tensor_cores = may_use_tensor_cores,
                 .max_workspace_bytes = max_workspace_bytes} {}

  void NoteAttentionGradients() { problem_.is_attention_gradients = true; }

  CudnnTensor Input(const Dims& dims, const View& view) { return InMemory(dims, view, false); }
  CudnnTensor Output(const Dims& dims, const View& view) { return InMemory(dims, view, true); }
  // A value between operations, which has no memory. It is dense unless there are strides.
  CudnnTensor Virtual(const Dims& dims, DType dtype, const Dims& strides = {});
  // An f32 or an i32, with four axes.
  CudnnTensor Constant(DType dtype, double value);
  // The settings of an operation, and an operation.
  CudnnId Describe(cudnnBackendDescriptorType_t type, std::vector<CudnnAttribute> attributes);
  void Operate(cudnnBackendDescriptorType_t type, std::vector<CudnnAttribute> attributes);

  // False, with nothing appended, if cuDNN has no engine that computes it as lull defines it.
  bool LowerTo(Lowering& out) const;

 private:
  CudnnTensor InMemory(const Dims& dims, const View& view, bool written);
  CudnnTensor Tensor(const Dims& dims, const Dims& strides, DType dtype, int64_t alignment,
                     std::vector<CudnnAttribute> attributes);

  CudnnProblem problem_;
  std::vector<LibraryCall::Operand> operands_;
  std::vector<uint64_t> constants_;
  std::vector<int64_t> operand_ids_, constant_ids_;
};

cudnnDataType_t CudnnType(DType dtype);

}  // namespace lull::kernels::cuda
