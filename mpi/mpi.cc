// A Transport over MPI 3 or later. Every call is nonblocking, so that a wait can end with the name
// of the rank at fault.
#include "lull/mpi.h"

#include <mpi.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "lull/distributed.h"
#include "lull/errors.h"
#include "lull/runtime.h"
#include "lull/transport.h"

// The most elements in one call. Before MPI 4 a count is an int, and a test lowers this.
#ifndef LULL_MPI_MAX_COUNT
#define LULL_MPI_MAX_COUNT INT_MAX
#endif

namespace lull::distributed {
namespace {

constexpr int64_t kMaxCount = LULL_MPI_MAX_COUNT;

// For the other ranks to answer a roll call, or to print their own errors.
constexpr double kGraceSeconds = 1;
// A wait that is longer than this is no step's, and should leave its core to others.
constexpr double kBusySeconds = 0.2;

// The tags of the notices between single ranks.
constexpr int kPresent = 0, kAbandoned = 1;

void Check(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw CommunicationError(std::string("MPI: ") + text.data());
}

MPI_Datatype TypeOf(DType dtype) {
  return dtype == f32   ? MPI_FLOAT
         : dtype == f64 ? MPI_DOUBLE
         : dtype == i32 ? MPI_INT32_T
         : dtype == i64 ? MPI_INT64_T
                        : MPI_BYTE;
}

int64_t SizeOf(MPI_Datatype type) {
  int bytes = 0;
  Check(MPI_Type_size(type, &bytes));
  return bytes;
}

int ThreadsForEachRankOf(MPI_Comm machine) {
  int ranks = 0;
  Check(MPI_Comm_size(machine, &ranks));
  // A launcher may have bound each rank to cores of its own.
  cpu_set_t cores;
  CPU_ZERO(&cores);
  sched_getaffinity(0, sizeof cores, &cores);
  Check(MPI_Allreduce(MPI_IN_PLACE, &cores, sizeof cores, MPI_BYTE, MPI_BOR, machine));
  int64_t threads = CPU_COUNT(&cores) / ranks;

  const CpuQuota quota = cpu_quota();
  std::vector<int64_t> groups(ranks);
  Check(MPI_Allgather(&quota.group, 1, MPI_INT64_T, groups.data(), 1, MPI_INT64_T, machine));
  if (quota.cores > 0)
    threads = std::min(threads, quota.cores / std::ranges::count(groups, quota.group));
  return static_cast<int>(std::max<int64_t>(threads, 1));
}

// What a crash prints, since MPICH's launcher names only the process's number and host.
std::atomic<const std::string*> last_words;

void NameRankAtACrash(int rank) {
  last_words = new std::string("lull: rank " + std::to_string(rank) + " has crashed\n");
  static std::array<struct sigaction, NSIG> earlier{};
  struct sigaction action = {};
  action.sa_flags = SA_ONSTACK;
  action.sa_handler = [](int number) {
    const std::string& text = *last_words;
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
    sigaction(number, &earlier[number], nullptr);
    raise(number);
  };
  for (const int number : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV})
    sigaction(number, &action, &earlier[number]);
}

class MpiTransport final : public Transport {
 public:
  explicit MpiTransport(double timeout_seconds) : timeout_seconds_(timeout_seconds) {
    Check(MPI_Comm_dup(MPI_COMM_WORLD, &world_));
    Check(MPI_Comm_set_errhandler(world_, MPI_ERRORS_RETURN));
    Check(MPI_Comm_rank(world_, &rank));
    Check(MPI_Comm_size(world_, &world_size));
    MPI_Comm machine = MPI_COMM_NULL;
    Check(MPI_Comm_split_type(world_, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &machine));
    Check(MPI_Comm_rank(machine, &local_rank));
    threads_ = ThreadsForEachRankOf(machine);
    Check(MPI_Comm_free(&machine));
  }

  int ThreadsPerRank() const { return threads_; }

