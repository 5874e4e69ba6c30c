// Each block type gives its weights as number * scale - minimum, in groups. One without minimums
// becomes quantized storage, and any other f32. Both have the type's exact values.
#include "imperative/io/gguf_types.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

#include "imperative/io/arrays.h"
#include "imperative/ops/quantized.h"

namespace lull::internal::io {
namespace {

using kernels::QuantizedLayout;

struct Unpacked {
  std::array<int8_t, 256> numbers;
  std::array<float, 16> scales, minimums;
};

float HalfAt(const uint8_t* at) {
  _Float16 half;
  std::memcpy(&half, at, sizeof half);
  return static_cast<float>(half);
}

// Each run of `run` bytes holds one field of each of its numbers, then the next run's worth, and so
// on up through its bits. This ORs those fields into the numbers, from bit `place` on.
template <int kBits, int kRun>
void OrFields(const uint8_t* bytes, int count, int place, Unpacked& block) {
  for (int8_t *to = block.numbers.data(), *end = to + count; to < end; bytes += kRun) {
    for (int shift = 0; shift < 8; shift += kBits, to += kRun) {
      for (int i = 0; i < kRun; ++i)
        to[i] = static_cast<int8_t>((place > 0 ? to[i] : 0) |
                                    (bytes[i] >> shift & ((1 << kBits) - 1)) << place);
    }
  }
}

void Centre(int count, int zero, Unpacked& block) {
  for (int i = 0; i < count; ++i) block.numbers[i] = static_cast<int8_t>(block.numbers[i] - zero);
}

// Q4_0, Q4_1, Q5_0 and Q5_1: a scale, any addend, any fifth bits, and nibbles.
template <int kBits, bool kHasAddend>
void UnpackSmall(const uint8_t* bytes, Unpacked& block) {
  const uint8_t* const rest = bytes + (kHasAddend ? 4 : 2);
  block.scales[0] = HalfAt(bytes);
  block.minimums[0] = kHasAddend ? -HalfAt(bytes + 2) : 0;
  OrFields<4, 16>(rest + (kBits == 5 ? 4 : 0), 32, 0, block);
  if (kBits == 5) OrFields<1, 1>(rest, 32, 4, block);
  if (!kHasAddend) Centre(32, 1 << (kBits - 1), block);
}

void UnpackQ8(const uint8_t* bytes, Unpacked& block) {
  block.scales[0] = HalfAt(bytes);
  std::memcpy(block.numbers.data(), bytes + 2, 32);
}

void UnpackQ2K(const uint8_t* bytes, Unpacked& block) {
  OrFields<2, 32>(bytes + 16, 256, 0, block);
  for (int i = 0; i < 16; ++i) {
    block.scales[i] = HalfAt(bytes + 80) * (bytes[i] & 15);
    block.minimums[i] = HalfAt(bytes + 82) * (bytes[i] >> 4);
  }
}

void UnpackQ3K(const uint8_t* bytes, Unpacked& block) {
  OrFields<4, 8>(bytes + 96, 16, 0, block);
  OrFields<2, 4>(bytes + 104, 16, 4, block);
  for (int i = 0; i < 16; ++i) block.scales[i] = HalfAt(bytes + 108) * (block.numbers[i] - 32);
  OrFields<2, 32>(bytes + 32, 256, 0, block);
  OrFields<1, 32>(bytes, 256, 2, block);
  Centre(256, 4, block);
}

// Q4_K and Q5_K. The last four scales and minimums have their top bits above the first four.
template <int kBits>
void UnpackLarge(const uint8_t* bytes, Unpacked& block) {
  const uint8_t* const six = bytes + 4;
  for (int i = 0; i < 8; ++i) {
    const int scale = i < 4 ? six[i] & 63 : (six[i + 4] & 15) | six[i - 4] >> 6 << 4;
    const int minimum = i < 4 ? six[i + 4] & 63 : six[i + 4] >> 4 | six[i] >> 6 << 4;
    block.scales[i] = HalfAt(bytes) * scale;
    block.minimums[i] = HalfAt(bytes + 2) * minimum;
  }
  OrFields<4, 32>(bytes + (kBits == 5 ? 48 : 16), 256, 0, block);
  if (kBits == 5) OrFields<1, 32>(bytes + 16, 256, 4, block);
}

void UnpackQ6K(const uint8_t* bytes, Unpacked& block) {
  OrFields<4, 64>(bytes, 256, 0, block);
  OrFields<2, 32>(bytes + 128, 256, 4, block);
  Centre(256, 32, block);
  for (int i = 0; i < 16; ++i)
    block.scales[i] = HalfAt(bytes + 208) * static_cast<int8_t>(bytes[192 + i]);
}

struct BlockType {
  const char* name;
  int length, bytes, group;
  int bits;  // Of the quantized storage that holds it, or 0 if it has minimums.
  void (*unpack)(const uint8_t* bytes, Unpacked& block);
};

const BlockType* FindBlockType(uint32_t type) {
  static const auto& types =
      *new std::map<uint32_t, BlockType>{{2, {"Q4_0", 32, 18, 32, 4, UnpackSmall<4, false>}},
                                         {3, {"Q4_1", 32, 20, 32, 0, UnpackSmall<4, true>}},
                                         {6, {"Q5_0", 32, 22, 32, 8, UnpackSmall<5, false>}},
                                         {7, {"Q5_1", 32, 24, 32, 0, UnpackSmall<5, true>}},
                                         {8, {"Q8_0", 32, 34, 32, 8, UnpackQ8}},
                                         {10, {"Q2_K", 256, 84, 16, 0, UnpackQ2K}},
                                         {11, {"Q3_K", 256, 110, 16, 4, UnpackQ3K}},
                                         {12, {"Q4_K", 256, 144, 32, 0, UnpackLarge<4>}},
                                         {13, {"Q5_K", 256, 176, 32, 0, UnpackLarge<5>}},
                                         {14, {"Q6_K", 256, 210, 16, 8, UnpackQ6K}}};
  const auto found = types.find(type);
  return found != types.end() ? &found->second : nullptr;
}

// Null for a type that is in blocks, or unknown.
const Element* FindPlainType(uint32_t type) {
  constexpr auto kNames = std::to_array<std::pair<uint32_t, std::string_view>>({{0, "F32"},
                                                                                {1, "F16"},
                                                                                {24, "I8"},
                                                                                {25, "I16"},
                                                                                {26, "I32"},
                                                                                {27, "I64"},
                                                                                {28, "F64"},
                                                                                {30, "BF16"}});
  const auto* found =
      std::ranges::find(kNames, type, &std::pair<uint32_t, std::string_view>::first);
  return found != kNames.end() ? FindElement(&Element::safetensors, found->second) : nullptr;
}

std::string NameOfUnread(uint32_t type) {
  constexpr std::array kNames = {"Q8_K",   "IQ2_XXS", "IQ2_XS", "IQ3_XXS", "IQ1_S",
                                 "IQ4_NL", "IQ3_S",   "IQ2_S",  "IQ4_XS"};
  return type - 15 < kNames.size() ? kNames[type - 15] : graph::Text("number ", type);
}

struct BlockArray {
  // Calls visit(row, the group's number in that, its numbers, scale, minimum).
  void ForEachGroup(const auto& visit) const {
    const Source source = file->From(offset);
    const int64_t per_row = length / type->length;
    std::string piece;
    Unpacked block{};
    for (int64_t index = 0, row = 0, group = 0; index < rows * per_row;) {
      const int64_t count = std::min<int64_t>(rows * per_row - index, 4096);
      piece.resize(count * type->bytes);
      if (source(piece.data(), std::ssize(piece)) != std::ssize(piece)) Reject(what, "is cut off");
      for (size_t at = 0; at < piece.size(); at += type->bytes, ++index) {
        type->unpack(reinterpret_cast<const uint8_t*>(&piece[at]), block);
        for (int i = 0; i * type->group < type->length; ++i)
          visit(row, group++, &block.numbers[i * type->group], block.scales[i], block.minimums[i]);
        if (group * type->group == length) std::tie(row, group) = std::pair(row + 1, 0);
      }
    }
  }

