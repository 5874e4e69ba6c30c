// A Subgraph's trace as the plain data of the public API.
#include <array>
#include <string>
#include <utility>

#include "graph/program/ops/attributes.h"
#include "imperative/transforms/subgraph_trace.h"

namespace lull::internal {
namespace {

using ViewedAttributes = decltype(TraceView::Op::attributes);

ViewedAttributes ViewOfWindow(const graph::Window& window) {
  const auto& [down, across] = window;
  return {{"size", {down.size, across.size}},
          {"stride", {down.stride, across.stride}},
          {"padding", {down.padding, across.padding}}};
}

ViewedAttributes ViewOfSteps(const graph::ConvolutionSteps& steps, int axes) {
  ViewedAttributes all;
  for (const auto& [stride, padding, dilation] : std::span(steps.axes).first(axes)) {
    all["stride"].push_back(stride);
    all["padding"].push_back(padding);
    all["dilation"].push_back(dilation);
  }
  return all;
}

ViewedAttributes ViewOfAttribute(const graph::Program& program, graph::Id id) {
  const int rank = program.TypeOf(id).shape.rank();
  const auto as = [&]<class T>(const T&) { return program.Attr<T>(id); };
  if (program.RulesAt(id).kind == graph::OpKind::kReduction) {
    ViewedAttributes all = {{"axes", {}}};
    for (int axis = 0; axis < rank; ++axis) {
      if (as(graph::AxisSet()).contains(axis)) all["axes"].push_back(axis);
    }
    return all;
  }
  switch (program.instructions[id].op) {
    case Op::kTranspose: {
      const Dims order = as(graph::Order()).Axes(rank);
      return {{"order", {order.begin(), order.end()}}};
    }
    case Op::kSlice:
    case Op::kPad:
    case Op::kAddToSlice:
      return {{"axis", {static_cast<int>(as(graph::Strided()).axis)}},
              {"step", {as(graph::Strided()).step}}};
    case Op::kPart: {
      const auto [axis, index, count] = as(graph::EqualPart());
      return {{"axis", {static_cast<int>(axis)}}, {"index", {static_cast<int>(index)}}};
    }
    case Op::kConcat:
    case Op::kSort: return {{"axis", {as(graph::Axis()).axis}}};
    case Op::kRoll:
    case Op::kCumsum:
    case Op::kRecurrence:
    case Op::kArgsort:
      return {{"axis", {as(graph::Directed()).axis}}, {"reverse", {as(graph::Directed()).reverse}}};
    case Op::kTake:
      return {{"axis", {as(graph::TakeAxes()).axis}}, {"count", {as(graph::TakeAxes()).count}}};
    case Op::kScatterAdd:
    case Op::kScatterMultiply:
    case Op::kScatterMax:
    case Op::kScatterMin:
    case Op::kScatterAssign: return {{"axis", {as(graph::Scatter()).axis}}};
    case Op::kMatmul: return {{"transposes_b", {as(graph::Matmul()).transposes_b}}};
    case Op::kConvolution:
    case Op::kConvolutionInput:
    case Op::kConvolutionWeights: return ViewOfSteps(as(graph::ConvolutionSteps()), rank - 2);
    case Op::kMaxPool:
    case Op::kSumPool: return ViewOfWindow(as(graph::Window()));
    case Op::kAttention: {
      const auto mode = as(graph::AttentionMode());
      return {{"causal", {mode.causal}},
              {"masked", {mode.masked}},
              {"drops", {mode.drops}},
              {"window", {mode.window}}};
    }
    default: return {};
  }
}

}  // namespace

TraceView::Size SubgraphTrace::ViewOfSize(int64_t code) const {
  if (!rules.Has(code)) return {code};
  return {.formula = static_cast<int>(code - rules.first_code)};
}

TraceView::Op SubgraphTrace::ViewOf(graph::Id id) const {
  const graph::Instruction& instruction = program_.instructions[id];
  const Site& site = sites_[id];
  TraceView::Op op{.dtype = program_.TypeOf(id).dtype};
  for (const int64_t code : program_.TypeOf(id).shape) op.shape.push_back(ViewOfSize(code));
  if (instruction.input != graph::kNone) {
    const Source& source = sources_[instruction.input];
    op.name = source.given ? "input" : "constant";
    op.argument.number = static_cast<int64_t>(source.given.value_or(0));
    if (source.variable != nullptr) op.variable = source.variable->name();
    op.value = source.variable != nullptr ? Detach(Wrap(source.variable->Current()))
               : source.seed              ? ScalarOf(0, i64)
                                          : source.constant;
    return op;
  }
  op.name = graph::RulesOf(instruction.op).name;
  op.operands.assign(program_.OperandsOf(id).begin(), program_.OperandsOf(id).end());
  op.argument = ViewOfSize(static_cast<int64_t>(site.argument));
  op.attributes = ViewOfAttribute(program_, id);
  op.call = site.origin.name != nullptr ? site.origin.name : "";
  op.location = site.origin.location;
  if (instruction.op == Op::kFill) {
    const bool is_size = op.dtype == i64 && op.argument.formula >= 0;
    op.name = is_size ? "size" : "constant";
    if (!is_size) op.value = Wrap(graph::RecordScalar(op.dtype, site.argument));
  }
  return op;
}

TraceView SubgraphTrace::View() const {
  if (!why_no_view_.empty()) Fail<ValueError>("the function ", why_no_view_);
  constexpr std::array kNames = {"data",     "sum", "difference", "product",
                                 "quotient", "min", "max",        "stretch"};
  TraceView view;
  for (const auto& [formula, a, b] : rules.terms)
    view.formulas.push_back(
        {kNames.at(static_cast<size_t>(formula)), ViewOfSize(a), ViewOfSize(b)});
  for (int64_t i = 0; i < std::ssize(inputs); ++i) {
    for (int64_t axis = 0; const int64_t code : inputs[i].type.shape) {
      if (rules.Has(code)) view.formulas[ViewOfSize(code).formula] = {"input", {i}, {axis}};
      ++axis;
    }
  }
  for (graph::Id id = 0; id < program_.size(); ++id) view.ops.push_back(ViewOf(id));
  view.outputs.assign(program_.outputs.end() - std::ssize(outputs.value()), program_.outputs.end());
  return view;
}

}  // namespace lull::internal
