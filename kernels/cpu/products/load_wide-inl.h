// Highway includes this once for each instruction set.
#if defined(LULL_LOAD_WIDE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LULL_LOAD_WIDE_INL_H_
#undef LULL_LOAD_WIDE_INL_H_
#else
#define LULL_LOAD_WIDE_INL_H_
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace lull::kernels::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Up to `count` elements of a narrower type.
template <class D, class From>
HWY_INLINE hn::Vec<D> LoadWide(D d, const From* from, int64_t count) {
  const hn::Rebind<From, D> narrow;
  const auto stored =
      count >= int64_t{hn::MaxLanes(d)} ? hn::LoadU(narrow, from) : hn::LoadN(narrow, from, count);
  if constexpr (sizeof(From) == 1 && std::is_same_v<hn::TFromD<D>, float>) {
    return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<D>(), stored));
  } else if constexpr (std::is_same_v<From, hwy::float16_t> && HWY_TARGET == HWY_SSE2) {
    // Highway's emulation takes the exponent of infinities and NaNs for one more of a number's.
    const auto wide = hn::PromoteTo(d, stored);
    return hn::IfThenElse(hn::Abs(wide) >= hn::Set(d, 65536), hn::Or(wide, hn::Inf(d)), wide);
  } else {
    return hn::PromoteTo(d, stored);
  }
}

}  // namespace lull::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
