// What all of the importer and the exporter use.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lull/lull.h"
#include "support/errors.h"

namespace lull::onnx::detail {

using Ints = std::vector<int64_t>;

using support::Fail;
using support::Text;

// A name from a file, in quotes, cut short, and with no control character.
std::string Quoted(std::string_view name);

// From and to the numbers of TensorProto.DataType.
std::optional<DType> DTypeOf(int64_t code);
int CodeOf(DType dtype);
std::string NameOfType(int64_t code);

int BytesOf(DType dtype);
inline bool IsFloat(DType dtype) { return dtype >= f16 && dtype <= f64; }
inline bool IsInteger(DType dtype) { return dtype >= u8 && dtype <= i64; }
// The type in which a sum of several steps is computed.
inline DType WideOf(DType dtype) { return dtype == f16 || dtype == bf16 ? f32 : dtype; }

// Throws ShapeError if a size is negative, or it overflows.
int64_t CountOf(std::span<const int64_t> sizes);

}  // namespace lull::onnx::detail
