// The workloads of docs/benchmarking.md, as a user of libtorch would write them. bench/compare
// builds this as one file, because libtorch's header is slow to compile.
#include <torch/torch.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "bench/data_stream.h"
#include "bench/evidence.h"

namespace {

using bench::DataStream;
using bench::drift;
using torch::Tensor;
using Tensors = std::vector<Tensor>;

// The counterpart of the one in bench/workloads.h.
struct Workload {
  std::function<float(int)> step;
  std::function<Tensors()> evidence;
};

Tensor uniform(DataStream& stream, at::IntArrayRef shape, double deviation = 1) {
  return torch::tensor(stream.uniform(c10::multiply_integers(shape), deviation))
      .to(torch::get_default_dtype())
      .view(shape);
}

Tensor integers(DataStream& stream, at::IntArrayRef shape, int64_t limit) {
  return torch::tensor(stream.integers(c10::multiply_integers(shape), limit)).view(shape);
}

Tensor trainable(const Tensor& value) { return value.detach().requires_grad_(); }

// Uses the single-pass Adam kernel, which is faster than torch::optim::Adam.
Workload with_adam(const Tensors& weights, const std::function<Tensor(int)>& loss_at) {
  Tensors means, variances, counts;
  for (const Tensor& weight : weights) {
    means.push_back(torch::zeros_like(weight));
    variances.push_back(torch::zeros_like(weight));
    counts.push_back(torch::zeros({}));
  }
  return {
      .step =
          [=](int i) {
            const Tensor loss = loss_at(i);
            Tensors grads = torch::autograd::grad({loss}, weights);
            const torch::NoGradGuard no_grad;
            for (Tensor& grad : grads) grad = grad.contiguous();
            at::_foreach_add_(counts, 1);
            at::_fused_adam_(weights, grads, means, variances, {}, counts, /*lr=*/1e-3,
                             /*beta1=*/0.9, /*beta2=*/0.999, /*weight_decay=*/0.0, /*eps=*/1e-8,
                             /*amsgrad=*/false, /*maximize=*/false);
            return loss.item<float>();
          },
      .evidence = [=] { return torch::autograd::grad({loss_at(0)}, weights); },
  };
}

Workload chain() {
  DataStream stream;
  const Tensor w = trainable(uniform(stream, {16}));
  const Tensor b = trainable(uniform(stream, {16}));
  const Tensor x = uniform(stream, {16});
  const auto gradients_at = [=](int i, int iterations) {
    Tensor y = x * drift(i);
    for (int t = 0; t < iterations; ++t) y = torch::tanh(y * w + b) * 0.9;
    return torch::autograd::grad({y.sum()}, {w, b});
  };
  return {
      .step =
          [=](int i) {
            const Tensors grads = gradients_at(i, 250);
            return (grads[0] + grads[1]).sum().item<float>();
          },
      .evidence =
          [=] {
            const Tensors full = gradients_at(0, 250), brief = gradients_at(0, 10);
            return Tensors{full[0], full[1], brief[0], brief[1]};
          },
  };
}

Workload springs() {
  DataStream stream;
  const Tensor k = trainable(torch::ones(1023));
  const Tensor start = uniform(stream, {1024}, 0.1);
  const auto gradient_at = [=](int i) {
    Tensor x = start * drift(i), v = torch::zeros(1024);
    for (int t = 0; t < 200; ++t) {
      const Tensor d = x.slice(0, 1) - x.slice(0, 0, -1);
      const Tensor f = k * d + 0.5 * d * d * d;
      v = v + 0.01 * (torch::constant_pad_nd(f, {0, 1}) - torch::constant_pad_nd(f, {1, 0}));
      x = x + 0.01 * v;
    }
    return torch::autograd::grad({(x * x).mean()}, {k})[0];
  };
  return {
      .step = [=](int i) { return gradient_at(i).sum().item<float>(); },
      .evidence = [=] { return Tensors{gradient_at(0)}; },
  };
}

Workload csr() {
  constexpr int64_t side = 20'000, per_row = 20, gap = side / per_row;
  DataStream stream;
  const Tensor values = uniform(stream, {side * per_row});
  const Tensor columns = integers(stream, {side, per_row}, gap) + torch::arange(per_row) * gap;
  // With 32-bit indices, which MKL takes without a conversion.
  const Tensor matrix = torch::sparse_csr_tensor(
      (torch::arange(side + 1) * per_row).to(torch::kInt), columns.flatten().to(torch::kInt),
      values, {side, side}, values.options().layout(torch::kSparseCsr));
  const Tensor dense = uniform(stream, {2, side, 64});
  return {
      .step = [=](int i) { return torch::mm(matrix, dense[i % 2])[0][0].item<float>(); },
      .evidence = [=] { return Tensors{torch::mm(matrix, dense[0])}; },
  };
}

Workload embedding() {
  constexpr int64_t batches = 64, rows = 1'000'000;
  DataStream stream;
  const Tensor table = trainable(uniform(stream, {rows, 64}));
  const Tensor ids = integers(stream, {batches, 512}, rows);
  const auto loss_at = [=](int i) {
    return (torch::embedding(table, ids[i % batches], -1, false, /*sparse=*/true) - 1)
        .square()
        .mean();
  };
  return {
      .step =
          [=](int i) {
            const Tensor loss = loss_at(i);
            const Tensor grad = torch::autograd::grad({loss}, {table})[0];
            const torch::NoGradGuard no_grad;
            table.add_(grad, -100);
            return loss.item<float>();
          },
      .evidence =
          [=] {
            return Tensors{
                torch::autograd::grad({loss_at(0)}, {table})[0].to_dense().index_select(0, ids[0])};
          },
  };
}

Workload pointwise() {
  DataStream stream;
  const Tensor input = uniform(stream, {1 << 22});
  const Tensor r = uniform(stream, {1 << 22});
  const auto output_at = [=](int i) {
    const Tensor x = input * drift(i);
    return r + 0.5 * x * (1 + torch::tanh(0.79788456 * (x + 0.044715 * x * x * x)));
  };
  return {
      .step = [=](int i) { return output_at(i)[0].item<float>(); },
      .evidence = [=] { return Tensors{output_at(0)}; },
  };
}

struct Mlp {
  static constexpr int batches = 64;

