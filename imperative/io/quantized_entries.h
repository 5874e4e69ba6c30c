// A quantized tensor is saved as the arrays that docs/files.md lists.
#pragma once

#include <string>
#include <string_view>

#include "lull/tensor.h"

namespace lull::internal::io {

// They keep their type, whatever other floats are converted to.
inline constexpr std::string_view kScalesSuffix = ":quantized:scales";

// By the suffixes of their names.
NamedTensors QuantizedEntries(const Tensor& quantized);
// `what` names the file.
NamedTensors JoinQuantized(NamedTensors entries, const std::string& what);

}  // namespace lull::internal::io
