// IDX: two zero bytes, a type code, the rank, a 32-bit size for each axis, and the elements, all
// big-endian.
#include <algorithm>
#include <array>
#include <vector>

#include "imperative/io/formats.h"

namespace lull::internal::io {

Array ReadIdxHeader(const std::string& what, const Source& source) {
  const auto next_word = [&] {
    uint32_t word = 0;
    if (source(&word, sizeof word) != sizeof word) Reject(what, "is cut off in its header");
    return __builtin_bswap32(word);
  };
  const uint32_t magic = next_word();
  // NumPy's names for the codes from 8 on.
  constexpr std::array kTypes = {"u1", "i1", "", "i2", "i4", "f4", "f8"};
  const uint32_t code = magic >> 8;
  const Element* element =
      code - 8 < kTypes.size() ? FindElement(&Element::numpy, kTypes[code - 8]) : nullptr;
  if (element == nullptr) Reject(what, "is damaged: IDX has no type with the code ", code);
  std::vector<int64_t> sizes(magic & 255);
  std::ranges::generate(sizes, next_word);
  return {what, *element, sizes, /*big_endian=*/true};
}

}  // namespace lull::internal::io
