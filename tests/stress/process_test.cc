// A process that forks, exits with work in flight, or is short of cores, memory or rights.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <latch>
#include <map>
#include <optional>
#include <thread>

#include "lull/transport.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

// In a process that has not used lull, and that exits as from main.
void ExpectOfANewProcess(const std::function<void()>& body) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT((alarm(60), body(), std::exit(testing::Test::HasFailure() ? 1 : 0)),
              testing::ExitedWithCode(0), "");
}

void ExpectOfAChild(const std::function<void()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    body();
    std::exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

// Large enough for several threads. Each element is 512.
Tensor Product() {
  const Tensor x = ToTensor({{512, 512}, Values(size_t{512} * 512, 1)});
  return matmul(x, x);
}

TEST(ForkDeathTest, AChildTrainsOnAfterItsParentUsedEveryCore) {
  ExpectOfANewProcess([] {
    Variable w(Product());
    optim::Sgd sgd({w}, {.learning_rate = 1});
    const auto train = [&] { sgd.minimize(sum(matmul(w, Product() / 512)) / 512); };
    train();
    std::jthread([&] { EXPECT_EQ(max(w).item(), 511); }).join();
    ExpectOfAChild([&] {
      train();
      EXPECT_EQ(max(w).item(), 510);
      EXPECT_EQ(min(eval_async({w * 2}).get()[0]).item(), 1020);
    });
    EXPECT_EQ(min(w).item(), 511);
  });
}

TEST(ForkDeathTest, AChildOfAProcessWithBusyThreadsGetsAnError) {
  ExpectOfANewProcess([] {
    Variable w(Product());
    std::latch started(1);
    const std::jthread busy([&](const std::stop_token& stop) {
      eval(w);
      for (started.count_down(); !stop.stop_requested();) eval(w += Product());
    });
    started.wait();
    for (int i = 0; i < 20; ++i) {
      std::optional<Step> step(std::in_place);
      Tensor held = w + 1;
      ExpectOfAChild([&] {
        EXPECT_ERROR(sum(w).item(), Error, "forked");
        EXPECT_ERROR(eval(held), Error, "forked");
        EXPECT_ERROR(Step(), Error, "forked");
        EXPECT_ERROR(memory(), Error, "forked");
        EXPECT_ERROR(stats(), Error, "forked");
        EXPECT_ERROR(clear_caches(), Error, "forked");
        held = {};
        step.reset();
      });
    }
  });
}

TEST(ForkDeathTest, AChildDoesNotWaitForItsParentsBackgroundWork) {
  ExpectOfANewProcess([] {
    const Future future = eval_async({matmul(Product(), Product())});
    ExpectOfAChild([&] { EXPECT_ERROR(future.get(), Error, "forked"); });
    EXPECT_EQ(max(future.get()[0]).item(), 512 * 512 * 512);
  });
}

TEST(ExitDeathTest, WithWorkInFlight) {
  ExpectOfANewProcess([] {
    for (int i = 0; i < 8; ++i) eval_async({matmul(Product(), Product())});
  });
}

TEST(ExitDeathTest, FromAKernelInTheBackground) {
  ExpectOfANewProcess([] {
    const auto leave = custom_op({.run = [](const auto&, const auto&) { std::exit(0); }});
    eval_async({leave({ones({2})})}).get();
    ADD_FAILURE();
  });
}

TEST(AddressSpaceDeathTest, RecordingTooMuchLeavesRoomToGoOn) {
  ExpectOfANewProcess([] {
    const ScopedConfig no_auto_flush({.pending_limit = -1});
    Tensor x = Product()[{0, 0}];
    eval(x);
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlim_t bytes = pages * sysconf(_SC_PAGE_SIZE) + (200 << 20);
    const rlimit cap = {bytes, bytes};
    ASSERT_EQ(setrlimit(RLIMIT_AS, &cap), 0);
    const auto record = [&] {
      for (Tensor y = x;;) y = -y;
    };
    EXPECT_ERROR(record(), MemoryError, "memory");
    EXPECT_EQ((x + 1).item(), 513);
  });
}

TEST(ExitDeathTest, AStaticTensorIsComputedByADestructor) {
  ExpectOfANewProcess([] {
    struct Last {
      ~Last() {
        if (max(pending + 1).item() != 513) _exit(1);
      }
      Tensor pending;
    };
    static Last last;  // Made before all of lull's own statics, and so destroyed after them.
    last.pending = Product();
    eval(Product());
  });
}

int64_t CountThreads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

// This process alone sees the files, as those of its cgroup in either version.
bool PretendCgroup(const std::map<std::string, std::string>& files) {
  const std::string user = Describe(0, getuid(), 1), group = Describe(0, getgid(), 1);
  if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return false;
  std::ofstream("/proc/self/setgroups") << "deny";
  std::ofstream("/proc/self/uid_map") << user;
  std::ofstream("/proc/self/gid_map") << group;
  if (mount("none", "/sys/fs/cgroup", "tmpfs", 0, nullptr) != 0) return false;
  for (const auto& [name, text] : files) {
    const std::filesystem::path path = "/sys/fs/cgroup/" + name;
    create_directories(path.parent_path());
    std::ofstream(path) << text << "\n";
  }
  return true;
}

bool MayPretend() {
  const pid_t child = fork();
  if (child == 0) _exit(PretendCgroup({}) ? 0 : 1);
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST(CgroupDeathTest, AQuotaOfOneCoreStartsNoThread) {
  if (!MayPretend()) GTEST_SKIP() << "this system has no user namespaces";
  ExpectOfANewProcess([] {
    ASSERT_TRUE(PretendCgroup({{"cpu.max", "100000 100000"},
                               {"cpu/cpu.cfs_quota_us", "100000"},
                               {"cpu/cpu.cfs_period_us", "100000"}}));
    EXPECT_EQ(max(Product()).item(), 512);
    EXPECT_EQ(CountThreads(), 1);
    EXPECT_EQ(distributed::cpu_quota().cores, 1);
  });
}

TEST(CgroupDeathTest, PendingNodesPinAQuarterOfItsMemory) {
  if (!MayPretend()) GTEST_SKIP() << "this system has no user namespaces";
  ExpectOfANewProcess([] {
    ASSERT_TRUE(
        PretendCgroup({{"memory.max", "64000000"}, {"memory/memory.limit_in_bytes", "64000000"}}));
    const std::vector<float> megabyte(250'000, 1);
    Tensor total = tensor(0.0);
    for (int i = 0; i < 100; ++i) total += max(from_data(megabyte, {250'000}));
    EXPECT_EQ(total.item(), 100);
    EXPECT_LT(memory().peak_bytes, 32'000'000);
  });
}

// From here on, mprotect refuses to give all of those permissions, as a hardened system does.
void Refuse(uint32_t permissions) {
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 4),
                         BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
                         BPF_STMT(BPF_ALU | BPF_AND | BPF_K, permissions),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, permissions, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog filter = {std::size(rules), rules};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
}

// Each of these has generated code. Returns how many loops got theirs.
int64_t ExpectRightResults() {
  EXPECT_EQ(min(Product() * 2 + 1).item(), 1025);
  const Tensor images = watch(ones({8, 32, 18, 18})), weights = watch(ones({32, 32, 3, 3}));
  const Tensor y = conv2d(images, weights);
  const Tensors slopes = gradients(y, {images, weights});
  EXPECT_EQ(min(y).item(), 32 * 9);
  EXPECT_EQ(max(slopes[0]).item(), 32 * 9);
  EXPECT_EQ(min(slopes[1]).item(), 8 * 16 * 16);
  return stats().kernels_compiled;
}

TEST(ExecutableMemoryDeathTest, WithoutAnyHighwayTakesOver) {
  ExpectOfANewProcess([] {
    Refuse(PROT_EXEC);
    EXPECT_EQ(ExpectRightResults(), 0);
  });
}

TEST(ExecutableMemoryDeathTest, OursIsNeverWritableToo) {
  ExpectOfANewProcess([] {
    Refuse(PROT_WRITE | PROT_EXEC);
    EXPECT_EQ(ExpectRightResults() > 0, __builtin_cpu_supports("avx2") != 0);
    for (std::ifstream maps("/proc/self/maps"); maps;) {
      std::string line;
      getline(maps, line);
      EXPECT_EQ(line.find(" rwx"), std::string::npos) << line;
    }
  });
}

TEST(AffinityDeathTest, OneCoreStartsNoThread) {
  ExpectOfANewProcess([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(max(Product()).item(), 512);
    EXPECT_EQ(CountThreads(), 1);
  });
}

}  // namespace
}  // namespace lull::test
