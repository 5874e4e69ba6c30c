// What the losses share.
#pragma once

#include "imperative/core/record.h"

namespace lull::internal {

// The mean divides by the count.
Tensor ReduceLosses(const Tensor& losses, Reduction reduction, const Operand& count);

}  // namespace lull::internal
