// Stands in for src/gpu/ptx_mma.cuh.
#pragma once

#include "gpu/codes.cuh"

namespace emulator {
template <typename T>
constexpr Operand kOperand = __is_same(T, f16)    ? Operand::kFloat16
                             : __is_same(T, bf16) ? Operand::kBfloat16
                             : __is_same(T, e4m3) ? Operand::kFloat8
                             : __is_same(T, qi8)  ? Operand::kSigned
                             : __is_same(T, qu8)  ? Operand::kUnsigned
                                                  : Operand::kTf32;
}

using emulator::shared_address;

inline void load_matrices(u32 (&fragment)[4], u32 shared) { emulator::load_matrices(fragment, shared, false); }
inline void load_matrices_transposed(u32 (&fragment)[4], u32 shared) {
  emulator::load_matrices(fragment, shared, true);
}

#if __CUDA_ARCH__ >= 800

using emulator::commit_copies;
using emulator::copy_async;

template <int Pending>
void wait_for_copies() {
  emulator::wait_for_copies(Pending);
}

struct ChunkCopy {
  void start(bool wanted, u32 shared, const void* global, bool is_valid) {
    start_part(wanted, shared, global, is_valid ? 16 : 0);
  }
  void start_part(bool wanted, u32 shared, const void* global, u32 valid_bytes) {
    if (wanted) copy_async(shared, global, valid_bytes);
  }
  void land() const {}
};

template <typename T>
void mma(Sum<T>* sums, const u32 (&a)[4], u32 b0, u32 b1) {
  static_assert(!__is_same(T, e4m3) || __CUDA_ARCH__ >= 890);
  emulator::mma(emulator::kOperand<T>, sums, a, b0, b1);
}

#else

inline void store_shared(u32 shared, uint4 bytes) { emulator::store_shared(shared, &bytes); }

inline void mma_16_bytes(float* sums, u32 upper_rows, u32 lower_rows, u32 columns) {
  emulator::mma(emulator::Operand::kFloat16, sums, {upper_rows, lower_rows, 0, 0}, columns, 0);
}

template <typename T>
void mma_8_rows(int* sums, u32 rows, u32 columns) {
  int both_halves[4] = {sums[0], sums[1]};
  emulator::mma(emulator::kOperand<T>, both_halves, {rows, 0, 0, 0}, columns, 0);
  sums[0] = both_halves[0];
  sums[1] = both_halves[1];
}

#include "gpu/turing.cuh"

#endif
