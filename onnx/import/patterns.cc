// Only a pattern's last node is replaced. The others stay for any other reader, and are dropped if
// there is none.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "onnx/format/schema.h"
#include "onnx/import/program.h"

namespace lull::onnx::detail {
namespace {

const Attribute* AttributeOf(const Node& node, std::string_view name) {
  const auto found = std::ranges::find(node.attributes, name, &Attribute::name);
  return found != node.attributes.end() ? &*found : nullptr;
}

// Within the rounding of f16, in which an exporter may have stored it.
bool IsNear(std::optional<double> number, double expected) {
  return number && std::abs(*number / expected - 1) < 5e-4;
}

// Of the names that its matches repeat. Beyond this, the rest of the graph stays as it is.
constexpr size_t kMaxCopiedBytes = 50'000'000;

class Recognizer {
 public:
  explicit Recognizer(const Graph& graph) {
    for (const auto& [name, value] : graph.initializers) constants_[name] = value;
    // An input may take the place of its default.
    for (const Port& port : graph.inputs) constants_.erase(port.name);
  }

  void Visit(Node& node) {
    if (!node.domain.empty() || node.outputs.size() != 1 || copied_bytes_ > kMaxCopiedBytes) return;
    const Attribute* const value = AttributeOf(node, "value");
    if (node.op == "Constant" && value != nullptr) constants_[node.outputs[0]] = value->tensor;
    makers_[node.outputs[0]] = &node;
    for (const auto match : {&Recognizer::Gelu, &Recognizer::Norm, &Recognizer::Attention}) {
      std::optional<Node> whole = (this->*match)(node.outputs[0]);
      if (!whole) continue;
      node.op = whole->op;
      node.inputs = whole->inputs;
      node.attributes = whole->attributes;
      node.is_recognized = true;
      for (const std::string& input : node.inputs) copied_bytes_ += input.size();
      return;
    }
  }

 private:
  // The node that makes it, if that is such an op.
  const Node* Maker(const std::string& name, std::string_view op, size_t inputs) const {
    const auto found = makers_.find(name);
    if (found == makers_.end()) return nullptr;
    const Node* const node = found->second;
    return node->op == op && node->domain.empty() && !node->is_recognized &&
                   node->inputs.size() == inputs
               ? node
               : nullptr;
  }
  // The same for an op with no attributes, which is replaced by its operands.
  const Names* Operands(const std::string& name, std::string_view op, size_t inputs = 2) const {
    const Node* const node = Maker(name, op, inputs);
    return node != nullptr && node->attributes.empty() ? &node->inputs : nullptr;
  }

  Value ConstantOf(const std::string& name) const {
    const auto found = constants_.find(name);
    return found != constants_.end() ? Value::Constant(found->second) : Value();
  }
  std::optional<double> Number(const std::string& name) const {
    const Value value = ConstantOf(name);
    return value.is_number() ? std::optional(value.number()) : std::nullopt;
  }

  // Its other operand, if it is that op of a number.
  struct WithNumber {
    std::string other;
    double number;
  };
  std::optional<WithNumber> Beside(const std::string& name, std::string_view op) const {
    const Names* const pair = Operands(name, op);
    for (int i = 1; pair != nullptr && i >= (op == "Add" || op == "Mul" ? 0 : 1); --i) {
      if (const auto number = Number((*pair)[i])) return WithNumber{(*pair)[1 - i], *number};
    }
    return std::nullopt;
  }
  std::optional<WithNumber> Scaled(const std::string& name) const {
    const auto quotient = Beside(name, "Div");
    return quotient ? WithNumber{quotient->other, 1 / quotient->number} : Beside(name, "Mul");
  }

