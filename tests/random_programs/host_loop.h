// A random host loop that carries state and reads summaries of it. It runs lazily and eagerly, and
// what the two cost is compared.
#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <span>
#include <string>

#include "lull/lull.h"

namespace lull::test {

class HostLoop {
 public:
  // An eager one writes each scan and vmap as a host loop.
  HostLoop(int64_t rows, int64_t width, bool is_eager);

  // Each seed makes one statement, the same in every iteration. Returns their names.
  std::string Iterate(std::span<const uint64_t> seeds);
  // A sum over all that it carries.
  double ReadAll() const;
  // That, and what it has collected.
  double Finish();

  // The rest is for statements.
  int Below(int n) { return static_cast<int>(choices_() % n); }
  Tensor& AnyState() { return states_[Below(3)]; }
  Tensor NewBatch() const;
  // Holds it until the next iteration starts.
  Tensor Named(const Tensor& x) { return named_.emplace_back(x); }

  const int64_t rows, width;
  const bool is_eager;
  int64_t iteration = -1;
  Tensor total, table, matrix, sparse;
  Tensors collected;
  Variable variable, weights;
  optim::Sgd sgd;

 private:
  std::mt19937_64 choices_;
  Tensors states_, named_;
};

}  // namespace lull::test
