#include "imperative/io/arrays.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

#include "graph/base/settings.h"
#include "graph/flush/flush.h"
#include "imperative/core/record.h"
#include "lull/nn.h"

namespace lull::internal::io {
namespace {

static_assert(std::endian::native == std::endian::little);

// lull's own types come first. NumPy has no bf16; with ml_dtypes, as in JAX, it writes one as two
// bytes of no type.
constexpr auto kElements = std::to_array<Element>(
    {{boolean, 1, "BOOL", "b1"}, {u8, 1, "U8", "u1"},   {i8, 1, "I8", "i1"},
     {i32, 4, "I32", "i4"},      {i64, 8, "I64", "i8"}, {f16, 2, "F16", "f2"},
     {bf16, 2, "BF16", "V2"},    {f32, 4, "F32", "f4"}, {f64, 8, "F64", "f8"},
     {c64, 8, "C64", "c8"},      {c128, 16, "", "c16"}, {i32, 2, "I16", "i2"},
     {i32, 2, "U16", "u2"},      {i64, 4, "U32", "u4"}, {i64, 8, "U64", "u8"},
     {f32, 1, "F8_E4M3"},        {f32, 1, "F8_E5M2"},   {f32, 1, "F8_E4M3FNUZ"},
     {f32, 1, "F8_E5M2FNUZ"},    {f32, 1, "F8_E8M0"}});

float DecodeFloat8(std::string_view type, int bits) {
  if (type == "F8_E8M0") return bits == 0xff ? NAN : std::ldexp(1.0F, bits - 127);
  // FNUZ types have no infinity, a NaN in the place of -0, and a bias that is one higher.
  const bool fnuz = type.ends_with("FNUZ");
  const int width = type.starts_with("F8_E4") ? 3 : 2;  // The mantissa's bits.
  const int exponent = (bits & 0x7f) >> width, mantissa = bits & ((1 << width) - 1);
  const int bias = (width == 3 ? 7 : 15) + (fnuz ? 1 : 0);
  const float sign = bits < 0x80 ? 1 : -1;
  if (fnuz ? bits == 0x80 : (bits & 0x7f) > (width == 3 ? 0x7e : 0x7c)) return NAN;
  if (!fnuz && exponent == 31) return sign * INFINITY;
  const int digits = exponent == 0 ? mantissa : mantissa + (1 << width);
  return sign * std::ldexp(static_cast<float>(digits), std::max(exponent, 1) - bias - width);
}

// Backwards, so that each element may grow in place.
template <class From, class To = From>
void Transform(std::byte* data, int64_t count, const auto& function) {
  for (int64_t i = count - 1; i >= 0; --i) {
    From from;
    std::memcpy(&from, data + i * sizeof from, sizeof from);
    const To to = function(from);
    std::memcpy(data + i * sizeof to, &to, sizeof to);
  }
}

void SwapBytes(std::byte* data, int64_t count, int bytes) {
  if (bytes == 2) Transform<uint16_t>(data, count, [](auto x) { return __builtin_bswap16(x); });
  if (bytes == 4) Transform<uint32_t>(data, count, [](auto x) { return __builtin_bswap32(x); });
  if (bytes == 8) Transform<uint64_t>(data, count, [](auto x) { return __builtin_bswap64(x); });
}

// The next elements, in lull's type.
void ReadRun(const Array& array, const Source& source, int64_t count, std::byte* data) {
  const Element& element = array.element;
  if (source(data, count * element.bytes) != count * element.bytes)
    Reject(array.what, "is cut off");
  const int parts = IsComplex(element.dtype) ? 2 : 1;
  if (array.big_endian) SwapBytes(data, count * parts, element.bytes / parts);
  if (element.dtype == boolean) {
    Transform<uint8_t>(data, count, [](uint8_t x) { return x != 0; });
  } else if (element.safetensors.starts_with("F8")) {
    std::array<float, 256> values;
    for (int bits = 0; bits < 256; ++bits) values[bits] = DecodeFloat8(element.safetensors, bits);
    Transform<uint8_t, float>(data, count, [&](uint8_t bits) { return values[bits]; });
  } else if (element.numpy == "i2") {
    Transform<int16_t, int32_t>(data, count, std::identity());
  } else if (element.numpy == "u2") {
    Transform<uint16_t, int32_t>(data, count, std::identity());
  } else if (element.numpy == "u4") {
    Transform<uint32_t, int64_t>(data, count, std::identity());
  } else if (element.numpy == "u8") {
    Transform<uint64_t>(data, count, [&](uint64_t x) {
      if (x > INT64_MAX) Reject(array.what, "holds ", x, ", which does not fit in i64");
      return x;
    });
  }
}

// A piece at a time, so that there is never a second copy.
template <class T>
void ReadColumnMajor(const Array& array, const Source& source, int64_t count, T* out) {
  const Dims sizes = kernels::ToDims(array.shape);
  const Dims strides = graph::StridesIn(array.shape, graph::kRowMajor);
  Dims index(sizes.size());
  int64_t at = 0;
  std::vector<T> piece;
  for (int64_t left = count; left > 0; left -= std::ssize(piece)) {
    piece.resize(std::min<int64_t>(left, 1 << 16));
    ReadRun(array, source, std::ssize(piece), reinterpret_cast<std::byte*>(piece.data()));
    for (const T value : piece) {
      out[at] = value;
      for (size_t axis = 0; axis < sizes.size(); ++axis) {
        at += strides[axis];
        if (++index[axis] < sizes[axis]) break;
        at -= std::exchange(index[axis], 0) * strides[axis];
      }
    }
  }
}

}  // namespace

const Element& ElementOf(DType dtype) {
  return *std::ranges::find(kElements, dtype, &Element::dtype);
}

const Element* FindElement(std::string_view Element::*format, std::string_view name) {
  const auto* found = std::ranges::find(kElements, name, format);
  return found != kElements.end() && !name.empty() ? found : nullptr;
}

Array Unreadable(std::string what, Shape shape, std::string refusal) {
  Array array{.what = std::move(what),
              .element = ElementOf(f32),
              .shape = std::move(shape),
              .refusal = std::move(refusal)};
  StoredBytes(array);
  return array;
}

int64_t StoredBytes(const Array& array) {
  if (array.shape.rank() > Shape::max_rank) {
    Reject(array.what, "has ", array.shape.rank(), " axes, but a tensor has at most ",
           Shape::max_rank);
  }
  try {
    graph::CheckShape(array.shape);
  } catch (const ShapeError&) {
    Reject(array.what, "is damaged: its header gives the impossible shape ", array.shape);
  }
  return kernels::Product(array.shape) * array.element.bytes;
}

void RequireBytes(const Array& array, int64_t found) {
  if (const int64_t bytes = StoredBytes(array); found != bytes) {
    Reject(array.what, found < bytes ? "is cut off" : "is too long", ": shape ", array.shape,
           " needs ", bytes, " bytes of data, but it has ", found);
  }
}

void RequirePlausible(const Array& array, int64_t packed_bytes) {
  constexpr int64_t kMaxExpansion = 1032;
  const int64_t bytes = StoredBytes(array);
  if (bytes / kMaxExpansion > packed_bytes) {
    Reject(array.what, "is cut off or damaged: shape ", array.shape, " needs ", bytes,
           " bytes of data, and ", packed_bytes, " compressed bytes may expand at most ",
           kMaxExpansion, " times");
  }
  const int64_t limit = graph::CurrentConfig().memory_limit;
  if (limit > 0 && bytes > limit) {
    throw MemoryError(
        graph::Text(array.what, " inflates to ", bytes, " bytes, and memory_limit is ", limit));
  }
}

kernels::Buffer ReadElements(const Array& array, const Source& source) {
  const Type type{array.shape, array.element.dtype};
  kernels::Buffer buffer(type.bytes());
  if (array.column_major) {
    kernels::VisitStored(type.dtype, [&]<class T>(T) {
      IsComplex(type.dtype)
          ? ReadColumnMajor(array, source, type.size(),
                            reinterpret_cast<std::array<T, 2>*>(buffer.data()))
          : ReadColumnMajor(array, source, type.size(), reinterpret_cast<T*>(buffer.data()));
    });
  } else {
    ReadRun(array, source, type.size(), buffer.data());
  }
  return buffer;
}

Tensor Lazily(const Array& array, SharedFile file, std::function<kernels::Buffer()> read) {
  if (!array.refusal.empty()) {
    const auto refuse = [array]() -> kernels::Buffer { Reject(array.what, array.refusal); };
    return Wrap(
        graph::OnDefaultDevice(graph::RecordFetched({array.shape, array.element.dtype}, {refuse})));
  }
  auto fetch = [what = array.what, file = std::move(file), read = std::move(read)] {
    // First, or a change would pass for damage; and last, for one made meanwhile.
    file->RequireUnchanged(what);
    kernels::Buffer buffer = read();
    file->RequireUnchanged(what);
    return buffer;
  };
  Tensor tensor = Wrap(graph::OnDefaultDevice(
      graph::RecordFetched({array.shape, array.element.dtype}, {std::move(fetch)})));
  return InputFile::TooMany() ? AtOnce(tensor) : tensor;
}

Tensor Lazily(const Array& array, const SharedFile& file, int64_t offset) {
  return Lazily(array, file, [=] { return ReadElements(array, file->From(offset)); });
}

Tensor AtOnce(Tensor lazy) {
  Node* node = NodeOf(lazy);
  graph::Flush({.targets = {&node, 1}, .take_along = false});
  graph::ThrowIfFailed(node);
  return lazy;
}

}  // namespace lull::internal::io
