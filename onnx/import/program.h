// A graph, compiled to steps over numbered slots. Its subgraphs share those, and so see its values.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "onnx/format/proto.h"
#include "onnx/import/value.h"

namespace lull::onnx::detail {

// The slot of an input or an output that is left out.
inline constexpr int kNoSlot = -1;

// A step's inputs.
struct Inputs {
  // Undefined past their end.
  const Value& operator[](size_t i) const;
  size_t size() const { return slots.size(); }
  Tensor tensor(size_t i) const { return (*this)[i].tensor(); }
  // Undefined if it is left out.
  Tensor optional(size_t i) const { return (*this)[i].defined() ? tensor(i) : Tensor(); }
  Values From(size_t first) const;

  Values& frame;
  const std::vector<int>& slots;
};

struct Results {
  Results(Tensor only) {
    all.emplace_back(std::move(only));
  }  // NOLINT(google-explicit-constructor)
  Results(Value only) { all.push_back(std::move(only)); }  // NOLINT(google-explicit-constructor)
  Results(Values several) : all(std::move(several)) {}     // NOLINT(google-explicit-constructor)

  Values all;
};

using Action = std::function<Results(const Inputs&)>;

struct Step {
  Action action;
  std::vector<int> inputs, outputs;
  // What no later step reads. A flush on the way would store it otherwise.
  std::vector<int> last_uses;
  std::string label;
};

struct Body {
  Values Run(Values& frame, const Values& given) const;

  std::vector<Step> steps;
  std::vector<int> inputs, outputs;
  std::vector<Spec> output_specs;
};

struct Program {
  struct Constant {
    int slot;
    Value value;
    Variable weight;  // If it is one.
  };

  // With each constant in its slot, on that device.
  Values NewFrame(Device device) const;

  Body body;
  std::vector<Constant> constants;
  int slots = 0;
  Parameters parameters;
};

// Replaces each call of a function by its nodes, and leaves each Constant with a tensor.
void Flatten(ModelFile& file);
// Replaces what exporters take apart by single ops.
void RecognizePatterns(Graph& graph);
// Throws FileError if the graph is damaged. It can run only if there are no problems.
Program Compile(const Graph& graph, Problems& problems);

}  // namespace lull::onnx::detail
