// //tests/onnx:compare has each op's values.
#include <cmath>
#include <filesystem>
#include <set>

#include "lull/onnx.h"
#include "tests/onnx/messages.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using namespace proto;

class Import : public FileTest {
 protected:
  // From x, of that shape, to y.
  onnx::Model Open(const std::string& graph, const Sizes& shape = {-1, -1},
                   const std::string& functions = "") const {
    return onnx::Model(Put("m.onnx", proto::File(In("x", shape) + graph + Out("y"), functions)));
  }
};

Tensor Output(const onnx::Model& model, const Tensor& x) { return model({{"x", x}}).at("y"); }

std::set<std::string> OpsOf(const Tensor& y) {
  std::set<std::string> ops;
  for (const KernelRecord& kernel : profile([&] { eval(y); }).kernels) ops.insert(kernel.op);
  return ops;
}

TEST_F(Import, IsOrdinaryCode) {
  const onnx::Model model =
      Open(Floats("w", {2, 1}, {3, 4}) + Node("MatMul", {"x", "w"}, {"y"}), {-1, 2});
  const lull::Function f = [&](const Tensor& x) { return Output(model, x); };
  EXPECT_TRUE(Is(f(tensor({{1.0, 2.0}})), {{11}}));
  EXPECT_TRUE(Is(grad(f)(ones({1, 2})), {{3, 4}}));
  EXPECT_TRUE(Is(vmap(f)(ones({2, 1, 2})), {{{7}}, {{7}}}));
  EXPECT_TRUE(model.parameters().trainable().empty());
  optim::Sgd(model.parameters().unfreeze(), {.learning_rate = 1}).minimize(sum(f(ones({1, 2}))));
  EXPECT_TRUE(Is(f(ones({1, 2})), {{5}}));
  model.parameters().to(bf16);
  EXPECT_EQ(f(ones({1, 2}, bf16)).dtype(), bf16);
}

TEST_F(Import, ArithmeticOnShapesNeverFlushes) {
  const onnx::Model model = Open(Node("Exp", {"x"}, {"pending"}) + ArithmeticOnShapes());
  const Tensor x = ones({3, 4}) * 2;
  Tensor y;
  const Stats used = StatsOf([&] { y = Output(model, x); });
  EXPECT_EQ(y.shape(), (Shape{6, 2}));
  EXPECT_EQ(used.flushes, 0);
  EXPECT_EQ(used.nodes_recorded, 1);
}

TEST_F(Import, RecognizesNormsAndGelu) {
  // The squares overflow, and 1 + erf would cancel.
  const Tensor x = concat({full({1, 1}, -1e30), zeros({1, 36})}, 1),
               y = Output(Open(LayerNormAndGelu()), x);
  EXPECT_TRUE(Is(y[{0, 0}], -3 * std::erfc(6 / std::sqrt(2)), {0, 1e-4}));
}

TEST_F(Import, RecognizesAttention) {
  const onnx::Model model = Open(
      Floats("root", {}, {2}) + Floats("mask", {2}, {0, -1}) + Node("Transpose", {"x"}, {"k"}) +
      Node("MatMul", {"x", "k"}, {"scores"}) + Node("Div", {"scores", "root"}, {"scaled"}) +
      Node("Add", {"scaled", "mask"}, {"masked"}) + Node("Softmax", {"masked"}, {"weights"}) +
      Node("MatMul", {"weights", "x"}, {"y"}));
  const Tensor y = Output(model, tensor({{0.0}, {2.0}}));
  EXPECT_TRUE(OpsOf(y).contains("attention"));
  EXPECT_TRUE(Is(y, {{2 / (1 + std::exp(1))}, {2 / (1 + std::exp(-1))}}));
}

TEST_F(Import, ASoftCapRevealsNoLaterKey) {
  const std::string cap = Field(1, "softcap") + Number(20, 1) + "\x15" + Bytes({2.0F});
  const onnx::Model model =
      Open(Floats("q", {1, 1, 2, 1}, {0, 0}) +
               Node("Attention", {"q", "q", "x"}, {"y"}, {cap, Int("is_causal", 1)}),
           {1, 1, 2, 1});
  EXPECT_TRUE(Is(flatten(Output(model, tensor({{{{0.0}, {100.0}}}}))), {0, 50}));
}

TEST_F(Import, SubgraphsAndFunctions) {
  EXPECT_TRUE(Is(Output(Open(DoublingLoop()), ones({1, 1})), {{8}}));
  const std::string reference = Field(1, "axis") + Number(20, 2) + Field(21, "along");
  const onnx::Model model =
      Open(Node("Twice", {"x"}, {"wide"}, {Int("along", 1)}) +
               Node("Twice", {"wide"}, {"y"}, {Int("along", 0)}),
           {-1, -1}, proto::Function("Twice", Node("Concat", {"a", "a"}, {"b"}, {reference}, 7)));
  EXPECT_TRUE(Is(Output(model, ones({1, 1})), {{1, 1}, {1, 1}}));
}

