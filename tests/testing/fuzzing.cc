#include "tests/testing/fuzzing.h"

#include <sys/resource.h>
#include <sys/times.h>
#include <unistd.h>

#include <random>

#include "tests/testing/setting.h"

namespace lull::test {
namespace {

using namespace std::string_literals;

// Of the processor, so that a busy machine shortens nothing.
int64_t SecondsUsed() {
  tms used{};
  times(&used);
  return (used.tms_utime + used.tms_stime + used.tms_cutime + used.tms_cstime) /
         sysconf(_SC_CLK_TCK);
}

std::string Mutate(std::string text, const Strings& words, std::mt19937_64& random) {
  static const Strings kEdges = {
      "0",          "-1",  "2147483648",       "9223372036854775807", "18446744073709551616",
      "4294967296", "1e9", "\xff\xff\xff\xff", "\0\0\0\0"s,           "\x7f\xff\xff\xff"};
  for (uint64_t edits = 1 + random() % 3; edits > 0; --edits) {
    const size_t at = random() % (text.size() + 1);
    const Strings& list = random() % 2 == 0 ? words : kEdges;
    const std::string& word = list[random() % list.size()];
    switch (random() % 6) {
      case 0: text.replace(at, 1, 1, static_cast<char>(random())); break;
      case 1: text.erase(at, 1 + random() % 8); break;
      case 2: text.insert(at, word); break;
      case 3: text.replace(at, word.size(), word); break;
      case 4: text.replace(at, 1, word); break;
      default: text.insert(random() % (text.size() + 1), text.substr(at, random() % 24));
    }
  }
  return text;
}

}  // namespace

// An input that is accepted becomes a seed too, which leads further into the reader.
void Fuzz(Strings seeds, const Strings& words,
          const std::function<void(const std::string&)>& read) {
#ifndef __SANITIZE_ADDRESS__  // It maps terabytes.
  constexpr rlimit kCap = {rlim_t{2} << 30, rlim_t{2} << 30};
  ASSERT_EQ(setrlimit(RLIMIT_DATA, &kCap), 0);
#endif
  for (const std::string& seed : seeds) ASSERT_NO_THROW(read(seed)) << seed;
  const size_t originals = seeds.size();
  seeds.resize(originals + 200, seeds[0]);
  std::mt19937_64 random(Setting("LULL_TEST_SEED", 0));
  const int64_t end = SecondsUsed() + Setting("LULL_TEST_SECONDS", 0);
  int64_t accepted = 0;
  int64_t tried = 0;
  for (; tried < 2000 || SecondsUsed() < end; ++tried) {
    const size_t among = random() % 2 == 0 ? originals : seeds.size();
    const std::string input = Mutate(seeds[random() % among], words, random);
    try {
      read(input);
      if (input.size() < 2000) seeds[originals + accepted++ % 200] = input;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is refused, as it may be.
    } catch (const std::exception& error) {
      FAIL() << error.what() << " for " << testing::PrintToString(input);
    }
  }
  std::cout << tried << " inputs, of which " << accepted << " were accepted\n";
  EXPECT_GT(accepted, 0);
  EXPECT_LT(accepted, tried);
  rusage usage{};
  ASSERT_EQ(getrusage(RUSAGE_SELF, &usage), 0);
  EXPECT_LT(usage.ru_maxrss, 1 << 20) << "kilobytes";
}

// New, since truncating waits for the disk. lull outwaits a fresh file's tick of the clock, so a
// reader of tensors takes 4 ms an input: run many seeds at once for a long search.
std::string Fuzzing::File(const std::string& bytes, const std::string& name) const {
  unlink(PathOf(name).c_str());
  return Put(name, bytes);
}

}  // namespace lull::test
