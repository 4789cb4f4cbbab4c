// What every kernel starts from. Kernels include no system header, which keeps NVRTC quick.
#pragma once

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};

template <typename A, typename B>
constexpr bool kIsSame = false;
template <typename T>
constexpr bool kIsSame<T, T> = true;

#define SACCADE_DEVICE __device__ __forceinline__

// All inline PTX is in gpu/ptx*.cuh, so that the emulator under tests/ can put C++ in its place.
#include "gpu/ptx.cuh"

constexpr u32 kAllLanes = 0xffffffffU;

// Without the instructions of sm_80, or on the emulator.
#if __CUDA_ARCH__ < 800 || !defined(__CUDACC__)
SACCADE_DEVICE u32 floats_to_bf16x2(float low, float high) {
  const auto narrow = [](float value) -> u32 {
    const u32 bits = __float_as_uint(value);
    return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  };
  return narrow(low) | narrow(high) << 16;
}
SACCADE_DEVICE float max_or_nan(float a, float b) { return a > b || a != a ? a : b; }
SACCADE_DEVICE float min_or_nan(float a, float b) { return a < b || a != a ? a : b; }
#endif

/// The sum of `value` over the lanes in `lanes`, all of which must call it.
SACCADE_DEVICE int sum_over_lanes(u32 lanes, int value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_add_sync(lanes, value);
#else
  int total = 0;
  for (u32 left = lanes; left != 0; left &= left - 1) total += __shfl_sync(lanes, value, __ffs(left) - 1);
  return total;
#endif
}

template <typename T>
SACCADE_DEVICE float to_float(T value) {
  return static_cast<float>(value);
}
SACCADE_DEVICE float to_float(f16 value) { return f16_to_float(value.bits); }
SACCADE_DEVICE float to_float(bf16 value) { return __uint_as_float(static_cast<u32>(value.bits) << 16); }

/// Rounds two floats to a 16-bit type; `low` takes the lower address.
template <typename T>
SACCADE_DEVICE u32 pack_pair(float low, float high);
template <>
SACCADE_DEVICE u32 pack_pair<f16>(float low, float high) {
  return floats_to_f16x2(low, high);
}
template <>
SACCADE_DEVICE u32 pack_pair<bf16>(float low, float high) {
  return floats_to_bf16x2(low, high);
}

template <typename T>
SACCADE_DEVICE T from_float(float value) {
  return static_cast<T>(value);
}
template <>
SACCADE_DEVICE f16 from_float<f16>(float value) {
  return {static_cast<u16>(pack_pair<f16>(value, 0.0F))};
}
template <>
SACCADE_DEVICE bf16 from_float<bf16>(float value) {
  return {static_cast<u16>(pack_pair<bf16>(value, 0.0F))};
}

#if __CUDA_ARCH__ < 800 || !defined(__CUDACC__)
template <typename T>
SACCADE_DEVICE u32 max_or_nan_of_pairs(u32 a, u32 b) {
  const auto half = [](u32 word) { return to_float(T{static_cast<u16>(word)}); };
  return pack_pair<T>(max_or_nan(half(a), half(b)), max_or_nan(half(a >> 16), half(b >> 16)));
}
#endif
