// safetensors, its shards, .npy and .npz: whole, damaged, and what is mistaken for them.
#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "tests/testing/files.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using namespace std::string_literals;

std::string Entry(const std::string& name, const std::string& dtype, const std::string& shape,
                  const std::string& offsets) {
  return "\"" + name + R"(":{"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" +
         offsets + "}";
}

// One tensor, "w".
std::string Single(const std::string& dtype, const std::string& shape, const std::string& data) {
  const std::string offsets = "[0," + std::to_string(data.size()) + "]";
  return Safetensors("{" + Entry("w", dtype, shape, offsets) + "}", data);
}

struct TypeCase {
  std::string safetensors, numpy, bytes;
  DType dtype;
  Values values;
};
const TypeCase kTypes[] = {
    {"BOOL", "b1", Bytes<uint8_t>({0, 7}), boolean, {0, 1}},
    {"U8", "u1", Bytes<uint8_t>({1, 255}), u8, {1, 255}},
    {"I8", "i1", Bytes<int8_t>({1, -128}), i8, {1, -128}},
    {"I16", "i2", Bytes<int16_t>({1, -32768}), i32, {1, -32768}},
    {"U16", "u2", Bytes<uint16_t>({1, 65534}), i32, {1, 65534}},
    {"I32", "i4", Bytes<int32_t>({1, -2000000000}), i32, {1, -2e9}},
    {"U32", "u4", Bytes<uint32_t>({1, 4000000000}), i64, {1, 4e9}},
    {"I64", "i8", Bytes<int64_t>({1, -5000000000}), i64, {1, -5e9}},
    {"U64", "u8", Bytes<uint64_t>({1, uint64_t{1} << 62}), i64, {1, 0x1p62}},
    {"F16", "f2", Bytes<uint16_t>({0x3c00, 0xc100}), f16, {1, -2.5}},
    {"BF16", "V2", Bytes<uint16_t>({0x3f80, 0xc020}), bf16, {1, -2.5}},
    {"F32", "f4", Bytes<float>({1, -2.5}), f32, {1, -2.5}},
    {"F64", "f8", Bytes<double>({1, 0.1}), f64, {1, 0.1}},
};

class Formats : public FileTest {
 protected:
  NamedTensors Load(const std::string& bytes) const { return load(Put("file", bytes)); }
  Tensor LoadArray(const std::string& bytes) const { return load_array(Put("file", bytes)); }
  void ReadAll(const std::string& bytes) const {
    for (const auto& [name, tensor] : Load(bytes)) eval(tensor);
  }

  const std::string path = PathOf("file");
  const std::string six = Bytes<float>({1, 2, 3, 4, 5, 6});
  const std::string npy = Npy("<f4", "(2, 3)", six);
};

TEST_F(Formats, EveryTypeInEitherByteOrder) {
  for (const auto& [safetensors, numpy, bytes, dtype, values] : kTypes) {
    SCOPED_TRACE(safetensors);
    const Array expected{{2}, values};
    EXPECT_TRUE(Matches(Load(Single(safetensors, "[2]", bytes)).at("w"), dtype, expected));
    EXPECT_TRUE(Matches(LoadArray(Npy("<" + numpy, "(2,)", bytes)), dtype, expected));
    // Reversing all the bytes swaps the two elements too.
    const std::string big = Npy(">" + numpy, "(2, 1)", {bytes.rbegin(), bytes.rend()}, true);
    const Array swapped{{2, 1}, {values[1], values[0]}};
    EXPECT_TRUE(Matches(LoadArray(big), dtype, swapped));
    EXPECT_TRUE(Matches(LoadArray(Gzip(big)), dtype, swapped));
    EXPECT_TRUE(Matches(Load(Zip({{"w.npy", big}})).at("w"), dtype, swapped));
    EXPECT_TRUE(Matches(Load(Zip({{"w.npy", big, true}})).at("w"), dtype, swapped));
  }
}

TEST_F(Formats, UnsignedValueThatDoesNotFit) {
  const Tensor w = Load(Single("U64", "[1]", Bytes({uint64_t{1} << 63}))).at("w");
  EXPECT_ERROR(eval(w), FileError, "'w'", path, "9223372036854775808", "i64");
}

TEST_F(Formats, SafetensorsWithScalarEmptyUnalignedAndNonAsciiEntries) {
  const std::string header = "{" + Entry("\\u00e9\\n", "F64", "[]", "[1,9]") + "," +
                             Entry("none", "F32", "[3,0]", "[1,1]") + "," +
                             Entry("重み", "U8", "[1]", "[0,1]") +
                             R"(,"__metadata__":{"format":"pt"}}  )";
  const NamedTensors all = Load(Safetensors(header, "a" + Bytes({5.0})));
  EXPECT_EQ(all.size(), 3);
  EXPECT_TRUE(Matches(all.at("é\n"), f64, {{}, {5}}));
  EXPECT_TRUE(Matches(all.at("none"), f32, {{3, 0}, {}}));
  EXPECT_TRUE(Matches(all.at("重み"), u8, {{1}, {97}}));
  EXPECT_EQ(load_metadata(path), (Metadata{{"format", "pt"}}));
  EXPECT_TRUE(Load(Safetensors("{}", "")).empty());
}

TEST_F(Formats, HeaderSizeThatLooksLikeAnotherFormat) {
  for (const size_t size : {size_t{'{'}, size_t{'<'}, 0x280UL, 0x8b1fUL, 0x4b50UL, 0x80000UL}) {
    std::string header = "{" + Entry("w", "U8", "[]", "[0,1]") + "}";
    header.resize(size, ' ');
    EXPECT_TRUE(Is(Load(Safetensors(header, "a")).at("w"), 97)) << size;
  }
}

TEST_F(Formats, DamagedSafetensorsEntry) {
  const auto with = [&](const std::string& entries) {
    return Safetensors("{" + entries + "}", six);
  };
  const std::string first = Entry("a", "F32", "[2]", "[0,8]") + ",";
  EXPECT_ERROR_HERE(load(Put("file", Single("F32", "[2,2]", "four"))), FileError, "load", "'w'",
                    path, "(2, 2)", "16", "4");
  EXPECT_ERROR(Load(with(first + Entry("b", "F32", "[5]", "[4,24]"))), FileError, "'b'",
               "overlaps");
  EXPECT_ERROR(Load(with(first + Entry("b", "F32", "[3]", "[12,24]"))), FileError, "'b'", "gap");
  EXPECT_ERROR(Load(with(first + Entry("b", "F32", "[5]", "[8,28]"))), FileError, "'b'", "cut off");
  EXPECT_ERROR(Load(with(first + Entry("b", "F32", "[3]", "[8,20]"))), FileError, "too long", "4");
  EXPECT_ERROR(Load(with(first + Entry("a", "F32", "[4]", "[8,24]"))), FileError, "'a'", "twice");
  EXPECT_ERROR(eval(Load(Single("F4", "[2]", "a")).at("w")), FileError, "'w'", "F4");
  for (const char* shape : {"[-1]", "[1.0]", "[\"1\"]", "1", "null", "[18446744073709551615]"}) {
    EXPECT_ERROR(Load(Single("U8", shape, "a")), FileError, "'w'", "shape") << shape;
  }
  EXPECT_ERROR(Load(Single("U8", "[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]", "a")), FileError, "'w'",
               "17");
  for (const char* offsets : {"[24,0]", "[0]", "[0,24,24]", "{}"}) {
    EXPECT_ERROR(Load(with(Entry("w", "F32", "[6]", offsets))), FileError, "'w'", "data_offsets");
  }
  for (const char* fields : {"3", "[]", "{}", "{\"dtype\":1}"}) {
    EXPECT_ERROR(Load(with("\"w\":"s + fields)), FileError, "'w'", "dtype");
  }
  EXPECT_ERROR(Load(with("\"__metadata__\":3")), FileError, "__metadata__");
  EXPECT_ERROR(Load(with("\"\xff\":3")), FileError, path, "JSON");
  EXPECT_ERROR(Load(with("\"w\":" + std::string(1'000'000, '['))), FileError, path, "nested");
}

TEST_F(Formats, NpyInFortranOrder) {
  const std::string columns = Bytes<float>({1, 4, 2, 5, 3, 6});
  EXPECT_TRUE(Is(LoadArray(Npy("<f4", "(2, 3)", columns, true)), {{1, 2, 3}, {4, 5, 6}}));
  // More than one piece of the reader's, and widened on the way.
  std::string data;
  for (int i = 0; i < 70 * 50 * 30; ++i) data += Bytes<uint32_t>({static_cast<uint32_t>(i)});
  const Array expected =
      Generate({70, 50, 30}, [](const Dims& at) { return at[0] + 70.0 * (at[1] + 50 * at[2]); });
  EXPECT_TRUE(Matches(LoadArray(Npy("<u4", "(70, 50, 30)", data, true)), i64, expected));
}

TEST_F(Formats, NpyHeadersOfOtherWriters) {
  EXPECT_TRUE(Matches(LoadArray(Npy("<f8", "()", Bytes({5.0}))), f64, {{}, {5}}));
  EXPECT_TRUE(Matches(LoadArray(Npy("<f8", "(0, 2)", "", true)), f64, {{0, 2}, {}}));
  const std::string header = R"({"shape":(3L,2L),"fortran_order":False,"descr":"=f4"})";
  EXPECT_TRUE(Is(LoadArray(Npy(header, six)), {{1, 2}, {3, 4}, {5, 6}}));
  for (const std::string& version : {"\2\0"s, "\3\0"s}) {
    const std::string size = Bytes({static_cast<uint32_t>(header.size())});
    EXPECT_TRUE(
        Is(LoadArray("\x93NUMPY" + version + size + header + six), {{1, 2}, {3, 4}, {5, 6}}));
  }
}

TEST_F(Formats, DamagedOrForeignNpy) {
  EXPECT_ERROR(LoadArray(npy + "x"), FileError, path, "too long", "24", "25");
  EXPECT_ERROR(LoadArray(Npy("|O", "(1,)", "\x80\x04")), FileError, path, "pickle");
  for (const char* descr : {"<c32", "<U3", "<f16", "<M8[s]", "<"}) {
    EXPECT_ERROR(LoadArray(Npy(descr, "(3,)", six)), FileError, path, descr);
  }
  EXPECT_ERROR(LoadArray(Npy("{'descr': [('a', '<f4')]}", six)), FileError, "structured");
  EXPECT_ERROR(LoadArray(Npy("{'descr': '<f4', 'shape': (6,)}", six)), FileError, "fortran_order");
  EXPECT_ERROR(LoadArray(Npy("{'colour': 1}", six)), FileError, "colour");
  for (const char* shape : {"(-6,)", "6", "(6.0,)", "(2 3)", "(,)", "(99999999999999999999,)"}) {
    EXPECT_ERROR(LoadArray(Npy("<f4", shape, six)), FileError, path, "header") << shape;
  }
  EXPECT_ERROR(LoadArray("\x93NUMPY\4" + npy.substr(7)), FileError, "version 4.0");
}

TEST_F(Formats, NpzNamesAndFolders) {
  const NamedTensors all = Load(Zip({{"a/", ""}, {"a/é.npy", npy}, {"B.NPY", npy}, {"c", npy}}));
  EXPECT_EQ(all.size(), 3);
  for (const char* name : {"a/é", "B", "c"}) EXPECT_TRUE(Is(all.at(name), {{1, 2, 3}, {4, 5, 6}}));
  EXPECT_TRUE(load_metadata(path).empty());
  EXPECT_TRUE(Load(Zip({})).empty());
}

TEST_F(Formats, DamagedNpz) {
  EXPECT_ERROR(Load(Zip({{"w.npy", npy}, {"w.npy", npy}})), FileError, "'w'", "twice");
  EXPECT_ERROR(Load(Zip({{"w.npy", npy.substr(0, npy.size() - 1)}})), FileError, "'w'", "cut off");
  EXPECT_ERROR(Load(Zip({{"notes.txt", "hello"}})), FileError, "notes.txt", ".npy");
  std::string bytes = Zip({{"w.npy", npy}});
  bytes[bytes.find(six)] ^= 1;
  EXPECT_ERROR(ReadAll(bytes), FileError, "'w'", path, "CRC");
}

TEST_F(Formats, CutOffAnywhere) {
  for (const std::string& whole :
       {Single("F32", "[6]", six), Zip({{"w.npy", npy}}), Zip({{"w.npy", npy, true}})}) {
    for (size_t kept = 0; kept < whole.size(); ++kept) {
      EXPECT_ERROR(Load(whole.substr(0, kept)), FileError, path, "cut off|empty") << kept;
    }
  }
  for (const std::string& whole : {npy, Gzip(npy)}) {
    for (size_t kept = 0; kept < whole.size(); ++kept) {
      EXPECT_ERROR(LoadArray(whole.substr(0, kept)), FileError, path, "cut off|empty") << kept;
    }
  }
}

// Only an archive has checksums, so only there must the values be right.
TEST_F(Formats, AnyChangedByteGivesAFileErrorOrAValue) {
  for (const std::string& whole :
       {Single("F32", "[6]", six), npy, Zip({{"w.npy", npy}}), Zip({{"w.npy", npy, true}})}) {
    int rejected = 0;
    for (size_t at = 0; at < 2 * whole.size(); ++at) {
      std::string bytes = whole;
      bytes[at / 2] ^= at % 2 == 0 ? 0x01 : 0xff;
      try {
        const NamedTensors all = whole == npy ? NamedTensors{{"", LoadArray(bytes)}} : Load(bytes);
        for (const auto& [name, x] : all) {
          eval(x);
          EXPECT_TRUE(!whole.starts_with("PK") || Is(x, {{1, 2, 3}, {4, 5, 6}})) << at / 2;
        }
      } catch (const FileError&) {
        ++rejected;
      }
    }
    EXPECT_GT(rejected, whole.size());
  }
}

TEST_F(Formats, HugeClaimsAllocateNothing) {
  const ScopedConfig limit({.memory_limit = memory().bytes + (1 << 20)});
  EXPECT_ERROR(Load(Bytes<uint32_t>({4000000000, 0}) + "{}"), FileError, "4000000000");
  EXPECT_ERROR(Load(Bytes({UINT64_MAX}) + "{}"), FileError, path);
  const std::string terabyte = Entry("w", "U8", "[1099511627776]", "[0,1099511627776]");
  EXPECT_ERROR(Load(Safetensors("{" + terabyte + "}", six)), FileError, "'w'", "cut off");
  // The product wraps around to 0.
  EXPECT_ERROR(Load(Single("U8", "[4294967296,4294967296]", "")), FileError, "'w'", "impossible");
  EXPECT_ERROR(LoadArray("\x93NUMPY\2\0\xff\xff\xff\xff{"s), FileError, "4294967295");

  const std::string liar = Npy("|u1", "(4000000000,)", "");
  EXPECT_ERROR(LoadArray(liar), FileError, "4000000000");
  EXPECT_ERROR(LoadArray(Gzip(liar)), FileError, "4000000000");
  for (const bool deflated : {false, true}) {
    const auto claim = static_cast<uint32_t>(liar.size() + 4000000000);
    EXPECT_ERROR(ReadAll(Zip({{"w.npy", liar + six, deflated, claim}})), FileError, "'w'", path);
  }
}

TEST_F(Formats, SaysWhatAForeignFileIs) {
  const std::pair<std::string, const char*> files[] = {
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "Git LFS pointer"},
      {"\n<!DOCTYPE html>\n<html>404</html>", "HTML"},
      {"\x80\x04}\x94.", "pickle"},
      {"Entry not found", "Entry not found"},
      {"", "empty"}};
  for (const auto& [bytes, cause] : files) {
    EXPECT_ERROR(Load(bytes), FileError, path, cause);
    EXPECT_ERROR(load_metadata(path), FileError, "load_metadata", path, cause);
    EXPECT_ERROR(LoadArray(bytes), FileError, path, cause);
  }
  EXPECT_ERROR(Load(Zip({{"archive/data.pkl", "\x80\x02."}})), FileError, "damaged pickle");
  EXPECT_ERROR(Load(R"({"error": "no access"})"), FileError, "weight_map", "no access");
  EXPECT_ERROR(Load(npy), FileError, "load_array");
  EXPECT_ERROR(LoadArray(Single("U8", "[]", "a")), FileError, "safetensors");
  EXPECT_ERROR_HERE(load(PathOf("absent")), FileError, "absent", "No such file");
  EXPECT_ERROR_HERE(load(PathOf("")), FileError, "directory");
  EXPECT_ERROR_HERE(load(path + "\0x"s), ValueError, "zero byte");
}

