// What sm_75 lacks of gpu/ptx_mma.cuh, made of what it has. Include it through that header.
#pragma once

/// The first `valid_bytes` of 16 aligned bytes, then zeros.
SACCADE_DEVICE uint4 load_valid_bytes(const void* global, u32 valid_bytes) {
  uint4 bytes{};
  if (valid_bytes > 0) bytes = __ldcg(static_cast<const uint4*>(global));
  const auto keep = [&](u32 word, u32 first) {
    return valid_bytes >= first + 4 ? word : valid_bytes <= first ? 0 : word & ((1U << (valid_bytes - first) * 8) - 1);
  };
  return {keep(bytes.x, 0), keep(bytes.y, 4), keep(bytes.z, 8), keep(bytes.w, 12)};
}

SACCADE_DEVICE void copy_async(u32 shared, const void* global, u32 valid_bytes) {
  store_shared(shared, load_valid_bytes(global, valid_bytes));
}
SACCADE_DEVICE void commit_copies() {}
template <int Pending>
SACCADE_DEVICE void wait_for_copies() {}

/// The bytes wait in registers, so that the load's latency passes behind other work.
class ChunkCopy {
 public:
  SACCADE_DEVICE void start(bool wanted, u32 shared, const void* global, bool is_valid) {
    start_part(wanted, shared, nullptr, 0);
    if (wanted && is_valid) bytes_ = __ldcg(static_cast<const uint4*>(global));
  }
  SACCADE_DEVICE void start_part(bool wanted, u32 shared, const void* global, u32 valid_bytes) {
    wanted_ = wanted;
    shared_ = shared;
    bytes_ = load_valid_bytes(global, wanted ? valid_bytes : 0);
  }
  SACCADE_DEVICE void land() const {
    if (wanted_) store_shared(shared_, bytes_);
  }

 private:
  bool wanted_;
  u32 shared_;
  uint4 bytes_;
};

template <typename T>
SACCADE_DEVICE float dot_of_words(u32 a, u32 b, float sum) {
  if constexpr (sizeof(T) == 4) {
    return fmaf(__uint_as_float(a), __uint_as_float(b), sum);
  } else {
    const auto element = [](u32 bits) { return to_float(T{static_cast<u16>(bits)}); };
    return fmaf(element(a >> 16), element(b >> 16), fmaf(element(a), element(b), sum));
  }
}

/// Its tensor cores take neither BF16 nor TF32, so for those the lanes pass their fragments round. `float` is then
/// FP32.
template <typename T>
SACCADE_DEVICE void mma(float* sums, const u32 (&a)[4], u32 b0, u32 b1) {
  if constexpr (kIsSame<T, f16>) {
    mma_16_bytes(sums, a[0], a[1], b0);
    mma_16_bytes(sums, a[2], a[3], b1);
  } else {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int word = 0; word < 8; ++word) {
      u32 rows[2];
      u32 columns[2];
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        rows[i] = __shfl_sync(kAllLanes, a[word / 4 * 2 + i], word % 4, 4);
        columns[i] = __shfl_sync(kAllLanes, word < 4 ? b0 : b1, (lane % 4 * 2 + i) * 4 + word % 4);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[i] = dot_of_words<T>(rows[i / 2], columns[i % 2], sums[i]);
    }
  }
}

template <typename T>
SACCADE_DEVICE void mma(int* sums, const u32 (&a)[4], u32 b0, u32 b1) {
#pragma unroll
  for (int i = 0; i < 4; ++i) mma_8_rows<T>(sums + i % 2 * 2, a[i], i < 2 ? b0 : b1);
}
