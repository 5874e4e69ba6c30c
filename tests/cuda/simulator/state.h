// What the parts of the simulated driver share.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <mutex>
#include <set>
#include <vector>

#include "tests/cuda/simulator/rules.h"
#include "tests/cuda/simulator/simulator.h"

struct CUctx_st {
  int device;
  CUresult fault = CUDA_SUCCESS;  // It sticks.
  std::set<int> peers;
};

namespace lull::simulator {

struct State {
  std::mutex mutex;  // Over the whole driver, also while work runs.
  Settings settings;
  Counters counters;
  int64_t seed = 0;
  bool started = false;
};
State& GetState();

struct ThreadState {
  std::vector<CUcontext> contexts;
  int captures = 0;
};
ThreadState& ThisThread();

// Streams, events, modules and graphs. They are never deleted, so that a late use is caught.
struct Handle {
  CUcontext context;
  bool destroyed = false;
};

// One call of the driver's API that needs a current context.
class Call {
 public:
  explicit Call(const char* name) : lock_(GetState().mutex), name_(name) {
    Require(!ThisThread().contexts.empty(), "this thread has no current context");
    context_ = ThisThread().contexts.back();
  }

  const char* name() const { return name_; }
  CUcontext context() const { return context_; }
  int device() const { return context_->device; }
  CUresult status() const { return context_->fault; }

  template <class... Parts>
  void Require(bool holds, const Parts&... parts) const {
    simulator::Require(holds, name_, ": ", parts...);
  }
  void RequireLive(const Handle* handle, const char* what) const {
    Require(handle != nullptr && !handle->destroyed, "the ", what, " is null or destroyed");
  }
  void RequireOwn(const Handle* handle, const char* what) const {
    RequireLive(handle, what);
    Require(handle->context == context_, "the ", what, " belongs to another device");
  }
  void RequireNoCapture() const { Require(ThisThread().captures == 0, "this thread is capturing"); }

 private:
  std::lock_guard<std::mutex> lock_;
  const char* name_;
  CUcontext context_ = nullptr;
};

}  // namespace lull::simulator
