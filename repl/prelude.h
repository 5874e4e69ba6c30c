// What the prompt starts with. cling reads this; nothing compiles it.
#pragma once

// With these, abs(-2.5) and its kin have their floating-point overloads.
#include <math.h>
#include <stdlib.h>

#include <iostream>

#include "lull/lull.h"

// lull's own prompt brings the names in one by one, so that the user's may hide them.
#ifndef LULL_PROMPT
using namespace lull;
#endif

namespace lull_prelude {

// A list with no destructor, so that start-up compiles nothing.
struct OpenStep {
  lull::Step step;
  OpenStep* outer;
};
OpenStep* innermost = nullptr;
extern "C" {
int lull_open_steps = 0;   // The prompt shows it.
int lull_main_status = 0;  // What a script's main returned.
}

}  // namespace lull_prelude

// Opens a Step that lasts until end_step(). Steps may nest.
inline void begin_step(std::string_view name = "step") {
  using namespace lull_prelude;
  innermost = new OpenStep{lull::Step(name), innermost};
  ++lull_open_steps;
}

inline void end_step() {
  using namespace lull_prelude;
  if (innermost == nullptr) throw lull::ScopeError("end_step: begin_step() has no step open");
  delete std::exchange(innermost, innermost->outer);
  --lull_open_steps;
}

inline void help() {
  std::cout << R"(Type C++. An expression shows its value; a line that ends in ; shows nothing.

  Tensors    auto x = random::normal({2, 3});   tensor({1.0, 2.0})   zeros({4})   arange(6)
  Ops        x * 2 + 1   matmul(x, transpose(x))   sum(x, 1)   x[0]   x.shape()
  Gradients  Variable w(ones({3}));   gradient(sum(w * w), w)   backward(sum(w))   w.grad()
  Training   Parameters p;   nn::Linear f(p, 3, 1);   optim::Adam adam(p.trainable());
             for (int i = 0; i < 100; ++i) { Step step; adam.minimize(mean(f(x) * f(x))); }
  Steps      begin_step() opens a step across lines, and end_step() closes it
  Inspect    explain({x})   stats()   memory()   config()   std::cout << memory_report();

  Ctrl-C     stops a flush between kernels and loses nothing, or drops an unfinished statement
  Up         recalls earlier lines, and Ctrl-R searches them
  .L FILE    loads a source file or a shared library
  .q         quits, as Ctrl-D does

The headers in lull/ are the reference.
)";
}
