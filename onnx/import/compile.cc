#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "onnx/import/builder.h"

namespace lull::onnx::detail {
namespace {

class Compiler {
 public:
  Compiler(Program& program, Problems& problems) : program_(program), problems_(problems) {}

  Body CompileGraph(const Graph& graph) {
    scopes_.emplace_back();
    const int first = program_.slots;
    Body body;
    for (const auto& [name, value] : graph.initializers)
      AddConstant(name, value, /*may_train=*/true);
    for (const Port& port : graph.inputs) {
      const auto found = scopes_.back().slots.find(port.name);
      body.inputs.push_back(found != scopes_.back().slots.end() ? found->second
                                                                : Define(port.name));
    }
    std::vector<std::vector<int>> reads;  // Of each step, and of its subgraphs.
    for (const Node& node : graph.nodes) {
      if (node.op == "Constant" && node.domain.empty()) {
        CompileConstant(node);
        continue;
      }
      body.steps.push_back(CompileNode(node));
      reads.push_back(std::exchange(scopes_.back().reads, {}));
    }
    for (const Port& port : graph.outputs) {
      body.outputs.push_back(Read(port.name));
      body.output_specs.push_back(port.spec);
    }
    reads.push_back(std::move(scopes_.back().reads));
    scopes_.pop_back();
    KeepWhatIsNeeded(body, reads, first);
    return body;
  }

 private:
  struct Scope {
    absl::flat_hash_map<std::string, int> slots;
    std::vector<int> reads;
  };

  int Define(const std::string& name) {
    if (!scopes_.back().slots.try_emplace(name, program_.slots).second)
      Fail<FileError>("it is damaged: ", Quoted(name), " is defined twice");
    return program_.slots++;
  }

  int Read(const std::string& name) {
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      if (const auto found = scope->slots.find(name); found != scope->slots.end())
        return scopes_.back().reads.emplace_back(found->second);
    }
    Fail<FileError>("it is damaged: ", Quoted(name),
                    " is used before it is defined, so it is missing, out of order or in a cycle");
  }

  void AddConstant(const std::string& name, const Tensor& stored, bool may_train) {
    Program::Constant& constant =
        program_.constants.emplace_back(Define(name), Value::Constant(stored));
    constants_.insert(constant.slot);
    if (!may_train || !stored.defined() || !IsFloat(stored.dtype()) || stored.shape().rank() == 0)
      return;
    // Subgraphs may each have a weight of one name.
    std::string own = name;
    while (!weights_.insert(own).second) own = Text(name, "#", weights_.size(), "#", own.size());
    const auto initial = [&](const Shape&) { return stored.to(zeros({}).device()); };
    constant.weight = program_.parameters.get(own, stored.shape(), initial, /*trainable=*/false);
    if (constant.value.known() == nullptr) constant.value = {};  // Training may then free it.
  }

  void CompileConstant(const Node& node) {
    Builder builder(node, problems_, nullptr);
    const Tensor value = builder.TensorOf("value");
    builder.Finish();
    if (node.outputs.size() != 1 || (!value.defined() && problems_.empty()))
      Fail<FileError>("it is damaged: a Constant needs one value and one output");
    AddConstant(node.outputs[0], value, /*may_train=*/false);
  }

  Step CompileNode(const Node& node) {
    const std::string op = node.domain.empty() ? node.op : node.domain + "." + node.op;
    const std::string& name =
        node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
    Step step{.label = Text("the ", node.op, " ", Quoted(name))};
    for (const std::string& input : node.inputs)
      step.inputs.push_back(input.empty() ? kNoSlot : Read(input));
    const auto definition = AllOps().find(node.is_recognized ? "lull." + op : op);
    if (definition == AllOps().end() || absl::StrContains(op, '.') || node.opset < 1) {
      problems_.insert("the op " + Quoted(op));
      for (const Attribute& attribute : node.attributes) {
        if (attribute.graph != nullptr) CompileGraph(*attribute.graph);
      }
    } else {
      const auto& [least, most, build] = definition->second;
      Builder builder(node, problems_, std::bind_front(&Compiler::CompileGraph, this));
      if (step.inputs.size() < least || step.inputs.size() > most ||
          std::ranges::count(std::span(step.inputs).first(least), kNoSlot) > 0)
        builder.Refuse(Text("with ",
                            std::ssize(step.inputs) - std::ranges::count(step.inputs, kNoSlot),
                            " inputs, in opset ", node.opset));
      step.action = build(builder);
      builder.Finish();
    }
    for (const std::string& output : node.outputs)
      step.outputs.push_back(output.empty() ? kNoSlot : Define(output));
    while (!step.outputs.empty() && step.outputs.back() == kNoSlot) step.outputs.pop_back();
    return step;
  }

  // Drops the steps that no output needs, and notes the others' last uses. The slots before `first`
  // are those of an outer graph, whose step reads them.
  void KeepWhatIsNeeded(Body& body, const std::vector<std::vector<int>>& reads, int first) {
    absl::flat_hash_set<int> needed;
    const auto is_last_use = [&](int slot) {
      if (!needed.insert(slot).second) return false;
      if (slot < first) scopes_.back().reads.push_back(slot);
      return slot >= first && !constants_.contains(slot);
    };
    std::ranges::for_each(reads.back(), is_last_use);
    for (size_t i = body.steps.size(); i-- > 0;) {
      Step& step = body.steps[i];
      for (int& slot : step.outputs) slot = needed.contains(slot) ? slot : kNoSlot;
      if (std::ranges::count(step.outputs, kNoSlot) == std::ssize(step.outputs)) {
        step.action = nullptr;
      } else {
        std::ranges::copy_if(reads[i], std::back_inserter(step.last_uses), is_last_use);
      }
    }
    std::erase_if(body.steps, [](const Step& step) { return step.action == nullptr; });
  }

  Program& program_;
  Problems& problems_;
  std::vector<Scope> scopes_;
  absl::flat_hash_set<int> constants_;
  absl::flat_hash_set<std::string> weights_;
};

}  // namespace

Program Compile(const Graph& graph, Problems& problems) {
  Program program;
  program.body = Compiler(program, problems).CompileGraph(graph);
  return program;
}

}  // namespace lull::onnx::detail
