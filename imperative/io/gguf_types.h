// The types of a GGUF file's tensors, by their numbers there.
#pragma once

#include <cstdint>
#include <string>

#include "imperative/io/input_file.h"

namespace lull::internal::io {

// 0 for a type that lull lacks. Throws if the shape is impossible.
int64_t GgufBytes(const std::string& what, const Shape& shape, uint32_t type);
// It is read when it is first needed.
Tensor OpenGgufTensor(const std::string& what, const Shape& shape, uint32_t type,
                      const SharedFile& file, int64_t offset);

}  // namespace lull::internal::io
