#include <array>
#include <fstream>
#include <utility>

#include "absl/strings/ascii.h"
#include "onnx/format/proto.h"
#include "onnx/format/schema.h"

namespace lull::onnx::detail {
namespace {

constexpr int64_t kNewestOpset = 26;
// Attributes, initializers and ports, which take far more memory than their bytes in the file.
constexpr int64_t kMaxParts = 10 * kMaxNodes;
constexpr int64_t kMaxNameBytes = 8192;

std::string DomainOf(std::string name) { return name == "ai.onnx" ? "" : std::move(name); }

void SetOpset(std::vector<Node>& nodes, int64_t opset) {
  for (Node& node : nodes) {
    node.opset = opset;
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph != nullptr) SetOpset(attribute.graph->nodes, opset);
    }
  }
}

class ModelReader {
 public:
  ModelReader(const std::filesystem::path& path, Problems& problems)
      : files_{path}, problems_(problems) {}

  ModelFile Read(Fields fields) {
    ModelFile model;
    int64_t opset = 0;
    bool has_graph = false;
    while (const int number = fields.Next()) {
      if (number == field::model::kOpset) ReadOpset(fields.Message(), opset);
      if (number == field::model::kFunction) ReadFunction(fields.Message(), model);
      if (number != field::model::kGraph) continue;
      model.graph = ReadGraph(fields.Message(), 0);
      has_graph = true;
    }
    if (!has_graph || !has_opset_)
      Fail<FileError>("it is cut off, or no ONNX model: it has no ", has_graph ? "opset" : "graph");
    SetOpset(model.graph.nodes, opset);
    return model;
  }

 private:
  void CountPart() {
    if (++parts_ > kMaxParts) Fail<FileError>("it has over ", kMaxParts, " names and attributes");
  }

  std::string ReadName(Fields& fields) {
    CountPart();
    if (fields.size() > kMaxNameBytes) Fail<FileError>("a name has over ", kMaxNameBytes, " bytes");
    return fields.String();
  }

  void ReadOpset(Fields fields, int64_t& opset) {
    std::string domain;
    int64_t version = 0;
    while (const int number = fields.Next()) {
      if (number == field::opset::kDomain) domain = DomainOf(fields.String());
      if (number == field::opset::kVersion) version = fields.Integer();
    }
    has_opset_ = true;
    if (!domain.empty()) return;
    opset = version;
    if (version > kNewestOpset)
      problems_.insert(Text("opset ", version, ", beyond ", kNewestOpset));
  }

  void ReadFunction(Fields fields, ModelFile& model) {
    namespace own = field::function;
    CountPart();
    Function function;
    std::string name, domain, overload;
    int64_t opset = 0;
    while (const int number = fields.Next()) {
      if (number == own::kName) name = ReadName(fields);
      if (number == own::kDomain) domain = DomainOf(fields.String());
      if (number == own::kOverload) overload = ReadName(fields);
      if (number == own::kInput) function.inputs.push_back(ReadName(fields));
      if (number == own::kOutput) function.outputs.push_back(ReadName(fields));
      if (number == own::kNode) function.nodes.push_back(ReadNode(fields.Message(), 0));
      if (number == own::kDefault) function.defaults.push_back(ReadAttribute(fields.Message(), 0));
      if (number == own::kOpset) ReadOpset(fields.Message(), opset);
    }
    SetOpset(function.nodes, opset);
    model.functions[{domain, overload.empty() ? name : name + ":" + overload}] =
        std::move(function);
  }

  Graph ReadGraph(Fields fields, int depth) {
    namespace own = field::graph;
    if (depth > kMaxDepth) Fail<FileError>("its graphs nest over ", kMaxDepth, " deep");
    Graph graph;
    while (const int number = fields.Next()) {
      CountPart();
      if (number == own::kNode) graph.nodes.push_back(ReadNode(fields.Message(), depth));
      if (number == own::kInput) graph.inputs.push_back(ReadPort(fields.Message()));
      if (number == own::kOutput) graph.outputs.push_back(ReadPort(fields.Message()));
      if (number == own::kSparseInitializer) problems_.insert("sparse initializers");
      if (number == own::kInitializer)
        graph.initializers.push_back(ReadTensor(fields.Message(), files_, problems_));
    }
    return graph;
  }

  Node ReadNode(Fields fields, int depth) {
    namespace own = field::node;
    if (++nodes_ > kMaxNodes) Fail<FileError>("it has over ", kMaxNodes, " nodes");
    Node node;
    std::string overload;
    while (const int number = fields.Next()) {
      if (number == own::kInput) node.inputs.push_back(ReadName(fields));
      if (number == own::kOutput) node.outputs.push_back(ReadName(fields));
      if (number == own::kName) node.name = ReadName(fields);
      if (number == own::kOp) node.op = ReadName(fields);
      if (number == own::kDomain) node.domain = DomainOf(fields.String());
      if (number == own::kOverload) overload = ReadName(fields);
      if (number == own::kAttribute)
        node.attributes.push_back(ReadAttribute(fields.Message(), depth));
    }
    if (!overload.empty()) node.op += ":" + overload;
    return node;
  }

