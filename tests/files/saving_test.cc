// What save and save_array write, and what they leave when they fail.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "tests/testing/files.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using Names = std::vector<std::string>;
using Saving = FileTest;

// Stands for a disk that fills. A write past it raises SIGXFSZ, and then fails.
rlim_t LimitFileSize(rlim_t bytes) {
  rlimit limit = {};
  EXPECT_EQ(getrlimit(RLIMIT_FSIZE, &limit), 0);
  const rlim_t before = std::exchange(limit.rlim_cur, bytes);
  EXPECT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
  return before;
}

void SaveAny(const std::string& path, const Tensor& x) {
  path.ends_with(".npy") ? save_array(path, x) : save(path, {{"x", x}});
}

TEST_F(Saving, BytesOfSafetensors) {
  save(PathOf("x.safetensors"),
       {{"a\"", tensor({7}, u8)}, {"b", transpose(tensor({{1.0, 2.0}, {3.0, 4.0}}))}},
       {.metadata = {{"k", "é"}}});
  const std::string header = R"({"__metadata__":{"k":"é"},)"
                             R"("b":{"dtype":"F32","shape":[2,2],"data_offsets":[0,16]},)"
                             R"("a\"":{"dtype":"U8","shape":[1],"data_offsets":[16,17]}})";
  const std::string padding((8 - header.size() % 8) % 8, ' ');
  EXPECT_EQ(Get("x.safetensors"), Safetensors(header + padding, Bytes<float>({1, 3, 2, 4}) + "\7"));
}

TEST_F(Saving, BytesOfNpy) {
  save_array(PathOf("x.NPY"), Variable(tensor({1, 2})));
  std::string header = "{'descr': '<i4', 'fortran_order': False, 'shape': (2,), }";
  header.resize(128 - 11, ' ');
  EXPECT_EQ(Get("x.NPY"), Npy(header, Bytes<int32_t>({1, 2})));
}

TEST_F(Saving, EveryTypeShapeAndLayoutComesBack) {
  const Metadata metadata = {{"", "\0\n"s}, {"ключ", "{}"}};
  for (const DType dtype : kAllTypes) {
    for (const Dims& shape : {Dims{}, Dims{0, 3}, Dims{3, 5, 2}}) {
      SCOPED_TRACE(Describe(dtype, ToString(shape)));
      const Array x = Sample(shape, dtype, -100, 100);
      const Tensor given =
          ToTensor(x, dtype, shape.size() == 3 ? Layout::sliced : Layout::contiguous);
      save_array(PathOf("x.npy"), given);
      EXPECT_TRUE(Matches(load_array(PathOf("x.npy")), dtype, x));
      for (const std::string& path : {PathOf("é.SafeTensors"), PathOf("é.NPZ")}) {
        save(path, {{"重み/a.npy", given}, {"", given}}, {.metadata = metadata});
        const NamedTensors all = load(path);
        EXPECT_EQ(all.size(), 2);
        EXPECT_TRUE(Matches(all.at("重み/a.npy"), dtype, x));
        EXPECT_TRUE(Matches(all.at(""), dtype, x));
        EXPECT_EQ(load_metadata(path), metadata);
      }
    }
  }
}

TEST_F(Saving, ConvertsOnlyFloatsAndOneAtATime) {
  NamedTensors tensors = {{"count", tensor(257)}, {"small", tensor({257.0, 0.5}, f64)}};
  for (int i = 0; i < 8; ++i) tensors[std::to_string(i)] = Stored({1 << 18}, i);
  for (const std::string& path : {PathOf("x.safetensors"), PathOf("x.npz")}) {
    const int64_t before = memory().bytes;
    reset_peak_memory();
    save(path, tensors, {.float_type = bf16});
    EXPECT_LT(memory().peak_bytes - before, 1 << 20);
    EXPECT_TRUE(Matches(load(path).at("count"), i32, {{}, {257}}));
    EXPECT_TRUE(Matches(load(path).at("small"), bf16, {{2}, {256, 0.5}}));
  }
}

