// Named variables and layers.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lull/attention.h"
#include "lull/convolution.h"
#include "lull/tensor.h"
#include "lull/types.h"

namespace lull {

using Initializer = std::function<Tensor(const Shape&)>;

// Weights are [out, in, ...], as in PyTorch.
namespace init {
Initializer zeros();
Initializer ones();
Initializer normal(double deviation);
// Uniform, with variance 2 / (fan_in + fan_out).
Initializer glorot();
// Normal, with variance 2 / fan_in.
Initializer kaiming();
}  // namespace init

namespace internal {
// The prompt numbers its statements from 1. The layers of one that repeats an earlier definition
// replace the variables which that one's layers took. 0 is no statement.
void begin_statement(int64_t number, int64_t repeated);
}  // namespace internal

struct RestoreReport {
  std::vector<std::string> missing, unexpected;
};

struct RestoreNames {
  bool allow_missing = false;     // Variables that the state lacks keep their values.
  bool allow_unexpected = false;  // Entries that name no variable are left out.
};

// A shared handle to a namespace of variables: (p / "fc1").get("weight", ...) is "fc1.weight".
class Parameters {
 public:
  // A new, empty root.
  Parameters();

  Parameters operator/(std::string_view name) const;
  template <Integer I>
  Parameters operator/(I index) const {
    return *this / std::to_string(index);
  }

  // The variable of that name, created if there is none. Another shape is a ShapeError.
  Variable get(std::string_view name, const Shape& shape, const Initializer& initializer,
               bool trainable = true, Location = Location::current()) const;
  // An unknown name is a ValueError.
  Variable at(std::string_view name, Location = Location::current()) const;
  // Those in this namespace and below it, in the order of creation.
  Variables variables() const;
  Variables trainable() const;
  // The current values, without history. Names are relative to this namespace.
  NamedTensors state() const;
  // The same for the trainable ones alone, such as adapters.
  NamedTensors trainable_state() const;
  // Makes all of them untrainable, and returns those that it has changed.
  Variables freeze() const;
  // The reverse, for all floats that are not quantized. That includes running statistics.
  Variables unfreeze() const;
  // Assigns all of the values or none, converting their types. If strict, the names must match,
  // though a BatchNorm's num_batches_tracked may be missing, as it is from an older PyTorch.
  RestoreReport restore(const NamedTensors& state, RestoreNames names = {},
                        Location = Location::current()) const;
  RestoreReport restore(const NamedTensors& state, std::integral auto strict,
                        Location location = Location::current()) const {
    return restore(state, {.allow_missing = !strict, .allow_unexpected = !strict}, location);
  }
  // Converts the floating-point variables and their gradients, in place; a type must be a float. No
  // other thread may use them meanwhile.
  void to(Options options, Location = Location::current()) const;

 private:
  friend internal::Access;

  std::shared_ptr<internal::ParameterStore> store_;
  std::string prefix_;
};

// Layers have PyTorch's names, layouts and initial values for their variables. A name that another
// layer has taken is a ValueError: to share weights, copy the layer.
namespace nn {

struct LinearOptions {
  bool bias = true;
};
// linear(x, weight, bias).
struct Linear {
  Linear(const Parameters& parameters, int64_t in, int64_t out, LinearOptions options = {},
         Location = Location::current());
  Tensor operator()(Input x) const;

  Variable weight;  // [out, in]
  Variable bias;    // [out], or undefined.
};

struct ConvWeights {
  Variable weight;
  Variable bias;  // [out], or undefined.
  ConvOptions options;
};
// The convolutions of the same names.
struct Conv1d : ConvWeights {
  Conv1d(const Parameters& parameters, int64_t in, int64_t out, int size, ConvOptions sliding = {},
         LinearOptions linear = {}, Location = Location::current());
  Tensor operator()(Input x) const;
};
struct Conv2d : ConvWeights {
  Conv2d(const Parameters& parameters, int64_t in, int64_t out, PerAxis size,
         ConvOptions sliding = {}, LinearOptions linear = {}, Location = Location::current());
  Tensor operator()(Input x) const;
};
struct ConvTranspose2d : ConvWeights {
  ConvTranspose2d(const Parameters& parameters, int64_t in, int64_t out, PerAxis size,
                  ConvOptions sliding = {}, LinearOptions linear = {},
                  Location = Location::current());
  Tensor operator()(Input x) const;
};
struct Conv3d : ConvWeights {
  Conv3d(const Parameters& parameters, int64_t in, int64_t out, PerAxis size,
         ConvOptions sliding = {}, LinearOptions linear = {}, Location = Location::current());
  Tensor operator()(Input x) const;
};
struct ConvTranspose3d : ConvWeights {
  ConvTranspose3d(const Parameters& parameters, int64_t in, int64_t out, PerAxis size,
                  ConvOptions sliding = {}, LinearOptions linear = {},
                  Location = Location::current());
  Tensor operator()(Input x) const;
};

struct EmbeddingOptions {
  std::optional<int64_t> padding_idx;  // A row that starts as zeros, and gets no gradient.
  Storage gradient = Storage::dense;
};
// The weight's row for each integer. One outside [0, count) is a ValueError at the read.
struct Embedding {
  // A row_sparse gradient has only the rows that were looked up, and an optimizer then touches only
  // those. It is dense after all if the loss also uses the weight otherwise.
  Embedding(const Parameters& parameters, int64_t count, int64_t width,
            Storage gradient = Storage::dense, Location = Location::current());
  Embedding(const Parameters& parameters, int64_t count, int64_t width, EmbeddingOptions options,
            Location = Location::current());
  Tensor operator()(Input indices) const;