  Tensor loss(const Tensor& inputs, const Tensor& answers) const {
    const Tensor h = torch::linear(torch::linear(inputs, w1, b1).relu(), w2, b2).relu();
    return torch::cross_entropy_loss(torch::linear(h, w3, b3), answers);
  }
  Tensors weights() const { return {w1, b1, w2, b2, w3, b3}; }

  DataStream stream;
  Tensor w1 = trainable(uniform(stream, {256, 784}, 0.05)), b1 = trainable(torch::zeros(256));
  Tensor w2 = trainable(uniform(stream, {128, 256}, 0.05)), b2 = trainable(torch::zeros(128));
  Tensor w3 = trainable(uniform(stream, {10, 128}, 0.05)), b3 = trainable(torch::zeros(10));
  Tensor x = uniform(stream, {128, 784});
  Tensor labels = integers(stream, {batches, 128}, 10);
};

Workload mlp() {
  const Mlp model;
  return with_adam(model.weights(),
                   [=](int i) { return model.loss(model.x, model.labels[i % Mlp::batches]); });
}

// libtorch has no vmap, so this only checks lull's results.
Workload per_example() {
  const Mlp model;
  const auto of = [=](int example) {
    return torch::autograd::grad(
        {model.loss(model.x[example] * drift(0), model.labels[0][example])}, model.weights());
  };
  return {.evidence = [=] {
    Tensors first = of(0);
    const Tensors last = of(127);
    for (size_t i = 0; i < first.size(); ++i) first[i] = torch::stack({first[i], last[i]});
    return first;
  }};
}

Workload pinn() {
  constexpr int batches = 64;
  DataStream stream;
  Tensors all;
  for (const auto& [in, out] : {std::pair(1, 32), {32, 32}, {32, 32}, {32, 1}}) {
    all.push_back(trainable(uniform(stream, {out, in}, 0.2)));
    all.push_back(trainable(uniform(stream, {out}, 0.2)));
  }
  const Tensor points = 0.5 + uniform(stream, {batches, 256, 1}, 0.25);
  return with_adam(all, [=](int i) {
    const Tensor x = trainable(points[i % batches]);
    const auto slope = [&](const Tensor& y) {
      return torch::autograd::grad({y.sum()}, {x}, {}, /*retain_graph=*/true,
                                   /*create_graph=*/true)[0];
    };
    Tensor h = x;
    for (int layer = 0; layer < 6; layer += 2)
      h = torch::linear(h, all[layer], all[layer + 1]).tanh();
    const Tensor u = x * (1 - x) * torch::linear(h, all[6], all[7]);
    return (slope(slope(u)) + 2 * u.exp()).square().mean();
  });
}

Workload cnn() {
  constexpr int batches = 64;
  DataStream stream;
  const auto weight = [&](at::IntArrayRef shape) {
    return trainable(uniform(stream, shape, 0.05));
  };
  const Tensor k1 = weight({32, 1, 3, 3}), c1 = trainable(torch::zeros(32));
  const Tensor k2 = weight({64, 32, 3, 3}), c2 = trainable(torch::zeros(64));
  const Tensor w1 = weight({128, 3136}), b1 = trainable(torch::zeros(128));
  const Tensor w2 = weight({10, 128}), b2 = trainable(torch::zeros(10));
  // Channels-last is its faster layout. With one channel, only a copy takes on those strides.
  const Tensor x =
      uniform(stream, {64, 1, 28, 28})
          .to(torch::MemoryFormat::ChannelsLast, /*non_blocking=*/false, /*copy=*/true);
  const Tensor labels = integers(stream, {batches, 64}, 10);
  return with_adam({k1, c1, k2, c2, w1, b1, w2, b2}, [=](int i) {
    Tensor h = torch::max_pool2d(torch::conv2d(x, k1, c1, 1, 1).relu(), 2);
    h = torch::max_pool2d(torch::conv2d(h, k2, c2, 1, 1).relu(), 2);
    h = torch::linear(h.flatten(1), w1, b1).relu();
    return torch::cross_entropy_loss(torch::linear(h, w2, b2), labels[i % batches]);
  });
}

Workload lstm() {
  constexpr int lengths = 64, shortest = 20;
  DataStream stream;
  const Tensor wx = trainable(uniform(stream, {512, 64}, 0.05));
  const Tensor wh = trainable(uniform(stream, {512, 128}, 0.05)), b = trainable(torch::zeros(512));
  const Tensor inputs = uniform(stream, {shortest + lengths, 16, 64});
  const Tensor targets = uniform(stream, {lengths, 16, 128});
  return with_adam({wx, wh, b}, [=](int i) {
    Tensor h = torch::zeros({16, 128}), c = h;
    for (int t = 0; t < shortest + i % lengths; ++t) {
      const Tensors gates = (torch::linear(inputs[t], wx, b) + torch::linear(h, wh)).chunk(4, 1);
      c = gates[1].sigmoid() * c + gates[0].sigmoid() * gates[2].tanh();
      h = gates[3].sigmoid() * c.tanh();
    }
    return torch::mse_loss(h, targets[i % lengths]);
  });
}

Workload tree() {
  const auto stream = std::make_shared<DataStream>();
  const Tensor w = trainable(uniform(*stream, {128, 256}, 0.05)), b = trainable(torch::zeros(128));
  const Tensor out = trainable(uniform(*stream, {5, 128}, 0.05));
  const Tensor words = uniform(*stream, {1000, 1, 128});
  const Tensor labels = integers(*stream, {1000, 1}, 5);
  const auto encode = [=](const auto& self, int64_t leaves) -> Tensor {
    if (leaves == 1) return words[stream->below(1000)];
    const int64_t left = 1 + stream->below(leaves - 1);
    return torch::linear(torch::cat({self(self, left), self(self, leaves - left)}, 1), w, b).tanh();
  };
  return with_adam({w, b, out}, [=](int) {
    Tensor loss = torch::zeros({});
    for (int n = 0; n < 32; ++n) {
      const Tensor root = encode(encode, 10 + stream->below(21));
      loss =
          loss + torch::cross_entropy_loss(torch::linear(root, out), labels[stream->below(1000)]);
    }
    return loss / 32;
  });
}

Workload gpt() {
  constexpr int64_t batches = 64, batch = 8, time = 128, width = 256, heads = 4, vocabulary = 256;
  struct Layer {
    Tensor weight, bias;
  };
  struct Block {
    Layer norm1, qkv, mix, norm2, up, down;
  };
  DataStream stream;
  Tensors all;
  const auto add = [&](const Tensor& value) { return all.emplace_back(trainable(value)); };
  const auto norm = [&] { return Layer{add(torch::ones(width)), add(torch::zeros(width))}; };
  const auto dense = [&](int64_t in, int64_t out) {
    return Layer{add(uniform(stream, {out, in}, 0.02)), add(torch::zeros(out))};
  };
  std::vector<Block> blocks(4);
  for (Block& block : blocks) {
    block = {norm(), dense(width, 3 * width), dense(width, width),
             norm(), dense(width, 4 * width), dense(4 * width, width)};
  }
  const Tensor embedding = add(uniform(stream, {vocabulary, width}, 0.02));
  const Tensor position = add(uniform(stream, {time, width}, 0.02));
  const Layer last = norm();
  const Tensor tokens = integers(stream, {batches, batch, time + 1}, vocabulary);
  return with_adam(all, [=](int i) {
    const auto apply = [](const Layer& l, const Tensor& x) {
      return torch::linear(x, l.weight, l.bias);
    };
    const auto normed = [](const Layer& l, const Tensor& x) {
      return torch::layer_norm(x, {width}, l.weight, l.bias);
    };
    const Tensor text = tokens[i % batches];
    Tensor x = torch::embedding(embedding, text.slice(1, 0, -1)) + position;
    for (const Block& block : blocks) {
      const Tensors qkv = apply(block.qkv, normed(block.norm1, x))
                              .view({batch, time, 3 * heads, -1})
                              .transpose(1, 2)
                              .chunk(3, 1);
      const Tensor attended =
          torch::scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], {}, 0.0, /*is_causal=*/true);
      x = x + apply(block.mix, attended.transpose(1, 2).flatten(2));
      x = x + apply(block.down, torch::gelu(apply(block.up, normed(block.norm2, x)), "tanh"));
    }
    const Tensor logits = torch::linear(normed(last, x), embedding);
    return torch::cross_entropy_loss(logits.flatten(0, 1), text.slice(1, 1).flatten());
  });
}

