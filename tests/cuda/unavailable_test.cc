// Whatever is missing, old, full or broken is an error that names it, and the process carries on.
#include <cuda.h>
#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "gmock/gmock.h"
#include "tests/cuda/simulator/simulator.h"
#include "tests/cuda/simulator/toolkit.h"
#include "tests/cuda/testing.h"

namespace lull::test {
namespace {

namespace fs = std::filesystem;
using simulator::GetCounters;
using simulator::GetSettings;

void ExpectUnavailable(const std::string& cause) {
  EXPECT_FALSE(Gpu().available());
  EXPECT_THAT(Gpu().why_unavailable(), testing::HasSubstr(cause));
  EXPECT_ERROR_HERE(ones({2}, Gpu()), DeviceError, "cuda:0", cause);
  EXPECT_ERROR_HERE(Defaults(Gpu()), DeviceError, "cuda:0", cause);
  EXPECT_EQ(Device::best(), Cpu());
  EXPECT_TRUE(Is(ones({2}) + 1, {2, 2}));
}

fs::path StandIn(const std::string& name) { return fs::absolute("tests/cuda/simulator") / name; }

// Where a file will be found before the simulator's of that name.
fs::path InFront(const std::string& name) {
  const fs::path folder = NewFolder();
  setenv("LULL_CUDA_PATH", (folder.string() + ":" + std::getenv("LULL_CUDA_PATH")).c_str(), 1);
  return folder / name;
}

TEST(Driver, IsMissingUnlessTheSystemHasOne) {
  IN_NEW_PROCESS({
    unsetenv("LULL_CUDA_PATH");
    if (dlopen("libcuda.so.1", RTLD_NOW) == nullptr) {
      ExpectUnavailable("libcuda.so.1");
    } else {
      EXPECT_THAT(Gpu().why_unavailable(), testing::Not(testing::HasSubstr("loader's path")));
    }
  });
}

TEST(Driver, IsTheToolkitsStub) {
  IN_NEW_PROCESS({
    fs::create_symlink(simulator::InToolkit(simulator::kDriverStub), InFront("libcuda.so.1"));
    ExpectUnavailable("stub");
  });
}

TEST(Driver, IsOld) {
  IN_NEW_PROCESS({
    GetSettings().driver_version = 12040;
    ExpectUnavailable("12.4");
  });
}

TEST(Driver, DoesNotStart) {
  IN_NEW_PROCESS({
    GetSettings().init_error = CUDA_ERROR_SYSTEM_DRIVER_MISMATCH;
    ExpectUnavailable("803");
  });
}

TEST(Driver, SeesNoGpu) {
  IN_NEW_PROCESS({
    GetSettings().devices = 0;
    ExpectUnavailable("CUDA_ERROR_NO_DEVICE");
  });
}

TEST(Driver, SeesAnOldGpu) {
  IN_NEW_PROCESS({
    GetSettings().architecture = 70;
    ExpectUnavailable("7.0");
  });
}

TEST(Nvrtc, IsOlderThanTheGpu) {
  IN_NEW_PROCESS({
    GetSettings().architecture = 200;
    ExpectUnavailable("NVRTC");
  });
}

TEST(Nvrtc, CompilesForAnEarlierMinorVersionOfTheGpu) {
  IN_NEW_PROCESS({
    GetSettings().architecture = 107;
    EXPECT_TRUE(Is(arange(2, Gpu()) + 1, {1, 2}));
  });
}

TEST(Cudnn, AnOldOneGivesWayToTheNext) {
  IN_NEW_PROCESS({
    fs::create_symlink(StandIn("libcudnn.so.9"), InFront("libcudnn.so.9"));
    GetSettings().old_cudnns = 1;
    const Tensor x = ones({1, 8, 2, 2}, Gpu());
    EXPECT_TRUE(Is(flatten(conv2d(x, x)), {32}));
    EXPECT_EQ(GetSettings().old_cudnns, 0);
  });
}

// Puts a damaged file in its place, or a library that lacks its functions.
void Spoil(const std::string& name, bool damaged) {
  if (damaged) {
    std::ofstream(InFront(name)) << "not a library";
  } else {
    fs::copy_file(StandIn(name == "libnvrtc.so.13" ? "libcublasLt.so.13" : "libnvrtc.so.13"),
                  InFront(name));
  }
}

TEST(Libraries, WithoutTheDriverOrNvrtcThereIsNoGpu) {
  for (const char* name : {"libcuda.so.1", "libnvrtc.so.13"}) {
    for (const bool damaged : {false, true}) {
      IN_NEW_PROCESS({
        Spoil(name, damaged);
        ExpectUnavailable(name);
      });
    }
  }
}

TEST(Libraries, WithoutCublasOrCudnnOnlyTheirOpsFail) {
  for (const bool damaged : {false, true}) {
    IN_NEW_PROCESS({
      Spoil("libcublasLt.so.13", damaged);
      Spoil("libcudnn.so.9", damaged);
      const Defaults on(Gpu());
      const Tensor x = Data({8, 8, 8, 8});
      EXPECT_ERROR_HERE(eval(matmul(x, x)), DeviceError, "cuBLASLt", "libcublasLt.so.13");
      EXPECT_ERROR_HERE(eval(conv2d(x, x)), DeviceError, "cuDNN", "libcudnn.so.9");
      EXPECT_TRUE(Is(arange(2) + 1, {1, 2}));
    });
  }
}

Tensor Kilobytes(int64_t count) { return arange(256 * count, {i32, Gpu()}); }

TEST(NoMemory, ThePoolFreesItsCacheFirst) {
  IN_NEW_PROCESS({
    GetSettings().capacity = 1 << 20;
    eval(Kilobytes(600));
    EXPECT_GE(memory(Gpu()).pooled_bytes, 600 << 10);
    EXPECT_EQ(GetCounters().frees, 0);
    EXPECT_EQ(Kilobytes(800).to_vector<int>().back(), 256 * 800 - 1);
    EXPECT_GT(GetCounters().frees, 0);
  });
}

TEST(NoMemory, IsAnErrorAndTheNextReadTriesAgain) {
  IN_NEW_PROCESS({
    GetSettings().capacity = 1 << 20;
    Tensor held = Kilobytes(600);
    eval(held);
    const Tensor late = Kilobytes(500), upload = arange(256 * 500, i32).to(Gpu());
    EXPECT_ERROR_HERE(eval(late), MemoryError, "cuda:0", "no more room");
    EXPECT_ERROR_HERE(eval(upload), MemoryError, "cuda:0", "no more room");
    EXPECT_EQ(held[-1].item(), 256 * 600 - 1);
    held = Tensor();
    EXPECT_TRUE(Identical(late, Read(arange(256 * 500))));
  });
}

TEST(NoMemory, AGraphOutlivesTheCacheThatItWasRecordedIn) {
  IN_NEW_PROCESS({
    GetSettings().capacity = 1 << 20;
    const Tensor x = eye(8, Gpu());
    for (int step = 1; step <= 12; ++step) {
      EXPECT_EQ(sum(matmul(x * step, x)).item(), 8 * step);
      if (step % 4 == 0) {
        EXPECT_ERROR(eval(Kilobytes(2000)), MemoryError, "cuda:0");
      }
    }
    EXPECT_GT(GetCounters().graph_launches, 0);
  });
}

TEST(AFault, RuinsOnlyItsOwnGpu) {
  IN_NEW_PROCESS({
    Variable w(ones({2, 3}, Gpu()));
    optim::Sgd sgd({w});
    for (int step = 0; step < 4; ++step) sgd.minimize(cross_entropy(w, tensor({0, 1}, Gpu())));
    GetSettings().fault = 1;
    EXPECT_ERROR_HERE(w.to_vector(), DeviceError, "illegal memory access");
    EXPECT_ERROR_HERE((arange(2, Gpu()) + 1).to_vector(), DeviceError, "illegal memory access");
    EXPECT_TRUE(Is(arange(2) + 1, {1, 2}));
    EXPECT_TRUE(Is(arange(2, Gpu(1)) + 1, {1, 2}));
    const Tensor x = watch(tensor({3.0}));
    EXPECT_TRUE(Is(gradient(x * x, x), {6}));
  });
}

}  // namespace
}  // namespace lull::test