  std::string what;
  const BlockType* type;
  int64_t rows, length;
  SharedFile file;
  int64_t offset;
};

kernels::Buffer ReadDecoded(const BlockArray& array) {
  kernels::Buffer buffer(array.rows * array.length * 4);
  auto* to = reinterpret_cast<float*>(buffer.data());
  array.ForEachGroup([&](int64_t, int64_t, const int8_t* numbers, float scale, float minimum) {
    for (int i = 0; i < array.type->group; ++i) *to++ = scale * numbers[i] - minimum;
  });
  return buffer;
}

// Of a row's group among the scales.
int64_t PlaceOf(int64_t groups, int64_t row, int64_t group) {
  return (row / QuantizedLayout::kPanelRows * groups + group) * QuantizedLayout::kPanelRows +
         row % QuantizedLayout::kPanelRows;
}

kernels::Buffer ZeroedIfPadded(int64_t bytes, const QuantizedLayout& layout) {
  kernels::Buffer buffer(bytes);
  if (layout.rows % QuantizedLayout::kPanelRows != 0) std::memset(buffer.data(), 0, bytes);
  return buffer;
}

kernels::Buffer ReadNumbers(const BlockArray& array, const QuantizedLayout& layout) {
  kernels::Buffer buffer = ZeroedIfPadded(layout.panels() * layout.panel_bytes(), layout);
  const int64_t groups = layout.groups(), words = layout.words();
  std::byte* const data = buffer.data();
  array.ForEachGroup([&](int64_t row, int64_t group, const int8_t* numbers, float, float) {
    const int64_t lane = row % QuantizedLayout::kPanelRows;
    std::byte* to = data + ((PlaceOf(groups, row, group) - lane) * words + lane) * 4;
    for (int64_t i = 0; i < words; ++i, to += QuantizedLayout::kWordBytes) {
      std::array<uint32_t, 2> fours{};
      layout.bits == 8 ? std::memcpy(fours.data(), numbers + 4 * i, 4)
                       : std::memcpy(fours.data(), numbers + 8 * i, 8);
      // Flipping the sign's bit adds the zero.
      const uint32_t word =
          layout.bits == 8 ? fours[0] ^ 0x80808080
                           : ((fours[0] & 0x0f0f0f0f) | (fours[1] & 0x0f0f0f0f) << 4) ^ 0x88888888;
      std::memcpy(to, &word, 4);
    }
  });
  return buffer;
}

template <class T>
kernels::Buffer ReadScales(const BlockArray& array, const QuantizedLayout& layout) {
  kernels::Buffer buffer =
      ZeroedIfPadded(kernels::Product(ScalesShape(layout)) * sizeof(T), layout);
  const int64_t groups = layout.groups();
  T* const scales = reinterpret_cast<T*>(buffer.data());
  array.ForEachGroup([&](int64_t row, int64_t group, const int8_t*, float scale, float) {
    scales[PlaceOf(groups, row, group)] = static_cast<T>(scale);
  });
  return buffer;
}

}  // namespace

int64_t GgufBytes(const std::string& what, const Shape& shape, uint32_t type) {
  const int64_t count = StoredBytes({what, ElementOf(u8), shape});
  if (const Element* element = FindPlainType(type)) return count * element->bytes;
  const BlockType* block = FindBlockType(type);
  if (block == nullptr) return 0;
  if (shape.rank() == 0 || shape[-1] % block->length != 0)
    Reject(what, "is damaged: shape ", shape, " has no whole blocks of ", block->name);
  return count / block->length * block->bytes;
}

Tensor OpenGgufTensor(const std::string& what, const Shape& shape, uint32_t type,
                      const SharedFile& file, int64_t offset) {
  if (const Element* element = FindPlainType(type))
    return Lazily({what, *element, shape}, file, offset);
  const BlockType* block = FindBlockType(type);
  if (block == nullptr)
    return Lazily(
        Unreadable(what, shape, "has the type " + NameOfUnread(type) + ", which lull lacks"), file,
        offset);
  const int64_t count = kernels::Product(shape);
  if (block->bits == 0 || shape.rank() == 1 || count == 0) {
    const BlockArray array{what, block, 1, count, file, offset};
    return Lazily({what, ElementOf(f32), shape}, file, [=] { return ReadDecoded(array); });
  }
  const graph::Quantization quantization =
      QuantizationFor({shape, f32}, {block->bits, block->group});
  const QuantizedLayout layout = LayoutOf(shape, quantization);
  const BlockArray array{what, block, layout.rows, layout.length, file, offset};
  const bool has_halves = block->length == block->group;
  return Assemble(
      {Lazily({what, ElementOf(u8), NumbersShape(layout)}, file,
              [=] { return ReadNumbers(array, layout); }),
       Lazily(
           {what, ElementOf(has_halves ? f16 : f32), ScalesShape(layout)}, file,
           [=] { return (has_halves ? ReadScales<_Float16> : ReadScales<float>)(array, layout); }),
       quantization},
      shape);
}

}  // namespace lull::internal::io
