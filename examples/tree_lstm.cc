// Tai, Socher and Manning's tree-LSTM learns to evaluate formulas of logic. The code takes one tree
// at a time, and lull runs the nodes of a whole batch of trees together.
#include <chrono>
#include <cstdio>
#include <exception>
#include <iostream>
#include <random>
#include <vector>

#include "examples/common/flags.h"
#include "lull/lull.h"

namespace {

using lull::Tensor;
using lull::nn::LstmState;

enum Symbol : uint8_t { kFalse, kTrue, kAnd, kOr, kNand, kImplies };
constexpr int64_t kSymbols = 6, kWidth = 64, kBatch = 32;

struct Formula {
  int64_t symbol;
  bool value;
  std::vector<Formula> sides;  // None, or two.
};

Formula random_formula(uint64_t leaves, std::mt19937_64& random) {
  if (leaves == 1) {
    const bool value = random() % 2 == 1;
    return {value ? kTrue : kFalse, value};
  }
  const uint64_t on_left = 1 + random() % (leaves - 1);
  Formula formula{static_cast<int64_t>(kAnd + random() % (kSymbols - kAnd))};
  formula.sides = {random_formula(on_left, random), random_formula(leaves - on_left, random)};
  const bool a = formula.sides[0].value, b = formula.sides[1].value;
  const bool values[kSymbols] = {false, true, a && b, a || b, !(a && b), !a || b};
  formula.value = values[formula.symbol];
  return formula;
}

struct TreeLstm {
  LstmState encode(const Formula& formula) const {
    const Tensor word = words.value()[formula.symbol];
    if (formula.sides.empty()) return {word, lull::zeros({1, kWidth})};
    const LstmState left = encode(formula.sides[0]), right = encode(formula.sides[1]);
    const auto [in, keep_left, keep_right, out, update] =
        lull::split<5>(gates(lull::concat({word, left.hidden, right.hidden}, 1)), 1);
    const Tensor cell = sigmoid(in) * tanh(update) + sigmoid(keep_left) * left.cell +
                        sigmoid(keep_right) * right.cell;
    return {sigmoid(out) * tanh(cell), cell};
  }
  Tensor logits(const Formula& formula) const { return output(encode(formula).hidden); }

  lull::Parameters parameters;
  lull::Variable words = parameters.get("words", {kSymbols, 1, kWidth}, lull::init::normal(1));
  lull::nn::Linear gates{parameters / "gates", 3 * kWidth, 5 * kWidth};
  lull::nn::Linear output{parameters / "output", kWidth, 2};
};

void run(int steps) {
  std::mt19937_64 random(1);
  const TreeLstm model;
  lull::optim::Adam adam(model.parameters.trainable(), {.learning_rate = 0.01});
  const auto start = std::chrono::steady_clock::now();
  const int64_t kernels = lull::stats().kernels_run;
  for (int i = 0; i < steps; ++i) {
    const lull::Step step;
    Tensor loss = lull::zeros({});
    for (int n = 0; n < kBatch; ++n) {
      const Formula formula = random_formula(2 + random() % 19, random);
      loss += cross_entropy(model.logits(formula), lull::tensor({formula.value ? 1 : 0})) / kBatch;
    }
    adam.minimize(loss);
    if (i % 50 == 0) std::printf("step %4d  loss %.4f\n", i, loss.item());
  }
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  std::printf("Milliseconds per step: %.2f\n", time.count() / steps);
  std::printf("Kernels per step: %ld\n", (lull::stats().kernels_run - kernels) / steps);

  const lull::NoGrad no_grad;
  lull::Tensors correct;
  for (int n = 0; n < 500; ++n) {
    const Formula formula = random_formula(50, random);
    correct.push_back(argmax(model.logits(formula)) == (formula.value ? 1 : 0));
  }
  std::printf("Accuracy on larger formulas: %.1f%%\n",
              100 * mean(concat(correct).to(lull::f32)).item());
}

}  // namespace

int main(int argc, char** argv) try {
  examples::Flags flags("tree_lstm",
                        "Learns to evaluate formulas. Compare it with LULL_AUTO_BATCH=0.");
  int steps = 200;
  flags.add("--steps", steps, 1, "updates");
  if (!flags.parse(argc, argv)) return 0;
  const lull::Defaults on(flags.device());
  run(steps);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "tree_lstm: " << error.what() << '\n';
  return 1;
}