  void run(const Exchange& exchange) override {
    const auto& [pattern, dtype, count, from, to, root, may_time_out] = exchange;
    const bool has_parts = pattern == Pattern::reduce_scatter || pattern == Pattern::all_gather;
    if (!has_parts) return RunInPieces(exchange, root, from, to);
    MPI_Datatype type = TypeOf(dtype);
    const int64_t part_bytes = count * SizeOf(type);
    if (count > kMaxCount / world_size) {
      for (int owner = 0; owner < world_size; ++owner) {
        pattern == Pattern::all_gather
            ? RunInPieces(exchange, owner, from, static_cast<char*>(to) + owner * part_bytes)
            : RunInPieces(exchange, owner, static_cast<const char*>(from) + owner * part_bytes, to);
      }
      return;
    }
    const int size = static_cast<int>(count);
    MPI_Request request = MPI_REQUEST_NULL;
    Check(pattern == Pattern::all_gather
              ? MPI_Iallgather(from, size, type, to, size, type, world_, &request)
              : MPI_Ireduce_scatter_block(from, to, size, type, MPI_SUM, world_, &request));
    Wait(request, may_time_out);
  }

  void abandon(const std::string& reason) noexcept override {
    reason_ = reason;
    TellAll(kAbandoned, reason_);
  }

 private:
  // An exchange, or of one with a part for each rank, the root's part.
  void RunInPieces(const Exchange& exchange, int root, const void* from, void* to) const {
    MPI_Datatype type = TypeOf(exchange.dtype);
    const int64_t bytes = SizeOf(type);
    for (int64_t done = 0; done < exchange.count; done += kMaxCount) {
      const int size = static_cast<int>(std::min(kMaxCount, exchange.count - done));
      const char* source = static_cast<const char*>(from) + done * bytes;
      char* target = static_cast<char*>(to) + done * bytes;
      MPI_Request request = MPI_REQUEST_NULL;
      if (exchange.pattern == Pattern::all_reduce) {
        Check(MPI_Iallreduce(source, target, size, type, MPI_SUM, world_, &request));
      } else if (exchange.pattern == Pattern::reduce_scatter) {
        Check(MPI_Ireduce(source, target, size, type, MPI_SUM, root, world_, &request));
      } else {
        if (rank == root) std::memcpy(target, source, size * bytes);
        Check(MPI_Ibcast(target, size, type, root, world_, &request));
      }
      Wait(request, exchange.may_time_out);
    }
  }

  void TellAll(int tag, const std::string& text) const {
    for (int other = 0; other < world_size; ++other) {
      if (other == rank) continue;
      // Over UCX, MPICH crashes in a send to a rank that has died on another host.
      const std::string blame = "lull: rank " + std::to_string(other) + " has died, and rank " +
                                std::to_string(rank) + " cannot send to it\n";
      const std::string* const usual = last_words.exchange(&blame);
      MPI_Request request = MPI_REQUEST_NULL;
      if (MPI_Isend(text.data(), static_cast<int>(text.size()), MPI_CHAR, other, tag, world_,
                    &request) == MPI_SUCCESS)
        MPI_Request_free(&request);
      last_words = usual;
    }
  }

  // The rank that says that it is present, if any. Throws if one has abandoned the job.
  std::optional<int> Listen() const {
    int found = 0;
    int length = 0;
    MPI_Status status;
    Check(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, world_, &found, &status));
    if (found == 0) return std::nullopt;
    Check(MPI_Get_count(&status, MPI_CHAR, &length));
    std::string text(length, ' ');
    Check(MPI_Recv(text.data(), length, MPI_CHAR, status.MPI_SOURCE, status.MPI_TAG, world_,
                   MPI_STATUS_IGNORE));
    if (status.MPI_TAG == kAbandoned) throw CommunicationError(text);
    return status.MPI_SOURCE;
  }

