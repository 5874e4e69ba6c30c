#include "examples/vision/training.h"

#include <algorithm>
#include <cstdio>
#include <exception>

#include "examples/common/fetch.h"
#include "examples/common/flags.h"
#include "examples/vision/dataset.h"
#include "examples/vision/progress_bar.h"
#include "lull/mpi.h"

namespace examples {
namespace {

namespace distributed = lull::distributed;
using lull::Tensor;

// With the training set's mean and deviation.
Tensor standardized(const Tensor& images) {
  return (expand_dims(images, 1).to(lull::f32) - 73) / 90;
}

Classifier train(const Recipe& recipe, const Dataset& data, int epochs) {
  const int64_t ranks = distributed::world_size();
  const int64_t batch_size =
      std::max<int64_t>(std::min<int64_t>(128, data.size()) / ranks, 1) * ranks;
  const int64_t batches = data.size() / batch_size;
  const lull::Parameters parameters;
  const Classifier model = recipe.make_model(parameters);
  distributed::DataParallel adam(lull::optim::Adam(parameters.trainable()));
  const lull::optim::Schedule rate = recipe.schedule(epochs * batches);

  for (int epoch = 0; epoch < epochs; ++epoch) {
    // One row of image numbers for each batch. The few left over differ from epoch to epoch.
    const Tensor shuffled = distributed::broadcast(lull::random::permutation(data.size()));
    const Tensor order = reshape(shuffled[lull::Slice{0, batches * batch_size}], {batches, -1});
    ProgressBar progress(epoch + 1, epochs, batches * batch_size);

    for (int64_t batch = 0; batch < batches; ++batch) {
      const lull::Step step;  // This iteration's temporaries and history end with it.
      const Tensor rows = distributed::shard(order[batch]);
      const Tensor loss =
          cross_entropy(model(standardized(data.images[rows]), true), data.labels[rows]);
      adam.set_learning_rate(rate(epoch * batches + batch));
      adam.minimize(loss);  // Nothing ran until here: forward, backward and update are one plan.
      const Tensor mean_loss = distributed::all_reduce(loss, distributed::Combine::mean);
      if (distributed::rank() == 0) progress.advance(batch_size, mean_loss.item());
    }
  }
  return model;
}

double percent_correct(const Classifier& model, const Dataset& data) {
  constexpr int64_t batch_size = 250;
  const lull::NoGrad no_grad;
  int64_t correct = 0;
  for (int64_t start = 0; start < data.size(); start += batch_size) {
    const lull::Step step;
    const lull::Slice rows{start, std::min(start + batch_size, data.size())};
    const Tensor guesses = argmax(model(standardized(data.images[rows]), false));
    correct += sum(guesses == data.labels[rows]).item<int64_t>();
  }
  return 100.0 * correct / data.size();
}

}  // namespace

int train_and_test(const Recipe& recipe, int argc, const char* const* argv) try {
  Flags flags(recipe.program, std::string("Trains ") + recipe.summary +
                                  " on Fashion-MNIST and prints its test accuracy. Under mpirun, "
                                  "the processes share each batch.");
  std::filesystem::path folder;
  int epochs = recipe.epochs;
  flags.add("--data", folder,
            "a folder with the four IDX files, gzipped or not (default: fetched once into "
            "$LULL_CACHE or ~/.cache/lull)");
  flags.add("--epochs", epochs, 1, "passes over the training set");
  if (!flags.parse(argc, argv)) return 0;
  distributed::init();
  distributed::seed(0);
  const lull::Defaults on(flags.device());
  if (folder.empty()) folder = fetch_fashion_mnist();
  const Dataset training_set = load_dataset(folder, "train");
  const Dataset test_set = load_dataset(folder, "t10k");

  const Classifier model = train(recipe, training_set, epochs);
  if (distributed::rank() == 0)
    std::printf("Test accuracy: %.2f%%\n", percent_correct(model, test_set));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", recipe.program, error.what());
  return 1;
}

}  // namespace examples
