// lull's side of each case. cases.py has PyTorch's, under the same name.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "lull/lull.h"

namespace lull::test {

// The inputs are also variables of the parameters, where a layer finds PyTorch's weights by name.
using Case = std::function<Tensor(const Tensors& inputs, const Parameters& parameters)>;
const std::map<std::string, Case>& Cases();

}  // namespace lull::test
