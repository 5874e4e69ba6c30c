#include "bench/workloads.h"

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "bench/data_stream.h"
#include "bench/inputs.h"
#include "lull/lull.h"

namespace bench {
namespace {

using lull::Tensor;
using lull::Tensors;
using lull::Variable;
using lull::Variables;

Workload with_adam(const Variables& variables, const std::function<Tensor(int)>& loss_at,
                   bool shard_state = false) {
  return {
      .step =
          [=, adam = lull::distributed::DataParallel(lull::optim::Adam(variables),
                                                     {.shard_state = shard_state})](int i) mutable {
            const lull::Step step;
            const Tensor loss = loss_at(i);
            adam.minimize(loss);
            return loss.item<float>();
          },
      .evidence = [=] { return gradients(loss_at(0), variables); },
  };
}

Tensors scan_states(const lull::MultiFunction& next, const Tensors& states, int times) {
  const auto body = [&](const Tensors&, const Tensors& now) {
    return lull::LoopResult{.states = next(now)};
  };
  return lull::scan(body, {lull::zeros({times})}, states).states;
}

Workload chain(bool with_scan) {
  DataStream stream;
  const Variable w(uniform(stream, {16}));
  const Variable b(uniform(stream, {16}));
  const Tensor x = uniform(stream, {16});
  const auto gradients_at = [=](int i, int iterations) {
    const auto next = [&](const Tensor& y) { return tanh(y * w + b) * 0.9; };
    Tensor y = x * drift(i);
    if (with_scan) {
      y = scan_states([&](const Tensors& now) { return Tensors{next(now[0])}; }, {y},
                      iterations)[0];
    } else {
      for (int t = 0; t < iterations; ++t) y = next(y);
    }
    return gradients(sum(y), {w, b});
  };
  return {
      .step =
          [=](int i) {
            const lull::Step step;
            const Tensors grads = gradients_at(i, 250);
            return sum(grads[0] + grads[1]).item<float>();
          },
      // The chain converges, so only a short one shows a mistake in its early iterations.
      .evidence =
          [=] {
            const Tensors full = gradients_at(0, 250), brief = gradients_at(0, 10);
            return Tensors{full[0], full[1], brief[0], brief[1]};
          },
  };
}

Workload springs(bool with_scan) {
  DataStream stream;
  const Variable k(lull::ones({1023}));
  const Tensor start = uniform(stream, {1024}, 0.1);
  const auto advance = [=](const Tensors& now) {
    const Tensor& x = now[0];
    const Tensor d = x[lull::Slice{1, {}}] - x[lull::Slice{0, -1}];
    const Tensor f = k * d + 0.5 * d * d * d;
    const Tensor v = now[1] + 0.01 * (pad(f, {{0, 1}}) - pad(f, {{1, 0}}));
    return Tensors{x + 0.01 * v, v};
  };
  const auto gradient_at = [=](int i) {
    Tensors state = {start * drift(i), lull::zeros({1024})};
    if (with_scan) {
      state = scan_states(advance, state, 200);
    } else {
      for (int t = 0; t < 200; ++t) state = advance(state);
    }
    return gradient(mean(state[0] * state[0]), k);
  };
  return {
      .step =
          [=](int i) {
            const lull::Step step;
            return sum(gradient_at(i)).item<float>();
          },
      .evidence = [=] { return Tensors{gradient_at(0)}; },
  };
}

Workload csr() {
  constexpr int64_t side = 20'000, per_row = 20, gap = side / per_row;
  DataStream stream;
  const Tensor values = uniform(stream, {side * per_row});
  // One column from each twentieth of a row, so that they are in order.
  const Tensor columns = integers(stream, {side, per_row}, gap) + lull::arange(per_row) * gap;
  const Tensor matrix =
      lull::csr(values, flatten(columns), lull::arange(side + 1) * per_row, {side, side});
  const Tensor dense = uniform(stream, {2, side, 64});
  const Tensors sides = {dense[0], dense[1]};
  lull::eval({matrix, sides[0], sides[1]});
  return {
      .step =
          [=](int i) {
            const lull::Step step;
            const Tensor product = matmul(matrix, sides[i % 2]);
            eval(product);
            return product[{0, 0}].item<float>();
          },
      .evidence = [=] { return Tensors{matmul(matrix, sides[0])}; },
  };
}

Workload pointwise() {
  DataStream stream;
  const Tensor input = uniform(stream, {1 << 22});
  const Tensor r = uniform(stream, {1 << 22});
  return pointwise_over(input, r);
}

struct Mlp {
  static constexpr int batches = 64;

