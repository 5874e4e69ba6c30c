// The derivatives of ops whose many uses of one value are best pulled back all at once.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "graph/transforms/cotangent.h"

namespace lull::graph {

// A row of a kGather's cotangent, which belongs to a row of one of its sources.
struct ReturnedRow {
  int32_t to, from;
  Id cotangent;
};

// The source's cotangent. The rows have one size, and are all tagged if it is to be.
Cotangent PullRows(Value source, std::span<const ReturnedRow> rows, bool tagged);

// A small matmul, and the operand that it shares with others, such as a recurrence's weight.
struct SharedProduct {
  Value y, cotangent;
  int operand;
};

// Whether copying its other operand and its cotangent costs less than a term for that operand.
bool IsWorthJoining(Value y, int operand);

// Gives terms of the shared operand's cotangent, each of which stands for many of the products.
void PullProducts(std::vector<SharedProduct> products, absl::FunctionRef<void(Value)> add);

}  // namespace lull::graph
