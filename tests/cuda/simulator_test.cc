// Planted faults, which the simulator must catch.
#include "tests/cuda/simulator/simulator.h"

#include <cuda.h>
#include <dlfcn.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <set>
#include <string>
#include <thread>

#include "gtest/gtest.h"
#include "tests/cuda/simulator/image.h"
#include "tests/cuda/simulator/toolkit.h"

#define DRIVER(name) LULL_FIND(dlopen("tests/cuda/simulator/libcuda.so.1", RTLD_NOW), name)
#define EXPECT_CAUGHT(statement, words) EXPECT_DEATH(statement, "CUDA simulator: .*" words)

namespace lull::simulator {
namespace {

constexpr size_t kBytes = 256 * sizeof(float);

class Simulator : public testing::Test {
 protected:
  Simulator() {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    DRIVER(cuInit)(0);
    Enter(0);
    for (CUstream* stream : {&main_, &side_})
      DRIVER(cuStreamCreate)(stream, CU_STREAM_NON_BLOCKING);
    DRIVER(cuEventCreate)(&event_, CU_EVENT_DISABLE_TIMING);
    DRIVER(cuMemAlloc)(&x_, kBytes);
    DRIVER(cuMemHostAlloc)(reinterpret_cast<void**>(&host_), kBytes, 0);
  }

  static void Enter(int device) {
    CUcontext context = nullptr;
    DRIVER(cuDevicePrimaryCtxRetain)(&context, device);
    DRIVER(cuCtxPushCurrent)(context);
  }

  // The body sees `x`, and its thread's number as `i`.
  static CUfunction Load(const std::string& body) {
    const std::string source = R"(struct P { float* x; };
struct alignas(16) Four { float at[4]; };
extern "C" __global__ void planted(P p) { float* x = p.x; int i = threadIdx.x; )" +
                               body + "}";
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    DRIVER(cuModuleLoadData)(&module, Serialize({90, {}, source}).c_str());
    DRIVER(cuModuleGetFunction)(&function, module, "planted");
    return function;
  }

  void Launch(CUfunction function, CUstream stream, unsigned blocks = 1) {
    size_t bytes = sizeof(x_);
    std::array<void*, 5> extra = {CU_LAUNCH_PARAM_BUFFER_POINTER, &x_, CU_LAUNCH_PARAM_BUFFER_SIZE,
                                  &bytes, CU_LAUNCH_PARAM_END};
    DRIVER(cuLaunchKernel)(function, blocks, 1, 1, 256, 1, 1, 0, stream, nullptr, extra.data());
  }

  void Order(CUstream earlier, CUstream later) {
    DRIVER(cuEventRecord)(event_, earlier);
    DRIVER(cuStreamWaitEvent)(later, event_, 0);
  }

  void Wait() {
    DRIVER(cuEventRecord)(event_, main_);
    DRIVER(cuEventSynchronize)(event_);
  }

  float Read(int i = 0) {
    DRIVER(cuMemcpyDtoHAsync)(host_, x_, kBytes, main_);
    Wait();
    return host_[i];
  }

  void Execute(const std::string& body) {
    Launch(Load(body), main_);
    Wait();
  }

  void Begin() { DRIVER(cuStreamBeginCapture)(main_, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL); }
  CUgraphExec End() {
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    DRIVER(cuStreamEndCapture)(main_, &graph);
    DRIVER(cuGraphInstantiateWithFlags)(&executable, graph, 0);
    return executable;
  }