  Tensor loss(const Tensor& inputs, const Tensor& answers) const {
    const Tensor h = relu(linear(relu(linear(inputs, w1, b1)), w2, b2));
    return cross_entropy(linear(h, w3, b3), answers);
  }
  Variables variables() const { return {w1, b1, w2, b2, w3, b3}; }

  DataStream stream;
  Variable w1{uniform(stream, {256, 784}, 0.05)}, b1{lull::zeros({256})};
  Variable w2{uniform(stream, {128, 256}, 0.05)}, b2{lull::zeros({128})};
  Variable w3{uniform(stream, {10, 128}, 0.05)}, b3{lull::zeros({10})};
  Tensor x = uniform(stream, {128, 784});
  Tensor labels = integers(stream, {batches, 128}, 10);
};

Workload mlp() {
  const Mlp model;
  return with_adam(model.variables(),
                   [=](int i) { return model.loss(model.x, model.labels[i % Mlp::batches]); });
}

Workload per_example() {
  const Mlp model;
  const auto gradients_at = [=](int i) {
    const auto one = [&](const Tensors& example) {
      return gradients(model.loss(example[0], example[1]), model.variables());
    };
    return lull::vmap(one)({model.x * drift(i), model.labels[i % Mlp::batches]});
  };
  return {
      .step =
          [=](int i) {
            const lull::Step step;
            const Tensors grads = gradients_at(i);
            eval(grads);
            return grads.back()[{0, 0}].item<float>();
          },
      // Those of the first example and the last.
      .evidence =
          [=] {
            Tensors grads = gradients_at(0);
            for (Tensor& grad : grads) grad = grad[lull::Slice{0, {}, 127}];
            return grads;
          },
  };
}

// The network and the equation of examples/bratu.cc.
Workload pinn() {
  constexpr int batches = 64;
  DataStream stream;
  Variables all;
  for (const auto [in, out] : {std::pair(1, 32), {32, 32}, {32, 32}, {32, 1}}) {
    all.emplace_back(uniform(stream, {out, in}, 0.2));
    all.emplace_back(uniform(stream, {out}, 0.2));
  }
  const Tensor points = 0.5 + uniform(stream, {batches, 256, 1}, 0.25);
  eval(points);
  const lull::Function u = [=](const Tensor& x) {
    Tensor h = x;
    for (int layer = 0; layer < 6; layer += 2) h = tanh(linear(h, all[layer], all[layer + 1]));
    return x * (1 - x) * linear(h, all[6], all[7]);
  };
  return with_adam(all, [=](int i) {
    const Tensor x = points[i % batches];
    return mean(square(lull::grad(lull::grad(u))(x) + 2 * exp(u(x))));
  });
}

Workload cnn() {
  constexpr int batches = 64;
  DataStream stream;
  const Variable k1(uniform(stream, {32, 1, 3, 3}, 0.05)), c1(lull::zeros({32}));
  const Variable k2(uniform(stream, {64, 32, 3, 3}, 0.05)), c2(lull::zeros({64}));
  const Variable w1(uniform(stream, {128, 3136}, 0.05)), b1(lull::zeros({128}));
  const Variable w2(uniform(stream, {10, 128}, 0.05)), b2(lull::zeros({10}));
  const Tensor x = uniform(stream, {64, 1, 28, 28});
  const Tensor labels = integers(stream, {batches, 64}, 10);
  return with_adam({k1, c1, k2, c2, w1, b1, w2, b2}, [=](int i) {
    Tensor h = max_pool2d(relu(conv2d(x, k1, c1, {.padding = 1})), 2);
    h = max_pool2d(relu(conv2d(h, k2, c2, {.padding = 1})), 2);
    h = relu(linear(flatten(h, 1), w1, b1));
    return cross_entropy(linear(h, w2, b2), labels[i % batches]);
  });
}

Workload lstm() {
  constexpr int lengths = 64, shortest = 20;
  DataStream stream;
  const Variable wx(uniform(stream, {512, 64}, 0.05));
  const Variable wh(uniform(stream, {512, 128}, 0.05)), b(lull::zeros({512}));
  const Tensor inputs = uniform(stream, {shortest + lengths, 16, 64});
  const Tensor targets = uniform(stream, {lengths, 16, 128});
  return with_adam({wx, wh, b}, [=](int i) {
    Tensor h = lull::zeros({16, 128}), c = h;
    for (int t = 0; t < shortest + i % lengths; ++t) {
      const auto [in, forget, cell, out] =
          lull::split<4>(linear(inputs[t], wx, b) + linear(h, wh), 1);
      c = sigmoid(forget) * c + sigmoid(in) * tanh(cell);
      h = sigmoid(out) * tanh(c);
    }
    return mse_loss(h, targets[i % lengths]);
  });
}

Workload tree() {
  const auto stream = std::make_shared<DataStream>();
  const Variable w(uniform(*stream, {128, 256}, 0.05)), b(lull::zeros({128}));
  const Variable out(uniform(*stream, {5, 128}, 0.05));
  const Tensor words = uniform(*stream, {1000, 1, 128});
  const Tensor labels = integers(*stream, {1000, 1}, 5);
  const auto encode = [=](const auto& self, int64_t leaves) -> Tensor {
    if (leaves == 1) return words[stream->below(1000)];
    const int64_t left = 1 + stream->below(leaves - 1);
    return tanh(linear(lull::concat({self(self, left), self(self, leaves - left)}, 1), w, b));
  };
  return with_adam({w, b, out}, [=](int) {
    Tensor loss = lull::zeros({});
    for (int n = 0; n < 32; ++n) {
      const Tensor root = encode(encode, 10 + stream->below(21));
      loss = loss + cross_entropy(linear(root, out), labels[stream->below(1000)]);
    }
    return loss / 32;
  });
}

// Records 1,000 tracked ops and drops them unread, so a step's milliseconds are an op's
// microseconds.
Workload record() {
  DataStream stream;
  const Variable w(1 + uniform(stream, {16}, 1e-3));
  const Tensor x = uniform(stream, {16});
  eval(w);
  const auto product = [=] {
    Tensor y = x;
    for (int t = 0; t < 1000; ++t) y = y * w;
    return y;
  };
  return {
      .step =
          [=](int) {
            const lull::Step step;
            product();
            return 0.0f;
          },
      .evidence = [=] { return Tensors{gradient(sum(product()), w)}; },
  };
}

}  // namespace

Workload embedding(int64_t rows) {
  constexpr int batches = 64;
  DataStream stream;
  lull::nn::Embedding table(lull::Parameters(), rows, 64, lull::Storage::row_sparse);
  table.weight.assign(uniform(stream, {rows, 64}));
  const Tensor ids = integers(stream, {batches, 512}, rows);
  const auto loss_at = [=](int i) { return mean(square(table(ids[i % batches]) - 1)); };
  return {
      .step =
          [=, sgd = lull::optim::Sgd({table.weight}, {.learning_rate = 100})](int i) mutable {
            const lull::Step step;
            const Tensor loss = loss_at(i);
            sgd.minimize(loss);
            return loss.item<float>();
          },
      .evidence = [=] { return Tensors{take(gradient(loss_at(0), table.weight), ids[0])}; },
  };
}

Workload pointwise_over(const Tensor& input, const Tensor& r) {
  const auto output_at = [=](int i) {
    const Tensor x = input * drift(i);
    return r + 0.5 * x * (1 + tanh(0.79788456 * (x + 0.044715 * x * x * x)));
  };
  return {
      .step =
          [=](int i) {
            const lull::Step step;
            const Tensor y = output_at(i);
            eval(y);  // Otherwise only the element that is read would have to be computed.
            return y[0].item<float>();
          },
      .evidence = [=] { return Tensors{output_at(0)}; },
  };
}

Workload gpt(bool shard_state) {
  constexpr int64_t batches = 64, batch = 8, time = 128, width = 256, heads = 4, vocabulary = 256;
  struct Layer {
    Variable weight, bias;
  };
  struct Block {
    Layer norm1, qkv, mix, norm2, up, down;
  };
  DataStream stream;
  Variables all;
  const auto add = [&](const Tensor& value) { return all.emplace_back(value); };
  const auto norm = [&] { return Layer{add(lull::ones({width})), add(lull::zeros({width}))}; };
  const auto dense = [&](int64_t in, int64_t out) {
    return Layer{add(uniform(stream, {out, in}, 0.02)), add(lull::zeros({out}))};
  };
  std::vector<Block> blocks(4);
  for (Block& block : blocks) {
    block = {norm(), dense(width, 3 * width), dense(width, width),
             norm(), dense(width, 4 * width), dense(4 * width, width)};
  }
  const Variable embedding = add(uniform(stream, {vocabulary, width}, 0.02));
  const Variable position = add(uniform(stream, {time, width}, 0.02));
  const Layer last = norm();
  const Tensor tokens = integers(stream, {batches, batch, time + 1}, vocabulary);
  return with_adam(
      all,
      [=](int i) {
        using lull::ellipsis, lull::Slice;
        const auto apply = [](const Layer& l, const Tensor& x) {
          return linear(x, l.weight, l.bias);
        };
        const auto normed = [](const Layer& l, const Tensor& x) {
          return layer_norm(x, l.weight, l.bias);
        };
        const Tensor text =
            tokens[(i * lull::distributed::world_size() + lull::distributed::rank()) % batches];
        Tensor x = take(embedding, text[{ellipsis, Slice{0, -1}}], 0) + position;
        for (const Block& block : blocks) {
          const Tensor qkv =
              reshape(apply(block.qkv, normed(block.norm1, x)), {batch, time, 3 * heads, -1});
          const auto [q, k, v] = lull::split<3>(swapaxes(qkv, 1, 2), 1);
          x = x +
              apply(block.mix, flatten(swapaxes(attention(q, k, v, {.causal = true}), 1, 2), 2));
          x = x + apply(block.down, gelu_tanh(apply(block.up, normed(block.norm2, x))));
        }
        return cross_entropy(linear(normed(last, x), embedding), text[{ellipsis, Slice{1, {}}}]);
      },
      shard_state);
}

const std::map<std::string, WorkloadSpec>& workloads() {
  static const std::map<std::string, WorkloadSpec> all = {
      {"chain", {std::bind_front(chain, false), 64}},
      {"chain_scan", {std::bind_front(chain, true), 256}},
      {"springs", {std::bind_front(springs, false), 32}},
      {"springs_scan", {std::bind_front(springs, true), 32}},
      {"tree", {tree, 16}},
      {"csr", {csr, 16}},
      {"embedding", {std::bind_front(embedding, 1'000'000), 256}},
      {"cnn", {cnn, 16}},
      {"gpt", {[] { return gpt(false); }, 4}},
      {"lstm", {lstm, 64}},
      {"mlp", {mlp, 256}},
      {"pointwise", {pointwise, 16}},
      {"record", {record, 64}},
      {"per_example", {per_example, 8}},
      {"pinn", {pinn, 128}},
  };
  return all;
}

}  // namespace bench
