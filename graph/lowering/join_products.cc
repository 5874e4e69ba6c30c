#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "graph/lowering/lowering.h"
#include "graph/program/footprint.h"
#include "kernels/ir/contraction.h"

namespace lull::graph {
namespace {

using kernels::Contraction;
using kernels::ContractionKernel;
using kernels::ConvolutionKernel;
using kernels::FusedKernel;
using kernels::LoopNest;
using kernels::MatmulKernel;
using kernels::View;

// A loop over many shorter rows is faster with its vectors along the other axis.
constexpr int64_t kMinColumns = 8, kFewRows = 64;
// A tile of whole rows needs all of the right operand, which should stay in the cache.
constexpr int64_t kMaxWeightsOfRows = 96 << 10;
// The multiply-adds from which the memo could gain by keeping a product's sums.
constexpr double kMinKeptWork = 100'000;
constexpr size_t kMaxSiblings = 8, kMaxLinks = 3;
// A smaller image stays in the cache anyway.
constexpr int64_t kMinPassedBytes = 512 << 10;
constexpr int64_t kMaxChainedChannels = 512;

std::optional<Contraction> AsContraction(const kernels::Kernel& kernel) {
  if (const auto* matmul = std::get_if<MatmulKernel>(&kernel)) return Contraction{*matmul};
  const auto* convolution = std::get_if<ConvolutionKernel>(&kernel);
  return convolution != nullptr ? std::optional(Contraction{*convolution}) : std::nullopt;
}

// Gives the loops the rows and columns of the sums, if each reads only its own element of those.
std::optional<FusedKernel> AsEpilogue(FusedKernel kernel, const Contraction& contraction) {
  const auto [rows, columns] = SizesOf(contraction);
  const View sums = SumsOf(contraction);
  const bool is_chain = kernel.loops.size() > 1;
  const auto* matmul = std::get_if<MatmulKernel>(&contraction.product);
  if (columns < kMinColumns && rows > kFewRows) return std::nullopt;
  if (is_chain &&
      (kernel.rows != rows || matmul == nullptr || matmul->k > kMaxWeightsOfRows / columns))
    return std::nullopt;
  for (LoopNest& loop : kernel.loops) {
    if (loop.dims == kernels::Dims{rows * columns}) {
      loop.dims = {rows, columns};
      for (View& operand : loop.operands)
        operand.strides = {operand.strides[0] * columns, operand.strides[0]};
    }
    const auto fits = [&](const View& operand) {
      if (operand.address.slot == sums.address.slot) return operand == sums;
      return operand.strides.back() == 0 || operand.strides.back() == 1;
    };
    const bool spans =
        loop.dims == kernels::Dims{rows, columns} || (is_chain && loop.dims == kernels::Dims{rows});
    if (!spans || !loop.accesses.empty() || !std::ranges::all_of(loop.operands, fits))
      return std::nullopt;
  }
  return kernel;
}

const ConvolutionKernel* LastConvolutionOf(const Task& task) {
  const auto* joined = std::get_if<ContractionKernel>(&task.kernel);
  const auto* convolution =
      joined != nullptr ? std::get_if<ConvolutionKernel>(&joined->contractions.back().product)
                        : std::get_if<ConvolutionKernel>(&task.kernel);
  return convolution != nullptr && convolution->result == ConvolutionKernel::kOutput ? convolution
                                                                                     : nullptr;
}

// One is depthwise, and the other a first layer or a pointwise one whose weights stay in the cache.
bool MayChain(const ConvolutionKernel& writer, const ConvolutionKernel& reader) {
  const auto is_depthwise = [](const ConvolutionKernel& x) {
    return x.in_channels == 1 && x.out_channels == 1 && x.groups > 1 &&
           x.groups <= kMaxChainedChannels;
  };
  const auto is_light = [](const ConvolutionKernel& x) {
    const int64_t taps = x.sweep.down.size * x.sweep.across.size;
    return x.groups == 1 && (taps == 1 || x.in_channels < 8) &&
           x.in_channels <= kMaxChainedChannels &&
           taps * x.in_channels * x.out_channels <= kMaxWeightsOfRows;
  };
  return is_depthwise(writer) ? is_light(reader) : is_light(writer) && is_depthwise(reader);
}

// Whether one's result, element by element, is the other's input and nothing else to it.
bool Feeds(const Contraction& writer, const Contraction& reader) {
  const auto& x = std::get<ConvolutionKernel>(reader.product);
  const int64_t channels = x.groups * x.in_channels;
  const View input{
      x.parts[ConvolutionKernel::kInput], x.types[ConvolutionKernel::kInput], {channels, 1}};
  const auto reduces = [](const LoopNest& loop) {
    return std::ranges::any_of(loop.code, kernels::IsReduction,
                               &kernels::VectorInstruction::opcode);
  };
  const auto [rows, columns] = SizesOf(writer);
  const std::vector<LoopNest>& loops = writer.epilogue.loops;
  return columns == channels && rows == x.batch * x.sweep.down.length * x.sweep.across.length &&
         x.parts[ConvolutionKernel::kWeights].slot != input.address.slot &&
         std::ranges::none_of(loops, reduces) &&
         std::ranges::none_of(reader.epilogue.loops, reduces) &&
         (loops.empty() ? SumsOf(writer) == input
                        : std::ranges::count(loops[0].operands, input) > 0);
}

class ProductJoiner {
 public:
  ProductJoiner(PlacedProgram& layout, std::vector<Task>& tasks)
      : layout_(layout),
        program_(layout.program),
        tasks_(tasks),
        is_output_(OutputSlots(layout)),
        may_recur_(program_.size(), true),
        writers_(program_.size(), kNone),
        readers_(program_.size()),
        has_recurring_sums_(tasks.size()),
        for_memo_(tasks.size()) {
    for (Id id = 0; id < program_.size(); ++id)
      may_recur_[id] = !program_.loop && !IsOverwritable(id);
    for (int32_t index = 0; index < std::ssize(tasks); ++index) {
      const Task& task = tasks[index];
      for (const Id slot : task.reads) {
        if (readers_[slot].first == kNone) readers_[slot].first = index;
        readers_[slot].last = index;
      }
      for (const Id slot : task.writes) may_recur_[slot] = MayRecur(task);
      distances_.Add(BytesWritten(task));
    }
  }

