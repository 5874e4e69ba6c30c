#include "onnx/format/basics.h"

#include <algorithm>
#include <array>

#include "absl/strings/escaping.h"

namespace lull::onnx::detail {
namespace {

struct ElementType {
  const char* name;
  std::optional<DType> dtype;
  int bytes;
};

// In the order of their numbers.
constexpr auto kElementTypes = std::to_array<ElementType>({
    {"undefined"},
    {"float", f32, 4},
    {"uint8", u8, 1},
    {"int8", i8, 1},
    {"uint16"},
    {"int16"},
    {"int32", i32, 4},
    {"int64", i64, 8},
    {"string"},
    {"bool", boolean, 1},
    {"float16", f16, 2},
    {"double", f64, 8},
    {"uint32"},
    {"uint64"},
    {"complex64", c64, 8},
    {"complex128", c128, 16},
    {"bfloat16", bf16, 2},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
});

bool IsListed(int64_t code) { return code >= 0 && code < std::ssize(kElementTypes); }

}  // namespace

std::string Quoted(std::string_view name) {
  return "'" + absl::Utf8SafeCHexEscape(name.substr(0, 200)) + "'";
}

std::optional<DType> DTypeOf(int64_t code) {
  return IsListed(code) ? kElementTypes[code].dtype : std::nullopt;
}

int CodeOf(DType dtype) {
  return static_cast<int>(
      std::ranges::find(kElementTypes, std::optional(dtype), &ElementType::dtype) -
      kElementTypes.begin());
}

std::string NameOfType(int64_t code) {
  return IsListed(code) ? kElementTypes[code].name : Text("number ", code);
}

int BytesOf(DType dtype) { return kElementTypes[CodeOf(dtype)].bytes; }

int64_t CountOf(std::span<const int64_t> sizes) {
  constexpr int64_t kMaxCount = int64_t{1} << 58;
  int64_t count = 1, bound = 1;
  for (const int64_t size : sizes) {
    if (size < 0 || size > kMaxCount / bound) Fail<ShapeError>("the size ", size, " is impossible");
    count *= size;
    bound *= std::max<int64_t>(size, 1);
  }
  return count;
}

}  // namespace lull::onnx::detail
