// A plan's launches, with every address worked out as far as it is the same in all runs.
//
// A run has the GPU's workspace to itself. That starts with a header, which the host uploads
// together with the arguments that follow it:
//
//   the gate | a CheckState for each check | the table of addresses || arguments, constants | ...
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "kernels/backend.h"
#include "kernels/cuda/run/bound_kernel.h"
#include "scheduler/streams.h"

namespace lull::kernels::cuda {

// In words.
inline constexpr int kGateWord = 0, kFirstCheckWord = 1;
// A CheckState is the index of the first bad value, or all ones. A CheckReport is a flag and that
// value.
inline constexpr int kCheckReportWords = 2;

struct Script {
  // An address that may differ from run to run. Its slot is a buffer's number, or kReportSlot.
  struct Entry {
    Address address;
    int64_t library_bytes = 0;  // The most that a library uses from there on, if it is for one.
    bool is_constant = false;   // Whether it lies in an input that the run leaves as it is.
  };
  struct Word {
    enum Kind : uint8_t { kNumber, kInHeader, kInArena, kInTable } kind;
    int64_t value;  // The number, an offset in bytes, or an entry.
  };
  struct Launch {
    CUfunction function = nullptr;
    int64_t blocks = 0;
    const LibraryCall* call = nullptr;  // If there is no function.
    std::vector<Word> words;
  };
  struct Task {
    std::vector<Launch> launches;
    scheduler::StreamTask order;
    // If it shares another's launch: how many tasks later that one is, and its part of the blocks.
    int32_t leader_offset = 0;
    double share = 1;
  };

  std::vector<std::shared_ptr<const BoundKernel>> kernels;
  std::vector<Task> work, commit;
  std::vector<Launch> reports;  // They copy small outputs to the host, after the commit.
  std::vector<Entry> table;
  std::vector<int32_t> checks;
  bool needs_host = false;
  std::vector<int32_t> mirrored_buffers;  // In the report, a word each, after the checks'.

  int64_t table_word() const { return kFirstCheckWord + std::ssize(checks); }
  int64_t header_bytes() const {
    return DivideRoundingUp(8 * (table_word() + std::ssize(table)), kAlignment) * kAlignment;
  }
  int64_t first_mirror_word() const { return kCheckReportWords * std::ssize(checks); }
  int64_t report_words() const { return first_mirror_word() + std::ssize(mirrored_buffers); }
};

Script WriteScript(Gpu& gpu, const Timetable& timetable, std::span<const Bound> kernels);

// Needs a Gpu::Lock. It starts and ends on the first stream, even if it throws. With `times`, it
// waits for the time of each task.
void Enqueue(Gpu& gpu, const Script& script, std::byte* workspace,
             std::span<std::byte* const> table, std::span<KernelSpan> times = {});

}  // namespace lull::kernels::cuda