  void Wait(MPI_Request& request, bool may_time_out) const {
    for (const double start = MPI_Wtime();;) {
      int done = 0;
      Check(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
      if (done != 0) return;
      const double waited = MPI_Wtime() - start;
      if (waited < kBusySeconds) {
        sched_yield();
        continue;
      }
      const std::optional<int> caller = Listen();
      if (caller || (may_time_out && waited > timeout_seconds_)) CallTheRoll(caller.value_or(rank));
      usleep(20);
    }
  }

  // Each rank that is waiting answers, so those that do not are at fault.
  [[noreturn]] void CallTheRoll(int caller) const {
    static const std::string kNothing;
    TellAll(kPresent, kNothing);
    std::vector<bool> present(world_size);
    present[rank] = present[caller] = true;
    for (const double end = MPI_Wtime() + kGraceSeconds; MPI_Wtime() < end; usleep(20)) {
      if (const std::optional<int> other = Listen()) present[*other] = true;
    }
    std::ostringstream text;
    for (int other = 0; other < world_size; ++other) {
      if (!present[other]) text << "rank " << other << " has stalled or died; ";
    }
    text << "a collective has waited for more than " << timeout_seconds_
         << " seconds (LULL_TIMEOUT)";
    throw CommunicationError(text.str());
  }

  const double timeout_seconds_;
  MPI_Comm world_ = MPI_COMM_NULL;
  int threads_ = 1;
  std::string reason_;  // It must outlive its sends.
};

// The size of the job according to Hydra, Open MPI's mpirun or srun; 0 without a launcher.
int64_t LaunchedRanks() {
  for (const char* name : {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* text = std::getenv(name)) return std::strtoll(text, nullptr, 10);
  }
  return 0;
}

double TimeoutOf(const InitOptions& options) {
  double seconds = options.timeout_seconds;
  char* end = nullptr;
  const char* text = std::getenv("LULL_TIMEOUT");
  if (text != nullptr && *text != '\0') seconds = std::strtod(text, &end);
  if (!(seconds > 0) || (end != nullptr && *end != '\0')) {
    throw ValueError(
        "init: the timeout (LULL_TIMEOUT) must be a number of seconds above 0, but is " +
        (end != nullptr ? std::string(text) : std::to_string(seconds)));
  }
  return seconds;
}

struct Membership {
  MpiTransport* transport;
  pid_t process;
  bool owns_mpi;
};

void LeaveAtExit(int status, void* argument) {
  const auto& [transport, process, owns_mpi] = *static_cast<const Membership*>(argument);
  int is_finalized = 0;
  MPI_Finalized(&is_finalized);
  if (getpid() != process || is_finalized != 0) return;
  try {
    if (status != 0) throw Error("it has exited with status " + std::to_string(status));
    detach();
    if (owns_mpi) MPI_Finalize();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "lull: rank %d ends the job: %s\n", transport->rank, error.what());
    std::fflush(nullptr);
    usleep(static_cast<useconds_t>(kGraceSeconds * 1e6));
    MPI_Abort(MPI_COMM_WORLD, status != 0 ? status : 1);
  }
}

}  // namespace

void init(InitOptions options) {
  static Membership membership{};
  const double timeout_seconds = TimeoutOf(options);
  const int64_t launched = LaunchedRanks();
  int is_initialized = 0;
  Check(MPI_Initialized(&is_initialized));
  if (membership.transport != nullptr || (launched <= 1 && is_initialized == 0)) return;
  int threading = MPI_THREAD_SINGLE;
  Check(is_initialized != 0 ? MPI_Query_thread(&threading)
                            : MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading));
  if (threading < MPI_THREAD_SERIALIZED)
    throw CommunicationError("init: MPI must allow MPI_THREAD_SERIALIZED");
  auto transport = std::make_unique<MpiTransport>(timeout_seconds);
  if (launched > transport->world_size) {
    throw CommunicationError("init: the launcher started " + std::to_string(launched) +
                             " ranks, but MPI sees " + std::to_string(transport->world_size) +
                             "; use MPICH's mpirun, or srun --mpi=pmi2");
  }
  membership = {transport.get(), getpid(), is_initialized == 0};
  if (Config settings = config(); settings.threads == 0) {
    settings.threads = transport->ThreadsPerRank();
    configure(settings);
  }
  NameRankAtACrash(transport->rank);
  attach(std::move(transport));
  on_exit(LeaveAtExit, &membership);
}

}  // namespace lull::distributed