  // A coefficient, times a power of x, times other factors.
  struct Monomial {
    double coefficient = 1, power = 0;
    Names others;
  };
  void Expand(const std::string& name, const std::string& x, int depth, Monomial& product) const {
    const auto raised = Beside(name, "Pow");
    const Names* const factors = depth > 0 ? Operands(name, "Mul") : nullptr;
    if (name == x || (raised && raised->other == x)) {
      product.power += name == x ? 1 : raised->number;
    } else if (const auto number = Number(name)) {
      product.coefficient *= *number;
    } else if (factors != nullptr) {
      for (const std::string& factor : *factors) Expand(factor, x, depth - 1, product);
    } else {
      product.others.push_back(name);
    }
  }
  Monomial MonomialOf(const std::string& name, const std::string& x) const {
    Monomial product;
    Expand(name, x, 3, product);
    return product;
  }

  // The x of 1 + erf(x / sqrt(2)), or of its approximation by tanh.
  std::optional<Node> GateOf(const std::string& name) const {
    const auto sum = Beside(name, "Add");
    if (!sum || sum->number != 1) return std::nullopt;
    const Names* const exact = Operands(sum->other, "Erf", 1);
    const Names* const curve = exact != nullptr ? exact : Operands(sum->other, "Tanh", 1);
    const auto scaled = curve != nullptr ? Scaled((*curve)[0]) : std::nullopt;
    if (!scaled) return std::nullopt;
    if (exact != nullptr) {
      if (!IsNear(scaled->number, 1 / std::numbers::sqrt2)) return std::nullopt;
      return Node{.op = "Gelu", .inputs = {scaled->other}};
    }
    const Names* const terms = Operands(scaled->other, "Add");
    if (terms == nullptr || !IsNear(scaled->number, std::sqrt(2 / std::numbers::pi)))
      return std::nullopt;
    for (int i = 0; i < 2; ++i) {
      const Monomial cube = MonomialOf((*terms)[1 - i], (*terms)[i]);
      if (cube.power == 3 && cube.others.empty() && IsNear(cube.coefficient, 0.044715))
        return Node{.op = "GeluTanh", .inputs = {(*terms)[i]}};
    }
    return std::nullopt;
  }

  std::optional<Node> Gelu(const std::string& name) const {
    if (Operands(name, "Mul") == nullptr) return std::nullopt;
    for (const std::string& factor : MonomialOf(name, "").others) {
      std::optional<Node> gate = GateOf(factor);
      const Monomial whole = gate ? MonomialOf(name, gate->inputs[0]) : Monomial();
      if (whole.power == 1 && whole.coefficient == 0.5 && whole.others == Names{factor})
        return gate;
    }
    return std::nullopt;
  }

  // What it is the mean of, over the last axis, which it keeps.
  std::optional<std::string> Averaged(const std::string& name) const {
    const Node* mean = Maker(name, "ReduceMean", 1);
    if (mean == nullptr && (mean = Maker(name, "ReduceMean", 2)) == nullptr) return std::nullopt;
    const Attribute *const axes = AttributeOf(*mean, "axes"), *const keeps =
                                                                  AttributeOf(*mean, "keepdims");
    const Value given = ConstantOf(mean->inputs.back());
    const bool is_last = mean->inputs.size() == 1
                             ? axes != nullptr && axes->integers == Ints{-1}
                             : given.known() != nullptr && given.integers() == Ints{-1};
    return is_last && (keeps == nullptr || keeps->integers == Ints{1})
               ? std::optional(mean->inputs[0])
               : std::nullopt;
  }

  // Of a quotient, or of a product with an inverse.
  std::optional<Names> Fraction(const std::string& name) const {
    if (const Names* pair = Operands(name, "Div")) return *pair;
    const Names* const pair = Operands(name, "Mul");
    for (int i = 0; pair != nullptr && i < 2; ++i) {
      if (const Names* below = Operands((*pair)[i], "Reciprocal", 1))
        return Names{(*pair)[1 - i], (*below)[0]};
      const Names* const inverse = Operands((*pair)[i], "Div");
      if (inverse != nullptr && Number((*inverse)[0]) == 1)
        return Names{(*pair)[1 - i], (*inverse)[1]};
    }
    return std::nullopt;
  }

