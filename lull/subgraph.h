// A function that is traced once, and can then be called, or asked about shapes, many times.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <vector>

#include "lull/tensor.h"
#include "lull/transforms.h"

namespace lull {

// A size in a Spec. No tensor outside a Subgraph's body has one.
inline constexpr int64_t unknown = -1;

// What is known of a tensor.
struct Spec {
  std::optional<Shape> shape;
  std::optional<DType> dtype;
  std::optional<Storage> storage;

  bool operator==(const Spec&) const = default;
};
// Such as "f32 (?, 10) dense", with a question mark for each part that is missing.
std::ostream& operator<<(std::ostream& out, const Spec& spec);

struct Signature {
  std::vector<Spec> inputs, outputs;  // An empty list says nothing.
  bool complete = false;              // Whether nothing is unknown.
};

namespace internal {
struct SubgraphState;
}  // namespace internal

// Copies share their traces, and any thread may use them.
class Subgraph {
 public:
  // The body is traced once the inputs' ranks and types are known, and again for others. It
  // may not write a variable. Variables are read at each call. Some bodies are called again then,
  // so what else it captures must stay alive and unchanged.
  Subgraph(MultiFunction body, const std::vector<Spec>& inputs, Location = Location::current());

  // Fills in all that follows from what is known, from inputs to outputs and back. Throws a
  // ShapeError that names both sides of a conflict.
  Signature infer(const Signature& known = {}, Location = Location::current()) const;
  // Records the body's ops on these inputs, with fresh random draws.
  Tensors operator()(const Tensors& inputs, Location = Location::current()) const;

 private:
  std::shared_ptr<internal::SubgraphState> state_;
};

}  // namespace lull
