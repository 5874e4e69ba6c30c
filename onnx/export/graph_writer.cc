#include "onnx/export/graph_writer.h"

#include <bit>
#include <cstring>
#include <filesystem>
#include <utility>

#include "lull/io.h"
#include "onnx/format/schema.h"

namespace lull::onnx::detail {
namespace {

constexpr int kWrittenOpset = 18, kWrittenIrVersion = 8;
// A protocol buffer has under 2 GiB. Beyond this, the weights go into a file of their own.
constexpr int64_t kMaxEmbeddedBytes = 2'000'000'000, kMinExternalBytes = 4096;

Encoder NamedAttribute(std::string_view name, field::Kind kind) {
  return Encoder().String(field::attribute::kName, name).Integer(field::attribute::kKind, kind);
}

Encoder PortOf(const std::string& name, DType dtype, const std::vector<DeclaredSize>& sizes) {
  namespace own = field::port;
  Encoder shape;
  for (const auto& [number, symbol] : sizes)
    shape.Message(own::kDim, symbol.empty() ? Encoder().Integer(own::kDimValue, number)
                                            : Encoder().String(own::kDimName, symbol));
  const Encoder type =
      Encoder().Integer(own::kElementType, CodeOf(dtype)).Message(own::kShape, shape);
  return Encoder()
      .String(own::kName, name)
      .Message(own::kType, Encoder().Message(own::kTensorType, type));
}

// Some encoded bytes, and then a weight's own.
struct Piece {
  std::string head;
  Span<std::byte> elements;
};

internal::NewFile FileOf(const std::string& path, const std::vector<Piece>& pieces) {
  internal::NewFile file{path};
  for (const auto& [head, elements] : pieces) {
    file.pieces.emplace_back(head);
    file.pieces.emplace_back(reinterpret_cast<const char*>(elements.data()), elements.size());
  }
  return file;
}

// Where a file of external data lies, and what it holds so far.
struct ExternalData {
  void Take(Span<std::byte> elements, Encoder& tensor) {
    const std::map<std::string, std::string> entries = {
        {"location", std::filesystem::path(path).filename()},
        {"offset", Text(bytes)},
        {"length", Text(elements.size())}};
    for (const auto& [key, value] : entries)
      tensor.Message(field::tensor::kExternal,
                     Encoder().String(field::entry::kKey, key).String(field::entry::kValue, value));
    tensor.Integer(field::tensor::kLocation, 1);
    bytes += elements.size();
    pieces.push_back({"", std::move(elements)});
  }

