// lull's primitives, in ONNX's ops.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "onnx/export/graph_writer.h"

namespace lull::onnx::detail {

using TracedSize = TraceView::Size;

// One op of a trace, as it is being exported. A rule throws ValueError for a form that ONNX lacks.
struct Primitive {
  Wire operator[](size_t i) const { return values[op.operands.at(i)]; }
  const TraceView::Op& operand(size_t i) const { return trace.ops[op.operands.at(i)]; }
  int64_t attribute(const char* name) const { return op.attributes.at(name).at(0); }

  // As vectors of i64.
  Wire Size(TracedSize size) const {
    return size.formula < 0 ? graph.List({size.number}) : formulas[size.formula];
  }
  Wire Sizes(const std::vector<TracedSize>& sizes) const;
  // x, in the op's shape.
  Wire Shaped(Wire x) const { return ReshapedTo(x, op.shape); }
  Wire ReshapedTo(Wire x, const std::vector<TracedSize>& shape) const;
  // 0, 1 and so on.
  Wire Counting(TracedSize count) const;

  const TraceView& trace;
  const TraceView::Op& op;
  GraphWriter& graph;
  const Wires &values, &formulas;
};

// The result is cast to the op's type.
using ExportRules = std::map<std::string, std::function<Wire(const Primitive&)>>;
void AddArithmeticRules(ExportRules& rules);
void AddMovementRules(ExportRules& rules);
void AddProductRules(ExportRules& rules);

// Throws ValueError if it depends on the batch.
int64_t Fixed(TracedSize size);
// The type that lull computes it in. Runtimes lack most ops on the narrower ones.
inline DType LaneOf(DType dtype) { return dtype <= i8 ? i32 : WideOf(dtype); }
inline Wire InLanes(Wire x) { return x.To(LaneOf(x.dtype)); }

inline Wire operator+(Wire a, Wire b) { return Emit("Add", {a, b}); }
inline Wire operator-(Wire a, Wire b) { return Emit("Sub", {a, b}); }
inline Wire operator*(Wire a, Wire b) { return Emit("Mul", {a, b}); }
inline Wire operator/(Wire a, Wire b) { return Emit("Div", {a, b}); }
inline Wire operator<(Wire a, Wire b) { return Emit("Less", {a, b}, {}, boolean); }
inline Wire IsEqual(Wire a, Wire b) { return Emit("Equal", {a, b}, {}, boolean); }
inline Wire Choose(Wire test, Wire a, Wire b) { return Emit("Where", {test, a, b}, {}, a.dtype); }

}  // namespace lull::onnx::detail
