// The smallest kernels that use each wrapper of src/gpu/ptx*.cuh.
#pragma once

#include "gpu/ptx_hopper.cuh"

struct Operands {
  const u8* a;  // 16 rows of 32 bytes.
  const u8* b;  // 16 rows of 32 bytes.
  float* out;   // 16 x 16.
};

/// a times b transposed, or a times b.
template <typename T, bool Plain>
SACCADE_DEVICE void multiply_in_warp(const Operands& p) {
  __shared__ __align__(16) u8 tiles[2][512];
  const u32 lane = threadIdx.x;
  wait_for_inputs();
  // The last row of a becomes zeros.
  copy_async(shared_address(tiles[0] + lane * 16), p.a + lane * 16, lane < 30 ? 16 : 0);
  copy_async(shared_address(tiles[1] + lane * 16), p.b + lane * 16, 16);
  commit_copies();
  wait_for_copies<0>();
  __syncwarp();
  u32 a[4];
  u32 b[4];
  load_matrices(a, shared_address(tiles[0] + lane % 16 * 32 + lane / 16 * 16));
  if (Plain) {
    load_matrices_transposed(b, shared_address(tiles[1] + lane % 16 * 32 + lane / 16 * 16));
  } else {
    load_matrices(b, shared_address(tiles[1] + (lane % 8 + lane / 16 * 8) * 32 + lane / 8 % 2 * 16));
  }
  Sum<T> sums[8] = {};
  mma<T>(sums, a, b[0], b[1]);
  mma<T>(sums + 4, a, b[2], b[3]);
  for (int i = 0; i < 8; ++i) p.out[(lane / 4 + i / 2 % 2 * 8) * 16 + i / 4 * 8 + lane % 4 * 2 + i % 2] = sums[i];
}

extern "C" __global__ void mma_f16(const Operands p) { multiply_in_warp<f16, false>(p); }
extern "C" __global__ void mma_f16_plain(const Operands p) { multiply_in_warp<f16, true>(p); }
extern "C" __global__ void mma_bf16(const Operands p) { multiply_in_warp<bf16, false>(p); }
extern "C" __global__ void mma_tf32(const Operands p) { multiply_in_warp<float, false>(p); }
extern "C" __global__ void mma_signed(const Operands p) { multiply_in_warp<qi8, false>(p); }

/// Each of 256 codes: as a float, and packed beside one a little larger and two that saturate.
template <typename T>
SACCADE_DEVICE void repack_codes(float* out) {
  wait_for_inputs();
  const float value = code_in<T>(threadIdx.x << 16, 2);
  const u32 word = pack_codes<T>(value, value * 1.001F, 1e9F, -1e9F);
  store_8_bytes_if(true, out + threadIdx.x * 2, __float_as_uint(value), word);
}

extern "C" __global__ void repack_signed(float* out) { repack_codes<qi8>(out); }
extern "C" __global__ void repack_unsigned(float* out) { repack_codes<qu8>(out); }

extern "C" __global__ void together(int* out) {
  wait_for_inputs();
  const int t = threadIdx.x;
  out += t * 8;
  out[0] = __shfl_sync(kAllLanes, t, 3, 8);
  out[1] = __shfl_up_sync(kAllLanes, t, 2, 16);
  out[2] = __shfl_down_sync(kAllLanes, t, 5);
  out[3] = __shfl_xor_sync(kAllLanes, t, 17);
  out[4] = __ballot_sync(kAllLanes, t % 4 == 1);
  out[5] = sum_over_lanes(t % 2 == 0 ? 0x55555555U : 0xaaaaaaaaU, t);
  out[6] = __match_any_sync(kAllLanes, t / 8);
  out[7] = __syncthreads_count(t % 3 == 0);
}

#if __CUDA_ARCH__ >= 900

struct alignas(64) Map {
  u8 opaque[128];
};

struct Convolution {
  Map pixels;
  Map weights;  // (channel, tap * 32 + filter).
  float* out;   // 64 pixels x 32 filters.
  int row_bytes;
  int x, y;  // Of the first window.
};

/// Each block of a cluster of 3 takes a row of a 3 x 3 convolution's taps; the first block adds them up.
extern "C" __global__ void __launch_bounds__(128) convolve(const __grid_constant__ Convolution p) {
  constexpr u32 kWeights = 8192;
  constexpr u32 kPartials = 12288;
  constexpr u32 kBarriers = kPartials + 3 * 8192;
  const u32 base = shared_address(dynamic_shared_memory());
  const u32 loaded = base + kBarriers;
  const u32 summed = loaded + 8;
  const u32 t = threadIdx.x;
  if (t == 0) {
    prefetch_tensor_map(&p.pixels);
    barrier_init(loaded, 1);
    barrier_init(summed, 2);
    publish_barriers();
  }
  __syncthreads();
  cluster_arrive();
  cluster_wait();
  wait_for_inputs();

  const u64 layout = u64{p.row_bytes == 128 ? 1U : p.row_bytes == 64 ? 2U : 3U} << 62 | u64(p.row_bytes / 2) << 32;
  const auto descriptor = [&](u32 address) { return layout | (address & 0x3ffff) >> 4; };
  float sums[16];
  for (int dx = 0; dx < 3; ++dx) {
    if (t < 32 && elect_one()) {
      barrier_expect(loaded, (64 + 32) * p.row_bytes);
      copy_im2col(base, &p.pixels, loaded, 0, p.x, p.y, 0, dx, blockIdx.x);
      copy_box(base + kWeights, &p.weights, loaded, 0, (blockIdx.x * 3 + dx) * 32);
    }
    barrier_wait(loaded, dx % 2);
    __syncwarp();
    wgmma_fence();
    for (int k = 0; k < p.row_bytes; k += 32) {
      wgmma<f16, 32>(sums, descriptor(base + k), descriptor(base + kWeights + k), dx + k > 0);
    }
    wgmma_commit();
    wgmma_wait<0>();
    for (float& sum : sums) pin_register(sum);
    __syncthreads();
  }

  for (int i = 0; i < 16; i += 4) {
    const u32 place = base + kPartials + blockIdx.x * 8192 + t * 64 + i * 4;
    send_to_block(0, place, summed, sums[i], sums[i + 1], sums[i + 2], sums[i + 3]);
  }
  if (blockIdx.x == 0) {
    if (t == 0) barrier_expect(summed, 3 * 8192);
    if (t == 1) barrier_arrive(summed);
    barrier_wait(summed, 0);
    const auto* partials = reinterpret_cast<const float*>(dynamic_shared_memory() + kPartials) + t * 16;
    for (int i = 0; i < 16; ++i) {
      const u32 pixel = t / 32 * 16 + t % 32 / 4 + i / 2 % 2 * 8;
      p.out[pixel * 32 + i / 4 * 8 + t % 4 * 2 + i % 2] = partials[i] + partials[2048 + i] + partials[4096 + i];
    }
  }
  cluster_arrive();
  cluster_wait();
}

#endif
