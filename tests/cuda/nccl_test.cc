// The cases of tests/distributed over NCCL, with a process for each of two GPUs, or for the only
// one. A GPU host need have no MPI, so the hosts talk through shared memory.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <filesystem>
#include <memory>
#include <string>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using distributed::Pattern;

struct Shared {
  std::array<std::array<char, 4096>, 2> arrays;
  std::atomic<int64_t> arrivals;
  std::atomic<bool> is_abandoned;
};

class SharedMemory final : public distributed::Transport {
 public:
  explicit SharedMemory(Shared& shared) : shared_(shared) {}

  void run(const distributed::Exchange& exchange) override {
    const bool adds = exchange.pattern == Pattern::all_reduce;
    const int64_t bytes = exchange.count * (adds ? 4 : 1);
    if (exchange.dtype != (adds ? i32 : u8) || bytes > 4096)
      throw CommunicationError("only small talk goes by the host");
    std::memcpy(shared_.arrays[rank].data(), exchange.from, bytes);
    Meet();
    auto* const to = static_cast<char*>(exchange.to);
    std::memcpy(to, shared_.arrays[exchange.root].data(), bytes);
    if (world_size == 2 && exchange.pattern == Pattern::all_gather)
      std::memcpy(to + bytes, shared_.arrays[1].data(), bytes);
    for (int64_t i = 0; world_size == 2 && adds && i < exchange.count; ++i)
      static_cast<int32_t*>(exchange.to)[i] +=
          reinterpret_cast<const int32_t*>(shared_.arrays[1].data())[i];
    Meet();
  }

  void abandon(const std::string& /*reason*/) noexcept override { shared_.is_abandoned = true; }

 private:
  void Meet() {
    ++shared_.arrivals;
    for (due_ += world_size; shared_.arrivals < due_; usleep(50)) {
      if (shared_.is_abandoned) throw CommunicationError("the other rank has failed");
    }
  }

  Shared& shared_;
  int64_t due_ = 0;
};

// After all others, since it ends the job.
void ExpectABadLabelToStopEveryRank() {
  const Variable w(ones({2, 3}));
  distributed::DataParallel sgd(optim::Sgd({w}, {.learning_rate = 1}));
  if (distributed::rank() == 0) {
    EXPECT_ERROR(sgd.minimize(cross_entropy(w, tensor({0, 731}))), ValueError, "731");
  } else {
    EXPECT_ERROR(sgd.minimize(cross_entropy(w, tensor({0, 1}))), CommunicationError, "failed");
  }
  EXPECT_TRUE(Identical(w, {{2, 3}, Values(6, 1)}));
}

int StatusOf(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

}  // namespace
}  // namespace lull::test

// CUDA does not survive a fork, so the ranks start before any uses it.
int main(int argc, char** argv) {
  using namespace lull;
  testing::InitGoogleTest(&argc, argv);
  if (GTEST_FLAG_GET(list_tests)) return RUN_ALL_TESTS();
  const pid_t probe = fork();
  if (probe == 0) _exit(Device::cuda(1).available() ? 0 : 1);
  const int ranks = test::StatusOf(probe) == 0 ? 2 : 1;
  auto& shared = *static_cast<test::Shared*>(mmap(
      nullptr, sizeof(test::Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const pid_t second = ranks == 2 ? fork() : -1;
  auto transport = std::make_unique<test::SharedMemory>(shared);
  transport->rank = transport->local_rank = second == 0 ? 1 : 0;
  transport->world_size = ranks;
  distributed::attach(std::move(transport));
  const Defaults on(Device::cuda(distributed::local_rank()));
  // Only rank 0 reports to whoever started the test.
  auto& listeners = testing::UnitTest::GetInstance()->listeners();
  if (second == 0) delete listeners.Release(listeners.default_xml_generator());
  bool failed = RUN_ALL_TESTS() != 0;
  distributed::barrier();
  test::ExpectABadLabelToStopEveryRank();
  failed |= testing::UnitTest::GetInstance()->ad_hoc_test_result().Failed();
  failed |= second > 0 && test::StatusOf(second) != 0;
  std::filesystem::remove_all(std::filesystem::temp_directory_path() /
                              ("lull-nccl-" + std::to_string(getpid())));
  return failed ? 1 : 0;
}
