// An ONNX graph that is being built. Only what its outputs need is written.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "onnx/format/wire.h"

namespace lull::onnx::detail {

class GraphWriter;

// A value in the graph.
struct Wire {
  Wire To(DType other) const;
  // A scalar of its type.
  Wire Like(double number) const;

  GraphWriter* graph = nullptr;
  int id = 0;
  DType dtype = f32;
};
using Wires = std::vector<Wire>;

using EncodedAttributes = std::vector<Encoder>;
Encoder IntAttribute(std::string_view name, int64_t value);
Encoder ListAttribute(std::string_view name, const Ints& values);
Encoder TextAttribute(std::string_view name, std::string_view text);

// Its result has the type of its first input, unless that is named. It is the node's last output.
Wire Emit(const char* op, const Wires& inputs, const EncodedAttributes& attributes = {},
          std::optional<DType> dtype = std::nullopt, int outputs = 1);

// A size as a port declares it: a number, or a name.
struct DeclaredSize {
  int64_t number;
  std::string name;
};

class GraphWriter {
 public:
  Wire Input(const std::string& name, DType dtype, const std::vector<DeclaredSize>& shape);
  void Output(const std::string& name, Wire value, const std::vector<DeclaredSize>& shape);
  // Under that name, if it is free.
  Wire Constant(const Tensor& value, const std::string& name = "");
  Wire List(const Ints& values);
  Wire Scalar(double number, DType dtype);
  // An error, if an output turns out to need it.
  Wire Refusal(std::string message, DType dtype);

  // The old file stays until the new one is whole.
  void Write(const std::string& path);

 private:
  friend Wire Emit(const char* op, const Wires& inputs, const EncodedAttributes& attributes,
                   std::optional<DType> dtype, int outputs);

  // An input, a constant, a node or a refusal.
  struct Entry {
    std::string name;
    Tensor constant;
    const char* op = nullptr;
    std::vector<int> inputs;
    EncodedAttributes attributes;
    int outputs = 1;
    std::string refusal;
    bool is_needed = false;
  };

  Wire Add(Entry entry, DType dtype);
  void Claim(const std::string& name);
  void FindWhatIsNeeded();
  Encoder NodeOf(const Entry& entry) const;

  std::vector<Entry> entries_;
  Encoder ports_;
  std::set<std::string> names_;
  std::map<Ints, Wire> lists_;
  std::map<std::pair<uint64_t, DType>, Wire> scalars_;
};

}  // namespace lull::onnx::detail
