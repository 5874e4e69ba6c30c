// What NVIDIA's real libraries can say with no GPU.
#include "tests/cuda/simulator/toolkit.h"

#include <elf.h>
#include <link.h>

#include <cstdlib>
#include <filesystem>
#include <set>
#include <sstream>
#include <string>
#include <utility>

#include "gmock/gmock.h"
#include "tests/cuda/models.h"
#include "tests/cuda/simulator/image.h"
#include "tests/cuda/simulator/real_nvrtc.h"
#include "tests/cuda/simulator/simulator.h"
#include "tests/cuda/testing.h"

namespace lull::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

fs::path StandIn(const std::string& name) { return fs::absolute("tests/cuda/simulator") / name; }

// Those in a library's table of dynamic symbols that are NVIDIA's.
std::set<std::string> NamesIn(const fs::path& path) {
  link_map* map = nullptr;
  dlinfo(dlopen(path.c_str(), RTLD_NOW), RTLD_DI_LINKMAP, static_cast<void*>(&map));
  const char* table = nullptr;
  size_t bytes = 0;
  for (const Elf64_Dyn* entry = map->l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_STRTAB) table = reinterpret_cast<const char*>(entry->d_un.d_ptr);
    if (entry->d_tag == DT_STRSZ) bytes = entry->d_un.d_val;
  }
  std::set<std::string> names;
  for (size_t at = 0; at < bytes;) {
    const std::string name = table + at;
    if (name.starts_with("cu") || name.starts_with("nvrtc")) names.insert(name);
    at += name.size() + 1;
  }
  return names;
}

// lull finds all that it looks up in the stand-ins, or no other test would pass.
TEST(RealLibraries, HaveEveryFunctionOfTheStandIns) {
  for (const std::string name :
       {"libcuda.so.1", "libnvrtc.so.13", "libcublasLt.so.13", "libcudnn.so.9"}) {
    void* const real = simulator::OpenReal(name == "libcuda.so.1" ? simulator::kDriverStub : name);
    const std::set<std::string> functions = NamesIn(StandIn(name));
    EXPECT_GE(functions.size(), 9) << name;
    for (const std::string& function : functions)
      EXPECT_NE(dlsym(real, function.c_str()), nullptr) << function;
  }
}

// Only the simulated driver then refuses the machine code.
TEST(RealLibraries, LullFindsNvrtcInTheToolkitAndCompilesWithIt) {
  IN_NEW_PROCESS({
    const fs::path folder = NewFolder();
    fs::create_symlink(StandIn("libcuda.so.1"), folder / "libcuda.so.1");
    setenv("LULL_CUDA_PATH", folder.c_str(), 1);
    setenv("LULL_CACHE", folder.c_str(), 1);
    EXPECT_ERROR(eval(arange(4, Gpu())), DeviceError, "cuModuleLoadData");
    EXPECT_GT(stats().kernels_compiled, 0);
  });
}

TEST(MachineCode, RoundsToBf16WithOneInstruction) {
  const Defaults on(Gpu());
  const Tensor x = Data({8192}, bf16);
  const std::vector<std::string> before = simulator::LoadedImages();
  eval(x * x + x);
  int found = 0;
  for (const std::string& text : simulator::LoadedImages()) {
    if (std::ranges::count(before, text) > 0) continue;
    const simulator::Image image = simulator::ParseImage(text).value();
    const std::string ptx = simulator::CompileForGpu(image.source, image.options, 90).ptx;
    EXPECT_THAT(ptx, HasSubstr("cvt.rn.bf16.f32"));
    EXPECT_THAT(ptx, testing::Not(HasSubstr("32767")));  // What integers would round with.
    ++found;
  }
  EXPECT_EQ(found, 1);
}

// A spill, an array that is indexed at run time and f64 arithmetic are all slow, and none changes a
// result. Optimizers keep their step counts and schedules in f64, so there is none here.
TEST(MachineCode, OfTheModelsHasNoF64AndNoLocalMemory) {
  const Defaults on(Gpu());
  for (const Model& model : Models()) {
    for (const bool autocast : {false, true}) {
      const Trainer trainer(model);
      const Batch batch = model.batch(16, 1);
      const Autocast mixed(bf16, autocast);
      backward(cross_entropy(trainer.logits(batch.inputs), batch.labels));
    }
  }
  std::string source;
  std::vector<std::string> options;
  int count = 0;
  for (const std::string& text : simulator::LoadedImages()) {
    const simulator::Image image = simulator::ParseImage(text).value();
    // The math library reduces a huge angle in f64 and in local memory.
    if (image.source.find("cosf(") != std::string::npos) continue;
    source += simulator::InNamespace("kernel" + std::to_string(count++), image.source);
    options = image.options;
  }
  EXPECT_GT(count, 40);
  for (const std::string what : {"spills", "local-memory-usage", "double-precision-use"}) {
    options.push_back("--ptxas-options=--warn-on-" + what);
  }
  const auto warnings = [&](const std::string& text) {
    const simulator::Compilation compilation = simulator::CompileForGpu(text, options, 90);
    EXPECT_TRUE(compilation.succeeded) << compilation.log;
    std::string found;
    std::istringstream lines(compilation.log);
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with("ptxas")) found += line + "\n";
    }
    return found;
  };
  EXPECT_EQ(warnings(source), "");
  EXPECT_THAT(warnings("__global__ void f(float* x) { *x *= 0.1; }"),
              HasSubstr("double precision"));
  EXPECT_THAT(warnings("__global__ void f(int* x) { int a[99] = {}; a[x[1]] = 1; *x = a[x[2]]; }"),
              HasSubstr("Local memory"));
}

}  // namespace
}  // namespace lull::test
