// Stands in for src/gpu/ptx_codes.cuh.
#pragma once

template <bool Signed>
u32 floats_to_bytes(float a, float b, float c, float d) {
  const auto narrow = [](float value) -> u32 {
    return value != value ? 0 : lrintf(fminf(fmaxf(value, Signed ? -128 : 0), Signed ? 127 : 255)) & 0xff;
  };
  return narrow(a) | narrow(b) << 8 | narrow(c) << 16 | narrow(d) << 24;
}

inline u32 floats_to_e4m3x4(float a, float b, float c, float d) {
  if (__CUDA_ARCH__ < 890) emulator::fault("FP8 before sm_89");
  const auto narrow = [](float value) -> u32 {
    if (value != value) return 0x7f;
    const float size = fminf(fabsf(value), 448);
    const int exponent = size < 0x1p-6F ? -6 : static_cast<int>(__float_as_uint(size) >> 23) - 127;
    return (exponent + 6) * 8 + lrintf(ldexpf(size, 3 - exponent)) | __float_as_uint(value) >> 31 << 7;
  };
  return narrow(a) | narrow(b) << 8 | narrow(c) << 16 | narrow(d) << 24;
}

inline void store_8_bytes_if(bool wanted, void* address, u32 a, u32 b) {
  if (wanted) *static_cast<u64*>(address) = a | u64{b} << 32;
}
