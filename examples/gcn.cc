// Kipf and Welling's graph convolution network finds the communities of a made-up graph, from the
// labels of one node in a hundred. A node's own features say little, and its neighbours' say more.
#include <cmath>
#include <cstdio>
#include <exception>
#include <iostream>
#include <random>
#include <set>
#include <vector>

#include "examples/common/flags.h"
#include "lull/lull.h"

namespace {

using lull::Tensor;

constexpr int64_t kNodes = 20'000, kLabelled = 200, kCommunities = 5, kFeatures = 16;

// Node i is in community i % kCommunities, as are four in five of the nodes that it links to.
std::vector<std::set<int64_t>> make_neighbours() {
  std::mt19937_64 random(1);
  std::vector<std::set<int64_t>> neighbours(kNodes);
  for (int64_t node = 0; node < kNodes; ++node) {
    neighbours[node].insert(node);
    for (int link = 0; link < 5; ++link) {
      auto other = static_cast<int64_t>(random() % kNodes);
      if (link < 4) other += node % kCommunities - other % kCommunities;
      neighbours[node].insert(other);
      neighbours[other].insert(node);
    }
  }
  return neighbours;
}

// Each link counts by the inverse root of the degrees at its ends.
Tensor make_adjacency() {
  const std::vector<std::set<int64_t>> neighbours = make_neighbours();
  std::vector<float> values;
  std::vector<int64_t> columns, offsets = {0};
  for (const std::set<int64_t>& row : neighbours) {
    for (const int64_t other : row) {
      columns.push_back(other);
      values.push_back(1 / std::sqrt(static_cast<float>(row.size() * neighbours[other].size())));
    }
    offsets.push_back(std::ssize(columns));
  }
  const lull::Shape entries = {std::ssize(values)};
  return csr(lull::from_data(values, entries), lull::from_data(columns, entries),
             lull::from_data(offsets, {kNodes + 1}), {kNodes, kNodes});
}

// The accuracy on the nodes whose labels it has not seen, in percent.
double train(const Tensor& adjacency, const Tensor& features, const Tensor& labels, int steps) {
  const lull::Parameters parameters;
  const lull::nn::Linear hidden(parameters / "hidden", kFeatures, 32),
      output(parameters / "output", 32, kCommunities);
  const auto logits = [&](bool training) {
    const Tensor h = relu(matmul(adjacency, hidden(features)));
    return matmul(adjacency, output(training ? dropout(h, 0.5) : h));
  };
  const lull::Slice seen{0, kLabelled}, unseen{kLabelled, {}};
  lull::optim::Adam adam(parameters.trainable(), {.learning_rate = 0.01, .weight_decay = 5e-4});
  for (int i = 0; i < steps; ++i) {
    const lull::Step step;
    const Tensor loss = cross_entropy(logits(true)[seen], labels[seen]);
    adam.minimize(loss);
    if (i % 25 == 0) std::printf("step %4d  loss %.3f\n", i, loss.item());
  }
  return 100 * mean((argmax(logits(false)) == labels)[unseen].to(lull::f32)).item();
}

void run(int steps) {
  const Tensor labels = lull::arange(kNodes) % kCommunities;
  const Tensor features = one_hot(labels, kFeatures) + lull::random::normal({kNodes, kFeatures});
  const Tensor no_links =
      csr(lull::ones({kNodes}), lull::arange(kNodes), lull::arange(kNodes + 1), {kNodes, kNodes});
  std::printf("Accuracy without the links: %.1f%%\n", train(no_links, features, labels, steps));
  std::printf("Accuracy: %.1f%%\n", train(make_adjacency(), features, labels, steps));
}

}  // namespace

int main(int argc, char** argv) try {
  examples::Flags flags("gcn", "Classifies the nodes of a graph.");
  int steps = 100;
  flags.add("--steps", steps, 1, "updates");
  if (!flags.parse(argc, argv)) return 0;
  const lull::Defaults on(flags.device());
  run(steps);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "gcn: " << error.what() << '\n';
  return 1;
}
