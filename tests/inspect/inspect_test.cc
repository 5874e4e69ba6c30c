// explain, to_dot, profile and the report on memory.
#include <algorithm>
#include <fstream>
#include <map>
#include <set>
#include <sstream>
#include <string>

#include "nlohmann/json.hpp"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

testing::AssertionResult Has(const std::string& text, const std::vector<std::string>& parts) {
  for (const std::string& part : parts) {
    if (text.find(part) == std::string::npos)
      return testing::AssertionFailure() << "no '" << part << "' in\n" << text;
  }
  return testing::AssertionSuccess();
}

constexpr const char* kAwkward = "<b>\"a\\N\" &amp; {x|y}\n\xff";

TEST(Explain, SaysWhatFusedAndWhatIsCached) {
  const Tensor table = exp(Stored({4, 4}));
  eval(table);
  clear_caches();
  const auto make = [&] { return tanh(matmul(table, table) * 2); };
  EXPECT_TRUE(
      Has(explain({make()}), {"matmul (4, 4)",
                              table.device() == Device::cpu() ? "matmul (4, 4): multiply tanh\n"
                                                              : "fused (4, 4): multiply tanh\n",
                              "# cached: exp at ", Line(-4), "# new plan: no cached plan"}));
  eval(make());
  EXPECT_TRUE(Has(explain({make()}), {"# cached plan\n"}));
}

TEST(Explain, SaysWhyAPlanIsBuiltAgain) {
  const Tensor x = Stored({8, 8});
  const auto rows = [&](int count) { return matmul(x[Slice(0, count)], x); };
  const auto total = [](const Tensor& h, int axis) { return sum(h, axis, true); };
  clear_caches();
  Tensor y = total(rows(4), 0);
  eval(y);
  const auto why = [](const Tensor& pending) { return explain({pending}); };
  y = total(rows(5), 0);
  EXPECT_TRUE(Has(why(y), {"# new plan", Line(-7), "is f32 (5, 8), and was f32 (4, 8)"}));
  y = total(rows(4), 1);
  EXPECT_TRUE(Has(why(y), {"sum at", Line(-8)}));
  y = total(rows(4), 0);
  {
    const ScopedConfig other({.fuse = false});
    EXPECT_TRUE(Has(why(y), {"settings"}));
  }
  const Tensor held = rows(4);
  EXPECT_TRUE(Has(why(total(held, 0)), {"matmul at", "is held or read, and was not"}));
}

TEST(Profile, GivesEachKernelItsScopeLineBytesAndFlops) {
  const Variable w(Stored({32, 16}));
  const Tensor x = Stored({8, 16});
  const int line = __LINE__ + 3;
  const Profile ran = profile([&] {
    const Step step("train");
    backward(tidy("layer", [&] { return linear(x, w); }));
  });
  const auto find = [&](const std::string& op) {
    return std::ranges::find_if(ran.kernels, [&](const KernelRecord& k) {
      return k.op == op && k.name.starts_with("matmul");
    });
  };
  for (const char* op : {"linear", "derivative of linear"}) {
    ASSERT_NE(find(op), ran.kernels.end()) << ran;
    const KernelRecord& kernel = *find(op);
    EXPECT_EQ(kernel.scope, "train/layer");
    EXPECT_EQ(kernel.location.line(), line);
    EXPECT_EQ(kernel.flops, 2 * 8 * 16 * 32);
    EXPECT_EQ(kernel.bytes, 4 * (8 * 16 + 32 * 16 + 8 * 32));
    EXPECT_EQ(kernel.device, x.device());
    EXPECT_GT(kernel.ms, 0);
    EXPECT_GE(kernel.start_ms, 0);
  }
  EXPECT_GE(ran.peak_bytes, 4 * (8 * 16 + 2 * 32 * 16 + 8 * 32));
  EXPECT_TRUE(
      Has((std::ostringstream() << ran).str(),
          {"GFLOP/s", "derivative of linear", "train/layer", "inspect_test.cc:", "1 new plan: "}));
}

TEST(Profile, NestsAndAgreesWithTheCounters) {
  const Tensor x = Stored({16, 16});
  Timing inner{};
  Profile outer;
  const Stats added = StatsOf([&] {
    outer = profile([&] {
      eval(x + 1);
      inner = timed([&] { eval(matmul(x, x)); });
    });
  });
  ASSERT_EQ(outer.kernels.size(), 2);
  EXPECT_EQ(added.kernels_run, 2);
  EXPECT_EQ(std::ssize(outer.new_plans), added.plans_built);
  EXPECT_EQ(inner.kernel_ms, outer.kernels[1].ms);
  EXPECT_LE(inner.wall_ms, outer.wall_ms);
  EXPECT_EQ(timed([&] { x + 1; }).kernel_ms, 0);
}

