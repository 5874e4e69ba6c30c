#include "graph/loops/plan.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <functional>
#include <memory>
#include <utility>

#include "absl/strings/str_split.h"
#include "graph/loops/buffers.h"
#include "graph/loops/cut.h"
#include "graph/loops/iterate.h"
#include "graph/memo/recall.h"
#include "graph/passes/split_devices.h"
#include "graph/plan_cache.h"
#include "kernels/hash_map.h"

namespace lull::graph {
namespace {

using kernels::Buffer;

void SetArguments(const LoopCut::Piece& piece, std::span<const uint64_t> all,
                  std::span<const Buffer> values, std::vector<uint64_t>& arguments) {
  arguments.assign(piece.program.loop ? LoopForm::kArguments : 0, 0);
  for (const int32_t argument : piece.arguments) arguments.push_back(all[argument]);
  if (!piece.program.loop) return;
  arguments[LoopForm::kRows] = piece.rows;
  const void* count = piece.count_value == kNone
                          ? static_cast<const void*>(&all[piece.count_argument])
                          : values[piece.count_value].data();
  std::memcpy(&arguments[LoopForm::kCount], count, sizeof(uint64_t));
}

memo::Units UnitsOf(const LoopCut::Piece& piece, const Config& config) {
  const auto arguments = static_cast<int32_t>(LoopForm::kArguments + piece.arguments.size());
  return piece.program.loop ? memo::UnitOfLoop(piece.program, arguments, config) : memo::Units();
}

RunResult RunLoop(const Plan& plan, const memo::Units& units, RunRequest request) {
  memo::Recall recall(units, request);
  if (!recall.given().empty()) return {.outputs = recall.ServedOutputs()};
  request.memoizes = false;
  const auto start = std::chrono::steady_clock::now();
  RunResult ran = plan(request);
  ran.CollectLate();
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  recall.FinishLoop(ran, time.count());
  return ran;
}

class Pieces {
 public:
  Pieces(const Program& program, const Config& config)
      : cut_(CutAtLoops(program)), last_readers_(cut_.value_count) {
    overwritable_ = cut_.pieces.back().program.overwritable;
    for (LoopCut::Piece& piece : cut_.pieces) {
      for (const int32_t value : piece.inputs) last_readers_[value] = plans_.size();
      if (piece.count_value != kNone) last_readers_[piece.count_value] = plans_.size();
      units_.push_back(UnitsOf(piece, config));
      Program own = std::exchange(piece.program, {.loop = piece.program.loop});
      own.feeds_loops = !own.loop && &piece != &cut_.pieces.back();
      plans_.push_back(own.loop ? PlanFor(own)
                                : std::make_shared<const Plan>(PlanExpanded(own, config)));
    }
  }

  RunResult Run(const RunRequest& request) const {
    if (request.after != nullptr && !request.after->Wait().clean())
      return {.answer = {.skipped = true}};
    std::vector<Buffer> values(request.inputs.begin(), request.inputs.end());
    values.resize(cut_.value_count);
    std::vector<Buffer> inputs;
    std::vector<uint64_t> arguments;
    for (int64_t kernels_run = 0, i = 0;; ++i) {
      const LoopCut::Piece& piece = cut_.pieces[i];
      const bool is_last = i + 1 == std::ssize(plans_);
      SetArguments(piece, request.arguments, values, arguments);
      inputs.clear();
      for (const int32_t value : piece.inputs) inputs.push_back(values[value]);
      for (const int32_t value : piece.inputs) {
        if (std::cmp_equal(last_readers_[value], i)) values[value] = {};
      }
      if (is_last) SeparateFromOverwritten(inputs);
      RunResult ran = RunPiece(i, {inputs, arguments, request.timeline, nullptr, request.memoizes});
      ran.kernels_run = kernels_run += ran.kernels_run;
      if (is_last) return ran;
      if (!ran.answer.clean()) return {{}, std::move(ran.answer), kernels_run};
      for (size_t j = 0; j < ran.outputs.size(); ++j)
        values[piece.outputs[j]] = std::move(ran.outputs[j]);
    }
  }