  Attribute ReadAttribute(Fields fields, int depth) {
    namespace own = field::attribute;
    CountPart();
    Attribute attribute;
    while (const int number = fields.Next()) {
      if (number == own::kName) attribute.name = ReadName(fields);
      if (number == own::kReference) attribute.reference = fields.String();
      if (number == own::kKind) attribute.kind = fields.Integer();
      if (number == own::kInteger || number == own::kIntegers) fields.AppendTo(attribute.integers);
      if (number == own::kText || number == own::kTexts)
        attribute.texts.push_back(ReadName(fields));
      if (number == own::kTensor)
        attribute.tensor = ReadTensor(fields.Message(), files_, problems_).value;
      if (number == own::kGraph)
        attribute.graph = std::make_shared<Graph>(ReadGraph(fields.Message(), depth + 1));
      if (number != own::kFloat && number != own::kFloats) continue;
      std::vector<float> floats((fields.size() + 3) / 4);
      fields.ReadBytes(floats.data());
      attribute.floats.insert(attribute.floats.end(), floats.begin(), floats.end());
    }
    return attribute;
  }

  Port ReadPort(Fields fields) {
    namespace own = field::port;
    Port port;
    while (const int number = fields.Next()) {
      if (number == own::kName) port.name = ReadName(fields);
      if (number != own::kType) continue;
      constexpr int kDenotation = 6;
      Fields type = fields.Message();
      while (const int kind = type.Next()) {
        if (kind == own::kTensorType) port.spec = ReadTensorType(type.Message());
        port.is_tensor &= kind == own::kTensorType || kind == kDenotation;
      }
    }
    return port;
  }

  Spec ReadTensorType(Fields fields) {
    namespace own = field::port;
    Spec spec;
    while (const int number = fields.Next()) {
      if (number == own::kElementType && fields.Integer() != 0) {
        spec.dtype = DTypeOf(fields.Integer());
        if (!spec.dtype) problems_.insert("the type " + NameOfType(fields.Integer()));
      }
      if (number != own::kShape) continue;
      Ints sizes;
      for (Fields shape = fields.Message(); shape.Next() != 0;) {
        if (std::ssize(sizes) == Shape::max_rank)
          Fail<FileError>("a shape has over ", Shape::max_rank, " axes");
        sizes.push_back(unknown);
        Fields dim = shape.Message();
        while (const int part = dim.Next()) {
          if (part == own::kDimValue) sizes.back() = std::max(dim.Integer(), unknown);
        }
      }
      spec.shape = sizes;
    }
    return spec;
  }

  ExternalFiles files_;
  Problems& problems_;
  int64_t nodes_ = 0, parts_ = 0;
  bool has_opset_ = false;
};

// What people have in a model's place. A model starts with the number of a field.
void RejectOtherFormats(std::string_view head) {
  constexpr auto kStarts = std::to_array<std::pair<std::string_view, const char*>>({
      {"version https://git-lfs", "a Git LFS pointer; fetch the data with 'git lfs pull'"},
      {"PK\3\4", "a zip archive, as torch.save writes; load opens that"},
      {"\x1f\x8b", "gzipped; unpack it first"},
      {"GGUF", "GGUF, which load opens"},
      {"<", "an HTML or XML page, perhaps the error page of a failed download"},
      {"{", "JSON"},
      {"ir_version", "a model as text; save it in the binary form"},
  });
  const auto reject = [](const char* kind) { Fail<FileError>("it is no ONNX model, but ", kind); };
  if (head.empty()) reject("empty");
  if (head.size() > 8 && head.substr(4, 5) == std::string_view("\0\0\0\0{", 5))
    reject("safetensors, which load opens");
  if (head.size() > 8 && head.substr(4, 4) == "ORTM") reject("in ONNX Runtime's own format");
  if (head.starts_with("\xef\xbb\xbf")) head.remove_prefix(3);
  for (const auto& [start, kind] : kStarts) {
    if (absl::StripLeadingAsciiWhitespace(head).starts_with(start)) reject(kind);
  }
}

}  // namespace

ModelFile ReadModel(const std::filesystem::path& path, Problems& problems) {
  std::error_code error;
  const auto size = static_cast<int64_t>(std::filesystem::file_size(path, error));
  if (error) Fail<FileError>("it cannot be opened: ", error.message());
  std::filebuf in;
  if (in.open(path, std::ios::in | std::ios::binary) == nullptr)
    Fail<FileError>("it cannot be read");
  std::string head(32, '\0');
  head.resize(in.sgetn(head.data(), std::ssize(head)));
  RejectOtherFormats(head);
  in.pubseekpos(0);
  return ModelReader(path, problems).Read(Fields(in, size));
}

}  // namespace lull::onnx::detail
