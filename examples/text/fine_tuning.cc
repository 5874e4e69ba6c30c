#include "examples/text/fine_tuning.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <stdexcept>

#include "lull/lull.h"

namespace examples {

namespace distributed = lull::distributed;
using lull::Tensor;

void fine_tune(const Gpt2& model, const std::vector<int>& tokens, const FineTuning& options) {
  const Tensor text = lull::from_data(tokens, {tokens.size()});
  const int64_t context = std::min({options.context, model.config.n_positions, text.size() - 1});
  distributed::DataParallel adam(
      lull::optim::AdamW(model.parameters.trainable(), {.weight_decay = 0, .max_norm = 1}),
      {.shard_state = true});
  const lull::optim::Schedule rate =
      lull::optim::linear_decay(options.learning_rate, options.steps);

  for (int i = 0; i < options.steps; ++i) {
    const auto start = std::chrono::steady_clock::now();
    const lull::Step step;
    const Tensor places =
        lull::random::integers(text.size() - context, {options.batch, 1}) + lull::arange(context);
    const Tensor loss = cross_entropy(model.logits(model(text[places], true)), text[places + 1]);
    adam.set_learning_rate(rate(i));
    adam.minimize(loss);
    const double mean_loss = distributed::all_reduce(loss, distributed::Combine::mean).item();
    if (!std::isfinite(mean_loss)) {
      throw std::runtime_error("the loss is no longer finite; try a lower --learning-rate");
    }
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    if (distributed::rank() != 0) continue;
    std::fprintf(stderr, "Step %d/%d  loss %.4f  %.0f tokens/s\n", i + 1, options.steps, mean_loss,
                 distributed::world_size() * options.batch * context / time.count());
  }
}

}  // namespace examples