TEST_F(Saving, NothingAtAll) {
  for (const std::string& path : {PathOf("x.safetensors"), PathOf("x.npz")}) {
    save(path, {}, {.metadata = {{"a", "b"}}});
    EXPECT_TRUE(load(path).empty());
    EXPECT_EQ(load_metadata(path), (Metadata{{"a", "b"}}));
  }
}

TEST_F(Saving, BadArgumentsLeaveTheOldFile) {
  const std::string path = Put("x.safetensors", "old"), npz = Put("x.npz", "old");
  const Tensor x = ones({2});
  EXPECT_ERROR_HERE(save(PathOf("x.pt"), {{"x", x}}), FileError, "x.pt", ".safetensors", ".npz");
  EXPECT_ERROR_HERE(save_array(npz, x), FileError, ".npy");
  EXPECT_ERROR_HERE(save(PathOf("absent/x.npz"), {{"x", x}}), FileError, "No such file");
  EXPECT_ERROR_HERE(save(path, {{"x", x}}, {.float_type = i32}), ShapeError, "float_type", "i32");
  EXPECT_ERROR_HERE(save(path, {{"gone", Tensor()}}), ValueError, "'gone'", "undefined");
  EXPECT_ERROR_HERE(save(path, {{"__metadata__", x}}), ValueError, "__metadata__");
  EXPECT_ERROR_HERE(save(npz, {{"a\0b"s, x}}), ValueError, "zero byte");
  EXPECT_ERROR(save(npz, {}, {.metadata = {{"k", std::string(70000, 'v')}}}), ValueError, "65535");
  for (const std::string& either : {path, npz}) {
    EXPECT_ERROR_HERE(save(either, {{"a", x}, {"\xff", x}}), ValueError, "UTF-8");
    EXPECT_ERROR(save(either, {{"a", x}, {"b", take(x, tensor({5}), 0)}}), ValueError, "take", "5");
  }
  EXPECT_EQ(Get("x.safetensors") + Get("x.npz"), "oldold");
  EXPECT_EQ(Listing(), Names({"x.npz", "x.safetensors"}));
  fs::create_directory(PathOf("folder.npz"));
  EXPECT_ERROR_HERE(save(PathOf("folder.npz"), {}), FileError, "regular file");
}

TEST_F(Saving, FullDiskLeavesTheOldFile) {
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  for (const char* name : {"x.npy", "x.npz", "x.safetensors"}) {
    const std::string path = Put(name, "old");
    const rlim_t before = LimitFileSize(1 << 20);
    EXPECT_ERROR(SaveAny(path, ones({1 << 20})), FileError, path, "File too large");
    LimitFileSize(before);
    EXPECT_EQ(Get(name), "old");
  }
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(Listing(), Names({"x.npy", "x.npz", "x.safetensors"}));
}

TEST_F(Saving, DeathMidwayLeavesTheOldFile) {
  const Tensor x = Stored({1 << 20});
  for (const char* name : {"x.npy", "x.npz", "x.safetensors"}) {
    const std::string path = Put(name, "old");
    EXPECT_EXIT(
        {
          std::signal(SIGXFSZ, [](int) { std::raise(SIGKILL); });
          LimitFileSize(1 << 20);
          SaveAny(path, x);
        },
        testing::KilledBySignal(SIGKILL), "");
    EXPECT_EQ(Get(name), "old");
  }
}

