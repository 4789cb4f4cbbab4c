// The 8-bit codes that quantised floats are stored as. Kernels handle a code as a float, and round it as they store it.
#pragma once

#include "gpu/prelude.cuh"
#include "gpu/ptx_codes.cuh"

struct qi8 {
  u8 bits;
};
struct qu8 {
  u8 bits;
};
struct e4m3 {
  u8 bits;
};

template <typename Element>
struct SumOf {
  using Type = float;
};
template <>
struct SumOf<qi8> {
  using Type = int;
};
template <>
struct SumOf<qu8> {
  using Type = int;
};
/// What tensor cores add up the products of an input in.
template <typename Element>
using Sum = typename SumOf<Element>::Type;

/// Rounds four floats to the nearest codes, saturating. The first takes the lowest address.
template <typename T>
SACCADE_DEVICE u32 pack_codes(float a, float b, float c, float d) {
  if constexpr (kIsSame<T, e4m3>) {
    return floats_to_e4m3x4(a, b, c, d);
  } else {
    return floats_to_bytes<kIsSame<T, qi8>>(a, b, c, d);
  }
}

/// By placing its bits in a float's, which is four times as quick as a conversion.
template <typename T>
SACCADE_DEVICE float code_in(u32 word, int byte) {
  if constexpr (kIsSame<T, e4m3>) {
    const int high = static_cast<int>(word << (24 - 8 * byte));
    return __uint_as_float(high >> 4 & 0x87f00000U) * 0x1p120F;
  } else {
    constexpr bool kIsSigned = kIsSame<T, qi8>;
    const u32 bits = __byte_perm(kIsSigned ? word ^ 0x80808080U : word, __float_as_uint(0x1p23F), 0x7650 + byte);
    return __uint_as_float(bits) - (kIsSigned ? 0x1p23F + 128 : 0x1p23F);
  }
}

/// On any GPU, as graph::round_to_float8() does it.
SACCADE_DEVICE float round_to_e4m3(float x) {
  x = min_or_nan(max_or_nan(x, -448.0F), 448.0F);
  const float large = fmaxf(__uint_as_float(__float_as_uint(x) & 0x7f800000U), 0x1p-6F) * 0x1.8p20F;
  return x + large - large;
}