  // Its weight and bias follow as they are, and fuse with it.
  std::optional<Node> Norm(const std::string& name) const {
    const std::optional<Names> fraction = Fraction(name);
    const Names* const root = fraction ? Operands((*fraction)[1], "Sqrt", 1) : nullptr;
    const auto padded = root != nullptr ? Beside((*root)[0], "Add") : std::nullopt;
    const auto squares = padded && padded->number >= 0 ? Averaged(padded->other) : std::nullopt;
    if (!squares) return std::nullopt;
    const std::string& offsets = (*fraction)[0];
    const Monomial square = MonomialOf(*squares, offsets);
    if (square.power != 2 || square.coefficient != 1 || !square.others.empty()) return std::nullopt;
    const Names* const difference = Operands(offsets, "Sub");
    const bool centers = difference != nullptr && Averaged((*difference)[1]) == (*difference)[0];
    return Node{
        .op = centers ? "LayerNorm" : "RmsNorm",
        .inputs = {centers ? (*difference)[0] : offsets},
        .attributes = {{.name = "epsilon", .kind = field::kFloat, .floats = {padded->number}}}};
  }

  // q, the transposed k, v, a mask, the factors of q and k, and the scores' factor or divisor.
  std::optional<Node> ScoresOf(std::string scores, const std::string& mask) const {
    Names inputs(8);
    inputs[3] = mask;
    for (const auto& [op, place] : {std::pair("Mul", 6), std::pair("Div", 7)}) {
      const Names* const pair = Operands(scores, op);
      if (pair == nullptr) continue;
      const int own = place == 6 && Operands((*pair)[1], "MatMul") != nullptr ? 1 : 0;
      inputs[place] = (*pair)[1 - own];
      scores = (*pair)[own];
    }
    const Names* const factors = Operands(scores, "MatMul");
    if (factors == nullptr) return std::nullopt;
    for (int i = 0; i < 2; ++i) {
      const Names* const scaled = Operands((*factors)[i], "Mul");
      inputs[i] = scaled != nullptr ? (*scaled)[0] : (*factors)[i];
      if (scaled != nullptr) inputs[4 + i] = (*scaled)[1];
    }
    return Node{.op = "Attention", .inputs = inputs};
  }

  std::optional<Node> Attention(const std::string& name) const {
    const Names* const product = Operands(name, "MatMul");
    if (product == nullptr) return std::nullopt;
    std::string weights = (*product)[0];
    // PyTorch zeroes the rows that are fully masked, as lull does.
    if (const Names* choice = Operands(weights, "Where", 3)) {
      const Names* const test = Operands((*choice)[0], "IsNaN", 1);
      const Value zero = ConstantOf((*choice)[1]);
      if (test != nullptr && (*test)[0] == (*choice)[2] && zero.known() != nullptr &&
          zero.rank() <= 1 && zero.floats() == std::vector{0.0})
        weights = (*choice)[2];
    }
    const Node* const softmax = Maker(weights, "Softmax", 1);
    const auto is_axis = [](const Attribute& own) {
      return own.name == "axis" && own.integers.size() <= 1 && own.texts.empty() &&
             own.floats.empty() && own.graph == nullptr;
    };
    if (softmax == nullptr || softmax->attributes.size() > 1 ||
        !std::ranges::all_of(softmax->attributes, is_axis))
      return std::nullopt;
    const Names* const sum = Operands(softmax->inputs[0], "Add");
    std::optional<Node> whole =
        sum == nullptr ? ScoresOf(softmax->inputs[0], "") : ScoresOf((*sum)[0], (*sum)[1]);
    if (!whole && sum != nullptr) whole = ScoresOf((*sum)[1], (*sum)[0]);
    if (!whole) return std::nullopt;
    whole->inputs[2] = (*product)[1];
    whole->attributes = softmax->attributes;
    return whole;
  }

  absl::flat_hash_map<std::string, const Node*> makers_;
  absl::flat_hash_map<std::string, Tensor> constants_;
  size_t copied_bytes_ = 0;
};

}  // namespace

void RecognizePatterns(Graph& graph) {
  Recognizer recognizer(graph);
  for (Node& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph != nullptr) RecognizePatterns(*attribute.graph);
    }
    recognizer.Visit(node);
  }
}

}  // namespace lull::onnx::detail
