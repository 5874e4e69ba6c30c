#include "onnx/ops/ops.h"

namespace lull::onnx::detail {
namespace {

constexpr float kEpsilon = 1e-5F;

// The axes from `first` on.
struct LastAxes {
  LastAxes(const Value& x, int64_t first) {
    for (int axis = x.axis(first); axis < x.rank(); ++axis) {
      axes.push_back(axis);
      shape.push_back(x.size(axis));
    }
  }

  Ints axes, shape;
};

Tensor Standardized(const Tensor& x, int64_t first, double epsilon) {
  return layer_norm(x, ones(LastAxes(x, first).shape, x.dtype()), epsilon);
}

Tensor OverRootMeanSquare(const Tensor& x, int64_t first, double epsilon) {
  return rms_norm(x, ones(LastAxes(x, first).shape, x.dtype()), epsilon);
}

Tensor Widened(const Value& x) { return x.tensor().to(WideOf(x.dtype())); }

Action BuildLayerNorm(Builder& node) {
  return [axis = node.Int("axis", -1), epsilon = node.Float("epsilon", kEpsilon),
          stash = node.Type("stash_type"),
          has_statistics = node.outputs() > 1](const Inputs& x) -> Results {
    const Tensor wide = Widened(x[0]), scaled = Standardized(wide, axis, epsilon) * x.tensor(1);
    const Tensor y = (x[2].defined() ? scaled + x.tensor(2) : scaled).to(x[0].dtype());
    if (!has_statistics) return y;
    const Ints axes = LastAxes(x[0], axis).axes;
    const DType type = stash.value_or(f32);
    return Values{y, mean(wide, axes, true).to(type),
                  rsqrt(var(wide, axes, true) + epsilon).to(type)};
  };
}

Action BuildRmsNorm(Builder& node) {
  node.Ignore({"stash_type"});
  return [axis = node.Int("axis", -1), epsilon = node.Float("epsilon", kEpsilon)](const Inputs& x) {
    return OverRootMeanSquare(x.tensor(0), axis, epsilon).to(x[1].dtype()) * x.tensor(1);
  };
}

// What RecognizePatterns finds.
OpDefinition BareNorm(Tensor (*norm)(const Tensor&, int64_t, double)) {
  const auto build = [norm](Builder& node) -> Action {
    return [norm, epsilon = node.Float("epsilon", 0)](const Inputs& x) {
      return norm(x.tensor(0), -1, epsilon);
    };
  };
  return {1, 1, build};
}

Tensor ScaledByChannel(const Tensor& y, const Tensor& scale, const Tensor& bias, DType dtype) {
  const int rank = Value(y).rank();
  return (y * AlongAxis(scale, 1, rank) + AlongAxis(bias, 1, rank)).to(dtype);
}

Action BuildBatchNorm(Builder& node) {
  const bool is_training = node.Flag("training_mode");
  if (!is_training && node.has_output(1)) node.Refuse("in training, before opset 14");
  if (node.opset() < 9 && !node.Flag("spatial", true)) node.Refuse("with spatial = 0");
  return [is_training, epsilon = node.Float("epsilon", kEpsilon),
          momentum = node.Float("momentum", 0.9F)](const Inputs& x) -> Results {
    const Tensor wide = Widened(x[0]);
    // As in PyTorch, the running statistics get no gradient.
    const Tensor old_mean = stop_gradient(Widened(x[3])),
                 old_variance = stop_gradient(Widened(x[4]));
    const auto normalized = [&](const Tensor& center, const Tensor& variance) {
      return ScaledByChannel(wide - AlongAxis(center, 1, x[0].rank()),
                             x.tensor(1) * rsqrt(variance + epsilon), x.tensor(2), x[0].dtype());
    };
    if (!is_training) return normalized(old_mean, old_variance);
    Ints others = AxesOf(x[0], std::nullopt);
    std::erase(others, 1);
    const Tensor center = mean(wide, others), variance = var(wide, others);
    return Values{normalized(center, variance),
                  (old_mean * momentum + center * (1 - momentum)).to(x[3].dtype()),
                  (old_variance * momentum + variance * (1 - momentum)).to(x[4].dtype())};
  };
}

Action BuildInstanceNorm(Builder& node) {
  return [epsilon = node.Float("epsilon", kEpsilon)](const Inputs& x) {
    return ScaledByChannel(Standardized(Widened(x[0]), 2, epsilon), x.tensor(1), x.tensor(2),
                           x[0].dtype());
  };
}

Action BuildGroupNorm(Builder& node) {
  node.Ignore({"stash_type"});
  return [groups = node.Size("num_groups", 1), epsilon = node.Float("epsilon", kEpsilon),
          is_by_group = node.opset() < 21](const Inputs& x) {
    const int64_t each = x[0].size(1) / groups;
    Ints shape = x[0].open_shape();
    shape[1] = each;
    shape.insert(shape.begin() + 1, groups);
    const Tensor y =
        reshape(Standardized(reshape(Widened(x[0]), shape), 2, epsilon), x[0].open_shape());
    const int64_t times = is_by_group ? each : 1;
    return ScaledByChannel(y, repeat(x.tensor(1), times, 0), repeat(x.tensor(2), times, 0),
                           x[0].dtype());
  };
}

Action BuildMeanVarianceNorm(Builder& node) {
  return [axes = node.List("axes").value_or(Ints{0, 2, 3})](const Inputs& x) {
    const Tensor y = x.tensor(0);
    return (y - mean(y, axes, true)) / (stddev(y, axes, true) + 1e-9);
  };
}

Action BuildLpNorm(Builder& node) {
  const int64_t p = node.Int("p", 2);
  if (p != 1 && p != 2) node.Refuse(Text("with p = ", p));
  return [p, given = node.Int("axis", -1)](const Inputs& x) {
    const int axis = x[0].axis(given);
    const Tensor y = x.tensor(0), size = p == 1 ? sum(abs(y), axis, true) : l2_norm(y, axis, true);
    return where(size == 0, 0, y / size);
  };
}

Action BuildLrn(Builder& node) {
  return [size = node.Size("size", 1), alpha = node.Float("alpha", 1e-4F),
          beta = node.Float("beta", 0.75), bias = node.Float("bias", 1)](const Inputs& x) {
    const Tensor planes = expand_dims(flatten(square(Widened(x[0])), 2), 1);
    const Tensor means =
        avg_pool2d(pad(planes, {{0, 0}, {0, 0}, {(size - 1) / 2, size / 2}, {0, 0}}), {size, 1},
                   {.stride = 1});
    return (x.tensor(0) * pow(bias + alpha * reshape(means, x[0].open_shape()), -beta))
        .to(x[0].dtype());
  };
}

}  // namespace

void AddNorms(OpTable& ops) {
  ops.insert({
      {"LayerNormalization", {2, 3, BuildLayerNorm}},
      {"RMSNormalization", {2, 2, BuildRmsNorm}},
      {"lull.LayerNorm", BareNorm(Standardized)},
      {"lull.RmsNorm", BareNorm(OverRootMeanSquare)},
      {"BatchNormalization", {5, 5, BuildBatchNorm}},
      {"InstanceNormalization", {3, 3, BuildInstanceNorm}},
      {"GroupNormalization", {3, 3, BuildGroupNorm}},
      {"MeanVarianceNormalization", {1, 1, BuildMeanVarianceNorm}},
      {"LpNormalization", {1, 1, BuildLpNorm}},
      {"LRN", {1, 1, BuildLrn}},
  });
}

}  // namespace lull::onnx::detail
