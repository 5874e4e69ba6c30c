// The importer on damaged files, and its ops on operands that do not fit.
#include <random>

#include "absl/strings/str_split.h"
#include "lull/onnx.h"
#include "tests/onnx/messages.h"
#include "tests/testing/fuzzing.h"

namespace lull::test {
namespace {

using namespace proto;

// A damaged count may make a loop as long as it likes, so those are only opened.
void OpenAndRun(const std::string& path, const std::string& bytes) {
  const onnx::Model model(path);
  if (bytes.find("Loop") != std::string::npos || bytes.find("Scan") != std::string::npos) return;
  NamedTensors inputs;
  for (const std::string& name : model.inputs()) inputs[name] = ones({2, 4});
  for (const auto& [name, y] : model(inputs)) {
    if (y.size() < 10000) eval(y);
  }
}

TEST_F(Fuzzing, OnnxFiles) {
  Strings seeds;
  const std::string twice =
      proto::Function("Twice", Node("Concat", {"a", "a"}, {"b"}, {Int("axis", 1)}, 7));
  for (const std::string& graph :
       {LayerNormAndGelu(), ArithmeticOnShapes(), DoublingLoop(), Node("Twice", {"x"}, {"y"})})
    seeds.push_back(proto::File(In("x", {-1, 4}) + graph + Out("y"), twice));
  Fuzz(seeds,
       {"\x01", "\x02", "\x07", "\x0a", "\x12", "\x7f", "x", "y", "Pad", "Tile", "Slice", "Range",
        "Where"},
       [&](const std::string& bytes) { OpenAndRun(File(bytes), bytes); });
}

// The bytes choose an op, its operands and its attributes, so that most files open.
std::string NodeFrom(const std::string& bytes) {
  static const Names kOps = absl::StrSplit(
      "AffineGrid ArgMax Attention AveragePool:kernel_shape:pads:strides BatchNormalization "
      "Cast:to CenterCropPad:axes Clip Col2Im:pads "
      "Compress:axis Concat:axis ConstantOfShape Conv:pads:strides:group ConvInteger:pads "
      "ConvTranspose:pads:strides:output_shape CumSum DFT:onesided "
      "DepthToSpace:blocksize DequantizeLinear:axis:block_size Det Div Dropout Expand EyeLike:k "
      "Flatten:axis Gather:axis GatherElements:axis "
      "GatherND:batch_dims Gemm GlobalMaxPool GridSample GroupNormalization:num_groups GRU "
      "HannWindow Hardmax:axis InstanceNormalization "
      "LayerNormalization:axis LpPool:kernel_shape:dilations LRN:size LSTM MatMul MatMulInteger "
      "MaxPool:kernel_shape:pads:dilations MaxUnpool:kernel_shape "
      "Mod:fmod NegativeLogLikelihoodLoss NonMaxSuppression NonZero OneHot:axis Pad Pow "
      "QuantizeLinear:axis Range ReduceMax:axes ReduceProd Reshape "
      "Resize:antialias ReverseSequence RoiAlign RotaryEmbedding:num_heads ScatterElements:axis "
      "ScatterND Shape:start Slice SpaceToDepth:blocksize "
      "Split:axis SplitToSequence Squeeze STFT TensorScatter Tile TopK:axis Transpose:perm Trilu "
      "Unique:axis Unsqueeze Where",
      ' ');
  std::seed_seq seed(bytes.begin(), bytes.end());
  std::mt19937_64 random(seed);
  const auto number = [&] {
    constexpr std::array<int64_t, 7> kEdges = {
        -2, -1, 100, INT32_MAX, int64_t{1} << 40, INT64_MAX, INT64_MIN};
    return random() % 8 == 0 ? kEdges[random() % kEdges.size()]
                             : static_cast<int64_t>(random() % 4);
  };
  const auto numbers = [&](size_t count) {
    Sizes all(count);
    std::ranges::generate(all, number);
    return all;
  };
  const Names words = absl::StrSplit(kOps[random() % kOps.size()], ':');
  Names attributes, inputs;
  for (const std::string& name : std::span(words).subspan(1)) {
    const bool is_list = name == "perm" || name.ends_with("shape") || name == "pads" ||
                         name == "strides" || name == "axes" || name == "dilations";
    if (random() % 4 > 0)
      attributes.push_back(is_list ? Ints(name, numbers(random() % 5)) : Int(name, number()));
  }
  std::string graph;
  for (uint64_t count = 1 + random() % 3 + random() % 2 * (random() % 3); inputs.size() < count;) {
    const std::string name = inputs.emplace_back(1, static_cast<char>('a' + inputs.size()));
    const auto length = static_cast<int64_t>(random() % 5);
    Sizes shape(length);
    std::ranges::generate(shape, [&] { return (random() % 13 + 3) / 4; });
    switch (random() % 5) {
      case 0: graph += Integers(name, {length}, numbers(length)); break;
      case 1: graph += Integers(name, {}, numbers(1)); break;
      default:
        graph +=
            Integers(name + "s", {length}, shape) + Node("ConstantOfShape", {name + "s"}, {name});
    }
  }
  return proto::File(graph + Node(words[0], inputs, {"y"}, attributes) + Out("y"));
}

TEST_F(Fuzzing, OnnxOps) {
  const std::string plain = proto::File(In("y", {2, 4}) + Out("y"));
  Fuzz({"first seed"}, {"a", "b"}, [&](const std::string& bytes) {
    const std::string file = bytes == "first seed" ? plain : NodeFrom(bytes);
    OpenAndRun(File(file), file);
  });
}

}  // namespace
}  // namespace lull::test
