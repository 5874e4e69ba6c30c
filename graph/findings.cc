#include "graph/findings.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graph/plan.h"
#include "graph/settings.h"
#include "kernels/cuda/backend.h"

namespace lull::graph {
namespace {

constexpr int64_t kMaxListed = 8;

// The values that the call took from outside, in the order in which it used them.
std::vector<Id> InputsOfCall(const Capture& capture, Id member) {
  const Origin& call = capture.sites[member].origin;
  std::vector<Id> inputs;
  for (Id id = 0; id < capture.program.size(); ++id) {
    if (!capture.sites[id].origin.IsSameCall(call)) continue;
    for (const Id operand : capture.program.OperandsOf(id)) {
      const bool outside = !capture.sites[operand].origin.IsSameCall(call);
      if (outside && HasValue(capture.program.instructions[operand].op) &&
          std::ranges::count(inputs, operand) == 0) {
        inputs.push_back(operand);
      }
    }
  }
  return inputs;
}

template <class T>
std::string Summarize(std::span<const T> elements) {
  const auto number = [](T element) -> double {
    if constexpr (std::is_arithmetic_v<T>) {
      return static_cast<double>(element);
    } else {
      return static_cast<float>(element);
    }
  };
  if (std::ssize(elements) <= kMaxListed) {
    const auto append = [&](std::string* text, T element) {
      absl::StrAppend(text, number(element));
    };
    return absl::StrCat("[", absl::StrJoin(elements, " ", append), "]");
  }
  double low = std::numeric_limits<double>::infinity();
  double high = -low;
  int64_t nans = 0;
  for (const T element : elements) {
    nans += std::isnan(number(element)) ? 1 : 0;
    low = std::fmin(low, number(element));
    high = std::fmax(high, number(element));
  }
  if (nans == std::ssize(elements)) return "all NaN";
  return absl::StrCat("from ", low, " to ", high,
                      nans > 0 ? absl::StrCat(", and ", nans, " NaN") : "");
}

// Empty if it cannot be had.
std::string SummaryOf(const Capture& capture, Program& program, Id id, DeviceIndex device) try {
  if (capture.nodes[id].abstract) return "";
  program.outputs = {id};
  program.output_devices = {device};
  RunResult run = MakePlan(program, CurrentConfig())({capture.inputs, capture.arguments});
  run.CollectLate();
  if (!run.answer.clean()) return "";
  const kernels::Buffer value =
      device == kHost ? run.outputs[0] : kernels::cuda::Transfer(run.outputs[0], kHost);
  return ": " + kernels::VisitStored(program.TypeOf(id).dtype, [&]<class T>(T) {
           return Summarize<T>(
               {reinterpret_cast<const T*>(value.data()), size_t(program.TypeOf(id).size())});
         });
} catch (const MemoryError&) {
  return "";
}

}  // namespace

std::string DescribeFinding(const Capture& capture, Program program, const Finding& finding) {
  std::string problem = absl::StrCat(finding.in_derivative ? "its derivative" : "its result",
                                     " has ", finding.is_infinity ? "an infinity" : "a NaN");
  for (Instruction& instruction : program.instructions) {
    instruction.from.watch = std::min(instruction.from.watch, Watch::kBoundary);
  }
  for (int number = 0; const Id id : InputsOfCall(capture, finding.source)) {
    const auto& [origin, variable] = capture.sites[id];
    const Type& type = program.TypeOf(id);
    problem += Text("\n  input ", number++, " is ", type.dtype, " ", type.shape, ", ",
                    variable.empty() ? "from " + Describe(origin) : "the variable " + variable,
                    SummaryOf(capture, program, id, program.instructions[id].from.device));
  }
  const auto is_derivative = [](const Instruction& each) { return IsDerivative(each.op); };
  if (!finding.is_infinity && std::ranges::any_of(program.instructions, is_derivative)) {
    problem +=
        "\n  if an infinite gradient led to it, DebugMode({.infinities = true}) finds where that "
        "arose";
  }
  const Origin& origin = capture.sites[finding.source].origin;
  return ErrorMessage(origin, PathOf(origin.in.scope), problem);
}

}  // namespace lull::graph