  Variable weight;  // [count, width]
  Storage gradient_storage;
  std::optional<int64_t> padding_idx;
};

struct NormOptions {
  double epsilon = 1e-5;
};
// These two work over the last axis.
struct LayerNorm {
  LayerNorm(const Parameters& parameters, int64_t width, NormOptions options = {},
            Location = Location::current());
  Tensor operator()(Input x) const;

  Variable weight, bias;
  double epsilon;
};
struct RmsNorm {
  RmsNorm(const Parameters& parameters, int64_t width, NormOptions options = {},
          Location = Location::current());
  Tensor operator()(Input x) const;

  Variable weight;
  double epsilon;
};

// Over each group of channels of each example. x: [batch, channels, ...].
struct GroupNorm {
  GroupNorm(const Parameters& parameters, int64_t group_count, int64_t channels,
            NormOptions options = {}, Location = Location::current());
  Tensor operator()(Input x) const;

  Variable weight, bias;
  int64_t groups;
  double epsilon;
};

struct BatchNormOptions {
  double epsilon = 1e-5, momentum = 0.1;
};
// Over each channel of the whole batch. x: [batch, channels, ...].
struct BatchNorm {
  BatchNorm(const Parameters& parameters, int64_t channels, BatchNormOptions options = {},
            Location = Location::current());
  // Training uses the batch's statistics and updates the running ones; otherwise it uses those.
  Tensor operator()(Input x, bool training) const;

  Variable weight, bias;
  Variable running_mean, running_var, num_batches_tracked;  // Not trainable.
  double epsilon, momentum;
};

// The rows are those of each gate in turn.
struct CellWeights {
  Variable weight_ih, weight_hh, bias_ih, bias_hh;
};
struct LstmState {
  Tensor hidden, cell;
};
// One step of a recurrence. x: [..., in]. A state is [..., width], or undefined for zeros.
struct LstmCell : CellWeights {
  LstmCell(const Parameters& parameters, int64_t in, int64_t width, Location = Location::current());
  LstmState operator()(Input x, const LstmState& state = {}) const;
};
struct GruCell : CellWeights {
  GruCell(const Parameters& parameters, int64_t in, int64_t width, Location = Location::current());
  Tensor operator()(Input x, const Tensor& hidden = {}) const;
};

struct RecurrentOptions {
  int layers = 1;
  bool bias = true, batch_first = false;
  double dropout = 0;  // Between layers, in training.
  bool bidirectional = false;
};
struct SequenceOptions {
  Tensor lengths;  // [batch]. As if packed: a row's state stops there, and its outputs are zeros.
  bool training = false;
};
struct RecurrentWeights {
  std::vector<CellWeights> cells;  // For each layer, forward and then any reverse.
  RecurrentOptions options;
};
template <class State>
struct RecurrentResult {
  Tensor output;  // The last layer's at each time, with its directions side by side.
  State state;
};
// Whole sequences, as one scan for each cell. x: [time, batch, in], or [time, in]. A state is
// [cells, batch, width], or undefined for zeros.
struct Lstm : RecurrentWeights {
  Lstm(const Parameters& parameters, int64_t in, int64_t width, RecurrentOptions stacking = {},
       Location = Location::current());
  RecurrentResult<LstmState> operator()(Input x, const LstmState& state = {},
                                        const SequenceOptions& sequences = {}) const;
};
struct Gru : RecurrentWeights {
  Gru(const Parameters& parameters, int64_t in, int64_t width, RecurrentOptions stacking = {},
      Location = Location::current());
  RecurrentResult<Tensor> operator()(Input x, const Tensor& hidden = {},
                                     const SequenceOptions& sequences = {}) const;
};

// Projects q, k and v, of shape [..., time, width], attends head by head, and projects the result.
struct MultiHeadAttention {
  MultiHeadAttention(const Parameters& parameters, int64_t width, int64_t head_count,
                     Location = Location::current());
  Tensor operator()(Input q, Input k, Input v, AttentionOptions options = {}) const;

  Variable in_proj_weight, in_proj_bias;    // The rows for q, k and v in turn.
  Variable out_proj_weight, out_proj_bias;  // Named "out_proj.weight" and "out_proj.bias".
  int64_t heads;
};

}  // namespace nn
}  // namespace lull
