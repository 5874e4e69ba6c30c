// The LULL_* variables. Only a process's first call reads them, so each case has its own process.
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

void ExpectUnder(const std::map<std::string, std::string>& variables,
                 const std::function<void()>& expectations) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto child = [&] {
    for (const auto& [name, value] : variables) {
      setenv(name.c_str(), value.c_str(), /*overwrite=*/1);
    }
    expectations();
    std::_Exit(testing::Test::HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(child(), testing::ExitedWithCode(0), "");
}

TEST(EnvironmentDeathTest, DebugFindsANanAndOnRequestAnInfinity) {
  ExpectUnder({{"LULL_DEBUG", "1"}}, [] {
    EXPECT_ERROR_HERE(eval(log(tensor(-1.0)) + 1), ValueError, "log", "NaN");
    EXPECT_TRUE(Is(log(tensor(0.0)), -kInf));
  });
  ExpectUnder({{"LULL_DEBUG", "2"}},
              [] { EXPECT_ERROR_HERE(eval(log(tensor(0.0)) + 1), ValueError, "log"); });
}

TEST(EnvironmentDeathTest, EagerRunsEachOpAtItsCall) {
  ExpectUnder({{"LULL_EAGER", "1"}}, [] { EXPECT_TRUE(exp(tensor(1.0)).is_evaluated()); });
  ExpectUnder({{"LULL_EAGER", ""}}, [] { EXPECT_FALSE(exp(tensor(1.0)).is_evaluated()); });
}

TEST(EnvironmentDeathTest, EachSwitchSetsItsOwnField) {
  const std::map<std::string, bool Config::*> switches = {
      {"LULL_FUSE", &Config::fuse},
      {"LULL_CACHE_PLANS", &Config::cache_plans},
      {"LULL_MEMOIZE", &Config::memoize},
      {"LULL_AUTO_BATCH", &Config::auto_batch},
      {"LULL_JIT", &Config::jit},
      {"LULL_EAGER", &Config::eager},
      {"LULL_TF32", &Config::tf32},
      {"LULL_ROLL_LOOPS", &Config::roll_loops},
      {"LULL_MATCH_REPEATS", &Config::match_repeats}};
  const Config defaults;
  for (const auto& [flipped, field] : switches) {
    SCOPED_TRACE(flipped);
    ExpectUnder({{flipped, defaults.*field ? "0" : "1"}}, [&] {
      for (const auto& [name, other] : switches) {
        EXPECT_EQ(config().*other != defaults.*other, name == flipped);
      }
    });
  }
}

TEST(EnvironmentDeathTest, Limits) {
  ExpectUnder(
      {{"LULL_THREADS", "1"}, {"LULL_MEMORY_LIMIT", "5000000000"}, {"LULL_PENDING_LIMIT", "-1"}},
      [] {
        EXPECT_EQ(config().threads, 1);
        EXPECT_EQ(config().memory_limit, 5'000'000'000);
        EXPECT_EQ(config().pending_limit, -1);
      });
  ExpectUnder({{"LULL_MEMO_LIMIT", "12345"}}, [] { EXPECT_EQ(config().memo_limit, 12345); });
}

TEST(EnvironmentDeathTest, DumpWritesEachPassOfANewPlan) {
  const std::filesystem::path folder = testing::TempDir() + "new/dump";
  const auto read = [](double x) { return sum(exp(tensor({x, x}))).item(); };
  ExpectUnder({{"LULL_DUMP", folder}}, [&] { read(1), read(2); });
  std::map<std::string, std::string> texts;  // By the pass.
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder)) {
    const std::string name = file.stem();
    std::string& text = texts[name.substr(name.rfind('-') + 1)];
    EXPECT_EQ(text, "") << name << " is of a cached plan";
    std::getline(std::ifstream(file), text, '\0');
  }
  EXPECT_TRUE(texts["Capture"].starts_with("%0 = input 0 : f32 (2,)\n%1 = exp(%0) : f32 (2,)\n"));
  EXPECT_NE(texts["PlanCommit"].find("kernel fused (2,): exp sum"), std::string::npos);

  ExpectUnder({{"LULL_DUMP", "/dev/null/dump"}},
              [&] { EXPECT_ERROR(read(1), FileError, "LULL_DUMP", "/dev/null/dump"); });
}

TEST(EnvironmentDeathTest, ABadValueIsNamed) {
  for (const char* name : {"LULL_JIT", "LULL_THREADS", "LULL_DEBUG"}) {
    ExpectUnder({{name, "lots"}}, [&] { EXPECT_ERROR(config(), ValueError, name, "lots"); });
  }
  ExpectUnder({{"LULL_DEVICE", "tpu"}},
              [] { EXPECT_ERROR(Device::best(), ValueError, "LULL_DEVICE", "tpu"); });
}

}  // namespace
}  // namespace lull::test
