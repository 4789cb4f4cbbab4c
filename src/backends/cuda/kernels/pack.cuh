// Consecutive elements that move between memory and registers in as few instructions as possible.
#pragma once

#include "gpu/codes.cuh"

template <typename T, int Count>
struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) Pack {
  T items[Count];

  SACCADE_DEVICE T get(int i) const { return items[i]; }

  template <typename Value>
  SACCADE_DEVICE static Pack of(const Value* values) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < Count; ++i) pack.items[i] = static_cast<T>(values[i]);
    return pack;
  }
};

/// 16-bit floats are held in pairs; the compiler would otherwise give each a register of its own.
template <typename T, int Count>
struct alignas(2 * Count < 16 ? 2 * Count : 16) HalfPack {
  u32 pairs[Count / 2];

  SACCADE_DEVICE u32 word(int i) const { return pairs[i]; }
  SACCADE_DEVICE float get(int i) const {
    return to_float(T{static_cast<u16>(i % 2 == 0 ? pairs[i / 2] : pairs[i / 2] >> 16)});
  }

  SACCADE_DEVICE static Pack<T, Count> of(const float* values) {
    Pack<T, Count> pack;
#pragma unroll
    for (int i = 0; i < Count; i += 2) pack.pairs[i / 2] = pack_pair<T>(values[i], values[i + 1]);
    return pack;
  }
};

template <typename T>
struct HalfPack<T, 1> {
  T item;

  SACCADE_DEVICE float get(int /*i*/) const { return to_float(item); }
  SACCADE_DEVICE static Pack<T, 1> of(const float* values) { return {{from_float<T>(values[0])}}; }
};

template <int Count>
struct Pack<f16, Count> : HalfPack<f16, Count> {};
template <int Count>
struct Pack<bf16, Count> : HalfPack<bf16, Count> {};

template <int Count>
struct CodeWords {
  u32 words[Count / 4];
};
template <>
struct CodeWords<2> {
  u16 words[1];
};
template <>
struct CodeWords<1> {
  u8 words[1];
};

template <typename T, int Count>
struct alignas(Count) CodePack : CodeWords<Count> {
  SACCADE_DEVICE u32 word(int i) const { return this->words[i]; }
  SACCADE_DEVICE float get(int i) const { return code_in<T>(word(i / 4), i % 4); }

  SACCADE_DEVICE static Pack<T, Count> of(const float* values) {
    const auto at = [&](int i) { return i < Count ? values[i] : 0.0F; };
    Pack<T, Count> pack;
#pragma unroll
    for (int i = 0; i < Count; i += 4) pack.words[i / 4] = pack_codes<T>(at(i), at(i + 1), at(i + 2), at(i + 3));
    return pack;
  }
};

template <int Count>
struct Pack<qi8, Count> : CodePack<qi8, Count> {};
template <int Count>
struct Pack<qu8, Count> : CodePack<qu8, Count> {};
template <int Count>
struct Pack<e4m3, Count> : CodePack<e4m3, Count> {};

/// Zeros unless `wanted`.
template <int Count, typename T>
SACCADE_DEVICE Pack<T, Count> load_pack(const T* address, bool wanted = true) {
  Pack<T, Count> pack{};
  if (wanted) pack = *reinterpret_cast<const Pack<T, Count>*>(address);
  return pack;
}

/// Stores the first `valid` of `Count` values, `stride` apart. `Aligned` promises a stride of 1 and a pack's alignment.
template <int Count, bool Aligned, typename T, typename Value, typename Stride>
SACCADE_DEVICE void store_values(T* address, Stride stride, const Value* values, int valid) {
  if (Aligned && valid >= Count) {
    *reinterpret_cast<Pack<T, Count>*>(address) = Pack<T, Count>::of(values);
    return;
  }
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    if (i < valid) *reinterpret_cast<Pack<T, 1>*>(address + i * stride) = Pack<T, 1>::of(values + i);
  }
}
