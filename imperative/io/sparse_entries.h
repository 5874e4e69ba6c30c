// A file has only dense arrays, so a sparse tensor NAME is stored as its parts: NAME:csr:values,
// :columns, :offsets and :shape, or NAME:row_sparse:values, :rows and :shape.
#pragma once

#include <string>

#include "lull/nn.h"

namespace lull::internal::io {

NamedTensors SplitIntoParts(const NamedTensors& tensors);
// Reads only the shapes. `what` names the file in an error.
NamedTensors JoinSparse(NamedTensors entries, const std::string& what);

}  // namespace lull::internal::io
