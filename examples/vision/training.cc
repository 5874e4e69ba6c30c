#include "examples/vision/training.h"

#include <algorithm>
#include <cstdio>
#include <exception>
#include <optional>
#include <string>

#include "examples/common/fetch.h"
#include "examples/common/flags.h"
#include "examples/vision/dataset.h"
#include "lull/mpi.h"

namespace examples {
namespace {

namespace distributed = lull::distributed;
using lull::Tensor;

// With the training set's mean and deviation.
Tensor standardized(const Tensor& images) {
  return (expand_dims(images, 1).to(lull::f32) - 73) / 90;
}

Classifier train(const Recipe& recipe, const Dataset& data, int epochs,
                 const std::optional<lull::SummaryWriter>& log) {
  const int64_t size = std::min<int64_t>(128, data.size());
  lull::Batches batches({data.images, data.labels}, {.batch_size = size, .drop_last = true});
  const lull::Parameters parameters;
  const Classifier model = recipe.make_model(parameters);
  distributed::DataParallel adam(lull::optim::Adam(parameters.trainable()));
  const lull::optim::Schedule rate = recipe.schedule(epochs * batches.size());

  for (int64_t epoch = 1, i = 0; epoch <= epochs; ++epoch) {
    const std::string title = "Epoch " + std::to_string(epoch) + "/" + std::to_string(epochs);
    lull::ProgressBar progress(batches.size() * size, {title, "images", stdout});
    for (const lull::Tensors& batch : batches) {
      const lull::Step step;  // This iteration's temporaries and history end with it.
      const Tensor loss = cross_entropy(model(standardized(batch[0]), true), batch[1]);
      adam.set_learning_rate(rate(i++));
      adam.minimize(loss);  // Nothing ran until here: forward, backward and update are one plan.
      const double mean_loss = distributed::all_reduce(loss, distributed::Combine::mean).item();
      progress.advance(size, {{"loss", mean_loss}});
      if (log) log->add_scalar("loss", mean_loss, i);
    }
  }
  return model;
}

double percent_correct(const Classifier& model, const Dataset& data) {
  const lull::NoGrad no_grad;
  int64_t correct = 0;
  for (const lull::Tensors& batch : lull::Batches(
           {data.images, data.labels}, {.batch_size = 250, .shuffle = false, .shard = false})) {
    const lull::Step step;
    correct += sum(argmax(model(standardized(batch[0]), false)) == batch[1]).item<int64_t>();
  }
  return 100.0 * correct / data.size();
}

}  // namespace

int train_and_test(const Recipe& recipe, int argc, const char* const* argv) try {
  Flags flags(recipe.program, std::string("Trains ") + recipe.summary +
                                  " on Fashion-MNIST and prints its test accuracy. Under mpirun, "
                                  "the processes share each batch.");
  std::filesystem::path folder, logs;
  int epochs = recipe.epochs;
  flags.add("--data", folder,
            "a folder with the four IDX files, gzipped or not (default: fetched once into "
            "$LULL_CACHE or ~/.cache/lull)");
  flags.add("--epochs", epochs, 1, "passes over the training set");
  flags.add("--log", logs, "a folder for each step's loss, which TensorBoard shows");
  if (!flags.parse(argc, argv)) return 0;
  distributed::init();
  distributed::seed(0);
  const lull::Defaults on(flags.device());
  if (folder.empty()) folder = fetch_fashion_mnist();
  const Dataset training_set = load_dataset(folder, "train");
  const Dataset test_set = load_dataset(folder, "t10k");

  std::optional<lull::SummaryWriter> log;
  if (!logs.empty()) log.emplace(logs);
  const Classifier model = train(recipe, training_set, epochs, log);
  if (distributed::rank() == 0)
    std::printf("Test accuracy: %.2f%%\n", percent_correct(model, test_set));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", recipe.program, error.what());
  return 1;
}

}  // namespace examples
