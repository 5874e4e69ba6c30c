#include "bench/ops/inputs.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <sstream>
#include <stdexcept>
#include <utility>
#include <vector>

#include "lull/lull.h"

namespace bench::ops {
namespace {

using namespace lull;

// 24 bits for each element, from a hash of its index that NumPy computes as quickly.
Tensor Bits(const Shape& shape, int stream) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  std::vector<int32_t> bits(count);
  uint32_t index = (stream + 1) * 40000003U;
  for (int32_t& each : bits) {
    uint32_t hash = index++ * 2654435761U;
    hash = (hash ^ hash >> 15) * 2246822519U;
    each = static_cast<int32_t>((hash ^ hash >> 13) >> 8);
  }
  return from_data(bits, shape);
}

Tensor FloatsFrom(double low, const Tensor& bits, DType type) {
  return Stored((bits.to(f32) * 0x1p-23 + low).to(type));
}

bool Consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

Variables WeightsLike(const Tensor& x, int count) {
  Variables weights;
  for (int i = 0; i < count; ++i) {
    weights.emplace_back(DrawnFloats(x.shape(), x.dtype(), kFirstStateStream + i));
  }
  return weights;
}

struct TemporaryFolder {
  TemporaryFolder() : path(std::filesystem::temp_directory_path() / "lull-ops-XXXXXX") {
    if (mkdtemp(path.data()) == nullptr) throw std::runtime_error("cannot make " + path);
  }
  ~TemporaryFolder() { std::filesystem::remove_all(path); }

  std::string path;
};

}  // namespace

Tensor Stored(Tensor x) {
  eval(x);
  return x;
}

Tensor Drawn(std::string_view word, DType default_type, int stream) {
  Consume(word, "fixed:");
  const bool positive = Consume(word, "pos:");
  const bool definite = Consume(word, "spd:");
  DType type = default_type;
  int limit = 0;
  if (const size_t colon = word.find(':'); colon != word.npos) {
    const size_t less = word.find('<');
    type = TypeNamed(word.substr(0, std::min(less, colon)));
    if (less < colon) limit = std::stoi(std::string(word.substr(less + 1)));
    word.remove_prefix(colon + 1);
  }
  std::vector<int64_t> shape;
  std::istringstream sizes{std::string(word)};
  for (std::string size; getline(sizes, size, 'x');) shape.push_back(std::stoll(size));

  const Tensor bits = Bits(shape, stream);
  if (type == c64 || type == c128) {
    const DType part = type == c64 ? f32 : f64;
    return Stored(
        complex(FloatsFrom(-1, bits, part), DrawnFloats(shape, part, stream + kSeedStream)));
  }
  if (definite) {
    const Tensor x = FloatsFrom(-1, bits, type);
    return Stored((x + swapaxes(x, -1, -2)) / (4 * shape.back()) + eye(shape.back(), type));
  }
  if (limit > 0) return Stored((bits % limit).to(type));
  if (type == boolean) return Stored(bits < (1 << 23));
  if (!IsFloat(type)) return Stored((bits % 100 + 1).to(type));
  return FloatsFrom(positive ? 0.5 : -1, bits, type);
}

Tensor DrawnFloats(const Shape& shape, DType type, int stream) {
  return FloatsFrom(-1, Bits(shape, stream), type);
}

DType TypeNamed(std::string_view name) {
  static const std::map<std::string_view, DType> types = {
      {"bool", boolean}, {"u8", u8},   {"i8", i8},   {"i32", i32}, {"i64", i64},  {"f16", f16},
      {"bf16", bf16},    {"f32", f32}, {"f64", f64}, {"c64", c64}, {"c128", c128}};
  const auto found = types.find(name);
  if (found == types.end()) throw std::invalid_argument("no type is named " + std::string(name));
  return found->second;
}

bool IsFloat(DType type) { return type == f16 || type == bf16 || type == f32 || type == f64; }

void FillAndFreeze(const Parameters& parameters, DType type) {
  parameters.to(type);
  int stream = kFirstStateStream;
  for (Variable& each : parameters.trainable()) {
    // Small weights keep gates and softmaxes from saturating, which would hide a wrong result.
    each.assign(DrawnFloats(each.shape(), type, stream++) / 8);
    each.set_trainable(false);
  }
}

Training::Training(const Tensor& x, int count, Optimizer (*make)(Variables))
    : weights_(WeightsLike(x, count)), optimizer_(make(weights_)) {
  for (int i = 0; i < count; ++i) {
    gradients_.push_back(DrawnFloats(x.shape(), x.dtype(), kFirstStateStream + count + i));
  }
}

Tensor Training::Apply() {
  optimizer_->apply(gradients_);
  return weights_[0];
}

Tensor Training::Minimize() {
  optimizer_->minimize(sum(square(weights_[0] - gradients_[0])));
  return weights_[0];
}

Tensor Training::BackwardAndStep() {
  backward(sum(square(weights_[0] - gradients_[0])));
  optimizer_->step();
  return weights_[0];
}

Tensor Training::MinimizeScaled() {
  scaler_.minimize(*optimizer_, sum(square(weights_[0] - gradients_[0])));
  return weights_[0];
}

// The rate is high so that one step moves the weights by more than the checks allow.
constexpr double kRate = 0.1;

Optimizer MakeSgd(Variables weights) {
  return std::make_shared<optim::Sgd>(std::move(weights),
                                      optim::SgdOptions{.learning_rate = kRate});
}
Optimizer MakeClippedSgd(Variables weights) {
  return std::make_shared<optim::Sgd>(
      std::move(weights),
      optim::SgdOptions{.learning_rate = kRate, .momentum = 0.9, .max_norm = 1});
}
Optimizer MakeAdam(Variables weights) {
  return std::make_shared<optim::Adam>(std::move(weights),
                                       optim::AdamOptions{.learning_rate = kRate});
}
Optimizer MakeAdamW(Variables weights) {
  return std::make_shared<optim::AdamW>(std::move(weights),
                                        optim::AdamWOptions{.learning_rate = kRate});
}
Optimizer MakeRmsProp(Variables weights) {
  return std::make_shared<optim::RmsProp>(std::move(weights),
                                          optim::RmsPropOptions{.learning_rate = kRate});
}

Tensor BandedCsr(const Tensor& values, const Tensor& columns, int64_t width) {
  const int64_t rows = values.shape()[0], bands = values.shape()[1];
  Tensor matrix = csr(flatten(values), flatten(columns + arange(bands) * (width / bands)),
                      arange(rows + 1) * bands, {rows, width});
  eval(parts(matrix));
  return matrix;
}

std::string TemporaryFile(std::string_view name) {
  static const TemporaryFolder folder;
  return folder.path + "/" + std::string(name);
}

NamedTensors Weights(const Tensor& x, int count) {
  NamedTensors tensors;
  for (int i = 0; i < count; ++i) {
    tensors["w" + std::to_string(i)] = DrawnFloats(x.shape(), x.dtype(), kFirstStateStream + i);
  }
  return tensors;
}

std::string Saved(std::string_view name, const NamedTensors& tensors) {
  const std::string path = TemporaryFile(name);
  save(path, tensors);
  return path;
}

std::string SavedArray(const Tensor& x) {
  const std::string path = TemporaryFile("array.npy");
  save_array(path, x);
  return path;
}

Tensors ValuesOf(const NamedTensors& tensors) {
  Tensors values;
  for (const auto& [name, each] : tensors) values.push_back(each);
  return values;
}

}  // namespace bench::ops