TEST(Profile, SavesATraceWithATrackForEachThreadAndStream) {
  Profile ran = profile([] { eval(tidy(kAwkward, [] { return ones({4}) * 2; })); });
  ASSERT_EQ(ran.kernels.size(), 1);
  ran.kernels.resize(4, ran.kernels[0]);
  ran.kernels[0].device = ran.kernels[1].device = Device::cpu();
  ran.kernels[2].device = ran.kernels[3].device = Device::cuda();
  ran.kernels[1].thread = ran.kernels[3].stream = 1;
  const std::string path = testing::TempDir() + "/trace.json";
  ran.save_trace(path);
  const auto trace = nlohmann::json::parse(std::ifstream(path));
  std::set<std::string> tracks;
  std::set<int> used;
  for (const auto& event : trace.at("traceEvents")) {
    if (event.at("ph") == "M") {
      tracks.insert(event.at("args").at("name").get<std::string>());
      continue;
    }
    used.insert(event.at("tid").get<int>());
    EXPECT_EQ(event.at("ph"), "X");
    EXPECT_DOUBLE_EQ(event.at("dur").get<double>(), ran.kernels[0].ms * 1000);
    EXPECT_EQ(event.at("args").at("scope"), "<b>\"a\\N\" &amp; {x|y}\n\uFFFD");
  }
  EXPECT_EQ(tracks,
            std::set<std::string>({"thread 0", "thread 1", "cuda:0 stream 0", "cuda:0 stream 1"}));
  EXPECT_EQ(used.size(), 4);
  EXPECT_ERROR_HERE(ran.save_trace(path + "/below"), FileError, "below");
}

TEST(ToDot, DrawsABoxForEachCallAndAClusterForEachChildGraph) {
  const Parameters parameters;
  const Variable w = parameters.get("w", {2}, init::ones());
  eval(w);
  const Step step("outer");
  const Tensor y = sum(tidy(kAwkward, [&] { return softmax(w); }));
  std::string text;
  EXPECT_EQ(StatsOf([&] { text = to_dot({y}); }).kernels_run, 0);
  EXPECT_TRUE(Has(
      text, {"digraph", "  subgraph cluster0 {\n    label=\"outer\";\n    n0 [label=\"sum\\nf32 ()",
             "    subgraph cluster1 {\n      label=\"<b>\\\"a\\\\N\\\" &amp;amp; {x|y}\\n",
             "      n1 [label=\"softmax", "  n2 [label=\"w\\nf32 (2,)", "n1 -> n0;", "n2 -> n1;"}));
  EXPECT_EQ(text.find("n3"), std::string::npos) << text;
}

TEST(Memory, IsExactAndListsTheLargestTensors) {
  const Memory before = memory();
  {
    const Parameters parameters;
    const Variable w = parameters.get("table", {300, 10}, init::ones());
    const Scope scope("layer");
    const Tensor y = sum(exp(matmul(w, ones({10, 20})))), alias = keep(w);
    eval({y, alias});
    EXPECT_EQ(memory().bytes - before.bytes, 4 * (300 * 10 + 300 * 20 + 1));
    const std::vector<LiveTensor> largest = largest_tensors(2);
    ASSERT_EQ(largest.size(), 2);
    EXPECT_EQ(largest[0].bytes, 4 * 300 * 20);
    EXPECT_EQ(largest[0].op, "matmul");
    EXPECT_EQ(largest[0].location.line(), __LINE__ - 7);
    EXPECT_FALSE(largest[0].held);
    EXPECT_EQ(largest[1].variable, "table");
    EXPECT_TRUE(Has(memory_report(), {"24 kB", "f32 (300, 20)", "layer", Line(-10), "table"}));
  }
  // Dropping the Parameters has freed their variable.
  EXPECT_EQ(memory().bytes, before.bytes);
  EXPECT_EQ(memory().tensors, before.tensors);
  EXPECT_EQ(memory().nodes, before.nodes);
}

TEST(Explain, IncludesTheWritesThatAReadTakesAlong) {
  Variable count(Stored({3}), false);
  const Tensor x = Stored({5});
  const auto record = [&] {
    count += 1;
    return exp(x);
  };
  eval(record());
  const Tensor y = record();
  EXPECT_TRUE(explain({y}).ends_with("# cached plan\n")) << explain({y});
  EXPECT_EQ(StatsOf([&] { eval(y); }).kernels_run, 2);
}

TEST(ToDot, ATransformMakesNoCycle) {
  const Function f = [](const Tensor& x) { return sum(tanh(x) * x); };
  const std::string text = to_dot({vmap(grad(f))(Stored({2, 3}))});
  std::multimap<int, int> arrows;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    char n = 0;
    std::string arrow;
    if (int from = 0, to = 0; words >> n >> from >> arrow >> n >> to && arrow == "->")
      arrows.emplace(from, to);
  }
  ASSERT_GT(arrows.size(), 5);
  // Only without a cycle can arrows into boxes with no way out be taken away until none is left.
  while (std::erase_if(arrows, [&](const auto& arrow) { return !arrows.contains(arrow.second); }) >
         0) {
  }
  EXPECT_TRUE(arrows.empty()) << text;
}

}  // namespace
}  // namespace lull::test
