#include "kernels/job.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstring>
#include <mutex>
#include <sstream>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/ir/dtype.h"
#include "lull/errors.h"

namespace lull::kernels {
namespace {

using distributed::Exchange;
using distributed::Pattern;

struct Job {
  std::mutex mutex;  // Over the transport's calls, and `ending`.
  std::atomic<distributed::Transport*> transport = nullptr;
  std::string ending;  // Why it is over, if it is.
  std::atomic<bool> is_spoiled = false;
  std::atomic<int64_t> begun = 0;
  std::atomic<const char*> call = nullptr;
};

Job& TheJob() {
  static Job& job = *new Job;
  return job;
}

// What a rank is about to do. It has no padding, since it is sent as bytes.
struct Intent {
  static constexpr int32_t kFinish = -1;
  int32_t kind = kFinish, root = 0, in_derivative = 0, on_gpu = 0, dtype = 0, rank = 0;
  std::array<int64_t, Shape::max_rank> dims{};
  std::array<char, 24> call{};  // Only for the message, since ranks read at different times.

  bool operator==(const Intent& other) const {
    return std::memcmp(this, &other, offsetof(Intent, call)) == 0;
  }
};

std::string Describe(const Intent& intent) {
  if (intent.kind == Intent::kFinish) return "has ended";
  constexpr std::array kNames = {"all_reduce", "reduce_scatter", "all_gather", "broadcast",
                                 "barrier"};
  std::ostringstream text;
  text << "calls " << kNames.at(intent.kind);
  if (intent.kind != CollectiveKernel::kBarrier) {
    text << " on " << static_cast<DType>(intent.dtype) << " "
         << Shape(std::vector(intent.dims.begin(), intent.dims.begin() + intent.rank));
  }
  if (intent.kind == CollectiveKernel::kBroadcast) text << " from rank " << intent.root;
  if (intent.in_derivative != 0) text << " for a derivative";
  if (intent.on_gpu != 0) text << " on a GPU";
  if (intent.call[0] != 0) text << " during " << intent.call.data();
  return text.str();
}

// Needs the mutex.
void End(Job& job, const std::string& reason) {
  if (!job.ending.empty()) return;
  job.ending = reason;
  job.transport.load()->abandon(reason);
}

// Every rank sees every intent, and so names the same odd one out.
void Agree(const Intent& own) {
  Job& job = TheJob();
  std::vector<Intent> all(JobTransport()->world_size);
  RunExchange({.pattern = Pattern::all_gather,
               .dtype = u8,
               .count = sizeof own,
               .from = &own,
               .to = all.data(),
               .may_time_out = own.kind != Intent::kFinish});
  if (std::ranges::count(all, own) == std::ssize(all)) return;
  const auto usual = std::ranges::max_element(
      all, {}, [&](const Intent& one) { return std::ranges::count(all, one); });
  const auto odd = std::ranges::find_if(all, [&](const Intent& one) { return one != *usual; });
  const std::lock_guard lock(job.mutex);
  End(job, absl::StrCat("rank ", odd - all.begin(), " ", Describe(*odd), ", but rank ",
                        usual - all.begin(), " ", Describe(*usual)));
  throw CommunicationError(job.ending);
}

}  // namespace

distributed::Transport* JobTransport() { return TheJob().transport; }

void JoinJob(std::unique_ptr<distributed::Transport> transport) {
  TheJob().transport = transport.release();  // A static's destructor may still ask for the rank.
}

void FinishJob() {
  Agree({});
  const std::lock_guard lock(TheJob().mutex);
  TheJob().ending = "the job has ended";
}

void EndJob(const std::string& reason) noexcept {
  Job& job = TheJob();
  const std::lock_guard lock(job.mutex);
  job.is_spoiled = false;
  End(job, reason);
}

void AbandonJob(const std::string& reason) noexcept {
  EndJob(absl::StrCat("rank ", JobTransport()->rank, " has failed: ", reason));
}

void NameCallInJob(const char* name) { TheJob().call = name; }

void SpoilJob() { TheJob().is_spoiled = true; }

bool BeginCollective(const CollectiveKernel& kernel, bool on_gpu) {
  Job& job = TheJob();
  ++job.begun;
  if (job.is_spoiled) return false;
  Intent intent{kernel.kind,
                kernel.root,
                kernel.in_derivative,
                on_gpu,
                static_cast<int32_t>(kernel.dtype),
                static_cast<int32_t>(kernel.dims.size())};
  std::ranges::copy(kernel.dims, intent.dims.begin());
  if (const char* call = job.call)
    std::string_view(call).copy(intent.call.data(), intent.call.size() - 1);
  Agree(intent);
  return true;
}

int64_t CollectivesBegun() { return TheJob().begun; }

Exchange ExchangeOf(const CollectiveKernel& kernel, const void* from, void* to) {
  const int64_t count = Product(kernel.dims), bytes = count * SizeOf(kernel.dtype);
  switch (kernel.kind) {
    case CollectiveKernel::kReduceScatter:
      return {Pattern::reduce_scatter, kernel.dtype, count / JobTransport()->world_size, from, to};
    case CollectiveKernel::kAllGather: return {Pattern::all_gather, u8, bytes, from, to};
    case CollectiveKernel::kBroadcast:
      return {Pattern::broadcast, u8, bytes, from, to, kernel.root};
    default: return {Pattern::all_reduce, kernel.dtype, count, from, to};
  }
}

void RunExchange(const Exchange& exchange) {
  Job& job = TheJob();
  const std::lock_guard lock(job.mutex);
  if (!job.ending.empty()) throw CommunicationError(job.ending);
  try {
    JobTransport()->run(exchange);
  } catch (const CommunicationError& error) {
    End(job, error.what());
    throw;
  }
}

}  // namespace lull::kernels
