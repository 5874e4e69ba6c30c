// //tests/onnx:compare loads what PyTorch itself saves.
#include <filesystem>

#include "tests/testing/pickles.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using namespace pickle;
using TorchFiles = FileTest;

TEST_F(TorchFiles, NestedDictionariesAndViews) {
  const std::string model = "}(" + Text("whole") + View(0, {2, 3}, {3, 1}) + Text("turned") +
                            View(0, {3, 2}, {1, 3}) + Text("row") + View(3, {3}, {1}) +
                            Text("repeated") + View(1, {2, 2}, {0, 2}) + "u";
  const std::string all = "}(" + Text("model") + model + Text("epoch") + Integer(7) + Text("list") +
                          "]" + View(5, {}, {}) + "au";
  for (const std::string& bytes : {Archive(all), OldFile(all)}) {
    const std::string path = Put("x.pt", bytes);
    const NamedTensors tensors = load(path), inner = tensors.under("model");
    EXPECT_EQ(inner.size(), 4);
    EXPECT_TRUE(Is(inner.at("whole"), {{0, 1, 2}, {3, 4, 5}}));
    EXPECT_TRUE(Is(inner.at("turned"), {{0, 3}, {1, 4}, {2, 5}}));
    EXPECT_TRUE(Is(inner.at("row"), {3, 4, 5}));
    EXPECT_TRUE(Is(inner.at("repeated"), {{1, 3}, {1, 3}}));
    EXPECT_TRUE(Is(tensors.at("list.0"), 5));
    EXPECT_EQ(load_metadata(path), (Metadata{{"epoch", "7"}}));
    EXPECT_ERROR(tensors.under("mode"), ValueError, "mode.");
  }
}

TEST_F(TorchFiles, WhatAPickleNamesIsNeverCalled) {
  const std::string command = Text("touch " + PathOf("mark"));
  for (const std::string& name : {Name("os", "system"), Text("os") + Text("system") + "\x93"}) {
    EXPECT_ERROR(load(Put("x.pt", Archive(name + command + "\x85R"))), FileError, "os.system",
                 "state_dict");
    EXPECT_ERROR(load(Put("x.pt", OldFile(name + command + "\x85R"))), FileError, "os.system");
  }
  EXPECT_FALSE(std::filesystem::exists(PathOf("mark")));
}

TEST_F(TorchFiles, SizesMustBeBorneOut) {
  for (const std::string& view : {View(1, {6}, {1}), View(-1, {2}, {1}), View(0, {2, 3}, {4, 1}),
                                  View(0, {2}, {-1}), View(0, {2}, {})})
    EXPECT_ERROR(load(Put("x.pt", Archive(view))), FileError, "damaged");
  const std::string old = OldFile(View(0, {6}, {1}));
  EXPECT_ERROR(load(Put("x.pt", old.substr(0, old.size() - 1))), FileError, "cut off");
  EXPECT_ERROR(load(Put("x.pt", Archive("X\xff\xff\xff\x7f"))), FileError, "cut off");
}

TEST_F(TorchFiles, CyclesAndDoublingListsAreRefused) {
  EXPECT_ERROR(load(Put("x.pt", Archive("]q\1h\1a"))), FileError, "holds itself", "64");
  EXPECT_ERROR(load(Put("x.pt", Archive(Name("collections", "OrderedDict") + "]Na\x85R"))),
               FileError, "damaged dictionary");
  std::string doubling = "]";
  for (int i = 0; i < 50; ++i) doubling += "q\1h\1\x86";
  EXPECT_ERROR(load(Put("x.pt", Archive(doubling))), FileError, "1000000 entries");
}

}  // namespace
}  // namespace lull::test
