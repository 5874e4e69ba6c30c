// What cling's prompt shows for a value. Showing a tensor reads it, and throws what the read would.
#pragma once

#include <string>

#include "lull/data.h"
#include "lull/inspect.h"
#include "lull/io.h"
#include "lull/nn.h"
#include "lull/optim.h"
#include "lull/runtime.h"
#include "lull/sorting.h"
#include "lull/tensor.h"
#include "lull/types.h"

namespace cling {

// The type and shape, then the elements as NumPy prints them. A sparse tensor shows its parts.
std::string printValue(const lull::Tensor* tensor);
std::string printValue(const lull::Variable* variable);
// These compute all that they show in one flush. A long list shows only its ends.
std::string printValue(const lull::Tensors* tensors);
std::string printValue(const lull::NamedTensors* tensors);
std::string printValue(const lull::TopK* top);
std::string printValue(const lull::nn::LstmState* state);
std::string printValue(const lull::KeysAndValues* both);
// The first and last rows, and the first twelve columns.
std::string printValue(const lull::Table* table);
// These show no elements, and compute nothing.
std::string printValue(const lull::Variables* variables);
std::string printValue(const lull::Parameters* parameters);
std::string printValue(const lull::nn::Linear* layer);
std::string printValue(const lull::nn::ConvWeights* layer);
std::string printValue(const lull::nn::MultiHeadAttention* layer);
std::string printValue(const lull::KeyValueCache* cache);
std::string printValue(const lull::nn::Embedding* layer);
std::string printValue(const lull::nn::LayerNorm* layer);
std::string printValue(const lull::nn::RmsNorm* layer);
std::string printValue(const lull::nn::GroupNorm* layer);
std::string printValue(const lull::nn::BatchNorm* layer);
std::string printValue(const lull::nn::CellWeights* cell);
std::string printValue(const lull::optim::Optimizer* optimizer);
std::string printValue(const lull::Batches* batches);

std::string printValue(const lull::PrintOptions* options);
std::string printValue(const lull::Shape* shape);
std::string printValue(const lull::DType* dtype);
std::string printValue(const lull::Device* device);
std::string printValue(const lull::Options* options);
std::string printValue(const lull::Config* config);
std::string printValue(const lull::Stats* stats);
std::string printValue(const lull::Memory* memory);
std::string printValue(const lull::Profile* profile);
std::string printValue(const lull::Timing* timing);

}  // namespace cling
