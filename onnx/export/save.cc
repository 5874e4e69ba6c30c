#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "lull/onnx.h"
#include "onnx/export/primitives.h"

namespace lull::onnx {

using namespace detail;

namespace {

// A prime, beyond any size that a function is likely to have of its own.
constexpr int64_t kLargeBatch = 1'000'003;

const ExportRules& AllRules() {
  static const ExportRules& all = *[] {
    auto* rules = new ExportRules;
    for (const auto add : {AddArithmeticRules, AddMovementRules, AddProductRules}) add(*rules);
    return rules;
  }();
  return all;
}

std::vector<Spec> SpecsOf(const NamedTensors& examples, const ExportOptions& options,
                          int64_t batch) {
  std::vector<Spec> specs;
  for (const auto& [name, x] : examples) {
    Ints sizes(x.shape().begin(), x.shape().end());
    if (!sizes.empty() && std::ranges::count(options.unbatched, name) == 0) sizes[0] = batch;
    specs.push_back({sizes, x.dtype(), Storage::dense});
  }
  return specs;
}

// A function may demand a size without ever asking for it, as by adding a constant of that size.
Signature SignatureFor(int64_t batch, const Subgraph& traced, const NamedTensors& examples,
                       const ExportOptions& options) try {
  return traced.infer({SpecsOf(examples, options, batch)});
} catch (const ShapeError& error) {
  Fail<ValueError>("the function depends on the size of the batch, and fails for ", batch, ": ",
                   error.what());
}

Wire FormulaOf(const TraceView::Formula& formula, const Wires& inputs, const Wires& earlier,
               GraphWriter& graph) {
  const auto& [name, first, second] = formula;
  if (name == "data") return graph.Refusal("a size depends on values", i64);
  if (name == "input")
    return Emit("Shape", {inputs[first.number]},
                {IntAttribute("start", second.number), IntAttribute("end", second.number + 1)},
                i64);
  const auto wire = [&](TracedSize size) {
    return size.formula < 0 ? graph.List({size.number}) : earlier[size.formula];
  };
  const Wire a = wire(first), b = wire(second);
  if (name == "stretch") return Choose(IsEqual(a, a.Like(1)), b, a);
  if (name == "quotient") {
    const Wire divisor = Choose(IsEqual(b, b.Like(0)), b.Like(1), b);
    return (a - Emit("Mod", {a, divisor})) / divisor;
  }
  const std::map<std::string, const char*> ops = {
      {"sum", "Add"}, {"difference", "Sub"}, {"product", "Mul"}, {"min", "Min"}, {"max", "Max"}};
  return Emit(ops.at(name), {a, b});
}

Wire Exported(const Primitive& x) {
  const auto refused = [&](const std::string& why) {
    return x.graph.Refusal(Text("ONNX cannot express the ", x.op.call, " at ",
                                x.op.location.file_name(), ":", x.op.location.line(), ": ", why),
                           x.op.dtype);
  };
  const auto rule = AllRules().find(x.op.name);
  if (x.op.name == "random") return refused("it draws random numbers; is the model in training?");
  if (rule == AllRules().end()) return refused("it needs the primitive " + x.op.name);
  if (x.op.dtype >= c64) return refused("it is complex");
  try {
    return rule->second(x).To(x.op.dtype);
  } catch (const ValueError& error) {
    return refused(error.what());
  }
}

// From what it is for the two batches.
std::vector<DeclaredSize> DeclaredShape(const Spec& small, const Spec& large,
                                        const std::string& name) {
  std::vector<DeclaredSize> sizes;
  for (int axis = 0; const int64_t size : small.shape.value()) {
    const int64_t other = large.shape.value()[axis];
    const bool is_fixed = size == other && size != unknown,
               is_batch = size == 1 && other == kLargeBatch;
    sizes.push_back({size, is_fixed ? "" : is_batch ? "batch" : Text(name, "_", axis)});
    ++axis;
  }
  return sizes;
}

}  // namespace

void save(const std::string& path, const std::function<NamedTensors(const NamedTensors&)>& function,
          const NamedTensors& examples, const ExportOptions& options) {
  std::vector<std::string> output_names;
  const auto body = [&](const Tensors& given) {
    NamedTensors inputs = examples;
    for (size_t i = 0; auto& [name, x] : inputs) x = given[i++];
    Tensors results;
    output_names.clear();
    for (const auto& [name, y] : function(inputs)) {
      output_names.push_back(name);
      results.push_back(y);
    }
    return results;
  };
  if (path.find('\0') != std::string::npos)
    Fail<ValueError>("onnx::save: the path holds a zero byte");
  for (const std::string& name : options.unbatched) examples.at(name);
  const Defaults on(examples.empty() ? Device::cpu() : examples.begin()->second.device());

  TraceView trace;
  Signature small, large;
  try {
    const Subgraph traced(body, SpecsOf(examples, options, unknown));
    trace = traced.view();
    small = SignatureFor(1, traced, examples, options);
    large = SignatureFor(kLargeBatch, traced, examples, options);
    if (trace.outputs.empty()) Fail<ValueError>("the function gives nothing");
  } catch (const ValueError& error) {
    const bool is_of_sizes = absl::StrContains(error.what(), "size");
    Fail<ValueError>("onnx::save: ", error.what(),
                     is_of_sizes ? ". ExportOptions::unbatched keeps an input's size" : "");
  }

  GraphWriter graph;
  Wires inputs, formulas, values;
  for (const auto& [name, x] : examples) {
    const size_t i = inputs.size();
    inputs.push_back(
        graph.Input(name, x.dtype(), DeclaredShape(small.inputs[i], large.inputs[i], name)));
  }
  for (const TraceView::Formula& formula : trace.formulas)
    formulas.push_back(FormulaOf(formula, inputs, formulas, graph));
  for (const TraceView::Op& op : trace.ops)
    values.push_back(op.name == "input" ? inputs[op.argument.number]
                                        : Exported({trace, op, graph, values, formulas}));
  for (size_t i = 0; i < output_names.size(); ++i)
    graph.Output(output_names[i], values[trace.outputs[i]],
                 DeclaredShape(small.outputs[i], large.outputs[i], output_names[i]));
  graph.Write(path);
}

}  // namespace lull::onnx
