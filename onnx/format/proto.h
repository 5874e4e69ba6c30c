// An ONNX file as plain data.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "onnx/format/basics.h"
#include "onnx/format/wire.h"

namespace lull::onnx::detail {

// Of graphs within graphs and of functions within functions, and of all their nodes once the
// functions are inlined.
inline constexpr int kMaxDepth = 32;
inline constexpr int64_t kMaxNodes = 500'000;

using Names = std::vector<std::string>;
// What the file has and lull lacks, so that one error can list it all.
using Problems = std::set<std::string>;

struct Graph;

struct Attribute {
  std::string name;
  std::string reference;  // In a function: the attribute of the call that it stands for.
  int64_t kind = 0;
  Ints integers;
  std::vector<double> floats;
  Names texts;
  Tensor tensor;
  std::shared_ptr<Graph> graph;
};

struct Node {
  std::string op, domain, name;  // The op has any overload after a colon.
  int64_t opset = 0;             // Of the default domain.
  Names inputs, outputs;         // An empty name leaves one out.
  std::vector<Attribute> attributes;
  bool is_recognized = false;  // It stands for a pattern, and no file can hold it.
};

// An input or an output. What is not declared is missing from the spec.
struct Port {
  std::string name;
  Spec spec;
  bool is_tensor = true;
};

struct Initializer {
  std::string name;
  Tensor value;  // Undefined if lull lacks its type.
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<Initializer> initializers;
  std::vector<Port> inputs, outputs;
};

struct Function {
  Names inputs, outputs;
  std::vector<Attribute> defaults;
  std::vector<Node> nodes;
};

struct ModelFile {
  Graph graph;
  std::map<std::pair<std::string, std::string>, Function> functions;  // By domain and op.
};

// The model's path, and how much has been read of each file beside it.
struct ExternalFiles {
  std::filesystem::path model;
  std::map<std::filesystem::path, int64_t> bytes_read;
};

// These throw FileError, without the path.
ModelFile ReadModel(const std::filesystem::path& path, Problems& problems);
Initializer ReadTensor(Fields fields, ExternalFiles& files, Problems& problems);

}  // namespace lull::onnx::detail
