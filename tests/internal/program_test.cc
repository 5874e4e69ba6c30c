#include "graph/program/program.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "graph/lowering/lowering.h"
#include "graph/passes/passes.h"
#include "graph/program/after_pass.h"
#include "graph/program/loop.h"
#include "graph/program/print.h"
#include "graph/program/value.h"
#include "kernels/memory/bounded_cache.h"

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
  const std::set without_derivative = {Op::kInput,           Op::kFill,       Op::kVersion,
                                       Op::kResult,          Op::kRandom,     Op::kIota,
                                       Op::kCheck,           Op::kArgsort,    Op::kPlaceholder,
                                       Op::kCustom,          Op::kHostCall,   Op::kGather,
                                       Op::kRoundGroups,     Op::kEigh,       Op::kSvd,
                                       Op::kScatterMultiply, Op::kScatterMax, Op::kScatterMin};
  // No operand of these can depend on a vmap's element.
  const std::set without_batching = {Op::kInput,       Op::kFill,       Op::kVersion,    Op::kIota,
                                     Op::kPlaceholder, Op::kCollective, Op::kRoundGroups};
  for (int i = 0; i < static_cast<int>(Op::kCount); ++i) {
    const OpRules& rules = RulesOf(static_cast<Op>(i));
    SCOPED_TRACE(rules.name);
    EXPECT_NE(rules.infer != nullptr, rules.fits != nullptr);
    EXPECT_TRUE(rules.is_pure != nullptr && rules.is_batchable != nullptr);
    EXPECT_EQ(rules.result_types != nullptr, rules.kind == OpKind::kKernel && !HasValue(rules.op));
    EXPECT_EQ(rules.lower != nullptr, rules.kind == OpKind::kElementwise);
    // Only lowering makes these, after every transform.
    if (std::set{Op::kIndex, Op::kBound, Op::kWindow, Op::kPieces, Op::kLookUp}.contains(rules.op))
      continue;
    if (IsComplexOp(rules.op)) continue;  // The first pass replaces these.
    // What is expanded never reaches a later pass.
    EXPECT_EQ(rules.view != nullptr, rules.kind == OpKind::kView && rules.expand == nullptr);
    EXPECT_EQ(rules.kernel.describe != nullptr,
              rules.kind == OpKind::kKernel && rules.op != Op::kIota && rules.op != Op::kRoll);
    // A loop's results have their rules with it.
    if (IsLoopResult(rules.op)) continue;
    // These kernels too are made after every transform.
    if (rules.op == Op::kJoinedResults || rules.op == Op::kAttentionAndStatistics) continue;
    const bool is_transform = !HasValue(rules.op) && rules.kind != OpKind::kKernel;
    EXPECT_NE(rules.partial != nullptr || rules.pullback != nullptr || rules.expand != nullptr ||
                  rules.decompose != nullptr || rules.pull_part != nullptr ||
                  rules.pull_selected != nullptr,
              without_derivative.contains(rules.op) || is_transform);
    EXPECT_NE(rules.batch != nullptr || rules.expand != nullptr,
              without_batching.contains(rules.op) || is_transform);
  }
}

// sum(exp(x[:, 1:3] * 0.5), 1)
Program SmallProgram() {
  Program program;
  const Value x = AddInput(program, {2, 3});
  program.outputs = {
      Emit(Op::kSum, {Emit(Op::kExp, {SliceOf(x, 1, 1, 2) * 0.5})}, AxisSet{1}).id()};
  return program;
}

TEST(Print, ShowsOperandsArgumentsAttributesAndTypes) {
  EXPECT_EQ(Print(SmallProgram()),
            "%0 = input 0 : f32 (2, 3)\n"
            "%1 = slice(%0, 1) axis=1 : f32 (2, 2)\n"
            "%2 = fill(0.5) : f32 ()\n"
            "%3 = multiply(%1, %2) : f32 (2, 2)\n"
            "%4 = exp(%3) : f32 (2, 2)\n"
            "%5 = sum(%4) axes=1 : f32 (2, 1)\n"
            "return %5\n");
}

TEST(Verify, NamesEachKindOfFault) {
  EXPECT_EQ(Verify(SmallProgram(), Phase::kLowered), "");
  const std::pair<void (*)(Program&), const char*> faults[] = {
      {[](Program& p) { p.instructions[5].attribute = AxisSet{0}; },
       "%5 = sum(%4) axes=0 : f32 (2, 1): its type should be f32 (1, 2)"},
      {[](Program& p) { p.instructions[1].attribute = Strided(1, 3); }, "does not fit"},
      {[](Program& p) { p.operands[p.instructions[3].first_operand] = 4; },
       "%3 = multiply: it names"},
      {[](Program& p) { p.operands[p.instructions[3].first_operand + 1] = 0; }, "do not broadcast"},
      {[](Program& p) { p.instructions[2].argument = kNone; }, "it needs an argument"},
      {[](Program& p) { p.constants.clear(); }, "%1 = slice: it names"},
      {[](Program& p) { MakeAlias(p.instructions[4]); }, "this phase does not allow it"},
      {[](Program& p) { p.outputs = {6}; }, "the output %6 has no value"},
  };
  for (const auto& [spoil, problem] : faults) {
    Program program = SmallProgram();
    spoil(program);
    EXPECT_THAT(Verify(program, Phase::kLowered), testing::HasSubstr(problem));
  }
}

TEST(AfterPass, VerifiesInEveryTest) {
  Program program = SmallProgram();
  program.outputs = {6};
  EXPECT_THROW(AfterPass("Spoil", Phase::kCaptured, program), std::logic_error);
}

TEST(Program, DiffersByEachOfItsFields) {
  void (*const changes[])(Program&) = {
      [](Program& p) { p.constants[0] = 0; },
      [](Program& p) { p.loop.emplace(); },
      [](Program& p) { p.options.feeds_loops = true; },
      [](Program& p) { p.Intern(Window{}); },
      [](Program& p) { p.overwritable[0] = 1; },
      [](Program& p) { p.types[0].dtype = f64; },
      [](Program& p) { p.bodies.push_back(std::make_shared<Program>()); },
  };
  for (const auto change : changes) {
    Program program = SmallProgram();
    change(program);
    EXPECT_FALSE(program == SmallProgram());
    EXPECT_NE(Hash(program), Hash(SmallProgram()));
    program.Clear();
    EXPECT_TRUE(program == Program());
  }
}

TEST(BoundedCache, DropsWhatWasUsedLongestAgo) {
  BoundedCache<int, char> cache(/*max_size=*/3, /*max_weight=*/10);
  const auto contents = [&] {
    std::string values;
    for (const auto& entry : cache.entries()) values += entry.value;
    return values;
  };
  for (const int key : {0, 1, 2}) cache.Insert(key, static_cast<char>('a' + key), 2);
  cache.Find(0);
  cache.Insert(3, 'd', 2);
  EXPECT_EQ(contents(), "dac");
  cache.Insert(0, 'e', 7);
  EXPECT_EQ(contents(), "ed");
  cache.Insert(5, 'f', 11);
  EXPECT_EQ(contents(), "ed");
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
    PlacedProgram layout = LayOut(Simplify(program));
    std::vector<Task> tasks = FormTasks(layout, /*fuse=*/true);
    return PlanCommit(layout, tasks).overwrites.size();
  };
  EXPECT_EQ(overwrites(true, false), 1);
  EXPECT_EQ(overwrites(false, false), 0);
  EXPECT_EQ(overwrites(true, true), 0);
}

}  // namespace
}  // namespace lull::graph
