// Makes a network's variables: from a file, one at a time, or else at random.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "lull/models.h"

namespace lull::models::detail {

// A linear layer, to which an adapter may be added later.
struct Dense {
  struct Adapter {
    Variable down, up;  // [rank, in] and [out, rank], or undefined.
    double scale = 0;
  };

  // In x's type, unless another is named.
  Tensor operator()(const Tensor& x, std::optional<DType> result = {}) const;

  // From transformers' order of rows to the weight's.
  Tensor InOwnOrder(const Tensor& rows) const;

  Variable weight, bias;
  // If not 0, the width of heads whose two halves alternate in the weight's rows.
  int64_t interleaved_width = 0;
  std::shared_ptr<Adapter> adapter = std::make_shared<Adapter>();
};

class Weights {
 public:
  // Throws ValueError for bad options.
  Weights(std::optional<NamedTensors> stored, const LoadOptions& options, bool is_gguf = false);

  // These refuse a tensor that is missing, or has another shape.
  Dense Linear(const std::string& name, int64_t in, int64_t out, bool has_bias,
               int64_t interleaved_width = 0);
  // A small table stays dense in a quantized model.
  nn::Embedding Embedding(const std::string& name, int64_t count, int64_t width,
                          bool is_small = false);
  nn::LayerNorm LayerNorm(const std::string& name, int64_t width, double epsilon);
  nn::RmsNorm RmsNorm(const std::string& name, int64_t width, double epsilon);
  // The layer that gives the logits, which is no place for an adapter.
  Dense Head(const nn::Embedding& table, bool is_tied);
  // Undefined unless the file has it.
  Tensor Extra(const std::string& name);

  // Refuses what is left in the file.
  void Finish() const;

  bool is_gguf() const { return is_gguf_; }
  const Parameters& parameters() const { return parameters_; }
  const std::map<std::string, Dense>& layers() const { return layers_; }

 private:
  Variable Take(const std::string& name, const Shape& shape, const Initializer& otherwise,
                bool may_quantize);

  std::optional<NamedTensors> stored_;
  LoadOptions options_;
  bool is_gguf_;
  Parameters parameters_;
  std::map<std::string, Dense> layers_;
};

// The type of a network's residual stream and logits, and that in which its layers take their
// inputs, from one of its matrices.
DType WideTypeOf(const Variable& matrix);
DType NarrowTypeOf(const Variable& matrix);

}  // namespace lull::models::detail