// libtorch cannot record an op without running it, so this does both.
Workload record() {
  DataStream stream;
  // Rounded as lull's is, since its thousandth power would show the difference.
  const Tensor w =
      trainable((1 + uniform(stream, {16}, 1e-3)).to(torch::kFloat).to(torch::get_default_dtype()));
  const Tensor x = uniform(stream, {16});
  const auto product = [=] {
    Tensor y = x;
    for (int t = 0; t < 1000; ++t) y = y * w;
    return y;
  };
  return {
      .step =
          [=](int) {
            product();
            return 0.0f;
          },
      .evidence = [=] { return torch::autograd::grad({product().sum()}, {w}); },
  };
}

void print_timing(const Workload& workload, int steps_per_round) {
  std::array<double, 6> round_ms{};
  std::vector<float> results(round_ms.size() * steps_per_round);
  int next_step = 0;
  for (double& ms : round_ms) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < steps_per_round; ++i, ++next_step) {
      results[next_step] = workload.step(next_step);
    }
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    ms = time.count() / steps_per_round;
  }
  // The first round is the cold one, and the warm time is the median of the other five.
  std::sort(round_ms.begin() + 1, round_ms.end());
  std::printf("{\"cold_ms\": %g, \"warm_ms\": %g, \"first\": [%.9g, %.9g, %.9g]}\n", round_ms[0],
              round_ms[3], results.at(0), results.at(1), results.at(2));
}

