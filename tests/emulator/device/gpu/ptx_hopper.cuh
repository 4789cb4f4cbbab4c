// Stands in for src/gpu/ptx_hopper.cuh.
#pragma once

#include "gpu/ptx_mma.cuh"

#if __CUDA_ARCH__ >= 900

using emulator::barrier_init;
using emulator::barrier_wait;
using emulator::cluster_arrive;
using emulator::cluster_wait;
using emulator::wgmma_commit;
using emulator::wgmma_fence;

inline void publish_barriers() {}
inline void publish_shared_stores() {}
inline void sync_threads(u32 number, u32 threads) { emulator::block_barrier(number, threads, false); }
template <int Count>
void shrink_registers() {}
template <int Count>
void grow_registers() {}

inline void barrier_arrive(u32 barrier) { emulator::barrier_arrive(barrier, 0); }
inline void barrier_expect(u32 barrier, u32 bytes) { emulator::barrier_arrive(barrier, bytes); }

inline bool elect_one() { return __builtin_ctz(emulator::ballot(kAllLanes, true)) == threadIdx.x % 32; }

inline void prefetch_tensor_map(const void*) {}

inline void copy_box(u32 shared, const void* map, u32 barrier, int c0, int c1) {
  const int coordinates[] = {c0, c1};
  emulator::copy_box(shared, map, barrier, coordinates, 2);
}

inline u64 cache_policy(bool) { return 0; }
inline void copy_box_with(u64, u32 shared, const void* map, u32 barrier, int c0, int c1) {
  copy_box(shared, map, barrier, c0, c1);
}

inline void copy_box(u32 shared, const void* map, u32 barrier, int c0, int c1, int c2, int c3) {
  const int coordinates[] = {c0, c1, c2, c3};
  emulator::copy_box(shared, map, barrier, coordinates, 4);
}

inline void copy_im2col(u32 shared, const void* map, u32 barrier, int channel, int x, int y, int image, u16 dx,
                        u16 dy) {
  emulator::copy_im2col(shared, map, barrier, {channel, x, y, image}, dx, dy);
}

inline void send_to_block(u32 rank, u32 shared, u32 barrier, float a, float b, float c, float d) {
  emulator::send_to_block(rank, shared, barrier, {a, b, c, d});
}

template <int Pending>
void wgmma_wait() {
  emulator::wgmma_wait(Pending);
}

template <typename T, int Columns>
void wgmma(Sum<T> (&sums)[Columns / 2], u64 a, u64 b, bool accumulate) {
  emulator::wgmma(emulator::kOperand<T>, Columns, sums, a, b, accumulate);
}

template <typename T, int Columns, bool Transposed = false>
void wgmma_from_registers(Sum<T> (&sums)[Columns / 2], const u32* a, u64 b, bool accumulate) {
  emulator::wgmma(emulator::kOperand<T>, Columns, sums, a, b, Transposed, accumulate);
}

#endif