  std::string path;
  std::vector<Piece> pieces;
  size_t bytes = 0;
};

Piece InitializerOf(const std::string& name, const Tensor& value, ExternalData* external) {
  namespace own = field::tensor;
  Encoder tensor;
  for (const int64_t size : value.shape()) tensor.Integer(own::kDims, size);
  tensor.Integer(own::kType, CodeOf(value.dtype())).String(own::kName, name);
  Span<std::byte> elements = as_span<std::byte>(value);
  if (external != nullptr && std::ssize(elements) >= kMinExternalBytes) {
    external->Take(std::exchange(elements, {}), tensor);
  } else {
    tensor.Header(own::kRaw, std::ssize(elements));
  }
  return {
      Encoder()
              .Header(field::graph::kInitializer, std::ssize(tensor.bytes()) + std::ssize(elements))
              .bytes() +
          tensor.bytes(),
      elements};
}

}  // namespace

Encoder IntAttribute(std::string_view name, int64_t value) {
  return NamedAttribute(name, field::kInteger).Integer(field::attribute::kInteger, value);
}

Encoder ListAttribute(std::string_view name, const Ints& values) {
  Encoder attribute = NamedAttribute(name, field::kIntegers);
  for (const int64_t value : values) attribute.Integer(field::attribute::kIntegers, value);
  return attribute;
}

Encoder TextAttribute(std::string_view name, std::string_view text) {
  return NamedAttribute(name, field::kText).String(field::attribute::kText, text);
}

Wire Wire::To(DType other) const {
  return other == dtype ? *this : Emit("Cast", {*this}, {IntAttribute("to", CodeOf(other))}, other);
}

Wire Wire::Like(double number) const { return graph->Scalar(number, dtype); }

Wire Emit(const char* op, const Wires& inputs, const EncodedAttributes& attributes,
          std::optional<DType> dtype, int outputs) {
  GraphWriter::Entry entry{.op = op, .attributes = attributes, .outputs = outputs};
  for (const Wire& input : inputs) entry.inputs.push_back(input.id);
  return inputs[0].graph->Add(std::move(entry), dtype.value_or(inputs[0].dtype));
}

Wire GraphWriter::Add(Entry entry, DType dtype) {
  entries_.push_back(std::move(entry));
  return {this, static_cast<int>(entries_.size()) - 1, dtype};
}

void GraphWriter::Claim(const std::string& name) {
  if (name.empty() || !names_.insert(name).second)
    Fail<ValueError>("onnx::save: each input and output needs a name of its own, but one is ",
                     Quoted(name));
}

Wire GraphWriter::Input(const std::string& name, DType dtype,
                        const std::vector<DeclaredSize>& shape) {
  Claim(name);
  ports_.Message(field::graph::kInput, PortOf(name, dtype, shape));
  return Add({name}, dtype);
}

void GraphWriter::Output(const std::string& name, Wire value,
                         const std::vector<DeclaredSize>& shape) {
  Claim(name);
  ports_.Message(field::graph::kOutput, PortOf(name, value.dtype, shape));
  Add({.name = name, .op = "Identity", .inputs = {value.id}, .is_needed = true}, value.dtype);
}

Wire GraphWriter::Constant(const Tensor& value, const std::string& name) {
  return Add({name, value}, value.dtype());
}

Wire GraphWriter::List(const Ints& values) {
  if (!lists_.contains(values)) lists_[values] = Constant(from_data(values, Device::cpu()));
  return lists_[values];
}

Wire GraphWriter::Scalar(double number, DType dtype) {
  const std::pair key(std::bit_cast<uint64_t>(number), dtype);
  if (!scalars_.contains(key)) scalars_[key] = Constant(tensor(number, {dtype, Device::cpu()}));
  return scalars_[key];
}

Wire GraphWriter::Refusal(std::string message, DType dtype) {
  return Add({.refusal = std::move(message)}, dtype);
}

// And gives each of those a name.
void GraphWriter::FindWhatIsNeeded() {
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    for (const int input : entry->inputs) entries_[input].is_needed |= entry->is_needed;
  }
  for (size_t id = 0; id < entries_.size(); ++id) {
    Entry& entry = entries_[id];
    if (!entry.is_needed || (!entry.name.empty() && !entry.constant.defined())) continue;
    if (!entry.refusal.empty()) Fail<ValueError>("onnx::save: ", entry.refusal);
    while (entry.name.empty() || !names_.insert(entry.name).second) entry.name += Text("/", id);
  }
}

Encoder GraphWriter::NodeOf(const Entry& entry) const {
  namespace own = field::node;
  Encoder node;
  for (const int input : entry.inputs) node.String(own::kInput, entries_[input].name);
  for (int i = 1; i < entry.outputs; ++i) node.String(own::kOutput, Text(entry.name, "/unused", i));
  node.String(own::kOutput, entry.name).String(own::kOp, entry.op);
  for (const Encoder& attribute : entry.attributes) node.Message(own::kAttribute, attribute);
  return node;
}

void GraphWriter::Write(const std::string& path) {
  FindWhatIsNeeded();
  Encoder graph = ports_;
  graph.String(field::graph::kName, "lull");
  Tensors constants;
  int64_t bytes = 0;
  for (const Entry& entry : entries_) {
    if (entry.is_needed && entry.op != nullptr) graph.Message(field::graph::kNode, NodeOf(entry));
    if (entry.is_needed && entry.constant.defined())
      bytes += constants.emplace_back(entry.constant).size() * BytesOf(entry.constant.dtype());
  }
  eval(constants);

  ExternalData external{path + ".data"};
  std::vector<Piece> pieces = {{}, {graph.bytes()}};
  for (const Entry& entry : entries_) {
    if (entry.is_needed && entry.constant.defined())
      pieces.push_back(InitializerOf(entry.name, entry.constant,
                                     bytes > kMaxEmbeddedBytes ? &external : nullptr));
  }
  int64_t size = 0;
  for (const auto& [head, elements] : pieces) size += std::ssize(head) + std::ssize(elements);
  pieces[0].head =
      Encoder()
          .Integer(field::model::kIrVersion, kWrittenIrVersion)
          .String(field::model::kProducer, "lull")
          .Message(field::model::kOpset, Encoder().Integer(field::opset::kVersion, kWrittenOpset))
          .Header(field::model::kGraph, size)
          .bytes();
  std::vector<internal::NewFile> files;
  if (!external.pieces.empty()) files.push_back(FileOf(external.path, external.pieces));
  files.push_back(FileOf(path, pieces));
  internal::write_files("onnx::save", files);
}

}  // namespace lull::onnx::detail
