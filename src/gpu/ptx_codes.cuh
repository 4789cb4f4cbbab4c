// PTX for 8-bit codes. Include it through gpu/codes.cuh.
#pragma once

#define SACCADE_FLOATS_TO_BYTES(type)                                                                    \
  asm("{\n.reg .s32 a, b, c, d, high;\n"                                                                 \
      "cvt.rni.s32.f32 a, %1;\ncvt.rni.s32.f32 b, %2;\ncvt.rni.s32.f32 c, %3;\ncvt.rni.s32.f32 d, %4;\n" \
      "cvt.pack.sat." type ".s32.b32 high, d, c, 0;\ncvt.pack.sat." type ".s32.b32 %0, b, a, high;\n}"   \
      : "=r"(word)                                                                                       \
      : "f"(a), "f"(b), "f"(c), "f"(d))

/// Rounds to nearest even and saturates; NaN gives 0. For sm_90 ptxas makes two instructions of all this.
template <bool Signed>
SACCADE_DEVICE u32 floats_to_bytes(float a, float b, float c, float d) {
  u32 word;
  if constexpr (Signed) {
    SACCADE_FLOATS_TO_BYTES("s8");
  } else {
    SACCADE_FLOATS_TO_BYTES("u8");
  }
  return word;
}
#undef SACCADE_FLOATS_TO_BYTES

/// From sm_89 on.
SACCADE_DEVICE u32 floats_to_e4m3x4(float a, float b, float c, float d) {
  u32 word;
  asm("{\n.reg .b16 low, high;\ncvt.rn.satfinite.e4m3x2.f32 low, %2, %1;\ncvt.rn.satfinite.e4m3x2.f32 high, %4, %3;\n"
      "mov.b32 %0, {low, high};\n}"
      : "=r"(word)
      : "f"(a), "f"(b), "f"(c), "f"(d));
  return word;
}

/// As store_16_bytes_if().
SACCADE_DEVICE void store_8_bytes_if(bool wanted, void* address, u32 a, u32 b) {
  asm volatile("{\n.reg .pred p;\nsetp.ne.u32 p, %0, 0;\n@p st.global.v2.u32 [%1], {%2, %3};\n}" ::"r"(u32{wanted}),
               "l"(address), "r"(a), "r"(b));
}
