// PyTorch's files, from the opcodes that Python's pickletools describes.
#pragma once

#include <string>
#include <vector>

#include "tests/testing/files.h"

namespace lull::test::pickle {

inline std::string Text(const std::string& text) {
  return "X" + Bytes({static_cast<uint32_t>(text.size())}) + text;
}
inline std::string Integer(int value) { return "J" + Bytes({value}); }
inline std::string Name(const std::string& module, const std::string& name) {
  return "c" + module + "\n" + name + "\n";
}

inline std::string Tuple(const std::vector<int>& integers) {
  std::string items;
  for (const int value : integers) items += Integer(value);
  return "(" + items + "t";
}

// Of the storage "0", which has six floats.
inline std::string View(int offset, const std::vector<int>& sizes,
                        const std::vector<int>& strides) {
  const std::string storage = "(" + Text("storage") + Name("torch", "FloatStorage") + Text("0") +
                              Text("cuda:0") + Integer(6) + "tQ";
  return Name("torch._utils", "_rebuild_tensor_v2") + "(" + storage + Integer(offset) +
         Tuple(sizes) + Tuple(strides) + "\x89" + Name("collections", "OrderedDict") + ")RtR";
}

inline std::string Archive(const std::string& object) {
  return Zip(
      {{"m/data.pkl", "\x80\x02" + object + "."}, {"m/data/0", Bytes<float>({0, 1, 2, 3, 4, 5})}});
}

// As before PyTorch 1.6.
inline std::string OldFile(const std::string& object) {
  return "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.M\xe9\x03.}." + object + ".]" +
         Text("0") + "a." + Bytes<int64_t>({6}) + Bytes<float>({0, 1, 2, 3, 4, 5});
}

}  // namespace lull::test::pickle