  void Run() && {
    for (int32_t index = 0; index < std::ssize(tasks_); ++index) {
      for (const Id slot : tasks_[index].writes) writers_[slot] = index;
      if (std::holds_alternative<FusedKernel>(tasks_[index].kernel)) JoinEpilogue(index);
    }
    for (int32_t index = 0; index < std::ssize(tasks_); ++index) ChainConvolution(index);
    for (int32_t index = 0; index < std::ssize(tasks_); ++index) {
      if (has_recurring_sums_[index]) OfferToMemo(index);
    }
    JoinSiblings();
    std::vector<Task> all;
    all.reserve(tasks_.size());
    for (size_t index = 0; index < tasks_.size(); ++index) {
      std::ranges::move(for_memo_[index], std::back_inserter(all));
      if (!tasks_[index].members.empty()) all.push_back(std::move(tasks_[index]));
    }
    tasks_ = std::move(all);
  }

 private:
  struct Readers {
    int32_t first = kNone, last = kNone;
  };

  bool IsOverwritable(Id slot) const {
    const int32_t input = program_.instructions[slot].input;
    return input != kNone && program_.overwritable[input] != 0;
  }

  bool MayRecur(const Task& task) const {
    return IsPure(program_, task.members[0]) &&
           std::ranges::all_of(task.reads, [&](Id slot) { return may_recur_[slot]; });
  }

  int64_t BytesWritten(const Task& task) const {
    int64_t bytes = 0;
    for (const Id slot : task.writes) bytes += BytesMade(program_, slot);
    return bytes;
  }

  int32_t LastProducer(const Task& task) const {
    int32_t last = kNone;
    for (const Id slot : task.reads) last = std::max(last, writers_[slot]);
    return last;
  }

