#include "bench/gpu_workloads.h"

#include <cstdint>
#include <sstream>

#include "bench/data_stream.h"
#include "bench/inputs.h"
#include "lull/lull.h"
#include "lull/models.h"

namespace bench {
namespace {

using lull::Slice;
using lull::Tensor;
using lull::Tensors;

// Some 65,536 elements of each, at an odd stride, which visits every lane of a vector.
Tensors sampled(Tensors arrays) {
  eval(arrays);  // Otherwise only the samples would have to be computed.
  for (Tensor& array : arrays) {
    array = reshape(array, {-1})[Slice{0, {}, (array.size() >> 16) | 1}];
  }
  return arrays;
}

// Each input is an outer product, since drawing gigabytes on the host takes longer than the run.
Workload pointwise(int64_t rows, int64_t columns) {
  DataStream stream;
  const auto draw = [&] {
    const Tensor row = uniform(stream, {columns});
    return reshape(uniform(stream, {rows, 1}) * row, {-1});
  };
  const Tensor input = draw();
  const Tensor r = draw();
  lull::eval({input, r});
  const Workload whole = pointwise_over(input, r);
  return {.step = whole.step, .evidence = [=] { return sampled(whole.evidence()); }};
}

struct Gpt2Size {
  int64_t vocabulary, time, width, layers, heads, batch;
};

Workload gpt2(const Gpt2Size& size) {
  constexpr int batches = 64;
  std::ostringstream config;
  config << R"({"model_type": "gpt2", "vocab_size": )" << size.vocabulary << R"(, "n_positions": )"
         << size.time << R"(, "n_embd": )" << size.width << R"(, "n_layer": )" << size.layers
         << R"(, "n_head": )" << size.heads << "}";
  const auto model = lull::models::LanguageModel::from_config(config.str());
  // In the order of their names, which the peer can follow.
  DataStream stream;
  lull::Variables variables;
  Tensors values;
  for (const auto& [name, initial] : model.parameters().state()) {
    lull::Variable variable = variables.emplace_back(model.parameters().at(name));
    if (initial.shape().rank() == 2) variable.assign(uniform(stream, initial.shape(), 0.02));
    values.push_back(variable);
  }
  const Tensor tokens = integers(stream, {batches, size.batch, size.time + 1}, size.vocabulary);
  eval(values);

  const auto loss_at = [=](int i) {
    using lull::ellipsis;
    const lull::Autocast mixed(lull::bf16);
    const Tensor text = tokens[i % batches];
    return cross_entropy(model(text[{ellipsis, Slice{0, -1}}]), text[{ellipsis, Slice{1, {}}}]);
  };
  return {
      .step =
          [=, adam = lull::optim::AdamW(variables, {.learning_rate = 1e-4})](int i) mutable {
            const lull::Step step;
            const Tensor loss = loss_at(i);
            adam.minimize(loss);
            return loss.item<float>();
          },
      .evidence = [=] { return sampled(gradients(loss_at(0), variables)); },
  };
}

}  // namespace

std::map<std::string, WorkloadSpec> gpu_workloads(bool small) {
  if (small) {
    return {
        {"gpt2", {[] { return gpt2({97, 16, 32, 2, 2, 2}); }, 3}},
        {"pointwise", {[] { return pointwise(1, 1 << 12); }, 3}},
        {"pointwise_large", {[] { return pointwise(4, 1 << 12); }, 3}},
    };
  }
  return {
      {"gpt2", {[] { return gpt2({50257, 1024, 768, 12, 12, 16}); }, 4}},
      {"pointwise_large", {[] { return pointwise(64, 1 << 22); }, 16}},
  };
}

}  // namespace bench
