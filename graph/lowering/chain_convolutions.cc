#include <algorithm>
#include <utility>
#include <variant>
#include <vector>

#include "graph/lowering/joining.h"
#include "kernels/ir/contraction.h"
#include "kernels/ir/loop_nest.h"

namespace lull::graph {
namespace {

using kernels::Contraction;
using kernels::ContractionKernel;
using kernels::ConvolutionKernel;
using kernels::LoopNest;
using kernels::View;

// Each link adds to the lines that two workers both compute.
constexpr size_t kMaxLinks = 3;
// A smaller image stays in the cache anyway, and more weights would not.
constexpr int64_t kMinPassedBytes = 512 << 10, kMaxChainedWeights = 96 << 10;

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
           x.groups <= kernels::kDepthwiseChannels;
  };
  const auto is_light = [](const ConvolutionKernel& x) {
    const int64_t taps = TapsOf(x.sweep);
    return x.groups == 1 && (taps == 1 || x.in_channels < 8) &&
           x.in_channels <= kernels::kDepthwiseChannels &&
           taps * x.in_channels * x.out_channels <= kMaxChainedWeights;
  };
  if (writer.sweep.size() > 2 || reader.sweep.size() > 2) return false;
  return is_depthwise(writer) ? is_light(reader) : is_light(writer) && is_depthwise(reader);
}

// Whether one's result, element by element, is the other's input and nothing else to it.
bool Feeds(const Contraction& writer, const Contraction& reader) {
  const auto& x = std::get<ConvolutionKernel>(reader.product);
  const int64_t channels = x.groups * x.in_channels;
  const View input{
      x.parts[ConvolutionKernel::kInput], x.types[ConvolutionKernel::kInput], {channels, 1}};
  const auto [rows, columns] = SizesOf(writer);
  const std::vector<LoopNest>& loops = writer.epilogue.loops;
  return columns == channels && rows == x.batch * PixelsOf(x.sweep) &&
         x.parts[ConvolutionKernel::kWeights].slot != input.address.slot &&
         std::ranges::none_of(loops, kernels::Reduces) &&
         std::ranges::none_of(reader.epilogue.loops, kernels::Reduces) &&
         (loops.empty() ? SumsOf(writer) == input
                        : std::ranges::count(loops[0].operands, input) > 0);
}

}  // namespace

void ChainConvolutions(const PlacedProgram& layout, std::vector<Task>& tasks) {
  TaskJoiner joiner(layout, tasks);
  for (int32_t index = 0; index < std::ssize(tasks); ++index) {
    const ConvolutionKernel* reader = LastConvolutionOf(tasks[index]);
    if (reader == nullptr) continue;
    const Id slot = reader->parts[ConvolutionKernel::kInput].slot;
    const int32_t before = joiner.WriterOf(slot);
    const int64_t bytes = BytesMade(layout.program, slot);
    if (before == kNone || tasks[before].writes.size() != 1 || !joiner.IsPrivate(slot) ||
        std::ranges::count(tasks[index].reads, slot) > 1 || bytes < kMinPassedBytes ||
        IsFar(joiner.BytesBetween(before, index), bytes))
      continue;
    const ConvolutionKernel* writer = LastConvolutionOf(tasks[before]);
    if (writer == nullptr || !MayChain(*writer, *reader)) continue;
    std::vector<Contraction>& links = ContractionsOf(tasks[before]);
    Contraction& next = ContractionsOf(tasks[index])[0];
    if (links.size() == kMaxLinks || !Feeds(links.back(), next)) continue;
    links.push_back(std::move(next));
    std::get<ContractionKernel>(joiner.Join(before, index, index, /*passes=*/true).kernel)
        .passed_slots.push_back(slot);
  }
}

}  // namespace lull::graph
