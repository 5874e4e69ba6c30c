// The handle, and reads.
#include <algorithm>
#include <cstddef>
#include <memory>
#include <vector>

#include "graph/flush/flush.h"
#include "imperative/core/host_data.h"
#include "imperative/core/promotion.h"
#include "imperative/core/record.h"
#include "imperative/ops/quantized.h"
#include "imperative/ops/sparse.h"
#include "lull/attention.h"
#include "lull/convolution.h"

namespace lull {

using namespace internal;

namespace {

const Node& Inspect(const Tensor& tensor, const char* name, Location location) {
  const Call call(name, location);
  return *NodeOf(tensor);
}

// The user's code would take an unknown size's code for a number, so asking for one ends the trace.
const Shape& Reveal(const Tensor& tensor, const char* name, Location location) {
  const bool is_asked_by_user = graph::current_call.name == nullptr;
  const Call call(name, location);
  return is_asked_by_user ? KnownShape(tensor) : ShapeOf(tensor);
}

// What a read as that type takes: a real tensor gets imaginary parts, but a complex one loses none.
Handle ReadFor(const Tensor& tensor, HostType type) {
  if (type.kind == HostType::complex)
    return Read(IsComplex(DTypeOf(tensor)) ? tensor : Cast(tensor, OwnType(type)));
  if (IsComplex(DTypeOf(tensor))) {
    Fail<ShapeError>("the type is ", DTypeOf(tensor),
                     "; read it as a std::complex, or take real, imag or abs");
  }
  return Read(tensor);
}

void CopyOut(const Node* node, HostType type, void* out) {
  const kernels::Buffer elements = graph::OnHost(node);
  kernels::VisitStored(node->type.dtype, [&]<class From>(From) {
    VisitHost(type, [&]<class To>(To) {
      ConvertElements(reinterpret_cast<const From*>(elements.data()),
                      graph::AsPairs(node->type).size(), static_cast<To*>(out));
    });
  });
}

// For a read that names no type, and so may not round.
template <std::floating_point T>
void RequireExact(const Tensor& x, const char* read) {
  if (!IsInteger(DTypeOf(x)) || kernels::SizeOf(DTypeOf(x)) < int64_t{sizeof(T)}) return;
  for (const int64_t value : x.to_vector<int64_t>()) {
    if (static_cast<long double>(static_cast<T>(value)) == value) continue;
    Fail<ValueError>("the ", DTypeOf(x), " ", value, " would be rounded; name a type with ", read,
                     "<T>(), such as ", read, "<int64_t>()");
  }
}

}  // namespace

Tensor::Tensor(const Tensor& other) : node_(Handle(other.node_).Detach()) {}

Tensor& Tensor::operator=(const Tensor& other) & {
  if (this != &other) *this = Tensor(other);
  return *this;
}

void Tensor::release() noexcept { graph::Release(node_, graph::kHandle); }

const Shape& Tensor::shape(Location location) const { return Reveal(*this, "shape", location); }

int64_t Tensor::size(Location location) const {
  return graph::CountOf(Reveal(*this, "size", location)).code();
}

int64_t Tensor::size(int axis, Location location) const {
  const Shape& shape = Inspect(*this, "size", location).type.shape;
  const auto along = [&] {
    const Call call("size", location);
    return shape[AxisIn(shape, axis)];
  };
  if (!Size(along()).known()) Reveal(*this, "size", location);
  return along();
}

DType Tensor::dtype(Location location) const {
  return Inspect(*this, "dtype", location).type.dtype;
}

Device Tensor::device(Location location) const {
  return graph::DeviceAt(Inspect(*this, "device", location).device);
}

Options Tensor::options(Location location) const {
  return {Inspect(*this, "options", location).type.dtype, device()};
}

Storage Tensor::storage(Location location) const {
  return graph::StorageOf(&Inspect(*this, "storage", location));
}

bool Tensor::is_evaluated(Location location) const {
  const Call call("is_evaluated", location);
  graph::CloseInFlightFlushes();
  return std::ranges::all_of(StoredNodes({*this}),
                             [](const Node* node) { return node->evaluated.load(); });
}

Tensor Tensor::to(Options options, Location location) const {
  const Call call("to", location);
  const DType dtype = options.dtype.value_or(DTypeOf(*this));
  const DeviceIndex device = options.device ? IndexOf(*options.device) : NodeOf(*this)->device;
  if (SparseOf(node_) != nullptr && (device != node_->device || dtype != DTypeOf(*this))) {
    // Entries for one place add up, which to another kind of number gives another sum.
    const bool keeps_sums =
        KindOf(dtype) == KindOf(DTypeOf(*this)) || (IsInteger(DTypeOf(*this)) && IsFloat(dtype));
    if (IsComplex(dtype)) return Cast(MoveTo(*this, device), dtype);
    return Cast(ConvertSparse(*this, keeps_sums ? dtype : DTypeOf(*this), device), dtype);
  }
  if (QuantizedOf(node_) != nullptr && IsFloat(dtype) &&
      (device != node_->device || dtype != DTypeOf(*this)))
    return WithParts(*this, [&](const Tensor& part) { return MoveTo(part, device); }, dtype);
  // The narrower type crosses.
  return kernels::SizeOf(dtype) < kernels::SizeOf(DTypeOf(*this))
             ? MoveTo(Cast(*this, dtype), device)
             : Cast(MoveTo(*this, device), dtype);
}

double Tensor::item(Location location) const {
  const Call call("item", location);
  const auto value = item<double>();
  RequireExact<double>(*this, "item");
  return value;
}

std::vector<float> Tensor::to_vector(Location location) const {
  const Call call("to_vector", location);
  if (DTypeOf(*this) == f64) {
    Fail<ValueError>(
        "f64 would be rounded to float; name a type with to_vector<T>(), such as "
        "to_vector<double>()");
  }
  RequireExact<float>(*this, "to_vector");
  return to_vector<float>();
}

std::shared_ptr<const void> Tensor::read_all(HostType type, Location location) const {
  const Call call("to_vector", location);
  const graph::Handle read = ReadFor(*this, type);
  const Node* node = read.get();
  if (IsStoredAs(node->type.dtype, type)) {
    const auto stored = std::make_shared<kernels::Buffer>(graph::OnHost(node));
    return {stored, stored->data()};
  }
  const auto converted = std::make_shared_for_overwrite<std::max_align_t[]>(
      kernels::DivideRoundingUp(node->type.size() * type.bytes, sizeof(std::max_align_t)));
  CopyOut(node, type, converted.get());
  return {converted, converted.get()};
}

void Tensor::read_one(HostType type, void* out, Location location) const {
  const Call call("item", location);
  if (size() != 1) Fail<ShapeError>("it needs exactly one element, but the shape is ", shape());
  CopyOut(ReadFor(*this, type).get(), type, out);
}

Tensor::operator bool() const {
  const Call call("truth test", Location());
  return item<bool>();
}

void eval(const Tensors& tensors, Location location) {
  const Call call("eval", location);
  const auto nodes = StoredNodes(tensors);
  graph::Flush({.targets = nodes});
  for (const Node* node : nodes) graph::ThrowIfFailed(node);
  for (const Node* node : nodes) graph::Await(node);
}

}  // namespace lull
