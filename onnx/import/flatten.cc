#include <algorithm>
#include <utility>

#include "onnx/format/schema.h"
#include "onnx/import/program.h"

namespace lull::onnx::detail {
namespace {

// Of the names and numbers that inlining copies.
constexpr int64_t kMaxInlinedBytes = 200'000'000;

// One call of a function.
struct Expansion {
  std::string Renamed(const std::string& name) const {
    const auto formal = actuals.find(name);
    return name.empty() ? name : formal != actuals.end() ? formal->second : prefix + name;
  }

  std::string prefix;
  std::map<std::string, std::string> actuals;
  std::map<std::string, const Attribute*> attributes;
};

// A Constant may have a number or a list in place of a tensor.
void GiveTensor(Attribute& attribute) {
  const std::string name = attribute.name;
  if (name != "value_float" && name != "value_floats" && name != "value_int" &&
      name != "value_ints")
    return;
  const bool is_list = name.ends_with('s');
  if (!is_list && attribute.floats.empty()) attribute.floats = {0};
  if (!is_list && attribute.integers.empty()) attribute.integers = {0};
  const auto made = [&](const auto& all, DType dtype) {
    return from_data(all, is_list ? Shape{all.size()} : Shape{}, {dtype, Device::cpu()});
  };
  attribute = {.name = "value",
               .kind = field::kTensor,
               .tensor = name.starts_with("value_f") ? made(attribute.floats, f32)
                                                     : made(attribute.integers, i64)};
}

class Flattener {
 public:
  explicit Flattener(const ModelFile& file) : functions_(file.functions) {}

  void Run(Graph& graph, int depth) {
    for (Node& node : std::exchange(graph.nodes, {})) Append(std::move(node), graph.nodes, depth);
  }

 private:
  void Append(Node node, std::vector<Node>& to, int depth) {
    if (depth > kMaxDepth)
      Fail<FileError>("a function calls itself, or functions and graphs nest over ", kMaxDepth,
                      " deep");
    if (++nodes_ > kMaxNodes)
      Fail<FileError>("with its functions, it has over ", kMaxNodes, " nodes");
    if (const auto called = functions_.find({node.domain, node.op}); called != functions_.end())
      return Inline(node, called->second, to, depth + 1);
    for (Attribute& attribute : node.attributes) {
      if (attribute.graph != nullptr) Run(*attribute.graph, depth + 1);
      if (node.op == "Constant") GiveTensor(attribute);
    }
    to.push_back(std::move(node));
  }

  void Inline(const Node& call, const Function& function, std::vector<Node>& to, int depth) {
    if (call.inputs.size() > function.inputs.size() ||
        call.outputs.size() > function.outputs.size())
      Fail<FileError>("it is damaged: a call of ", Quoted(call.op), " does not fit that function");
    Expansion expansion{Text(call.op, "\x1f", nodes_, "/")};
    for (size_t i = 0; i < function.inputs.size(); ++i)
      expansion.actuals[Copied(function.inputs[i])] =
          i < call.inputs.size() ? Copied(call.inputs[i]) : "";
    for (const auto* attributes : {&function.defaults, &call.attributes}) {
      for (const Attribute& attribute : *attributes)
        expansion.attributes[Copied(attribute.name)] = &attribute;
    }
    for (const Node& node : function.nodes) Append(CopyOf(node, expansion, depth), to, depth);
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      if (call.outputs[i].empty()) continue;
      Append({"Identity",
              "",
              call.name,
              std::max<int64_t>(call.opset, 1),
              {Copied(expansion.Renamed(function.outputs[i]))},
              {call.outputs[i]}},
             to, depth);
    }
  }

  void Charge(size_t bytes) {
    bytes_ += static_cast<int64_t>(bytes);
    if (bytes_ > kMaxInlinedBytes)
      Fail<FileError>("its functions expand to over ", kMaxInlinedBytes, " bytes");
  }
  std::string Copied(const std::string& name) {
    Charge(sizeof(std::string) + name.size());
    return name;
  }

  Node CopyOf(const Node& node, const Expansion& expansion, int depth) {
    Node copy{Copied(node.op), Copied(node.domain), Copied(node.name),
              node.opset,      node.inputs,         node.outputs};
    for (Names* names : {&copy.inputs, &copy.outputs}) {
      for (std::string& name : *names) name = Copied(expansion.Renamed(name));
    }
    for (const Attribute& attribute : node.attributes) {
      const auto given = expansion.attributes.find(attribute.reference);
      const bool is_own = attribute.reference.empty();
      Charge(sizeof attribute);
      if (!is_own && given == expansion.attributes.end()) continue;
      Attribute& own = copy.attributes.emplace_back(is_own ? attribute : *given->second);
      own.name = Copied(attribute.name);
      Charge(8 * (own.integers.size() + own.floats.size()));
      for (const std::string& text : own.texts) Copied(text);
      if (own.graph != nullptr)
        own.graph = std::make_shared<Graph>(
            CopyOf(*own.graph, is_own ? expansion : Expansion(), depth + 1));
    }
    return copy;
  }

  Graph CopyOf(const Graph& graph, const Expansion& expansion, int depth) {
    if (depth > kMaxDepth) Fail<FileError>("functions and graphs nest over ", kMaxDepth, " deep");
    Graph copy{{}, graph.initializers, graph.inputs, graph.outputs};
    const auto rename = [&](auto& all) {
      for (auto& each : all) each.name = Copied(expansion.Renamed(each.name));
    };
    rename(copy.initializers);
    rename(copy.inputs);
    rename(copy.outputs);
    for (const Node& node : graph.nodes) copy.nodes.push_back(CopyOf(node, expansion, depth));
    return copy;
  }

  const decltype(ModelFile::functions)& functions_;
  int64_t nodes_ = 0, bytes_ = 0;
};

}  // namespace

void Flatten(ModelFile& file) { Flattener(file).Run(file.graph, 0); }

}  // namespace lull::onnx::detail
