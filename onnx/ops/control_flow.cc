// Branches and loops run on the host, since ONNX lets their shapes differ. A test that depends on
// data is read, and lull rolls a long loop up by itself.
#include <algorithm>

#include "onnx/ops/ops.h"

namespace lull::onnx::detail {
namespace {

Action BuildIf(Builder& node) {
  return [then = node.Subgraph("then_branch"),
          otherwise = node.Subgraph("else_branch")](const Inputs& x) {
    return (x[0].integer() != 0 ? then : otherwise)->Run(x.frame, {});
  };
}

// What a body gives after its states, from each iteration.
class Stacks {
 public:
  Stacks(const Body& body, size_t states) {
    if (body.outputs.size() < states) Fail<ShapeError>("its body has too few outputs");
    specs_ = std::span(body.output_specs).subspan(states);
    rows_.resize(specs_.size());
  }

  // Leaves the states.
  void TakeFrom(Values& results) {
    const size_t states = results.size() - rows_.size();
    for (size_t i = 0; i < rows_.size(); ++i) rows_[i].push_back(results[states + i].tensor());
    results.resize(states);
  }

  void AppendTo(Values& results) const {
    for (size_t i = 0; i < rows_.size(); ++i) {
      Ints empty = {0};
      for (const int64_t size : specs_[i].shape.value_or(Shape()))
        empty.push_back(std::max<int64_t>(size, 0));
      results.emplace_back(rows_[i].empty() ? zeros(empty, specs_[i].dtype.value_or(f32))
                                            : stack(rows_[i]));
    }
  }

 private:
  std::span<const Spec> specs_;
  std::vector<Tensors> rows_;
};

Action BuildLoop(Builder& node) {
  if (node.inputs() < 2) node.Refuse("without a count or a test");
  return [body = node.Subgraph("body")](const Inputs& x) {
    if (!x[0].defined() && !x[1].defined()) Fail<ValueError>("it has no end");
    const int64_t count = x[0].defined() ? x[0].integer() : INT64_MAX;
    Values states = x.From(1);  // The test is the first.
    if (!x[1].defined()) states[0] = Value::Scalar(1, boolean);
    Stacks stacks(*body, states.size());
    for (int64_t i = 0; i < count && (!x[1].defined() || states[0].integer() != 0); ++i) {
      if (withdraw_cancel()) Fail<Cancelled>("a Loop was cancelled");
      states.insert(states.begin(), Value::Scalar(i, i64));
      states = body->Run(x.frame, states);
      stacks.TakeFrom(states);
    }
    states.erase(states.begin());
    stacks.AppendTo(states);
    return states;
  };
}

Action BuildScan(Builder& node) {
  if (node.opset() < 9) node.Refuse("before opset 9");
  const auto count = static_cast<size_t>(node.Size("num_scan_inputs", 1));
  if (count > node.inputs()) node.Refuse("with too few inputs");
  const auto each = [&](const char* name) {
    return
        [all = node.List(name).value_or(Ints())](size_t i) { return i < all.size() ? all[i] : 0; };
  };
  return [count, body = node.Subgraph("body"), input_axis = each("scan_input_axes"),
          input_direction = each("scan_input_directions"), output_axis = each("scan_output_axes"),
          output_direction = each("scan_output_directions")](const Inputs& x) {
    Values states = x.From(0);
    const size_t first = x.size() - count;
    Tensors sequences;
    for (size_t i = 0; i < count; ++i) {
      const Tensor all = Moved(x.tensor(first + i), x[first + i].axis(input_axis(i)), 0);
      sequences.push_back(input_direction(i) != 0 ? flip(all, 0) : all);
      if (all.size(0) != sequences[0].size(0)) Fail<ShapeError>("its sequences differ in length");
    }
    states.resize(first);
    Stacks stacks(*body, first);
    for (int64_t time = 0; time < sequences[0].size(0); ++time) {
      for (const Tensor& all : sequences) states.emplace_back(all[time]);
      states = body->Run(x.frame, states);
      stacks.TakeFrom(states);
    }
    stacks.AppendTo(states);
    for (size_t i = 0; first + i < states.size(); ++i) {
      Value& all = states[first + i];
      all = Moved(output_direction(i) != 0 ? flip(all.tensor(), 0) : all.tensor(), 0,
                  all.axis(output_axis(i)));
    }
    return states;
  };
}

}  // namespace

void AddControlFlow(OpTable& ops) {
  ops.insert({
      {"If", {1, 1, BuildIf}},
      {"Loop", {0, kAnyNumber, BuildLoop}},
      {"Scan", {1, kAnyNumber, BuildScan}},
  });
}

}  // namespace lull::onnx::detail
