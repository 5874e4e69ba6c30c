#include "imperative/core/record.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/flush/flush.h"
#include "imperative/core/complex.h"
#include "imperative/core/host_numbers.h"
#include "imperative/core/promotion.h"

namespace lull::internal {

Call::Call(const char* name, Location location, const Options& options) : Call(name, location) {
  if (options.device) graph::modes.device = IndexOf(*options.device);
}

DeviceIndex IndexOf(Device device) {
  if (const std::string why = device.why_unavailable(); !why.empty()) {
    Fail<DeviceError>(device, " is not available: ", why);
  }
  return static_cast<DeviceIndex>(device.index());
}

std::vector<Node*> NodesOf(std::span<const Tensor> tensors) {
  std::vector<Node*> nodes;
  nodes.reserve(tensors.size());
  for (const Tensor& tensor : tensors) nodes.push_back(NodeOf(tensor));
  return nodes;
}

Tensors Wrap(std::vector<Handle> nodes) {
  Tensors tensors;
  tensors.reserve(nodes.size());
  for (Handle& node : nodes) tensors.push_back(Wrap(std::move(node)));
  return tensors;
}

Tensor Apply(Op op, const Type& type, std::initializer_list<Node*> inputs, Attribute attribute,
             uint64_t argument) {
  graph::CheckShape(type.shape);
  return Wrap(graph::Record(
      {.op = op, .inputs = inputs, .attribute = attribute, .argument = argument}, type));
}

Tensor Apply(Op op, const Type& type, std::initializer_list<Node*> inputs,
             const graph::WideAttribute& attribute, uint64_t argument) {
  graph::CheckShape(type.shape);
  graph::Detail detail = attribute;
  return Wrap(
      graph::Record({.op = op, .inputs = inputs, .argument = argument, .detail = &detail}, type));
}

Tensor Cast(const Tensor& x, DType dtype) {
  if (DTypeOf(x) == dtype) return x;
  if (IsComplex(DTypeOf(x)) || IsComplex(dtype)) [[unlikely]]
    return CastComplex(x, dtype);
  if (dtype == f64 && NumbersOf(NodeOf(x)) != nullptr) return ExactlyInF64(x);
  return Apply(Op::kCast, {NodeOf(x)}, graph::CastType{dtype});
}

Tensor Detach(const Tensor& x) {
  if (!NodeOf(x)->tracked) return x;
  return Wrap(graph::Record(
      {.op = Op::kIdentity, .inputs = std::array{NodeOf(x)}, .tracking = graph::Tracking::kNever}));
}

Tensor MoveTo(const Tensor& x, DeviceIndex device) {
  return NodeOf(x)->device == device ? x : Wrap(graph::RecordTransfer(NodeOf(x), device));
}

Tensor Reshape(const Tensor& x, const Shape& shape) {
  return ShapeOf(x) == shape ? x : Apply(Op::kReshape, {shape, DTypeOf(x)}, {NodeOf(x)});
}

Tensor SliceAxis(const Tensor& x, int axis, Size start, Size count, int64_t step) {
  const bool steps = !count.known() || count.code() > 1;
  return Apply(Op::kSlice, {graph::WithSize(ShapeOf(x), axis, count), DTypeOf(x)}, {NodeOf(x)},
               graph::Strided(axis, steps ? step : 1), start.code());
}

Tensor ScalarOf(Size size, DType dtype) {
  if (size.known()) return Convert(size.code(), dtype);
  return Cast(Wrap(graph::RecordScalar(i64, size.code())), dtype);
}

Tensor StrideOf(const Shape& shape, int axis) {
  return ScalarOf(graph::CountOf(graph::Part(shape, axis + 1, shape.rank())), i64);
}

Tensor IotaAlong(const Shape& shape, int axis, DType dtype) {
  const Shape along = graph::WithSize(graph::ToShape(Dims(shape.rank() - axis, 1)), 0, shape[axis]);
  return Cast(Apply(Op::kIota, {along, dtype == i32 ? i32 : i64}, {}), dtype);
}

DType FloatFor(DType dtype) { return IsFloat(dtype) ? dtype : DefaultDType(); }

Tensor InFloatLanes(const Input& x, const std::function<Tensor(const Tensor&)>& body) {
  const DType dtype = FloatFor(DTypeOf(x));
  return Cast(body(Cast(x.tensor(), kernels::LaneOf(dtype))), dtype);
}

int AxisIn(const Shape& shape, int64_t axis, int added) {
  const int rank = shape.rank() + added;
  if (axis < -rank || axis >= rank) {
    Fail<ShapeError>("axis ", axis, " is out of range for shape ", shape);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Dims AxesIn(const Shape& shape, const Axes& axes) {
  Dims result;
  if (!axes.list) {
    result.resize(shape.rank());
    std::iota(result.begin(), result.end(), 0);
    return result;
  }
  for (const int64_t given : *axes.list) {
    const int axis = AxisIn(shape, given);
    if (std::ranges::count(result, axis) > 0) {
      Fail<ShapeError>("axis ", axis, " of shape ", shape, " is named twice in ",
                       Shape(*axes.list));
    }
    result.push_back(axis);
  }
  return result;
}

Tensor Checked(const Tensor& values, const Tensor& bad,
               std::function<std::string(int64_t, int64_t)> describe, Size size) {
  const Tensor wide = Cast(values, i64);
  graph::Detail detail = graph::CheckDetail{graph::ScopePath(), std::move(describe)};
  return Wrap(graph::Record({.op = Op::kCheck,
                             .inputs = std::array{NodeOf(wide), NodeOf(bad)},
                             .argument = static_cast<uint64_t>(size.code()),
                             .detail = &detail}));
}

Tensor Vetted(const Tensor& x, const Tensor& bad, std::function<std::string(int64_t)> describe) {
  const Tensor check =
      Checked(Apply(Op::kIota, {ShapeOf(bad), i64}, {}), bad,
              [describe = std::move(describe)](int64_t place, int64_t) { return describe(place); });
  return Apply(Op::kVetted, {NodeOf(x), NodeOf(check)});
}

const Shape& KnownShape(const Tensor& x) {
  if (graph::HasUnknownSize(NodeOf(x)->type)) {
    graph::SizeTrace::NotePeek();
    Fail<ShapeError>("a size is unknown while a Subgraph traces its body");
  }
  return ShapeOf(x);
}

DType RequireReal(DType dtype) {
  if (IsComplex(dtype)) graph::FailForComplex(dtype);
  return dtype;
}

Handle Read(const Tensor& tensor) {
  Handle held(NodeOf(tensor));
  if (QuantizedOf(held.get()) != nullptr) held = Handle(NodeOf(Apply(Op::kIdentity, {held.get()})));
  Node* node = held.get();
  graph::Flush({.targets = {&node, 1}});
  graph::ThrowIfFailed(node);
  return held;
}

kernels::Buffer ReadToHost(const Tensor& tensor) { return graph::OnHost(Read(tensor).get()); }

}  // namespace lull::internal
