// Storage for what an op takes besides its operands. Each op has one plain struct for that, and
// graph/program/ops/attributes.h lists them.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <type_traits>

namespace lull::graph {

// Attributes are hashed and compared as bytes, so they may have no padding.
template <class T>
concept PlainAttribute =
    (std::is_class_v<T> || std::is_enum_v<T>) && std::has_unique_object_representations_v<T>;

// Holds any attribute of more than kMinBytes, and at most kMaxBytes. `{}` is none.
template <size_t kMinBytes, size_t kMaxBytes>
class AttributeStorage {
 public:
  template <class T>
  // NOLINTNEXTLINE(bugprone-sizeof-expression): the lower bound may be 0.
  static constexpr bool kHolds = kMinBytes < sizeof(T) && sizeof(T) <= kMaxBytes;

  AttributeStorage() = default;
  template <class T>
    requires(kHolds<T> && PlainAttribute<T>)
  AttributeStorage(const T& attribute) : words_{} {  // NOLINT(google-explicit-constructor)
    std::memcpy(words_.data(), &attribute, sizeof attribute);
  }

  template <class T>
    requires kHolds<T>
  T As() const {
    T attribute;
    std::memcpy(static_cast<void*>(&attribute), words_.data(), sizeof attribute);
    return attribute;
  }

  std::span<const int64_t, kMaxBytes / 8> words() const { return words_; }
  // The array's own comparison would be a call.
  bool operator==(const AttributeStorage& other) const {
    return std::memcmp(words_.data(), other.words_.data(), kMaxBytes) == 0;
  }

 private:
  std::array<int64_t, kMaxBytes / 8> words_;
};

// A small attribute lies in its node or instruction. A wide one lies in the node's Detail, or in a
// table of the Program, and the instruction then holds its WideIndex.
using Attribute = AttributeStorage<0, 8>;
using WideAttribute = AttributeStorage<8, 64>;
enum class WideIndex : int32_t {};

// What the op table knows of an op's struct.
struct AttributeType {
  bool is_wide = false;
  std::string (*print)(std::span<const int64_t> words) = nullptr;  // Null if it has none.
};

template <PlainAttribute T>
inline constexpr AttributeType kAttribute = {
    WideAttribute::kHolds<T>, [](std::span<const int64_t> words) {
      T attribute;
      std::memcpy(static_cast<void*>(&attribute), words.data(), sizeof attribute);
      return PrintAttribute(attribute);
    }};

}  // namespace lull::graph
