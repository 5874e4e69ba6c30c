// An attribute prints as words with a space before each, and leaves out what is usual.
#include "graph/program/ops/attributes.h"

#include <initializer_list>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graph/base/call.h"
#include "graph/program/op.h"

namespace lull::graph {
namespace {

std::string Flag(const char* name, bool is_set) { return is_set ? absl::StrCat(" ", name) : ""; }

std::string Field(const char* name, int64_t value) { return absl::StrCat(" ", name, "=", value); }

std::string FieldUnless(int64_t usual, const char* name, int64_t value) {
  return value == usual ? "" : Field(name, value);
}

std::string Choice(auto choice, std::initializer_list<const char*> names) {
  return Flag(names.begin()[static_cast<size_t>(choice)], true);
}

std::string PrintChunk(Chunk chunk) {
  return chunk.total == 0 ? "" : Field("first", chunk.first) + Field("total", chunk.total);
}

}  // namespace

std::string PrintAttribute(Alias alias) { return Flag("watched", alias.is_watched); }

std::string PrintAttribute(Role role) {
  return Choice(role,
                {"loop_value", "element_index", "seed_offset", "cotangent", "subgraph_input"});
}

std::string PrintAttribute(Number number) { return Field("number", number.value); }

std::string PrintAttribute(Route route) {
  return Text(" from=", DeviceAt(route.from), " to=", DeviceAt(route.to));
}

std::string PrintAttribute(CheckTag check) {
  return Field("for", check.id) + FieldUnless(kHost, "gpu", check.device) +
         FieldUnless(0, "mapped_axes", check.mapped_axes) +
         Flag("only_reports", check.only_reports);
}

std::string PrintAttribute(DerivativeSpec derivative) {
  return Field("ys", derivative.ys) + FieldUnless(0, "rules", derivative.rules) +
         Flag("clips", derivative.clips) + Flag("keeps_tags", derivative.keeps_tags) +
         Flag("seeded", derivative.is_seeded);
}

std::string PrintAttribute(VmapSpec vmap) {
  return Field("count", vmap.count) + Field("placeholders", vmap.placeholders);
}

std::string PrintAttribute(LoopSpec loop) {
  return Field("states", loop.states) + Field("items", loop.items) + Flag("test", loop.has_test) +
         Flag("reverse", loop.reverse) + FieldUnless(kHost, "gpu", loop.device);
}

std::string PrintAttribute(CastType cast) { return Text(" to=", cast.to); }

std::string PrintAttribute(Axis axis) { return Field("axis", axis.axis); }

std::string PrintAttribute(AxisSet axes) {
  kernels::Dims members;
  for (int axis = 0; axis < Shape::max_rank; ++axis) {
    if (axes.contains(axis)) members.push_back(axis);
  }
  return " axes=" + absl::StrJoin(members, ",");
}

std::string PrintAttribute(Order order) {
  int moved = Shape::max_rank;
  while (moved > 1 && order[moved - 1] == moved - 1) --moved;
  return " order=" + absl::StrJoin(order.Axes(moved), ",");
}

std::string PrintAttribute(Strided slice) {
  return Field("axis", slice.axis) + FieldUnless(1, "step", slice.step);
}

std::string PrintAttribute(EqualPart part) {
  return Field("axis", part.axis) + Field("index", part.index) + Field("count", part.count);
}

std::string PrintAttribute(Directed way) {
  return Field("axis", way.axis) + Flag("reverse", way.reverse);
}

std::string PrintAttribute(TakeAxes axes) {
  return Field("axis", axes.axis) + FieldUnless(1, "count", axes.count);
}

std::string PrintAttribute(Scatter scatter) {
  return Field("axis", scatter.axis) + Flag("distinct", scatter.is_distinct) +
         Flag("by_lines", scatter.is_by_lines);
}

std::string PrintAttribute(Matmul matmul) {
  return Flag("transposes_b", matmul.transposes_b) + Flag("tf32", matmul.tf32);
}

std::string PrintAttribute(Quantization quantization) {
  return Text(" bits=", +quantization.bits, " group=", quantization.group,
              Flag("rounds", quantization.rounds), Flag("transposed", quantization.is_transposed));
}

std::string PrintAttribute(SparseProduct product) {
  return Choice(product.result, {"values", "dense", "product"});
}

std::string PrintAttribute(const ConvolutionSteps& steps) {
  using Along = ConvolutionSteps::Along;
  const auto list = [&](std::string text, int32_t Along::*field) {
    for (const Along& axis : steps.axes) {
      if (axis.stride != 0) absl::StrAppend(&text, text.back() == '=' ? "" : "x", axis.*field);
    }
    return text;
  };
  return list(" stride=", &Along::stride) + list(" padding=", &Along::padding) +
         list(" dilation=", &Along::dilation) + Flag("tf32", steps.tf32 != 0);
}

std::string PrintAttribute(const Window& window) {
  const auto pair = [&](const char* name, int64_t kernels::Slide::*field) {
    return absl::StrCat(" ", name, "=", window.down.*field, "x", window.across.*field);
  };
  return (window.down.size == 0 ? "" : pair("size", &kernels::Slide::size)) +
         pair("stride", &kernels::Slide::stride) + pair("padding", &kernels::Slide::padding) +
         pair("dilation", &kernels::Slide::dilation);
}

std::string PrintAttribute(const Draw& draw) {
  return Choice(draw.distribution, {"uniform", "normal", "integer", "permutation"}) +
         PrintChunk(draw.chunk);
}

std::string PrintAttribute(const AttentionMode& mode) {
  return Flag("causal", mode.causal) + Flag("masked", mode.masked) + Flag("drops", mode.drops) +
         Flag("has_length", mode.has_length) + Flag("tf32", mode.tf32) +
         (mode.window > 0 ? Text(" window=", mode.window) : "") + PrintChunk(mode.draws);
}

std::string PrintAttribute(LinalgMode linalg) {
  const auto [routine, upper, is_unit, transposes, has_vectors, keeps_scales] = linalg.mode;
  return absl::StrCat(routine == kernels::LinalgKernel::kLogDeterminant ? " log" : "",
                      routine == kernels::LinalgKernel::kDeterminantSign ? " sign" : "",
                      upper ? " upper" : "", is_unit ? " unit" : "",
                      transposes ? " transposed" : "", has_vectors ? " vectors" : "",
                      keeps_scales ? " unscaled" : "");
}

std::string PrintAttribute(SpectrumPart part) {
  constexpr std::array kNames = {" eigenvalues", " eigenvectors", " s", " u", " v"};
  return kNames.at(static_cast<size_t>(part));
}

std::string PrintAttribute(FourierMode mode) {
  constexpr std::array kNames = {" forward", " backward", " from_real", " to_real"};
  return absl::StrCat(kNames.at(mode.kind), " axis=", mode.axis, " roots=", mode.root_count);
}

std::string PrintAttribute(Collective collective) {
  return Choice(collective.kind,
                {"all_reduce", "reduce_scatter", "all_gather", "broadcast", "barrier"}) +
         FieldUnless(0, "root", collective.root) + FieldUnless(kHost, "gpu", collective.device) +
         Flag("in_derivative", collective.in_derivative) +
         Flag("follows_checks", collective.follows_checks);
}

}  // namespace lull::graph
