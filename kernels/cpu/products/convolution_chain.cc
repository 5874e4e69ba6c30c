// Convolutions that feed one another. A worker takes strips of the last one's rows, and keeps just
// the lines of the others that those need, in its own cache. Its first strip computes again the few
// lines that it shares with its neighbour's last.
#include <algorithm>
#include <cstring>
#include <functional>
#include <ranges>
#include <stdexcept>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/fixed_array.h"
#include "absl/container/inlined_vector.h"
#include "kernels/cpu/products/convolution.h"
#include "kernels/cpu/products/tiled_product.h"
#include "kernels/ir/contraction.h"
#include "scheduler/threads.h"

namespace lull::kernels::cpu {
namespace {

// A window has this much room to slide in, before what it holds is moved back.
constexpr int64_t kSlideBytes = 128 << 10;

// Some rows of an image, which has one for each pixel.
struct Pixels {
  int64_t first = 0, end = 0;
};

// The whole lines of the input that those of the output read.
Pixels Under(const Sweep& sweep, Pixels output) {
  const SweepAxis &down = sweep[0], &across = sweep[1];
  const auto pixel = [&](int64_t line, int64_t below) {
    const int64_t y = line % down.places * down.stride - down.padding + below;
    return (line / down.places * down.length + std::clamp<int64_t>(y, 0, down.length)) *
           across.length;
  };
  return {pixel(output.first / across.places, 0),
          pixel((output.end - 1) / across.places, (down.size - 1) * down.dilation + 1)};
}

class ConvolutionChain {
 public:
  ConvolutionChain(const ContractionKernel& kernel, bool jit) {
    double multiply_adds = 0;
    for (const Contraction& each : kernel.contractions) multiply_adds += MultiplyAddsOf(each);
    workers_ = scheduler::WorkersFor(0.02 * multiply_adds);
    for (const Contraction& each : kernel.contractions)
      AddLink(each, jit, &each == &kernel.contractions.back() ? workers_ : 1);
    for (size_t i = 0; i < kernel.passed_slots.size(); ++i) {
      const auto& reader = std::get<ConvolutionKernel>(kernel.contractions[i + 1].product);
      AddWindow(
          links_[i], links_[i + 1], kernel.passed_slots[i],
          reader.groups * reader.in_channels * SizeOf(reader.types[ConvolutionKernel::kInput]));
    }
    slots_at_ = layout_.Reserve((std::ranges::max(slots_) + 1) * int64_t{sizeof(std::byte*)});
  }

  double cost_ns() const { return cost_ns_; }
  int64_t scratch_bytes() const { return workers_ * layout_.bytes; }

  void operator()(const Frame& frame, std::byte* scratch) const {
    absl::FixedArray<Worker, 4> workers(workers_);
    const auto run = [&](int64_t strip, int number) {
      Worker& worker = workers[number];
      if (worker.scratch == nullptr) Start(worker, frame, scratch + number * layout_.bytes);
      RunStrip(links_.size() - 1, strip, worker);
    };
    scheduler::ParallelFor(links_.back().strips(), workers_, std::cref(run));
  }

 private:
  struct Link {
    int64_t strips() const { return DivideRoundingUp(rows, product.strip_rows()); }
    Pixels Strip(int64_t strip) const {
      return {strip * product.strip_rows(), std::min((strip + 1) * product.strip_rows(), rows)};
    }

    TiledProduct product;
    Sweep sweep;
    int64_t rows, workspace_at;
    // The window onto its result, for all but the last.
    int32_t slot = 0;
    int64_t row_bytes = 0, capacity = 0, window_at = 0;
  };

  struct alignas(64) Worker {
    struct State {
      Pixels window;
      Workspace::Contents contents;
    };
    std::byte* scratch = nullptr;
    std::byte** slots = nullptr;  // The frame's, except that a passed one leads into its window.
    Frame frame{};
    absl::InlinedVector<State, 3> states;
  };

  void AddLink(const Contraction& contraction, bool jit, int workers) {
    int64_t shared_bytes = 0;
    TiledProduct product(contraction, jit, shared_bytes, workers);
    if (shared_bytes > 0) throw std::logic_error("a chained convolution has partial sums");
    cost_ns_ += product.cost_ns();
    const int64_t at = layout_.Reserve(product.worker_bytes());
    const auto& convolution = std::get<ConvolutionKernel>(contraction.product);
    links_.push_back({std::move(product), convolution.sweep, SizesOf(contraction).rows, at});
    for (const Address& part : convolution.parts) slots_.push_back(part.slot);
    for (const LoopNest& loop : contraction.epilogue.loops) {
      for (const View& operand : loop.operands) {
        if (operand.address.slot >= 0) slots_.push_back(operand.address.slot);
      }
    }
  }

  void AddWindow(Link& link, const Link& reader, int32_t slot, int64_t row_bytes) {
    int64_t most = 0;
    for (int64_t strip = 0; strip < reader.strips(); ++strip) {
      const Pixels read = Under(reader.sweep, reader.Strip(strip));
      most = std::max(most, read.end - read.first);
    }
    link.slot = slot;
    link.row_bytes = row_bytes;
    link.capacity = most + 2 * link.product.strip_rows() + std::max(most, kSlideBytes / row_bytes);
    link.window_at = layout_.Reserve(link.capacity * row_bytes);
  }

  void Start(Worker& worker, const Frame& frame, std::byte* scratch) const {
    worker.scratch = scratch;
    worker.slots = reinterpret_cast<std::byte**>(scratch + slots_at_);
    for (const int32_t slot : slots_) worker.slots[slot] = frame.slots[slot];
    worker.frame = {worker.slots, frame.arguments};
    worker.states.resize(links_.size());
  }

  void RunStrip(size_t number, int64_t strip, Worker& worker) const {
    const Link& link = links_[number];
    if (number > 0) Provide(number - 1, Under(link.sweep, link.Strip(strip)), worker);
    link.product.RunStrip(strip, {worker.frame, nullptr, worker.scratch + link.workspace_at},
                          worker.states[number].contents);
  }

  // Slides a link's window over those rows of its result.
  void Provide(size_t number, Pixels wanted, Worker& worker) const {
    const Link& link = links_[number];
    const int64_t step = link.product.strip_rows();
    std::byte* const memory = worker.scratch + link.window_at;
    Pixels& window = worker.states[number].window;
    if (wanted.first < window.first || wanted.first >= window.end) {
      window.first = window.end = wanted.first / step * step;
    } else if (RoundUp(wanted.end, step) - window.first > link.capacity) {
      std::memmove(memory, memory + (wanted.first - window.first) * link.row_bytes,
                   (window.end - wanted.first) * link.row_bytes);
      window.first = wanted.first;
    }
    worker.slots[link.slot] = memory - window.first * link.row_bytes;
    for (; window.end < wanted.end; window.end += step) RunStrip(number, window.end / step, worker);
  }

  std::vector<Link> links_;
  std::vector<int32_t> slots_;  // All that it uses.
  int workers_;
  double cost_ns_ = 0;
  int64_t slots_at_;
  WorkspaceLayout layout_;  // Of each worker's memory.
};

}  // namespace

Executable BindChain(const ContractionKernel& kernel, bool jit) {
  const ConvolutionChain chain(kernel, jit);
  return {chain, chain.cost_ns(), chain.scratch_bytes()};
}

}  // namespace lull::kernels::cpu
