// The core's readers on damaged input.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <sstream>
#include <stdexcept>
#include <string>

#include "tests/testing/fuzzing.h"
#include "tests/testing/pickles.h"

namespace lull::test {
namespace {

using namespace std::string_literals;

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

TEST_F(Fuzzing, QuantizedEntries) {
  save(PathOf("x.safetensors"), {{"a", quantize(Stored({2, 8}), {4})}});
  Fuzz({Get("x.safetensors")}, {"\x01", "\x08", "\x80", "F16", "F64"},
       [&](const std::string& bytes) { ReadAll(File(bytes)); });
}

TEST_F(Fuzzing, Pickles) {
  using namespace pickle;
  const std::string view = View(1, {2, 2}, {0, 2}), all = "}q\1(" + Text("a") + view + "q\2" +
                                                          Text("b") + "]h\2a" + Text("c") +
                                                          View(0, {3, 2}, {1, 3}) + "u";
  Fuzz({view, all},
       {"(", "t", "R", "Q", "b", "h\1", "s", "e", "\x86", "\x8a\x08", "\x93", "\x94", "K\x03",
        Name("torch", "Size"), Name("torch", "int16")},
       [&](const std::string& object) {
         ReadAll(File(object.size() % 2 == 0 ? Archive(object) : OldFile(object)));
       });
}

TEST_F(Fuzzing, Gguf) {
  const auto text = [](const std::string& word) { return Bytes<uint64_t>({word.size()}) + word; };
  Strings seeds;
  for (const uint32_t type : {1, 2, 8, 12, 14}) {
    std::string file = "GGUF" + Bytes<uint32_t>({3, 1, 0, 2, 0}) + text("general.alignment") +
                       Bytes<uint32_t>({4, 8}) + text("list") + Bytes<uint32_t>({9, 8, 1, 0}) +
                       text("word") + text("w") + Bytes<uint32_t>({2, 256, 0, 1, 0, type, 0, 0});
    seeds.push_back(file + std::string(520, '\x11'));
  }
  Fuzz(seeds, {"\x01", "\x03", "\x06", "\x09", "\x0a", "\x0b", "\x0d", "\x1e", "\x20"},
       [&](const std::string& bytes) { ReadAll(File(bytes)); });
}

TEST_F(Fuzzing, EinsumEquations) {
  const Tensors operands = {Stored({2, 3, 3}), Stored({3, 1, 2})};
  Fuzz({"aij,jkb->aik", "...ij,jkl", "aii,i...->a...", "abc,def->"},
       {"a", "i", "j", "Z", "...", ".", ",", "->", "-", " "},
       [&](const std::string& equation) { eval(einsum(equation, operands)); });
}

}  // namespace
}  // namespace lull::test
