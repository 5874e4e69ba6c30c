// What an op's definition sees of its node, once, when the model is opened.
#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string_view>

#include "onnx/format/schema.h"
#include "onnx/import/program.h"

namespace lull::onnx::detail {

// An attribute that is not asked for, or whose value lull cannot take, becomes a problem. A default
// then stands in, so that a definition goes on to the others.
class Builder {
 public:
  Builder(const Node& node, Problems& problems, std::function<Body(const Graph&)> compile)
      : node_(node),
        problems_(problems),
        compile_(std::move(compile)),
        asked_(node.attributes.size()) {}

  int64_t opset() const { return node_.opset; }
  bool has_output(size_t i) const { return i < outputs() && !node_.outputs[i].empty(); }
  size_t outputs() const { return node_.outputs.size(); }
  size_t inputs() const { return node_.inputs.size(); }

  // Without a default, it is required.
  int64_t Int(std::string_view name, std::optional<int64_t> otherwise = std::nullopt);
  bool Flag(std::string_view name, bool otherwise = false) { return Int(name, otherwise) != 0; }
  double Float(std::string_view name, double otherwise);
  std::optional<Ints> List(std::string_view name);
  // For a size or a count, from `least` up to 2^30.
  int Size(std::string_view name, int least, std::optional<int64_t> otherwise = std::nullopt);
  Ints Sizes(std::string_view name, int least);
  // The place of its text among the options. The first is the default.
  int Choice(std::string_view name, std::initializer_list<std::string_view> options);
  Names Texts(std::string_view name);
  std::optional<DType> Type(std::string_view name);
  Tensor TensorOf(std::string_view name);
  std::shared_ptr<const Body> Subgraph(std::string_view name);
  bool Has(std::string_view name) const;
  // For those that change nothing in what lull takes.
  void Ignore(std::initializer_list<std::string_view> names);

  // The words go on from the op's name.
  void Refuse(const std::string& words);
  // Refuses the attributes that were not asked for.
  void Finish();

 private:
  const Attribute* Find(std::string_view name, std::initializer_list<field::Kind> kinds);

  const Node& node_;
  Problems& problems_;
  std::function<Body(const Graph&)> compile_;
  std::vector<bool> asked_;
};

struct OpDefinition {
  // The first so many inputs may not be left out.
  size_t least_inputs, most_inputs;
  std::function<Action(Builder&)> build;
};
inline constexpr size_t kAnyNumber = SIZE_MAX;
// The ops that RecognizePatterns makes have "lull." before their names.
using OpTable = std::map<std::string, OpDefinition, std::less<>>;

// For an op with no attributes.
OpDefinition Plain(size_t least_inputs, size_t most_inputs, Action action);

const OpTable& AllOps();

}  // namespace lull::onnx::detail
