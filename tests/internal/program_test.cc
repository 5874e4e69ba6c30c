#include "graph/program.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "graph/loop.h"
#include "graph/passes/passes.h"
#include "graph/value.h"

namespace lull::graph {
namespace {

Value AddInput(Program& program, const Shape& shape) {
  const auto input = static_cast<int32_t>(program.overwritable.size());
  program.overwritable.push_back(0);
  return {program, program.Append({.op = Op::kInput, .input = input}, {shape, f32}, {})};
}

int64_t Count(const Program& program, Op op) {
  return std::ranges::count(program.instructions, op, &Instruction::op);
}

TEST(OpTable, EveryOpHasTheRulesOfItsKind) {
  // No gradient can flow into an operand of these, or it is not by a rule of the table's.
  const std::set without_derivative = {
      Op::kInput,   Op::kFill,        Op::kVersion, Op::kResult, Op::kRandom, Op::kIota, Op::kCheck,
      Op::kArgsort, Op::kPlaceholder, Op::kCustom,  Op::kCall,   Op::kGather, Op::kPack};
  // No operand of these can depend on a vmap's element.
  const std::set without_batching = {Op::kInput,       Op::kFill, Op::kVersion,   Op::kIota,
                                     Op::kPlaceholder, Op::kPack, Op::kCollective};
  for (int i = 0; i < static_cast<int>(Op::kCount); ++i) {
    const OpRules& rules = RulesOf(static_cast<Op>(i));
    SCOPED_TRACE(rules.name);
    EXPECT_EQ(rules.lower != nullptr, rules.kind == OpKind::kElementwise);
    // What is expanded never reaches a later pass.
    EXPECT_EQ(rules.view != nullptr, rules.kind == OpKind::kView && rules.expand == nullptr);
    EXPECT_EQ(rules.kernel != nullptr, rules.kind == OpKind::kKernel);
    // A loop's results have their rules with it.
    if (IsLoopResult(rules.op)) continue;
    EXPECT_NE(rules.partial != nullptr || rules.pullback != nullptr || rules.expand != nullptr ||
                  rules.spell_out != nullptr || rules.pull_part != nullptr,
              without_derivative.contains(rules.op) || !HasValue(rules.op));
    EXPECT_NE(rules.batch != nullptr || rules.expand != nullptr,
              without_batching.contains(rules.op) || !HasValue(rules.op));
  }
}

TEST(Simplify, MergesEqualWorkAndDropsDeadWork) {
  Program program;
  const Value x = AddInput(program, {2, 3});
  Emit(Op::kTanh, {x});
  const Value twice = Emit(Op::kExp, {x * 2}) + Emit(Op::kExp, {x * 2});
  program.outputs = {
      (Emit(Op::kSum, {twice}, AxisSet{0}) + Emit(Op::kSum, {twice}, AxisSet{1})).id()};

  const Program simple = Simplify(program);
  EXPECT_EQ(Count(simple, Op::kTanh), 0);
  EXPECT_EQ(Count(simple, Op::kExp), 1);
  EXPECT_EQ(Count(simple, Op::kSum), 2);
}

TEST(PlanCommit, OverwritesOnlyWhatIsFreeAndReadInStep) {
  const auto overwrites = [](bool free, bool transposed) {
    Program program;
    const Value x = AddInput(program, {4, 4});
    program.overwritable[0] = free;
    const Value other = transposed ? Emit(Op::kTranspose, {x}, Order(kernels::Dims{1, 0})) : x;
    program.outputs = {(x + other).id()};
    Layout layout = LayOut(Simplify(program));
    std::vector<Task> tasks = FormTasks(layout, /*fuse=*/true);
    return PlanCommit(layout, tasks).overwrites.size();
  };
  EXPECT_EQ(overwrites(true, false), 1);
  EXPECT_EQ(overwrites(false, false), 0);
  EXPECT_EQ(overwrites(true, true), 0);
}

}  // namespace
}  // namespace lull::graph
