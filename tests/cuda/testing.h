// What the tests of the CUDA back end share.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "tests/testing/testing.h"

namespace lull::test {

inline Device Cpu() { return Device::cpu(); }
inline Device Gpu(int index = 0) { return Device::cuda(index); }

// Stored on the default device, with values in [-2, 2].
Tensor Data(const Dims& shape, DType dtype = f32, uint64_t seed = 1);

// The same float value, whose work has been sent to its device. Unlike eval, this does not wait.
Tensor Started(const Tensor& x);

// Runs it with each device as the default. The results must be on that device, and agree.
testing::AssertionResult AgreesWithCpu(const std::function<Tensors()>& compute,
                                       Tolerance tolerance = kExact);

// The function's value, and its gradient for each operand under an uneven seed.
Tensors WithGradients(const std::function<Tensor(const Tensors&)>& function, Tensors operands);

// New and empty.
std::filesystem::path NewFolder();

// Runs body, prints its failures and exits.
[[noreturn]] void RunAndExit(const std::function<void()>& body);

}  // namespace lull::test

// For what happens once in a process. That one runs the test from its start.
#define IN_NEW_PROCESS(...)                       \
  GTEST_FLAG_SET(death_test_style, "threadsafe"); \
  EXPECT_EXIT(::lull::test::RunAndExit([&] __VA_ARGS__), testing::ExitedWithCode(0), "")
