// ONNX files, put together from the numbers of onnx.proto's fields.
#pragma once

#include <string>
#include <vector>

#include "tests/testing/files.h"

namespace lull::test::proto {

using Names = std::vector<std::string>;
using Sizes = std::vector<int64_t>;

inline std::string Varint(uint64_t value) {
  return value < 128 ? std::string(1, static_cast<char>(value))
                     : static_cast<char>(value | 128) + Varint(value >> 7);
}
inline std::string Number(int field, int64_t value) { return Varint(field << 3) + Varint(value); }
inline std::string Field(int field, const std::string& bytes) {
  return Varint(field << 3 | 2) + Varint(bytes.size()) + bytes;
}
inline std::string Each(int field, const auto& all) {
  std::string bytes;
  for (const auto& item : all) {
    if constexpr (std::is_integral_v<std::decay_t<decltype(item)>>) {
      bytes += Number(field, item);
    } else {
      bytes += Field(field, item);
    }
  }
  return bytes;
}

// Attributes.
inline std::string Int(const std::string& name, int64_t value) {
  return Field(1, name) + Number(20, 2) + Number(3, value);
}
inline std::string Ints(const std::string& name, const Sizes& values) {
  return Field(1, name) + Number(20, 7) + Each(8, values);
}
inline std::string Body(const std::string& name, const std::string& graph) {
  return Field(1, name) + Number(20, 5) + Field(6, graph);
}

// The parts of a graph. A size of -1 is open.
inline std::string Node(const std::string& op, const Names& inputs, const Names& outputs,
                        const Names& attributes = {}, int field = 1) {
  return Field(field, Each(1, inputs) + Each(2, outputs) + Field(4, op) + Each(5, attributes));
}
inline std::string Floats(const std::string& name, const Sizes& shape,
                          std::initializer_list<float> values) {
  return Field(5, Each(1, shape) + Number(2, 1) + Field(8, name) + Field(4, Bytes(values)));
}
inline std::string Integers(const std::string& name, const Sizes& shape, const Sizes& values) {
  return Field(5, Each(1, shape) + Number(2, 7) + Field(8, name) + Each(7, values));
}
inline std::string External(const std::string& name, const Sizes& shape,
                            const std::string& location) {
  return Field(5, Each(1, shape) + Number(2, 1) + Field(8, name) +
                      Field(13, Field(1, "location") + Field(2, location)) + Number(14, 1));
}
inline std::string In(const std::string& name, const Sizes& shape) {
  std::string dims;
  for (const int64_t size : shape) dims += Field(1, size < 0 ? Field(2, "n") : Number(1, size));
  return Field(11, Field(1, name) + Field(2, Field(1, Number(1, 1) + Field(2, dims))));
}
inline std::string UntypedIn(const std::string& name) { return Field(11, Field(1, name)); }
inline std::string Out(const std::string& name) { return Field(12, Field(1, name)); }

// From "a" to "b". Its nodes are field 7.
inline std::string Function(const std::string& name, const std::string& nodes) {
  return Field(25,
               Field(1, name) + Field(4, "a") + Field(5, "b") + nodes + Field(9, Number(2, 17)));
}
inline std::string File(const std::string& graph, const std::string& functions = "") {
  return Number(1, 8) + Field(7, graph) + Field(8, Number(2, 17)) + functions;
}

// As exporters write them, from x to y.
inline std::string LayerNormAndGelu() {
  const Names last = {Ints("axes", {-1})};
  return Floats("two", {}, {2}) + Floats("epsilon", {}, {0}) + Floats("root", {}, {1.4142135}) +
         Floats("one", {}, {1}) + Floats("half", {}, {0.5}) +
         Node("ReduceMean", {"x"}, {"mean"}, last) + Node("Sub", {"x", "mean"}, {"offsets"}) +
         Node("Pow", {"offsets", "two"}, {"squares"}) +
         Node("ReduceMean", {"squares"}, {"variance"}, last) +
         Node("Add", {"variance", "epsilon"}, {"padded"}) +
         Node("Sqrt", {"padded"}, {"deviation"}) + Node("Div", {"offsets", "deviation"}, {"z"}) +
         Node("Div", {"z", "root"}, {"scaled"}) + Node("Erf", {"scaled"}, {"erf"}) +
         Node("Add", {"erf", "one"}, {"gate"}) + Node("Mul", {"z", "gate"}, {"gated"}) +
         Node("Mul", {"gated", "half"}, {"y"});
}

// From x to y, which is x as [rows * 2, columns / 2].
inline std::string ArithmeticOnShapes() {
  return Integers("factors", {2}, {2, 1}) + Integers("divisors", {2}, {1, 2}) +
         Node("Shape", {"x"}, {"shape"}) + Node("Mul", {"shape", "factors"}, {"more"}) +
         Node("Div", {"more", "divisors"}, {"sizes"}) + Node("Reshape", {"x", "sizes"}, {"y"});
}

// From x to y, which is x times 8.
inline std::string DoublingLoop() {
  const std::string body = UntypedIn("i") + UntypedIn("goes") + UntypedIn("state") +
                           Node("Add", {"state", "state"}, {"next"}) + Out("goes") + Out("next");
  return Integers("count", {}, {3}) + Node("Loop", {"count", "", "x"}, {"y"}, {Body("body", body)});
}

}  // namespace lull::test::proto
