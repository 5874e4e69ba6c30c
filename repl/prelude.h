// What the prompt starts with. cling reads this; nothing compiles it.
#pragma once

// With these, abs(-2.5) and its kin have their floating-point overloads.
#include <math.h>
#include <stdlib.h>

#include <iostream>
#include <tuple>

#include "cling/Interpreter/RuntimePrintValue.h"
#include "lull/lull.h"
#include "lull/media.h"
#include "lull/plot.h"

// x[0, 1] would mean x[1].
#pragma clang diagnostic error "-Wdeprecated-comma-subscript"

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

// For _, the last value.
template <class T>
std::decay_t<T> copy_of(T& value) {
  return value;
}
struct TheLastValueCannotBeCopied {
} uncopyable;

}  // namespace lull_prelude

namespace cling {

// cling's own would print all of a million elements.
template <class T>
  requires std::is_arithmetic_v<T> || std::is_same_v<T, std::string>
std::string printValue(const std::vector<T>* all) {
  const size_t size = all->size(), edge = lull::print_options().edge_items;
  std::string text;
  for (size_t i = 0; i < size; ++i) {
    if (i == edge && size > std::max<size_t>(100, 2 * edge)) text += ", ...", i = size - edge;
    const T element = (*all)[i];
    text += (i == 0 ? "{ " : ", ") + printValue(&element);
  }
  return size == 0 ? "{}" : text + " }";
}

}  // namespace cling

#ifdef LULL_PROMPT
extern "C" {
extern int lull_argument_count;
extern char** lull_arguments;
void lull_help(const char* name, size_t size);
}

// What followed the script's name on the command line.
inline std::vector<std::string> script_arguments() {
  return {lull_arguments + std::min(lull_argument_count, 1), lull_arguments + lull_argument_count};
}

// Prints the declarations of a name and their comments, or else the names that are near it.
inline void help(std::string_view name) { lull_help(name.data(), name.size()); }
#endif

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
  std::cout
      << R"help(Type C++. An expression shows its value, which is then _. A line that ends in ; shows nothing.

  Tensors    auto x = random::normal({2, 3});   tensor({1.0, 2.0})   zeros({4})   arange(6)
  Ops        x * 2 + 1   matmul(x, transpose(x))   sum(x, 1)   x[{0, 1}]   x.shape()
  Data       auto t = load_table("a.csv");   t.at("height")   load_image("a.png")
  Plots      plot(x[0])   scatter(x[0], x[1])   hist(x)   imshow(x).save("x.png")
  Gradients  Variable w(ones({3}));   gradient(sum(w * w), w)   backward(sum(w))   w.grad()
  Training   Parameters p;   nn::Linear f(p, 3, 1);   optim::Adam adam(p.trainable());
             for (int i = 0; i < 100; ++i) { Step step; adam.minimize(mean(f(x) * f(x))); }
  Steps      begin_step() opens a step across lines, and end_step() closes it
  Inspect    explain({x})   stats()   memory()   set_print_options({.precision = 3})

  help("sum")  explains a name, and help("lull") lists them
  Tab          completes a name, or in quotes a file's
  Ctrl-C       stops a flush between kernels and loses nothing, or drops an unfinished statement
  Up           recalls earlier lines, and Ctrl-R searches them
  .L FILE      loads a source file or a shared library
  .q           quits, as Ctrl-D does
)help";
}