  CUstream main_ = nullptr, side_ = nullptr;
  CUevent event_ = nullptr;
  CUdeviceptr x_ = 0;
  float* host_ = nullptr;
};

TEST_F(Simulator, RunsOnlyWhatAWaitNeeds) {
  Launch(Load("x[i] = 1;"), side_);
  DRIVER(cuEventRecord)(event_, side_);
  EXPECT_EQ(DRIVER(cuEventQuery)(event_), CUDA_ERROR_NOT_READY);
  EXPECT_TRUE(std::isnan(Read()));
  Order(side_, main_);
  EXPECT_EQ(Read(), 1);
}

TEST_F(Simulator, ReadsPinnedMemoryLateAndArgumentsAtOnce) {
  host_[0] = 1;
  DRIVER(cuMemcpyHtoDAsync)(x_, host_, kBytes, main_);
  host_[0] = 2;
  Launch(Load("x[i] *= 3;"), main_);
  const CUdeviceptr x = std::exchange(x_, 0);
  Wait();
  x_ = x;
  EXPECT_EQ(Read(), 6);
}

TEST_F(Simulator, PunishesAMissingEdgeOfAGraph) {
  CUfunction set = Load("x[i] = 1;"), triple = Load("x[i] *= 3;");
  for (const bool ordered : {true, false}) {
    Begin();
    Order(main_, side_);
    Launch(set, main_);
    if (ordered) Order(main_, side_);
    Launch(triple, side_);
    Order(side_, main_);
    CUgraphExec graph = End();
    std::set<float> seen;
    for (int run = 0; run < 3; ++run) {
      DRIVER(cuGraphLaunch)(graph, main_);
      seen.insert(Read());
    }
    EXPECT_EQ(seen == std::set<float>{3}, ordered);
  }
}

TEST_F(Simulator, PunishesAMissingBarrierInOneOfTwoRuns) {
  for (const std::string barrier : {"__syncthreads();", ""}) {
    CUfunction kernel = Load("__shared__ float s[256]; s[i] = i;" + barrier +
                             "x[i] = __shfl_xor_sync(~0u, s[i / 2], 2);");
    int right = 0;
    for (int run = 0; run < 2; ++run) {
      Launch(kernel, main_);
      right += Read(200) == 101 ? 1 : 0;
    }
    EXPECT_EQ(right, barrier.empty() ? 1 : 2);
  }
}

TEST_F(Simulator, CatchesBadKernels) {
  EXPECT_CAUGHT(Execute("x[i + 1] = 0;"), "out of bounds");
  EXPECT_CAUGHT(Execute("x[i - 1] = 0;"), "out of bounds");
  EXPECT_CAUGHT(Execute("__shared__ float s[256]; s[i + 1] = 0;"), "out of bounds");
  EXPECT_CAUGHT(Execute("Four four = *(Four*)(x + 1); x[i] = four.at[0];"), "misaligned");
  EXPECT_CAUGHT(Execute("Four four = {}; *(Four*)(x + 2) = four;"), "misaligned");
  EXPECT_CAUGHT(Execute("if (i < 100) __syncthreads();"), "divergent barrier");
  EXPECT_CAUGHT(Execute("if (i < 32) __syncthreads(); else __syncthreads();"), "divergent barrier");
  EXPECT_CAUGHT(Execute("if (i < 7) x[i] = __shfl_xor_sync(~0u, 1.f, 1);"), "divergent shuffle");
  EXPECT_CAUGHT(Launch(Load(""), main_, 0), "grid of 0");
}

TEST_F(Simulator, HasTheRealNvrtcCheckWhatTheHostAccepts) {
  EXPECT_CAUGHT((Load("__shared__ float s[20000]; s[i] = 1; x[i] = s[(int)x[0]];"), std::exit(0)),
                "real NVRTC refuses");
}

TEST_F(Simulator, CatchesBadUsesOfMemory) {
  Execute("x[i] = 1;");
  EXPECT_CAUGHT(host_[0] = *reinterpret_cast<volatile float*>(x_), "host touched device memory");
  EXPECT_CAUGHT((DRIVER(cuMemFree)(x_), Execute("x[i] = 1;")), "freed");
  std::array<char, kBytes> pageable{};
  EXPECT_CAUGHT(DRIVER(cuMemcpyHtoDAsync)(x_, pageable.data(), kBytes, main_), "pinned");
  EXPECT_CAUGHT(DRIVER(cuMemcpyHtoDAsync)(x_ + 4, host_, kBytes, main_), "not in one allocation");
}

TEST_F(Simulator, KeepsContextsApart) {
  EXPECT_CAUGHT(std::thread([&] { Wait(); }).join(), "no current context");
  Enter(1);
  EXPECT_CAUGHT(Wait(), "another device");
  DRIVER(cuMemAlloc)(&x_, kBytes);
  Enter(0);
  EXPECT_CAUGHT(Execute("x[i] = 1;"), "memory of device 1");
}

TEST_F(Simulator, EnforcesTheRulesOfCapture) {
  CUfunction kernel = Load("x[i] = 1;");
  DRIVER(cuEventRecord)(event_, side_);
  Begin();
  EXPECT_CAUGHT(DRIVER(cuMemAlloc)(&x_, kBytes), "capturing");
  EXPECT_CAUGHT(DRIVER(cuEventQuery)(event_), "capturing");
  EXPECT_CAUGHT(DRIVER(cuStreamWaitEvent)(main_, event_, 0), "from outside");
  Order(main_, side_);
  Launch(kernel, side_);
  EXPECT_CAUGHT(End(), "not joined");
  Order(side_, main_);
  End();
  EXPECT_CAUGHT(DRIVER(cuEventSynchronize)(event_), "recorded in a capture");
}

}  // namespace
}  // namespace lull::simulator
