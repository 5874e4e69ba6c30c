#include "models/networks/weights.h"

#include <sstream>
#include <utility>

#include "models/files/json.h"

namespace lull::models::detail {
namespace {

constexpr int64_t kLargeTensor = 8 << 20;

std::string Printed(const auto& x) { return (std::ostringstream() << x).str(); }

bool IsFloat(DType dtype) { return dtype == f16 || dtype == bf16 || dtype == f32 || dtype == f64; }

}  // namespace

Tensor Dense::operator()(const Tensor& x, std::optional<DType> result) const {
  // So that Autocast has its say. A wide result would also make the backward products wide.
  if (result != bf16 && (result == x.dtype() || result == weight.dtype())) result.reset();
  const Tensor y = linear(x, weight, bias, result);
  if (!adapter->down.defined()) return y;
  const Tensor low = linear(x, adapter->down.to(x.dtype())) * adapter->scale;
  return y + linear(low, InOwnOrder(adapter->up).to(x.dtype()), {}, result);
}

Tensor Dense::InOwnOrder(const Tensor& rows) const {
  if (interleaved_width == 0) return rows;
  const Shape& shape = rows.shape();
  return reshape(swapaxes(reshape(rows, {-1, 2, interleaved_width / 2, shape[1]}), 1, 2), shape);
}

Weights::Weights(std::optional<NamedTensors> stored, const LoadOptions& options, bool is_gguf)
    : stored_(std::move(stored)), options_(options), is_gguf_(is_gguf) {
  if (!IsFloat(options.dtype.value_or(f32)))
    Fail<ValueError>("a model's type must be a float, but is ", Printed(*options.dtype));
}

Tensor Weights::Extra(const std::string& name) {
  if (!stored_) return {};
  auto entry = stored_->extract(name);
  return entry.empty() ? Tensor() : std::move(entry.mapped());
}

Variable Weights::Take(const std::string& name, const Shape& shape, const Initializer& otherwise,
                       bool may_quantize) {
  Tensor value = stored_ ? Extra(name) : otherwise(shape);
  if (!value.defined()) Refuse("its weights lack ", name);
  if (value.shape() != shape || !IsFloat(value.dtype())) {
    Refuse(name, " has shape ", Printed(value.shape()), " of ", Printed(value.dtype()),
           ", but its settings ask for floats of shape ", Printed(shape));
  }
  if (options_.quantize && may_quantize && quantization_of(value) != options_.quantize)
    value = quantize(value, *options_.quantize);
  if (options_.quantize || options_.dtype) value = value.to(options_.dtype.value_or(f32));
  eval(value);
  // What a large tensor was converted from would otherwise stay in the pool.
  if (value.size() > kLargeTensor) release_pool();
  return parameters_.get(name, shape, [&](const Shape&) { return value; });
}

Dense Weights::Linear(const std::string& name, int64_t in, int64_t out, bool has_bias,
                      int64_t interleaved_width) {
  return layers_[name] = {Take(name + ".weight", {out, in}, init::normal(0.02), true),
                          has_bias ? Take(name + ".bias", {out}, init::zeros(), false) : Variable(),
                          interleaved_width};
}

nn::Embedding Weights::Embedding(const std::string& name, int64_t count, int64_t width,
                                 bool is_small) {
  Take(name + ".weight", {count, width}, init::normal(0.02), !is_small);
  return {parameters_ / name, count, width};
}

nn::LayerNorm Weights::LayerNorm(const std::string& name, int64_t width, double epsilon) {
  Take(name + ".weight", {width}, init::ones(), false);
  Take(name + ".bias", {width}, init::zeros(), false);
  return {parameters_ / name, width, {epsilon}};
}

nn::RmsNorm Weights::RmsNorm(const std::string& name, int64_t width, double epsilon) {
  Take(name + ".weight", {width}, init::ones(), false);
  return {parameters_ / name, width, {epsilon}};
}

Dense Weights::Head(const nn::Embedding& table, bool is_tied) {
  if (is_tied) return {table.weight};
  return {Take("lm_head.weight", table.weight.shape(), init::normal(0.02), true)};
}

void Weights::Finish() const {
  if (stored_ && !stored_->empty())
    Refuse("its weights have ", Shown(stored_->begin()->first),
           ", for which its settings have no place");
  release_pool();
}

DType WideTypeOf(const Variable& matrix) { return matrix.dtype() == f64 ? f64 : f32; }

DType NarrowTypeOf(const Variable& matrix) {
  return matrix.dtype() == bf16 && !quantization_of(matrix) ? bf16 : WideTypeOf(matrix);
}

}  // namespace lull::models::detail
