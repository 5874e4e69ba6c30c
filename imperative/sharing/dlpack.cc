#include <dlpack/dlpack.h>

#include <array>
#include <concepts>
#include <memory>
#include <utility>

#include "graph/flush/flush.h"
#include "imperative/core/record.h"
#include "lull/interop.h"
#include "lull/runtime.h"

namespace lull {

using namespace internal;

namespace {

constexpr std::array kAllTypes = {boolean, u8, i8, i32, i64, f16, bf16, f32, f64, c64, c128};

DLDataType ToDlType(DType dtype) {
  constexpr std::array kCodes = {kDLBool,   kDLUInt,  kDLInt,   kDLInt,     kDLInt,    kDLFloat,
                                 kDLBfloat, kDLFloat, kDLFloat, kDLComplex, kDLComplex};
  return {static_cast<uint8_t>(kCodes.at(static_cast<size_t>(dtype))),
          static_cast<uint8_t>(8 * kernels::SizeOf(dtype)), 1};
}

DType FromDlType(DLDataType given) {
  for (const DType dtype : kAllTypes) {
    const DLDataType own = ToDlType(dtype);
    if (given.code == own.code && given.bits == own.bits && given.lanes == 1) return dtype;
  }
  Fail<ShapeError>("lull has no type for DLPack's code ", +given.code, " with ", +given.bits,
                   " bits and ", given.lanes, " lanes");
}

template <class Managed>
Managed* Export(const Input& x) {
  struct Owner {
    Managed managed;
    kernels::Buffer value;  // With a second owner, it is never overwritten.
    Dims shape, strides;
  };
  const Shape& shape = ShapeOf(x);
  const graph::Handle read = Read(x.tensor());
  const Node* node = read.get();
  graph::Await(node);
  auto* owner = new Owner{{.dl_tensor = {.device = {kDLCPU}}},
                          node->value,
                          kernels::ToDims(shape),
                          graph::StridesIn(shape, graph::kRowMajor)};
  Managed& managed = owner->managed;
  managed.dl_tensor = {.data = node->type.size() == 0 ? nullptr : owner->value.data(),
                       .device = node->device == graph::kHost ? DLDevice{kDLCPU, 0}
                                                              : DLDevice{kDLCUDA, node->device},
                       .ndim = shape.rank(),
                       .dtype = ToDlType(DTypeOf(x)),
                       .shape = owner->shape.data(),
                       .strides = owner->strides.data()};
  managed.manager_ctx = owner;
  managed.deleter = [](Managed* self) { delete static_cast<Owner*>(self->manager_ctx); };
  return &managed;
}

Shape ShapeIn(const DLTensor& given) {
  if (given.ndim < 0 || given.ndim > Shape::max_rank) {
    Fail<ShapeError>("a tensor has 0 to ", Shape::max_rank, " axes, but this has ", given.ndim);
  }
  if (given.shape == nullptr && given.ndim > 0) Fail<ValueError>("the shape is null");
  Shape shape(std::span<const int64_t>(given.shape, given.ndim));
  graph::CheckShape(shape);
  return shape;
}

template <class Managed>
Tensor Import(Managed* managed, Location location) {
  const Call call("from_dlpack", location, Device::cpu());
  if (managed == nullptr) Fail<ValueError>("the tensor is null");
  if constexpr (std::same_as<Managed, DLManagedTensorVersioned>) {
    if (const auto [major, minor] = managed->version; major != DLPACK_MAJOR_VERSION) {
      // DLPack requires it, since the caller could do nothing else with such a tensor.
      if (managed->deleter != nullptr) managed->deleter(managed);
      Fail<ValueError>("lull reads DLPack ", DLPACK_MAJOR_VERSION, ", not ", major, ".", minor);
    }
  }
  const DLTensor& given = managed->dl_tensor;
  if (const DLDeviceType device = given.device.device_type;
      device != kDLCPU && device != kDLCUDAHost && device != kDLROCMHost) {
    Fail<DeviceError>("the tensor must be in host memory, but its DLDeviceType is ", device);
  }
  const Type type{ShapeIn(given), FromDlType(given.dtype)};
  const Shape& shape = type.shape;
  const Deleter deleter = [managed] {
    if (managed->deleter != nullptr) managed->deleter(managed);
  };
  if (type.size() == 0 || given.data == nullptr) return borrow(nullptr, shape, type.dtype, deleter);
  const std::byte* data = static_cast<const std::byte*>(given.data) + given.byte_offset;
  if (given.strides == nullptr) return borrow(data, shape, type.dtype, deleter);
  return borrow(data, shape, {given.strides, given.strides + shape.rank()}, type.dtype, deleter);
}

}  // namespace

DLManagedTensorVersioned* to_dlpack(Input x) {
  const Call call("to_dlpack", x);
  auto* managed = Export<DLManagedTensorVersioned>(x);
  managed->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  managed->flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  return managed;
}

DLManagedTensor* to_legacy_dlpack(Input x) {
  const Call call("to_legacy_dlpack", x);
  return Export<DLManagedTensor>(x);
}

Tensor from_dlpack(DLManagedTensorVersioned* managed, Location location) {
  return Import(managed, location);
}

Tensor from_dlpack(DLManagedTensor* managed, Location location) {
  return Import(managed, location);
}

}  // namespace lull