  // Such a loop, an optimizer's among them, works in place once nothing in its step can fail.
  bool MayCommit(const Task& loop, int64_t size) const {
    return std::ranges::all_of(loop.writes,
                               [&](Id slot) { return readers_[slot].first == kNone; }) &&
           std::ranges::any_of(loop.reads, [&](Id slot) {
             return IsOverwritable(slot) && program_.TypeOf(slot).size() == size;
           });
  }

  // The loop moves up to its product if it needs nothing later. Else the product moves down.
  void JoinEpilogue(int32_t index) {
    int32_t producer = kNone;
    for (const Id slot : tasks_[index].reads) {
      const kernels::Kernel* kernel =
          writers_[slot] != kNone ? &tasks_[writers_[slot]].kernel : nullptr;
      if (std::get_if<MatmulKernel>(kernel) != nullptr ||
          std::get_if<ConvolutionKernel>(kernel) != nullptr)
        producer = std::max(producer, writers_[slot]);
    }
    if (producer == kNone) return;
    const Id sums = tasks_[producer].writes[0];
    const bool is_local =
        !is_output_[sums] && readers_[sums].first == index && readers_[sums].last == index;
    const bool is_near = !IsFar(distances_.Between(producer, index), BytesMade(program_, sums));
    const bool moves_up =
        LastProducer(tasks_[index]) == producer &&
        (is_near || (is_local && BytesWritten(tasks_[index]) <= BytesMade(program_, sums)));
    if ((!moves_up && (!is_near || readers_[sums].first != index)) ||
        MayCommit(tasks_[index], program_.TypeOf(sums).size()))
      return;
    Contraction contraction = AsContraction(tasks_[producer].kernel).value();
    std::optional<FusedKernel> epilogue =
        AsEpilogue(std::get<FusedKernel>(tasks_[index].kernel), contraction);
    if (!epilogue) return;

    const int32_t home = moves_up ? producer : index;
    Task joined = std::exchange(tasks_[producer], {});
    Task loop = std::exchange(tasks_[index], {});
    loop.reads.erase(std::ranges::remove(loop.reads, sums).begin(), loop.reads.end());
    has_recurring_sums_[home] =
        !loop.reads.empty() && MayRecur(joined) && MultiplyAddsOf(contraction) >= kMinKeptWork;
    contraction.epilogue = *std::move(epilogue);
    if (is_local) {
      contraction.epilogue.local_slots.push_back(sums);
      joined.writes.clear();
    }
    joined.kernel = ContractionKernel{{std::move(contraction)}};
    Append(joined, loop, home);
    tasks_[home] = std::move(joined);
  }

  // A depthwise convolution does little with each element, so its neighbours hand their images
  // over in the cache.
  void ChainConvolution(int32_t index) {
    const ConvolutionKernel* reader = LastConvolutionOf(tasks_[index]);
    if (reader == nullptr) return;
    const kernels::Address input = reader->parts[ConvolutionKernel::kInput];
    const Id slot = input.slot;
    const int32_t before = writers_[slot];
    if (before == kNone || tasks_[before].writes.size() != 1 || is_output_[slot] ||
        readers_[slot].first != readers_[slot].last ||
        BytesMade(program_, slot) < kMinPassedBytes ||
        IsFar(distances_.Between(before, index), BytesMade(program_, slot)))
      return;
    const ConvolutionKernel* writer = LastConvolutionOf(tasks_[before]);
    if (writer == nullptr || !MayChain(*writer, *reader)) return;
    std::vector<Contraction>&earlier = ContractionsOf(tasks_[before]),
    &later = ContractionsOf(tasks_[index]);
    if (earlier.size() == kMaxLinks || !Feeds(earlier.back(), later[0])) return;

    earlier.push_back(std::move(later[0]));
    Task chain = std::exchange(tasks_[before], {});
    Task last = std::exchange(tasks_[index], {});
    std::get<ContractionKernel>(chain.kernel).passed_slots.push_back(slot);
    chain.writes.clear();
    last.reads.erase(std::ranges::remove(last.reads, slot).begin(), last.reads.end());
    Append(chain, last, index);
    tasks_[index] = std::move(chain);
    has_recurring_sums_[before] = has_recurring_sums_[index] = false;
  }