TEST_F(Saving, KilledAtRandomMomentsItLeavesOneWholeFile) {
  const Tensor old_value = Stored({1 << 18}, 1), new_value = Stored({(1 << 18) + 5}, 2);
  std::mt19937 random(1);
  int replaced = 0;
  for (int i = 0; i < 200; ++i) {
    const std::string name = std::array{"x.npy", "x.npz", "x.safetensors"}[i % 3];
    const auto start = std::chrono::steady_clock::now();
    SaveAny(PathOf(name), new_value);
    const auto duration = std::chrono::steady_clock::now() - start;
    const std::string new_bytes = Get(name);
    SaveAny(PathOf(name), old_value);
    const std::string old_bytes = Get(name);
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
      for (;;) SaveAny(PathOf(name), new_value);
    }
    // From well before the first save ends to well after.
    std::this_thread::sleep_for(duration * static_cast<int>(random() % 300) / 100);
    ASSERT_EQ(kill(child, SIGKILL), 0);
    ASSERT_EQ(waitpid(child, nullptr, 0), child);
    const std::string found = Get(name);
    ASSERT_TRUE(found == old_bytes || found == new_bytes) << name << " in round " << i;
    replaced += found == new_bytes ? 1 : 0;
  }
  EXPECT_GT(replaced, 0);
  EXPECT_LT(replaced, 200);
}

TEST_F(Saving, KeepsPermissionsAndLinks) {
  const auto mode = fs::perms::owner_read | fs::perms::owner_write | fs::perms::group_write;
  fs::permissions(Put("real", "old"), mode);
  fs::create_symlink("real", PathOf("link.npy"));
  save_array(PathOf("link.npy"), tensor({1, 2}));
  EXPECT_TRUE(fs::is_symlink(PathOf("link.npy")));
  EXPECT_EQ(fs::status(PathOf("real")).permissions(), mode);
  EXPECT_TRUE(Is(load_array(PathOf("real")), {1, 2}));
}

TEST_F(Saving, RelativePathAndLongestName) {
  const fs::path outer = fs::current_path();
  const std::string name = std::string(251, 'n') + ".npy";
  fs::current_path(PathOf(""));
  EXPECT_NO_THROW(save_array(name, tensor(1)));
  fs::current_path(outer);
  EXPECT_EQ(Listing(), Names({name}));
}

TEST_F(Saving, ASparseTensorComesBackSparse) {
  const Tensor x = tensor({{0.0, 1.5, 0.0}, {0.0, 0.0, 0.0}, {2.0, 0.0, 3.0}});
  const NamedTensors tensors = {{"a", to_storage(x, Storage::csr)},
                                {"b", to_storage(x, Storage::row_sparse)},
                                {"c", to_storage(x * 0, Storage::csr)},
                                {"d", x}};
  for (const char* name : {"x.safetensors", "x.npz"}) {
    save(PathOf(name), tensors, {.float_type = f16});
    const NamedTensors loaded = load(PathOf(name));
    ASSERT_EQ(loaded.size(), tensors.size());
    for (const auto& [key, expected] : tensors) {
      EXPECT_EQ(loaded.at(key).storage(), expected.storage());
      EXPECT_TRUE(Matches(loaded.at(key), f16, Read(expected)));
    }
  }
}

TEST_F(Saving, ASparseTensorsPartsAreChecked) {
  const std::string path = PathOf("x.safetensors");
  NamedTensors entries = {{"a:row_sparse:shape", tensor({4, 2}, i64)},
                          {"a:row_sparse:values", ones({1, 2})}};
  save(path, entries);
  EXPECT_ERROR(load(path), FileError, "a:row_sparse:rows");
  entries["a:row_sparse:rows"] = tensor({1, 2});
  save(path, entries);
  EXPECT_ERROR(load(path), FileError, "'a'", "rows", "(2,)");
  entries["a:row_sparse:rows"] = tensor({731});
  save(path, entries);
  EXPECT_ERROR(eval(load(path).at("a")), ValueError, "731");
  entries["a"] = to_storage(ones({2}), Storage::row_sparse);
  EXPECT_ERROR_HERE(save(path, entries), ValueError, "a:row_sparse");
}

}  // namespace
}  // namespace lull::test
