// A loop's body as one kernel. A slot is the number of an input, or follows those for a stack, then
// for the alarm if the body has checks, and then for an argument.
#pragma once

#include <cstdint>
#include <optional>

#include "graph/program/program.h"
#include "kernels/ir/kernel.h"

namespace lull::graph {

// For a body that is elementwise over one shape. No element depends on another, so each can go
// through all the iterations by itself.
std::optional<kernels::IteratedKernel> ElementwiseKernel(const Program& body);

// For a body of a few tiny arrays, such as a Kalman filter's. Each element has a register, so views
// cost nothing, and products and reductions are a few instructions.
std::optional<kernels::IteratedKernel> UnrolledKernel(const Program& body);

// A check that fails only raises the alarm, which is one boolean.
bool HasAlarm(const Program& body);
// The slots that are not arguments.
int32_t BufferCount(const Program& body);

// Adds the operands of a kernel, each once.
class BodyOperands {
 public:
  BodyOperands(const Program& body, kernels::IteratedKernel& kernel)
      : body_(body), kernel_(kernel) {}

  // These take the strides of a view of the value, and the element at which it starts.
  kernels::Vector Load(Id input_or_fill, const kernels::Dims& strides, int64_t element = 0);
  void Store(kernels::Vector value, int32_t output, const kernels::Dims& strides,
             int64_t element = 0);
  kernels::Vector LoadArgument(int32_t argument, DType dtype, const kernels::Dims& strides);
  int Alarm() { return Add(BufferCount(body_) - 1, {{}, boolean}, /*moves=*/false, {1}, 0); }

 private:
  int32_t inputs() const { return static_cast<int32_t>(body_.overwritable.size()); }
  int Add(int32_t slot, const Type& type, bool moves, const kernels::Dims& strides,
          int64_t element);

  const Program& body_;
  kernels::IteratedKernel& kernel_;
};

}  // namespace lull::graph
