// What the solvers share.
#pragma once

#include "imperative/core/record.h"
#include "lull/solvers.h"

namespace lull::internal {

// The start as one row, without history. Throws for a type or an option that a solver cannot take.
Tensor SolverStart(const Tensor& start, const optim::SolverOptions& options);

// The user's function, of such a row.
Function OfRow(const Function& function, const Shape& shape);

// The largest size of an element, or 0 for none.
Tensor PeakOf(const Tensor& row);

// Counts an iteration that has led to that point. Returns whether to go on.
bool Advance(optim::Solution& solution, const Tensor& row, double value,
             const optim::SolverOptions& options);

}  // namespace lull::internal
