// A tensor as NumPy's print shows an array.
#pragma once

#include <string>

#include "lull/tensor.h"

namespace lull::internal {

// As operator<< prints it, but in no more than PrintOptions::max_lines.
std::string Shortened(const Tensor& tensor);

}  // namespace lull::internal
