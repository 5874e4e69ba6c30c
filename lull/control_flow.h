// Loops and branches inside the graph. Each calls its functions once, on placeholders, and reads
// nothing. They nest, and work under every transform. A function may capture tensors and variables,
// which get gradients. It may not write a variable, or read what depends on a placeholder.
#pragma once

#include <cstdint>
#include <functional>

#include "lull/tensor.h"

namespace lull {

// From a body: what to stack, and the next states, each with the type, shape and device of the
// last. From a loop: those outputs with a row for each iteration, and the final states.
struct LoopResult {
  Tensors outputs, states;
};

// An iteration for each row of the sequences, which must have as many. Each iteration draws its own
// random numbers.
LoopResult scan(const std::function<LoopResult(const Tensors& items, const Tensors& states)>& body,
                const Tensors& sequences, const Tensors& states, Location = Location::current());

// The same, so many times. The index is an i64 scalar.
LoopResult for_loop(
    int64_t count,
    const std::function<LoopResult(const Tensor& index, const Tensors& states)>& body,
    const Tensors& states, Location = Location::current());

struct WhileResult {
  Tensors outputs;  // With max_iterations rows, of which the unused are zeros.
  Tensors states;
  Tensor iterations;  // An i64 scalar.
};
// Runs the body while the test of the states, one element, is not zero. Reaching max_iterations is
// no error.
WhileResult while_loop(const std::function<Tensor(const Tensors& states)>& test,
                       const std::function<LoopResult(const Tensors& states)>& body,
                       const Tensors& states, int64_t max_iterations,
                       Location = Location::current());

// The results of `then` if the test, one element, is not zero, and else those of `otherwise`. They
// must agree in type, shape and device. The branch that is not taken does not run.
Tensors cond(Input test, const std::function<Tensors()>& then,
             const std::function<Tensors()>& otherwise);

}  // namespace lull
