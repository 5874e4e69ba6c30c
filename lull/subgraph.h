// A function that is traced once, and can then be called, or asked about shapes, many times.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <string>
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

// Unlike shape(), this may be asked in a Subgraph's body of a tensor with an unknown size.
Spec spec_of(Input x);

// What a body has recorded, as plain data, for tools such as an exporter. The primitives and their
// attributes are lull's own, and may change with a release. docs/subgraphs.md lists the attributes.
struct TraceView {
  struct Size {
    int64_t number = 0;
    int formula = -1;  // Its place among the formulas, if it is unknown.
  };
  // "sum", "difference", "product", "quotient" (rounded down), "min", "max", "stretch" (a, or b if
  // that is 1), "input" (axis b of input a), or "data" for one that only a value tells.
  struct Formula {
    std::string name;
    Size a, b;
  };
  struct Op {
    // A primitive's, or "input", "constant", or "size" for an i64 that is its argument.
    std::string name;
    std::vector<int> operands;  // Earlier ops.
    DType dtype;
    std::vector<Size> shape;
    Size argument;  // Such as an input's number, or a slice's start.
    std::map<std::string, std::vector<int64_t>> attributes;
    Tensor value;          // A constant's. It broadcasts to the shape.
    std::string variable;  // The name of the variable that has that value, if any.
    std::string call;      // The function that recorded it, and its caller.
    Location location;
  };

  std::vector<Formula> formulas;
  std::vector<Op> ops;
  std::vector<int> outputs;
};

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
  // Traces it anew, for inputs that have their ranks and types. It is an error if the body asks for
  // an unknown size or a value, or has a loop, a branch, a transform or a custom op.
  TraceView view(Location = Location::current()) const;

 private:
  std::shared_ptr<internal::SubgraphState> state_;
};

}  // namespace lull
