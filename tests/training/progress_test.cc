// Progress bars and event files. tests/notebook has the real TensorBoard read one.
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <format>
#include <functional>

#include "gmock/gmock.h"
#include "tests/testing/files.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using testing::MatchesRegex;

class ProgressTest : public FileTest {
 protected:
  std::string Logged(int64_t total, const std::function<void(ProgressBar&)>& body) {
    std::FILE* const log = std::fopen(PathOf("log").c_str(), "w");
    {
      ProgressBar bar(total, {"100%s", "rows", log});
      body(bar);
    }
    std::fclose(log);
    return Get("log");
  }
};

TEST_F(ProgressTest, ALogGetsOneLineWithTheWeightedMeans) {
  EXPECT_THAT(Logged(4,
                     [](ProgressBar& bar) {
                       bar.advance(3, {{"loss", 1}});
                       bar.advance(1, {{"loss", 5}, {"rate", 2e-5}});
                     }),
              MatchesRegex(
                  "100%s \\[#{16}\\] 4/4  loss 2.0000  rate 2.000e-05  [0-9.]+ rows/s  [0-9:]+\n"));
  EXPECT_THAT(Logged(4, [](ProgressBar& bar) { bar.advance(); }),
              MatchesRegex("100%s \\[#{4} {12}\\] 1/4 [^\n]*\n"));
  EXPECT_THAT(Logged(0, [](ProgressBar& bar) { bar.advance(7); }),
              MatchesRegex("100%s 7 [^\n]*\n"));
}

TEST_F(ProgressTest, AFigureWithoutWeightIsLeftOut) {
  EXPECT_THAT(Logged(4, [](ProgressBar& bar) { bar.advance(0, {{"loss", 1}}); }),
              testing::Not(testing::HasSubstr("loss")));
}

TEST_F(ProgressTest, ALogCanHaveEachValue) {
  std::FILE* const log = std::fopen(PathOf("log").c_str(), "w");
  ProgressBar bar(2, {.stream = log, .averages = false, .log_seconds = 0});
  for (const double loss : {3, 1}) bar.advance(1, {{"loss", loss}});
  std::fclose(log);
  EXPECT_THAT(Get("log"), MatchesRegex(".* 1/2  loss 3.0000 .*\n.* 2/2  loss 1.0000 .*\n"));
}

TEST_F(ProgressTest, AFailedWriteLeavesNoPartOfARecord) {
  const SummaryWriter writer(PathOf("run"));
  const std::filesystem::path file = *std::filesystem::directory_iterator(PathOf("run"));
  const uintmax_t before = file_size(file);
  rlimit old{};
  getrlimit(RLIMIT_FSIZE, &old);
  const rlimit tight{before + 10, old.rlim_max};
  setrlimit(RLIMIT_FSIZE, &tight);
  bool has_failed = false;
  try {
    writer.add_scalar("loss", 1, 0);
  } catch (const FileError&) {
    has_failed = true;
  }
  setrlimit(RLIMIT_FSIZE, &old);
  EXPECT_TRUE(has_failed);
  EXPECT_EQ(file_size(file), before);
}

TEST_F(ProgressTest, ATerminalHasItRedrawn) {
  const int reader = posix_openpt(O_RDWR);
  ASSERT_EQ(unlockpt(reader), 0);
  std::FILE* const terminal = fdopen(open(ptsname(reader), O_WRONLY | O_NOCTTY), "w");
  ProgressBar bar(2, {.stream = terminal});
  bar.advance();
  bar.advance();
  std::string text;
  for (char c = 0; c != '\n' && read(reader, &c, 1) == 1;) text += c;
  EXPECT_THAT(text, MatchesRegex("\r.* 1/2 .* left\r.* 2/2 .*\n"));
  std::fclose(terminal);
  close(reader);
}

TEST_F(ProgressTest, AScalarIsInItsFileAtOnce) {
  const SummaryWriter writer(PathOf(""));
  writer.add_scalar("loss", 0.5, 300);
  const std::string file = Get(Listing().at(0));
  // As TensorBoard's own writer has them: a record's length with its checksum, and an event's end.
  EXPECT_TRUE(file.starts_with(Bytes<uint8_t>({24, 0, 0, 0, 0, 0, 0, 0, 0xa3, 0x7f, 0x4b, 0x22})));
  EXPECT_TRUE(file.substr(0, file.size() - 4)
                  .ends_with("\x10\xac\x02*\r\n\x0b\n\x04loss\x15" + Bytes({0.5F})));
  const SummaryWriter second(PathOf(""));
  EXPECT_EQ(Listing().size(), 2);
}

TEST_F(ProgressTest, AWriterPassesOverTheFilesOfAProcessWithTheSameId) {
  const SummaryWriter first(PathOf(""));
  const std::string name = Listing().at(0), prefix = "events.out.tfevents.";
  const int64_t second = std::stoll(name.substr(prefix.size()));
  const int64_t number = std::stoll(name.substr(name.rfind('.') + 1));
  std::vector<std::string> taken;
  for (int64_t later = second; later < second + 60; ++later) {
    taken.push_back(std::format("{}{}.lull.{}.{:06}", prefix, later, getpid(), number + 1));
    Put(taken.back(), "another's");
  }
  SummaryWriter(PathOf("")).add_scalar("loss", 1, 0);
  EXPECT_EQ(Listing().size(), taken.size() + 2);
  for (const std::string& other : taken) EXPECT_EQ(Get(other), "another's");
}

TEST_F(ProgressTest, BadInput) {
  EXPECT_ERROR_HERE(ProgressBar(-1), ValueError, "total");
  EXPECT_ERROR_HERE(SummaryWriter(Put("file", "") + "/below"), FileError, "below");
  EXPECT_ERROR_HERE(SummaryWriter(PathOf("a/b")).add_scalar("\xff", 1, 0), ValueError, "UTF-8");
}

}  // namespace
}  // namespace lull::test