TEST_F(Import, ExternalDataStaysInItsFolder) {
  namespace fs = std::filesystem;
  const std::string outside = Put("secret", Bytes<float>({5}));
  fs::create_directory(PathOf("in"));
  Put("in/w", Bytes<float>({2}));
  fs::create_symlink(outside, PathOf("in/link"));
  const auto open = [&](const std::string& location, int64_t size = 1) {
    return onnx::Model(Put("in/m.onnx", proto::File(External("y", {size}, location) + Out("y"))));
  };
  EXPECT_TRUE(Is(open("w")({}).at("y"), {2}));
  for (const std::string& location : Names{"../secret", outside, "link"})
    EXPECT_ERROR(open(location), FileError, "outside its folder");
  std::string copies;
  for (int i = 0; i < 20; ++i) copies += External(std::to_string(i), {1}, "w");
  EXPECT_ERROR(onnx::Model(Put("in/m.onnx", proto::File(copies))), FileError, "over 8 times");
  EXPECT_ERROR(open("none"), FileError, "missing");
  EXPECT_ERROR(open("w", int64_t{1} << 40), FileError, "cut off");
}

TEST_F(Import, ListsAllThatItLacks) {
  EXPECT_ERROR(Open(Node("Wobble", {"x"}, {"a"}) + Node("Relu", {"a"}, {"b"}, {Int("slope", 1)}) +
                    Node("Cast", {"b"}, {"y"}, {Int("to", 8)})),
               FileError, "'Wobble'", "Relu with the attribute 'slope'", "the type string");
  EXPECT_ERROR(Open(Node("lull.Gelu", {"x"}, {"y"})), FileError, "lull.Gelu");
}

TEST_F(Import, SaysWhatAnInputShouldBe) {
  const onnx::Model model = Open(Node("Relu", {"x"}, {"y"}), {-1, 2});
  EXPECT_ERROR(model({}), ValueError, "'x' is missing", "f32 (?, 2)");
  EXPECT_ERROR(model({{"z", ones(1)}}), ValueError, "'z'", "'x'");
  EXPECT_ERROR(model({{"x", ones({1, 3})}}), ShapeError, "must be f32 (?, 2)", "(1, 3)");
  EXPECT_ERROR(model({{"x", ones({1, 2}, i32)}}), ShapeError, "must be f32", "i32");
  EXPECT_ERROR(Output(Open(ArithmeticOnShapes()), ones({1, 3})), ShapeError, "the Reshape 'y'");
}

TEST_F(Import, RefusesDamageAndCycles) {
  EXPECT_ERROR(Open(Node("Relu", {"y"}, {"a"}) + Node("Relu", {"a"}, {"y"})), FileError, "'y'",
               "cycle");
  EXPECT_ERROR(Open(Floats("y", {int64_t{1} << 40}, {1})), FileError, "needs", "has 4");
  EXPECT_ERROR(
      Open(Node("F", {"x"}, {"y"}), {}, proto::Function("F", Node("F", {"a"}, {"b"}, {}, 7))),
      FileError, "calls itself", "32");
  std::string nested, doubling;
  for (int i = 0; i < 40; ++i) nested = Node("If", {"x"}, {"y"}, {Body("then_branch", nested)});
  EXPECT_ERROR(Open(nested), FileError, "nest over 32");
  for (int i = 0; i < 30; ++i) {
    const std::string inner = i == 0 ? "Relu" : "F" + std::to_string(i - 1);
    doubling += proto::Function("F" + std::to_string(i), Node(inner, {"a"}, {"c"}, {}, 7) +
                                                             Node(inner, {"c"}, {"b"}, {}, 7));
  }
  EXPECT_ERROR(Open(Node("F29", {"x"}, {"y"}), {}, doubling), FileError,
               "over 500000 nodes|expand");
  const std::string whole = proto::File(In("x", {}) + LayerNormAndGelu() + Out("y"));
  EXPECT_ERROR(onnx::Model(Put("cut", whole.substr(0, 100))), FileError, "cut off");
  EXPECT_ERROR(onnx::Model(Put("pointer", "version https://git-lfs.github.com/spec/v1\n")),
               FileError, "Git LFS");
  EXPECT_ERROR(onnx::Model(PathOf("none")), FileError, "none", "cannot be opened");
}

}  // namespace
}  // namespace lull::test
