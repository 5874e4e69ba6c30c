#include "graph/flush/nan_report.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graph/base/settings.h"
#include "graph/passes/passes.h"
#include "graph/plans/planner.h"
#include "kernels/backends.h"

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
  RunResult run = Run(MakePlan(program, {CurrentConfig()}), {capture.inputs, capture.arguments});
  run.AwaitChecks();
  if (!run.answer.clean()) return "";
  const kernels::Buffer value = kernels::Transfer(run.outputs[0], kHost);
  return ": " + kernels::VisitStored(program.TypeOf(id).dtype, [&]<class T>(T) {
           return Summarize<T>({reinterpret_cast<const T*>(value.data()),
                                size_t(AsPairs(program.TypeOf(id)).size())});
         });
} catch (const MemoryError&) {
  return "";
}

}  // namespace

std::string DescribeNan(const Capture& capture, Program program, const NanReport& report) {
  std::string problem = absl::StrCat(report.in_derivative ? "its derivative" : "its result",
                                     " has ", report.is_infinity ? "an infinity" : "a NaN");
  for (Instruction& instruction : program.instructions) {
    instruction.from.debug = std::min(instruction.from.debug, DebugLevel::kBoundary);
  }
  for (int number = 0; const Id id : InputsOfCall(capture, report.source)) {
    const auto& [origin, variable] = capture.sites[id];
    const Type& type = program.TypeOf(id);
    problem += Text("\n  input ", number++, " is ", type.dtype, " ", type.shape, ", ",
                    variable.empty() ? "from " + Describe(origin) : "the variable " + variable,
                    SummaryOf(capture, program, id, program.instructions[id].from.device));
  }
  const auto is_derivative = [](const Instruction& each) { return IsDerivative(each.op); };
  if (!report.is_infinity && std::ranges::any_of(program.instructions, is_derivative)) {
    problem +=
        "\n  if an infinite gradient led to it, DebugMode({.infinities = true}) finds where that "
        "arose";
  }
  const Origin& origin = capture.sites[report.source].origin;
  return ErrorMessage(origin, PathOf(origin.in.scope), problem);
}

}  // namespace lull::graph