 private:
  RunResult RunPiece(size_t number, const RunRequest& request) const {
    const size_t timed = request.timeline != nullptr ? request.timeline->kernels.size() : 0;
    RunResult ran = cut_.pieces[number].program.loop
                        ? RunLoop(*plans_[number], units_[number], request)
                        : (*plans_[number])(request);
    // A loop could run for ever on what a failed check has left.
    if (number + 1 < plans_.size()) ran.CollectLate();
    const std::vector<Id>& sources = cut_.pieces[number].sources;
    if (sources.empty()) return ran;
    for (kernels::CheckFailure& failure : ran.answer.failed_checks)
      failure.check = sources[failure.check];
    if (request.timeline == nullptr) return ran;
    for (KernelTime& kernel : std::span(request.timeline->kernels).subspan(timed)) {
      if (Id& source = kernel.label.from.source; source != kNone) source = sources[source];
    }
    return ran;
  }

  // An earlier piece may have handed on an input's own buffer, as a reshape does.
  void SeparateFromOverwritten(std::vector<Buffer>& inputs) const {
    HashSet<uint64_t> overwritten;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (overwritable_[i] != 0) overwritten.insert(inputs[i].identity());
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (overwritable_[i] == 0 && overwritten.contains(inputs[i].identity()))
        inputs[i] = Clone(inputs[i]);
    }
  }

  LoopCut cut_;  // Without the instructions.
  std::vector<std::shared_ptr<const Plan>> plans_;
  std::vector<memo::Units> units_;  // Of each loop.
  std::vector<size_t> last_readers_;
  std::vector<uint8_t> overwritable_;  // Of the last piece.
};

std::string Indented(const std::string& lines) {
  std::string text;
  for (const std::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty()))
    text += Text("  ", line, "\n");
  return text;
}

std::string ExplainLoop(const LoopCut::Piece& piece, const Config& config) {
  const Program& body = piece.program;
  const LoopForm& form = *body.loop;
  int64_t kept = 0;
  for (int32_t i = form.padded; i < form.stacks; ++i)
    kept += body.TypeOf(body.outputs[form.states + i]).bytes();
  std::string text = Text(form.reverse ? "backward loop" : "loop", " of ",
                          piece.count_value != kNone || form.has_test ? "at most " : "", piece.rows,
                          piece.rows == 1 ? " iteration" : " iterations");
  if (kept > 0) text += Text(", keeping ", kept, " bytes of each");
  if (!HasLoops(body) && IsOneKernel(Optimize(body), config)) return text + ", as one kernel\n";
  text += ":\n";
  Foresight none;
  if (form.has_test) text += Indented(ExplainExpanded(TestOf(body), config, none));
  return text + Indented(ExplainExpanded(WithoutTest(body), config, none));
}

}  // namespace

Plan PlanPieces(const Program& program, const Config& config) {
  return std::bind_front(&Pieces::Run, std::make_shared<const Pieces>(program, config));
}

Plan PlanLoop(const Program& body, const Config& config) {
  if (HasLoops(body)) return IterateByPlans(body, config);
  const Program plain = Optimize(body);
  if (IsOneKernel(plain, config)) return IterateInOneKernel(plain, config);
  return UsesGpu(plain) ? IterateByPlans(body, config) : IterateOnHost(body, config);
}

std::string ExplainPieces(const Program& program, const Config& config, Foresight& known) {
  const LoopCut cut = CutAtLoops(program);
  std::vector<Buffer> values = std::move(known.inputs);
  values.resize(cut.value_count);
  std::string text;
  for (const LoopCut::Piece& piece : cut.pieces) {
    Foresight own;
    const bool has_count = piece.count_value == kNone || values[piece.count_value];
    if (known.arguments && has_count) {
      for (const int32_t value : piece.inputs) own.inputs.push_back(values[value]);
      SetArguments(piece, *known.arguments, values, own.arguments.emplace());
    }
    if (piece.program.loop && own.arguments) {
      const memo::Units units = UnitsOf(piece, config);
      own.outputs = memo::Recall::Preview(units, {own.inputs, *own.arguments}).ServedOutputs();
    }
    if (piece.program.loop) {
      const std::string loop = ExplainLoop(piece, config);
      text += own.outputs.empty()
                  ? loop
                  : Text("# memo: ", loop.substr(0, loop.find_first_of(":\n")), "\n");
    } else {
      text += ExplainExpanded(piece.program, config, own);
    }
    for (size_t i = 0; i < std::min(own.outputs.size(), piece.outputs.size()); ++i)
      values[piece.outputs[i]] = own.outputs[i];
  }
  return text;
}

}  // namespace lull::graph
