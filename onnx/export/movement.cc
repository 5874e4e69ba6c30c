// Sources, views, and the ops that move elements.
#include <algorithm>

#include "onnx/export/primitives.h"

namespace lull::onnx::detail {
namespace {

bool IsOpen(TracedSize size) { return size.formula >= 0; }

Wire AsScalar(Wire x) { return Emit("Squeeze", {x}); }

Wire Spread(const Primitive& x, Wire value) {
  return x.op.shape.empty() ? value : Emit("Expand", {value, x.Sizes(x.op.shape)});
}

Wire ConstantOf(const Primitive& x) {
  const Wire stored = x.graph.Constant(x.op.value, x.op.variable);
  return x.op.value.shape().rank() > 0 ? stored : Spread(x, stored);
}

Wire Gathered(Wire x, Wire indices, int64_t axis) {
  return Emit("Gather", {x, indices}, {IntAttribute("axis", axis)});
}

Wire SliceOf(const Primitive& x, TracedSize start, int64_t step) {
  const int64_t axis = x.attribute("axis");
  const TracedSize count = x.op.shape[axis];
  if (IsOpen(start) || IsOpen(count))
    return Gathered(x[0], x.Counting(count) * x.graph.List({step}) + x.Size(start), axis);
  const int64_t end = start.number + count.number * step;
  return Emit("Slice", {x[0], x.Size(start), x.graph.List({end < 0 ? INT64_MIN : end}),
                        x.graph.List({axis}), x.graph.List({step})});
}

Wire PartOf(const Primitive& x) {
  return SliceOf(x, {x.attribute("index") * Fixed(x.op.shape[x.attribute("axis")])}, 1);
}

Wire Rolled(const Primitive& x) {
  const int64_t axis = x.attribute("axis");
  const Wire size = x.Size(x.op.shape[axis]), shift = x.Size(x.op.argument),
             places = x.Counting(x.op.shape[axis]);
  return Gathered(
      x[0], Emit("Mod", {x.attribute("reverse") != 0 ? places + shift : places - shift, size}),
      axis);
}

Wire Padded(const Primitive& x) {
  if (x.attribute("step") != 1) Fail<ValueError>("its elements lie apart");
  const int64_t axis = x.attribute("axis");
  const Wire before = x.Size(x.op.argument),
             after = x.Size(x.op.shape[axis]) - x.Size(x.operand(0).shape[axis]) - before;
  return Emit("Pad", {InLanes(x[0]), Emit("Concat", {before, after}, {IntAttribute("axis", 0)}),
                      InLanes(x[1]), x.graph.List({axis})});
}

Wire Concatenated(const Primitive& x) {
  Wires parts(x.op.operands.size());
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = x[i];
  return Emit("Concat", parts, {IntAttribute("axis", x.attribute("axis"))});
}

// Its indices count through several axes.
Wire TakenFrom(const Primitive& x) {
  const int64_t axis = x.attribute("axis"), count = x.attribute("count");
  if (count == 1) return x.Shaped(Gathered(x[0], x[1], axis));
  Wires sizes;
  for (int64_t i = 0; const TracedSize size : x.operand(0).shape) {
    const bool merges = i > axis && i < axis + count;
    merges ? void(sizes.back() = sizes.back() * x.Size(size)) : sizes.push_back(x.Size(size));
    ++i;
  }
  return x.Shaped(Gathered(
      Emit("Reshape", {x[0], Emit("Concat", sizes, {IntAttribute("axis", 0)})}), x[1], axis));
}

ExportRules::mapped_type Scattering(const char* reduction) {
  return [reduction](const Primitive& x) {
    const int64_t axis = x.attribute("axis");
    Ints along(x.op.shape.size() - axis, 1);
    along[0] = -1;
    const Wire places =
        Emit("Expand", {Emit("Reshape", {x[1], x.graph.List(along)}), x.Sizes(x.operand(2).shape)});
    return Emit("ScatterElements", {x[0], places, x[2]},
                {IntAttribute("axis", axis), TextAttribute("reduction", reduction)});
  };
}

// A runtime runs only what a result depends on.
Wire AfterCheck(const Primitive& x) {
  const Wire zero = Emit("ReduceSum", {x[1]}, {IntAttribute("keepdims", 0)}) * x[1].Like(0);
  return Emit("Reshape", {x[0], x.Sizes(x.op.shape) + zero}, {IntAttribute("allowzero", 1)});
}

Wire Iota(const Primitive& x) {
  Wire count = x.graph.List({1});
  for (const TracedSize size : x.op.shape) count = count * x.Size(size);
  return x.Shaped(Emit("Range", {count.Like(0), AsScalar(count), count.Like(1)}));
}

}  // namespace

int64_t Fixed(TracedSize size) {
  if (IsOpen(size)) Fail<ValueError>("it works along the batch");
  return size.number;
}

Wire Primitive::Sizes(const std::vector<TracedSize>& sizes) const {
  Ints numbers(sizes.size());
  std::ranges::transform(sizes, numbers.begin(), &TracedSize::number);
  if (std::ranges::none_of(sizes, IsOpen)) return graph.List(numbers);
  Wires each(sizes.size());
  std::ranges::transform(sizes, each.begin(), [&](TracedSize size) { return Size(size); });
  return Emit("Concat", each, {IntAttribute("axis", 0)});
}

// One open size is inferred, which runtimes see through best.
Wire Primitive::ReshapedTo(Wire x, const std::vector<TracedSize>& shape) const {
  if (std::ranges::any_of(shape, [](TracedSize size) { return !IsOpen(size) && size.number == 0; }))
    return Emit("Reshape", {x, Sizes(shape)}, {IntAttribute("allowzero", 1)});
  std::vector<TracedSize> stated = shape;
  if (std::ranges::count_if(stated, IsOpen) == 1) *std::ranges::find_if(stated, IsOpen) = {-1};
  return Emit("Reshape", {x, Sizes(stated)});
}

Wire Primitive::Counting(TracedSize count) const {
  return Emit("Range", {graph.Scalar(0, i64), AsScalar(Size(count)), graph.Scalar(1, i64)});
}

void AddMovementRules(ExportRules& rules) {
  using X = const Primitive&;

  for (const char* alias :
       {"identity", "version", "stored", "copy", "barrier", "mark", "transfer", "cast"})
    rules[alias] = [](X x) { return x[0]; };
  rules.insert({
      {"constant", ConstantOf},
      {"size", [](X x) { return Spread(x, AsScalar(x.Size(x.op.argument))); }},
      {"iota", Iota},
      // ONNX has no assertion. A flag indexes a list of one zero, so a runtime refuses a set one.
      {"check", [](X x) { return x[0] + Gathered(x.graph.List({0}), x[1].To(i64), 0); }},
      {"vetted", AfterCheck},
      {"reshape", [](X x) { return x.Shaped(x[0]); }},
      {"broadcast", [](X x) { return Spread(x, x[0]); }},
      {"transpose",
       [](X x) {
         return Emit("Transpose", {x[0]}, {ListAttribute("perm", x.op.attributes.at("order"))});
       }},
      {"slice", [](X x) { return SliceOf(x, x.op.argument, x.attribute("step")); }},
      {"part", PartOf},
      {"roll", Rolled},
      {"pad", Padded},
      {"concat", Concatenated},
      {"take", TakenFrom},
      {"scatter_add", Scattering("add")},
      {"scatter_assign", Scattering("none")},
      {"scatter_multiply", Scattering("mul")},
      {"scatter_max", Scattering("max")},
      {"scatter_min", Scattering("min")},
  });
}

}  // namespace lull::onnx::detail
