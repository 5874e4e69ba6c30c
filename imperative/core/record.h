// What the API's ops share: the way from tensors to nodes, and checks of common arguments.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/base/call.h"
#include "graph/base/modes.h"
#include "graph/base/settings.h"
#include "graph/base/shapes.h"
#include "graph/nodes/child_graphs.h"
#include "graph/nodes/recorder.h"
#include "graph/nodes/variable.h"
#include "lull/arrange.h"
#include "lull/contexts.h"
#include "lull/creation.h"
#include "lull/elementwise.h"
#include "lull/functional.h"
#include "lull/quantize.h"
#include "lull/reductions.h"
#include "lull/runtime.h"
#include "lull/sorting.h"
#include "lull/sparse.h"
#include "lull/tensor.h"

namespace lull::internal {

using graph::Attribute;
using graph::DefaultDType;
using graph::DeviceIndex;
using graph::Fail;
using graph::Handle;
using graph::Op;
using graph::RequireAtMost;
using graph::RequireEqual;
using graph::Size;
using graph::Type;
using kernels::Dims;
using kernels::IsComplex;
using kernels::IsDifferentiable;
using kernels::IsFloat;
using kernels::IsInteger;

struct Access {
  // For an Optimizer, and for Parameters, which this layer does not know.
  static auto& optimizer_state(const auto& optimizer) { return *optimizer.state_; }
  static auto& store(const auto& parameters) { return *parameters.store_; }
  static const std::string& prefix(const auto& parameters) { return parameters.prefix_; }
  // For a PerAxis.
  static int count(const auto& numbers) { return numbers.count_; }
  static const auto& outer(const auto& numbers) { return numbers.outer_; }
  static Node*& node(Tensor& tensor) { return tensor.node_; }
  static Node* node(const Tensor& tensor) { return tensor.node_; }
  static std::shared_ptr<VariableState>& state(Variable& variable) { return variable.state_; }
  static const std::shared_ptr<VariableState>& state(const Variable& variable) {
    return variable.state_;
  }
};

// These throw ValueError for an undefined handle.
inline Node* NodeOf(const Tensor& tensor) {
  if (!tensor.defined()) Fail<ValueError>("a tensor or variable is undefined");
  return Access::node(tensor);
}
inline Node* NodeOf(const Input& input) { return NodeOf(input.tensor()); }
std::vector<Node*> NodesOf(std::span<const Tensor> tensors);
inline VariableState& StateOf(const Variable& variable) {
  if (!variable.defined()) Fail<ValueError>("the variable is undefined");
  return *Access::state(variable);
}
const Shape& ShapeOf(const auto& x) { return NodeOf(x)->type.shape; }
DType DTypeOf(const auto& x) { return NodeOf(x)->type.dtype; }

// Null for a dense tensor.
inline const graph::SparseDetail* SparseOf(const Node* node) {
  return node->op == Op::kSparse ? &std::get<graph::SparseDetail>(*node->detail) : nullptr;
}

inline const graph::QuantizedDetail* QuantizedOf(const Node* node) {
  return node->op == Op::kQuantized ? &std::get<graph::QuantizedDetail>(*node->detail) : nullptr;
}

// Opens each function of the API, as graph::Call does. While it lasts, the scalars and other new
// tensors that an op needs are made on the device of its operand, or else on the one named.
class Call {
 public:
  Call(const char* name, Location location) : Call(name, location, graph::modes.device) {}
  Call(const char* name, Location location, const Tensor& operand)
      : Call(name, location,
             operand.defined() ? Access::node(operand)->device : graph::modes.device) {}
  Call(const char* name, const Input& x) : Call(name, x.location(), x.tensor()) {}
  Call(const char* name, const Operand& a, const Operand& b)
      : Call(name, a.location(), a.number() || a.is_complex_number() ? b.tensor() : a.tensor()) {}
  // Throws DeviceError if that is not available.
  Call(const char* name, Location location, const Options& options);

 private:
  Call(const char* name, Location location, DeviceIndex device)
      : call_(name, location), device_(graph::modes.device, device) {}

  graph::Call call_;
  graph::Override<DeviceIndex> device_;
};

// For a user's function that a call runs, so that the ops in it are calls of their own.
class OutsideCall {
  graph::Override<graph::Origin> origin_{graph::current_call, {}};
};

// Throws DeviceError if it is not available.
DeviceIndex IndexOf(Device device);

inline Tensor Wrap(Handle node) {
  Tensor tensor;
  Access::node(tensor) = node.Detach();
  return tensor;
}

Tensors Wrap(std::vector<Handle> nodes);

// Records a primitive, whose type comes from its rule or is stated.
inline Tensor Apply(Op op, std::initializer_list<Node*> inputs, Attribute attribute = {}) {
  return Wrap(graph::Record({.op = op, .inputs = inputs, .attribute = attribute}));
}
Tensor Apply(Op op, const Type& type, std::initializer_list<Node*> inputs, Attribute attribute = {},
             uint64_t argument = 0);
Tensor Apply(Op op, const Type& type, std::initializer_list<Node*> inputs,
             const graph::WideAttribute& attribute, uint64_t argument = 0);

// These return x itself where nothing changes.
Tensor Cast(const Tensor& x, DType dtype);
Tensor Detach(const Tensor& x);  // From its history.
Tensor MoveTo(const Tensor& x, DeviceIndex device);
Tensor Reshape(const Tensor& x, const Shape& shape);
// Elements start, start + step and so on of one axis, which must all exist.
Tensor SliceAxis(const Tensor& x, int axis, Size start, Size count, int64_t step = 1);

// A size as a scalar of that type.
Tensor ScalarOf(Size size, DType dtype);
// The row-major stride of the axis, as an i64 scalar.
Tensor StrideOf(const Shape& shape, int axis);
// Each element's index along the axis, in a shape that broadcasts to the given one.
Tensor IotaAlong(const Shape& shape, int axis, DType dtype);

// x's type if that is a float, and else the default.
DType FloatFor(DType dtype);
// The same, but a complex type stays too.
inline DType InexactFor(DType dtype) { return IsComplex(dtype) ? dtype : FloatFor(dtype); }
// Runs a composite in f32 or f64, so that a 16-bit result is rounded only once.
Tensor InFloatLanes(const Input& x, const std::function<Tensor(const Tensor&)>& body);

// The axis in [0, rank), where the rank is the shape's plus `added`.
int AxisIn(const Shape& shape, int64_t axis, int added = 0);
// Distinct axes in [0, rank), in the order given.
Dims AxesIn(const Shape& shape, const Axes& axes);

// The integer values as i64. If one is flagged `bad`, reading what depends on them throws
// ValueError, with describe(that value, size) and the line of the call in progress. Kernels still
// run after that, with zeros in place of the flagged values, so flag all that would be unsafe.
Tensor Checked(const Tensor& values, const Tensor& bad,
               std::function<std::string(int64_t, int64_t)> describe, Size size = 0);

// x, which fails to be read if a flag is set, with describe(the first one's row-major place).
Tensor Vetted(const Tensor& x, const Tensor& bad, std::function<std::string(int64_t)> describe);

// For an op whose form depends on these sizes. If one is unknown, a Subgraph gives up its trace.
const Shape& KnownShape(const Tensor& x);
// Throws ShapeError for a complex type.
DType RequireReal(DType dtype);

// Computes it, and throws if it has failed. A quantized one is decoded into a node of its own.
Handle Read(const Tensor& tensor);
// Reads it, and gives its elements on the host.
kernels::Buffer ReadToHost(const Tensor& tensor);

}  // namespace lull::internal
