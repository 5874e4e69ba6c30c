// Files as other programs leave them.

#include <filesystem>

#include "tests/testing/files.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

namespace fs = std::filesystem;
using ForeignFiles = FileTest;

TEST_F(ForeignFiles, EightBitFloatsWidenExactly) {
  const auto widened = [&](const std::string& type) {
    const std::string header =
        R"({"x":{"dtype":")" + type + R"(","shape":[7],"data_offsets":[0,7]}})";
    return load(Put(type, Safetensors(header,
                                      Bytes<uint8_t>({0x00, 0x01, 0x3c, 0x7c, 0x7e, 0x80, 0xff}))))
        .at("x");
  };
  EXPECT_EQ(widened("F8_E4M3").dtype(), f32);
  EXPECT_TRUE(Is(widened("F8_E4M3"), {0.0, 0x1p-9, 1.5, 384.0, 448.0, 0.0, kNan}, kExact));
  EXPECT_TRUE(Is(widened("F8_E5M2"), {0.0, 0x1p-16, 1.0, kInf, kNan, 0.0, kNan}, kExact));
  EXPECT_TRUE(Is(widened("F8_E4M3FNUZ"), {0.0, 0x1p-10, 0.75, 192.0, 224.0, kNan, -240.0}, kExact));
  EXPECT_TRUE(
      Is(widened("F8_E5M2FNUZ"), {0.0, 0x1p-17, 0.5, 32768.0, 49152.0, kNan, -57344.0}, kExact));
  EXPECT_TRUE(Is(widened("F8_E8M0"), {0x1p-127, 0x1p-126, 0x1p-67, 0.125, 0.5, 2.0, kNan}, kExact));
}

TEST_F(ForeignFiles, AnUnknownTypeIsAnErrorOnlyWhenItIsUsed) {
  const std::string path =
      Put("mixed",
          Safetensors(
              R"({"__metadata__":{"a":"b"},"odd":{"dtype":"F4","shape":[2],"data_offsets":[4,5]},)"
              R"("x":{"dtype":"F32","shape":[],"data_offsets":[0,4]}})",
              Bytes({2.0F}) + "?"));
  EXPECT_EQ(load_metadata(path).at("a"), "b");
  const NamedTensors tensors = load(path);
  EXPECT_TRUE(Is(tensors.at("x"), 2));
  EXPECT_ERROR(eval(tensors.at("odd") + 1), FileError, "odd", "F4");
}

TEST_F(ForeignFiles, AnArchivesArraysLoadBesideAnythingElse) {
  const NamedTensors tensors = load(Put(
      "mixed.npz",
      Zip({{"meta.json", "{}"},
           {"__MACOSX/._x.npy", "attributes"},
           {"._x.npy", "attributes"},
           {"notes.pkl", "\x80\x04"},
           {"names.npy", Npy("<U1", "(1,)", Bytes({97}))},
           {"objects.npy", Npy("|O", "(1,)", "\x80\x04")},
           {"records.npy",
            Npy("{'descr': [('a', '<i4')], 'fortran_order': False, 'shape': (1,)}", Bytes({1}))},
           {"x.npy", Npy("<f4", "(1,)", Bytes({2.0F}))}})));
  EXPECT_EQ(tensors.size(), 4);
  EXPECT_TRUE(Is(tensors.at("x"), {2}));
  EXPECT_ERROR(eval(tensors.at("names")), FileError, "names", "<U1");
  EXPECT_ERROR(eval(tensors.at("objects")), FileError, "pickle");
  EXPECT_ERROR(eval(tensors.at("records")), FileError, "structured");
  EXPECT_ERROR(load(Put("other.zip", Zip({{"meta.json", "{}"}}))), FileError, "no .npy array",
               "meta.json");
}

TEST_F(ForeignFiles, AnOlderPyTorchsWeightsAreAccepted) {
  const Parameters parameters;
  const nn::BatchNorm norm(parameters / "bn", 2);
  const Variable scale = parameters.get("scale", {}, init::ones());
  NamedTensors state = parameters.state();
  state.erase("bn.num_batches_tracked");
  state["scale"] = tensor({3.0});
  EXPECT_TRUE(parameters.restore(state).missing.empty());
  EXPECT_TRUE(Is(scale, 3));
}

TEST_F(ForeignFiles, AWriteThatKeepsTheSizeAndTimeIsNoticed) {
  const auto file = [](float value) { return Npy("<f4", "(1,)", Bytes({value})); };
  for (const bool then_removed : {false, true}) {
    const std::string path = Put("x.npy", file(1));
    const Tensor x = load_array(path);
    const fs::file_time_type time = fs::last_write_time(path);
    fs::last_write_time(Put("x.npy", file(2)), time);
    if (then_removed) fs::remove(path);
    EXPECT_ERROR(eval(x), FileError, "changed");
  }
}

TEST_F(ForeignFiles, ACopyWithAnotherModeAndOneOtherElementIsNoticed) {
  std::string elements(400'000, 'a');
  const std::string path = Put("x.npy", Npy("|u1", "(400000,)", elements));
  const Tensor x = load_array(path);
  const fs::file_time_type time = fs::last_write_time(path);
  elements[5000] = 'b';
  fs::last_write_time(Put("x.npy", Npy("|u1", "(400000,)", elements)), time);
  fs::permissions(path, fs::perms::owner_all);
  EXPECT_ERROR(eval(x), FileError, "changed");
}

TEST_F(ForeignFiles, ANewNameIsHarmless) {
  const std::string path = PathOf("x.safetensors");
  save(path, {{"a", tensor(1)}, {"b", tensor(2)}, {"large", zeros({100'000})}});
  const NamedTensors tensors = load(path);
  fs::rename(path, path + ".old");
  EXPECT_TRUE(Is(tensors.at("a"), 1));
  fs::remove(path + ".old");
  EXPECT_TRUE(Is(tensors.at("b"), 2));
}

TEST_F(ForeignFiles, AnotherFormatOrNameGetsAMessageThatHelps) {
  for (const char* text : {"a,b\n1,2\n", "\xef\xbb\xbf\"x\";\"y\"\r\n1,5;2\r\n", "\xff\xfe\x61"})
    EXPECT_ERROR(load(Put("table", text)), FileError, "CSV");
  EXPECT_ERROR(load(Put("model", "\x08\x07\x12\x07pytorch")), FileError, "ONNX");
  const NamedTensors tensors = {{"a", tensor(1)},
                                {"b", tensor(1)},
                                {"c", tensor(1)},
                                {"model.fc.bias", tensor(1)},
                                {"fc.weight", tensor(1)}};
  EXPECT_ERROR_HERE(tensors.at("fc.wieght"), ValueError, "'fc.wieght'", "are 'fc.weight'");
  EXPECT_ERROR_HERE(tensors.at("fc.bias"), ValueError, "are 'model.fc.bias'");
}

}  // namespace
}  // namespace lull::test
