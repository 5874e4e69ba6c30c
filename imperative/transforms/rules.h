// Users' rules for gradients: recording them, and tracing them for a derivative.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "imperative/core/record.h"

namespace lull::internal {

// A copy that lasts, since a node keeps only a pointer to its op's name.
const char* InternName(const std::string& name);

// The value, whose derivative for the arguments is the rule's.
Tensor WithRule(const Tensor& value, const Tensors& arguments, graph::Rule rule);

// Calls each rule on the way from the targets to the ys, and returns a kRule for each. Forward mode
// takes the transpose of a rule, and so needs the rules inside it too.
std::vector<Handle> TraceRules(std::span<Node* const> ys, std::span<Node* const> targets,
                               int64_t floor, bool transposed);

}  // namespace lull::internal
