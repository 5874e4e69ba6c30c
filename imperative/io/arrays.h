// The elements of one array in a file, whatever its format.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "imperative/io/input_file.h"
#include "kernels/memory/buffer.h"
#include "lull/tensor.h"

namespace lull::internal::io {

// An element type of files, with the type that it is loaded as.
struct Element {
  DType dtype;
  int bytes;
  std::string_view safetensors, numpy;
};
const Element& ElementOf(DType dtype);
// Null if no element has that name in that format.
const Element* FindElement(std::string_view Element::*format, std::string_view name);

struct Array {
  std::string what;  // For Reject.
  Element element;
  Shape shape;
  bool big_endian = false, column_major = false;
  std::string refusal;  // If lull cannot read it, why not: "has the type ...".
};

// An array that is an error only when it is used, so that the others in its file can be.
Array Unreadable(std::string what, Shape shape, std::string refusal);

// The bytes that it takes in the file. Throws if the shape is impossible.
int64_t StoredBytes(const Array& array);
// Throws unless that is `found`. No header is believed before this.
void RequireBytes(const Array& array, int64_t found);

// For a compressed one, before it is inflated. Throws if it claims more than deflate can pack into
// so many bytes, or than memory_limit allows.
void RequirePlausible(const Array& array, int64_t packed_bytes);

// Reads the elements into their final buffer.
kernels::Buffer ReadElements(const Array& array, const Source& source);
// A tensor whose elements are read from the file when they are first needed.
Tensor Lazily(const Array& array, SharedFile file, std::function<kernels::Buffer()> read);
Tensor Lazily(const Array& array, const SharedFile& file, int64_t offset);
// Reads such a tensor now, and computes nothing else.
Tensor AtOnce(Tensor lazy);

inline std::string_view BytesOf(const kernels::Buffer& buffer) {
  return {reinterpret_cast<const char*>(buffer.data()), static_cast<size_t>(buffer.bytes())};
}

}  // namespace lull::internal::io