void save_evidence(const Workload& workload, const std::string& path) {
  bench::Evidence arrays;
  for (const Tensor& tensor : workload.evidence()) {
    const Tensor dense = tensor.to(torch::kFloat).contiguous();
    arrays.emplace_back(dense.data_ptr<float>(), dense.data_ptr<float>() + dense.numel());
  }
  bench::write_evidence(arrays, path);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, Workload (*)()> workloads = {{"chain", chain},
                                                           {"chain_scan", chain},
                                                           {"springs", springs},
                                                           {"springs_scan", springs},
                                                           {"tree", tree},
                                                           {"csr", csr},
                                                           {"embedding", embedding},
                                                           {"cnn", cnn},
                                                           {"gpt", gpt},
                                                           {"lstm", lstm},
                                                           {"mlp", mlp},
                                                           {"pointwise", pointwise},
                                                           {"record", record},
                                                           {"per_example", per_example},
                                                           {"pinn", pinn}};
  const std::string mode = argc == 4 && workloads.contains(argv[2]) ? argv[1] : "";
  if (mode == "time") {
    print_timing(workloads.at(argv[2])(), std::stoi(argv[3]));
  } else if (mode == "evidence") {
    // In f32, its own rounding errors would take up the tolerance that is meant for lull's.
    torch::set_default_dtype(caffe2::TypeMeta::Make<double>());
    save_evidence(workloads.at(argv[2])(), argv[3]);
  } else {
    std::cerr << "Usage: libtorch_peer time WORKLOAD STEPS_PER_ROUND\n"
                 "       libtorch_peer evidence WORKLOAD FILE\n";
    return 2;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "libtorch_peer: " << error.what() << '\n';
  return 1;
}