TEST_F(Formats, Shards) {
  Put("one.safetensors", Single("F32", "[6]", six));
  Put("two.safetensors", Safetensors("{" + Entry("b", "U8", "[]", "[0,1]") + "}", "a"));
  const auto index = [](const std::string& file) {
    return R"({"metadata": {"total_size": 25}, "weight_map": {"w": "one.safetensors", "b": ")" +
           file + "\"}}";
  };
  const NamedTensors all = Load(index("two.safetensors"));
  EXPECT_EQ(all.size(), 2);
  EXPECT_FALSE(all.at("w").is_evaluated());
  EXPECT_TRUE(Is(all.at("w"), {1, 2, 3, 4, 5, 6}));
  EXPECT_TRUE(Is(all.at("b"), 97));
  EXPECT_EQ(load_metadata(path), (Metadata{{"total_size", "25"}}));

  EXPECT_ERROR(Load(index("three.safetensors")), FileError, "three.safetensors", "No such file");
  EXPECT_ERROR(Load(index("one.safetensors")), FileError, "'b'", "missing", "one.safetensors");
  EXPECT_ERROR(Load(index(PathOf("two.safetensors"))), FileError, "'b'", "folder");
  EXPECT_ERROR(Load(index("a/../two.safetensors")), FileError, "'b'", "folder");
  Put("two.safetensors", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_ERROR(Load(index("two.safetensors")), FileError, "two.safetensors", "LFS");
}

}  // namespace
}  // namespace lull::test
