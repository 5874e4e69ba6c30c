#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>
#include <variant>
#include <vector>

#include "imperative/core/host_data.h"
#include "imperative/core/promotion.h"
#include "imperative/core/record.h"
#include "lull/attention.h"
#include "lull/convolution.h"

namespace lull {

using namespace internal;

namespace {

Tensor Full(const Shape& shape, const Scalar& value, DType dtype) {
  return Apply(Op::kFill, {shape, dtype}, {}, Attribute(), ScalarBits(value, dtype));
}

Tensor Iota(int64_t count, DType dtype) { return IotaAlong({count}, 0, dtype); }

void Collect(const Literal& literal, const Shape& shape, int axis,
             std::vector<const Literal*>& numbers) {
  if (axis == shape.rank() && literal.number) return numbers.push_back(&literal);
  if (axis == shape.rank() || literal.number || std::ssize(literal.items) != shape[axis]) {
    Fail<ShapeError>("the literal is ragged: it starts as shape ", shape, ", but at depth ", axis,
                     " it has ",
                     literal.number ? "a number" : graph::Text("a list of ", literal.items.size()));
  }
  for (const Literal& item : literal.items) Collect(item, shape, axis + 1, numbers);
}

}  // namespace

Tensor tensor(const Literal& literal, Options options, Location location) {
  const Call call("tensor", location, options);
  std::vector<int64_t> sizes;
  for (const Literal* level = &literal; !level->number; level = level->items.data()) {
    sizes.push_back(std::ssize(level->items));
    if (level->items.empty()) break;
  }
  Type type{sizes};
  graph::CheckShape(type.shape);
  std::vector<const Literal*> numbers;
  Collect(literal, type.shape, 0, numbers);

  // As Scalar's alternatives, and then for a complex number.
  const std::array own_types = {boolean, i32, DefaultDType(), kernels::ComplexOf(DefaultDType())};
  size_t kind = numbers.empty() ? 2 : 0;
  for (const Literal* x : numbers) kind = std::max(kind, x->imaginary ? 3 : x->number->index());
  type.dtype = options.dtype.value_or(own_types[kind]);
  if (!IsComplex(type.dtype)) RequireReal(own_types[kind]);
  kernels::Buffer buffer = graph::Allocate(type);
  const int64_t bytes = kernels::SizeOf(kernels::RealOf(type.dtype));
  std::byte* out = buffer.data();
  const auto put = [&](const Scalar& number) {
    const uint64_t bits = ScalarBits(number, type.dtype);
    std::memcpy(std::exchange(out, out + bytes), &bits, bytes);
  };
  for (const Literal* x : numbers) {
    put(*x->number);
    if (IsComplex(type.dtype)) put(x->imaginary.value_or(0));
  }
  return Wrap(graph::OnDefaultDevice(graph::RecordStored(type, std::move(buffer))));
}

Tensor internal::copy_from_host(const void* data, size_t count, HostType host, const Shape& shape,
                                Options options, Location location) {
  const Call call("from_data", location, options);
  const Type type{ShapeForCount(shape, count), options.dtype.value_or(OwnType(host))};
  if (!IsComplex(type.dtype)) RequireReal(OwnType(host));
  if (IsComplex(type.dtype) && host.kind != HostType::complex)
    return Cast(copy_from_host(data, count, host, shape, kernels::RealOf(type.dtype), location),
                type.dtype);
  kernels::Buffer buffer = graph::Allocate(type);
  VisitHost(host, [&]<class T>(T) {
    StoreElements(static_cast<const T*>(data), graph::AsPairs(type).size(), type.dtype,
                  buffer.data());
  });
  return Wrap(graph::OnDefaultDevice(graph::RecordStored(type, std::move(buffer))));
}

Tensor from_pixels(std::span<const uint8_t> rgba, int64_t height, int64_t width, int channels,
                   Location location) {
  const Call call("from_pixels", location);
  if (channels < 1 || channels > 4) {
    Fail<ValueError>("channels must lie in [1, 4], but is ", channels);
  }
  const Tensor pixels = from_data(rgba, {height, width, 4});
  return Cast(SliceAxis(pixels, 2, 0, channels), i32);
}

Tensor zeros(const Shape& shape, Options options, Location location) {
  const Call call("zeros", location, options);
  return full(shape, 0, options);
}

Tensor ones(const Shape& shape, Options options, Location location) {
  const Call call("ones", location, options);
  return full(shape, 1, options);
}

Tensor full(const Shape& shape, HostNumber value, Options options, Location location) {
  const Call call("full", location, options);
  return Full(shape, value.value, options.dtype.value_or(DefaultDType()));
}

Tensor zeros_like(Input x) {
  const Call call("zeros_like", x);
  return zeros(ShapeOf(x), DTypeOf(x));
}

Tensor ones_like(Input x) {
  const Call call("ones_like", x);
  return ones(ShapeOf(x), DTypeOf(x));
}

Tensor eye(int64_t n, Options options, Location location) {
  const Call call("eye", location, options);
  const DType dtype = options.dtype.value_or(DefaultDType());
  graph::CheckShape({n, n});
  const Tensor index = Iota(n, i32);
  return Cast(expand_dims(index, 1) == index, dtype);
}

Tensor arange(Dim stop, Options options, Location location) {
  return arange(0, stop, 1, options, location);
}

Tensor arange(Dim start, Dim stop, Dim step, Options options, Location location) {
  const Call call("arange", location, options);
  const DType dtype = options.dtype.value_or(i64);
  if (step.value == 0) Fail<ValueError>("the step must not be 0");
  const __int128 reach =
      __int128{stop.value} - start.value + step.value - (step.value > 0 ? 1 : -1);
  const auto count = static_cast<int64_t>(std::clamp<__int128>(reach / step.value, 0, INT64_MAX));
  graph::CheckShape({count});
  if (count > 0) {
    ScalarBits(start.value, dtype);
    ScalarBits(static_cast<int64_t>(start.value + __int128{count - 1} * step.value), dtype);
  }
  if (start.value == 0 && step.value == 1) return Iota(count, dtype);
  return Cast(Iota(count, i64) * step.value + start.value, dtype);
}

Tensor internal::arange_of_floats(double start, double stop, double step, Options options,
                                  Location location) {
  const Call call("arange", location, options);
  const double count = std::ceil((stop - start) / step);
  if (!std::isfinite(count) || !std::isfinite(step))
    Fail<ValueError>("the range from ", start, " to ", stop, " by ", step, " has no end");
  const Tensor index = Iota(static_cast<int64_t>(std::clamp(count, 0.0, 0x1p62)), f64);
  return Cast(start + index * step, options.dtype.value_or(DefaultDType()));
}

Tensor linspace(double start, double stop, int64_t count, Options options, Location location) {
  const Call call("linspace", location, options);
  const DType dtype = options.dtype.value_or(DefaultDType());
  const bool floors = IsInteger(dtype);
  if (count == 1) return Full({1}, floors ? std::floor(start) : start, dtype);
  const Tensor index = Iota(count, f64);
  const double step = (stop - start) / static_cast<double>(count - 1);
  const Tensor points = where(index == count - 1, stop, start + index * step);
  if (!floors || count == 0) return Cast(points, dtype);
  for (const double end : {start, stop}) ScalarBits(std::floor(end), dtype);
  return Cast(floor(points), dtype);
}

}  // namespace lull
