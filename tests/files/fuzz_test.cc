// Damaged input gives one of lull's errors, within a cap on memory, and never a crash.
//
// LULL_TEST_SECONDS=N goes on for that long with each reader. LULL_TEST_SEED=N takes other inputs.
#include <sys/resource.h>
#include <sys/times.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utime.h>

#include <cstdlib>
#include <functional>
#include <random>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "tests/testing/files.h"
#include "tests/testing/setting.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using namespace std::string_literals;
using Strings = std::vector<std::string>;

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

// Only a process's first call reads them, so each input gets a new process.
void StartWith(const std::string& variables) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    setenv("LULL_DEVICE", "cpu", 1);
    std::istringstream lines(variables);
    for (std::string name, value; getline(lines, name, '=') && getline(lines, value, ';');)
      setenv(("LULL_" + name).c_str(), value.c_str(), 1);
    try {
      (void)Device::best();
      _exit(sum(tensor({1.0, 2.0}) * 3).item() == 9 ? 0 : 2);
    } catch (const Error&) {
      _exit(1);
    } catch (...) {
      _exit(3);
    }
  }
  int status = -1;
  waitpid(child, &status, 0);
  if (status == W_EXITCODE(1, 0)) throw Error("refused");
  if (status != 0) throw std::runtime_error(Describe("the status", status));
}

TEST(FuzzingDeathTest, Variables) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto fuzz = [] {
    Fuzz({"THREADS=2;JIT=0", "MEMORY_LIMIT=99999;MEMO_LIMIT=1", "PENDING_LIMIT=1",
          "DEBUG=2;EAGER=true", "DEVICE=cuda:0", "ISA=avx2", "FUSE=0;CACHE_PLANS=0;TF32=1",
          "MEMOIZE=no;AUTO_BATCH=0"},
         {" ", "-", "+", "0x", ":", "yes", "cpu", "baseline", "9223372036854775806"}, StartWith);
    std::exit(testing::Test::HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(fuzz(), testing::ExitedWithCode(0), "");
}

class Fuzzing : public FileTest {
 protected:
  // New and dated back, since truncating waits for the disk, and lull outwaits a fresh time stamp.
  std::string File(const std::string& bytes) const {
    unlink(PathOf("x").c_str());
    constexpr utimbuf kLongAgo = {};
    utime(Put("x", bytes).c_str(), &kLongAgo);
    return PathOf("x");
  }

 private:
  ScopedConfig scoped_{{.memory_limit = 64 << 20}};
};

const std::string& Data() {
  static const std::string kData = Bytes<float>({1, 2, 3, 4, 5, 6});
  return kData;
}

TEST_F(Fuzzing, NpyHeaders) {
  Fuzz({"{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }",
        "{'shape': (3,), 'descr': '>i8', 'fortran_order': True}",
        "{'descr': '|u1', 'fortran_order': True, 'shape': (2, 1, 4, 3)}"},
       {"(", ")", ",", "'", "\"", "[", "{", "L", "True", "<f2", "|V2", "|b1", ">u2",
        "1, 1, 1, 1, 1,"},
       [&](const std::string& header) { eval(load_array(File(Npy(header, Data())))); });
}

TEST_F(Fuzzing, IdxAndGzip) {
  const std::string idx = "\0\0\x0d\x02\0\0\0\x02\0\0\0\x03"s + Data();
  Fuzz({idx, "\0\0\x08\x01\0\0\0\x03\1\2\3"s, Gzip(idx), Npy("<f4", "(6,)", Data())},
       {"\x08", "\x09", "\x0b", "\x0c", "\x0e", "\x11", "\0\0\0\1"s},
       [&](const std::string& bytes) { eval(load_array(File(bytes))); });
}

void ReadAll(const std::string& path) {
  for (const auto& [name, value] : load(path)) eval(value + 0);
  load_metadata(path);
}

TEST_F(Fuzzing, SafetensorsHeaders) {
  Fuzz({R"({"a":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]},"__metadata__":{"k":"v"}})",
        R"({"a":{"dtype":"BF16","shape":[4],"data_offsets":[16,24]},)"
        R"("b":{"dtype":"U64","shape":[2,1],"data_offsets":[0,16]}})"},
       {"[", "]", "{", "}", ",", ":", "\"", "null", "\\u0000", "BOOL", "I16", ":csr:values",
        "1,1,1,1,"},
       [&](const std::string& header) { ReadAll(File(Safetensors(header, Data()))); });
}

TEST_F(Fuzzing, WholeFilesOfNamedTensors) {
  const Tensor x = tensor({{0.0, 1.5}, {2.0, 0.0}});
  const NamedTensors tensors = {{"a", to_storage(x, Storage::csr)},
                                {"b", to_storage(x, Storage::row_sparse)}};
  save(PathOf("x.safetensors"), tensors);
  Fuzz({Get("x.safetensors"), Zip({{"a.npy", Npy("<f4", "(6,)", Data()), /*deflated=*/true}})},
       {"\x01", "\x02", "\x80", "PK"}, [&](const std::string& bytes) { ReadAll(File(bytes)); });
}

TEST_F(Fuzzing, EinsumEquations) {
  const Tensors operands = {Stored({2, 3, 3}), Stored({3, 1, 2})};
  Fuzz({"aij,jkb->aik", "...ij,jkl", "aii,i...->a...", "abc,def->"},
       {"a", "i", "j", "Z", "...", ".", ",", "->", "-", " "},
       [&](const std::string& equation) { eval(einsum(equation, operands)); });
}

}  // namespace
}  // namespace lull::test