  // The memo keeps whole kernels, and a product may recur while the rest of its kernel does not. So
  // it has a kernel of its own besides, which runs only to give the memo its sums.
  void OfferToMemo(int32_t home) {
    Task& product = tasks_[home];
    const Id id = product.members[0];
    const std::vector<Id> operands(program_.OperandsOf(id).begin(), program_.OperandsOf(id).end());
    const Id twin = program_.Append(Instruction(program_.instructions[id]),
                                    Type(program_.TypeOf(id)), operands);
    layout_.views.push_back(layout_.views[id]);
    layout_.views[twin].address.slot = twin;
    layout_.orders.push_back(layout_.orders[id]);
    writers_.push_back(kNone);
    may_recur_.push_back(true);
    for_memo_[home].push_back({.members = {twin}, .is_optional = true});
    DescribeOwnKernel(layout_, for_memo_[home].back());
    ContractionsOf(product)[0].known_sums = layout_.views[twin].address;
    product.reads.push_back(twin);
  }

  void Append(Task& task, const Task& more, int32_t home) {
    task.members.insert(task.members.end(), more.members.begin(), more.members.end());
    task.reads.insert(task.reads.end(), more.reads.begin(), more.reads.end());
    task.writes.insert(task.writes.end(), more.writes.begin(), more.writes.end());
    for (const Id slot : task.writes) writers_[slot] = home;
  }

  // Its left operand, if it is one matmul.
  static const View* LeftOperandOf(const Task& task) {
    const auto* joined = std::get_if<ContractionKernel>(&task.kernel);
    const auto* matmul = joined != nullptr
                             ? std::get_if<MatmulKernel>(&joined->contractions[0].product)
                             : std::get_if<MatmulKernel>(&task.kernel);
    return matmul != nullptr ? &matmul->a : nullptr;
  }

  static std::vector<Contraction>& ContractionsOf(Task& task) {
    if (std::optional<Contraction> alone = AsContraction(task.kernel))
      task.kernel = ContractionKernel{{*std::move(alone)}};
    return std::get<ContractionKernel>(task.kernel).contractions;
  }

  // Products of one input with several weights, such as q, k and v, share their workers.
  void JoinSiblings() {
    std::vector<int32_t> eldest(program_.size(), kNone);  // By the input's slot.
    for (int32_t index = 0; index < std::ssize(tasks_); ++index) {
      Task& task = tasks_[index];
      const View* input = LeftOperandOf(task);
      if (input == nullptr || writers_[input->address.slot] == kNone) continue;
      int32_t& home = eldest[input->address.slot];
      if (home == kNone || *LeftOperandOf(tasks_[home]) != *input || LastProducer(task) >= home ||
          MayRecur(task) != MayRecur(tasks_[home]) ||
          IsFar(distances_.Between(home, index + 1), 0) ||
          ContractionsOf(tasks_[home]).size() == kMaxSiblings) {
        home = index;
        continue;
      }
      ContractionsOf(tasks_[home]).push_back(std::move(ContractionsOf(task)[0]));
      Append(tasks_[home], std::exchange(task, {}), home);
      std::ranges::move(std::exchange(for_memo_[index], {}), std::back_inserter(for_memo_[home]));
    }
  }

  PlacedProgram& layout_;
  Program& program_;
  std::vector<Task>& tasks_;  // One that has joined another is left empty.
  // By slot.
  const std::vector<bool> is_output_;
  std::vector<bool> may_recur_;
  std::vector<int32_t> writers_;
  std::vector<Readers> readers_;
  Distances distances_;  // Over the tasks.
  std::vector<bool> has_recurring_sums_;
  std::vector<std::vector<Task>> for_memo_;  // What runs before each task.
};

}  // namespace

void JoinProducts(PlacedProgram& layout, std::vector<Task>& tasks) {
  const auto is_product = [](const Task& task) { return AsContraction(task.kernel).has_value(); };
  if (std::ranges::any_of(tasks, is_product)) ProductJoiner(layout, tasks).Run();
}

}  // namespace lull::graph
