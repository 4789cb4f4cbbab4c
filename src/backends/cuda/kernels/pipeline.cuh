// What the Hopper kernels share: rings of shared memory that TMA fills and wgmma reads, and the roles of warps.
#pragma once

#include "gpu/ptx_hopper.cuh"
#include "kernels/scalar.cuh"

/// The warp's number, in a form that the compiler knows to be the same in all of its lanes.
SACCADE_DEVICE int uniform_warp() { return __shfl_sync(kAllLanes, threadIdx.x / 32, 0); }

/// One thread's position in a ring. Each slot has a barrier that says it is full, and one that says it is free.
struct Ring {
  static constexpr int kBarrierBytes = 16;

  u32 data;  ///< An address, or for those who multiply a descriptor's low half.
  u32 slot_size;
  u32 full;
  int slots;
  int slots_left = slots;
  u32 lap = 0;

  SACCADE_DEVICE u32 free() const { return full + 8; }
  /// Where the next ring's data and barriers may start, while this one is at its first slot.
  SACCADE_DEVICE u32 end() const { return data + slots * slot_size; }
  SACCADE_DEVICE u32 end_of_barriers() const { return full + slots * kBarrierBytes; }

  /// For all threads of the block. A slot is free once `readers` have handed it back. A warp initialises one barrier at
  /// a time, however many of its lanes ask, so the first `readers` warps share out the slots.
  SACCADE_DEVICE void initialise(int readers) const {
    const int warp = uniform_warp();
    if (warp < readers && elect_one()) {
#pragma unroll 1
      for (int slot = warp; slot < slots; slot += readers) {
        barrier_init(full + slot * kBarrierBytes, 1);
        barrier_init(free() + slot * kBarrierBytes, readers);
      }
    }
  }

  SACCADE_DEVICE void begin_filling(u32 bytes) const {
    if (lap != 0) barrier_wait(free(), (lap - 1) & 1);
    barrier_expect(full, bytes);
  }
  SACCADE_DEVICE void wait_until_full() const { barrier_wait(full, lap & 1); }

  /// A ring that is filled only once stays on its first lap.
  SACCADE_DEVICE void advance(u32 laps = 1) {
    data += slot_size;
    full += kBarrierBytes;
    if (--slots_left == 0) wrap_around(laps);
  }

  SACCADE_DEVICE void skip(int count, u32 laps = 1) {
    data += count * slot_size;
    full += count * kBarrierBytes;
    slots_left -= count;
#pragma unroll 1
    while (slots_left <= 0) wrap_around(laps);
  }

  SACCADE_DEVICE void wrap_around(u32 laps) {
    data -= slots * slot_size;
    full -= slots * kBarrierBytes;
    slots_left += slots;
    lap += laps;
  }

  /// From here on, `data` is the low half of a descriptor of the matrix at `offset` in each slot. It counts in 16
  /// bytes. A transposed matrix that is wider than its rows goes on `panel_bytes` later.
  SACCADE_DEVICE void count_in_descriptors(u32 offset = 0, u32 panel_bytes = 16) {
    data = panel_bytes / 16 << 16 | ((data + offset) & 0x3ffffU) >> 4;
    slot_size >>= 4;
  }
};

/// For a whole warp that is done with a slot. 0 stands for no slot.
SACCADE_DEVICE void hand_back(u32 free_barrier) {
  if (threadIdx.x % 32 == 0 && free_barrier != 0) barrier_arrive(free_barrier);
}

/// The matrix `bytes` after `start`, whose runs of eight rows lie `run_rows` apart. The swizzle is a function of the
/// address, so a matrix may start at any row of what TMA wrote.
template <int RowBytes>
SACCADE_DEVICE u64 describe(u32 start, u32 bytes, u32 run_rows = 8) {
  constexpr u32 kSwizzle = RowBytes == 128 ? 1 : RowBytes == 64 ? 2 : 3;
  return static_cast<u64>(kSwizzle << 30 | run_rows * RowBytes >> 4) << 32 | (start + bytes / 16);
}

/// Has warpgroups use the tensor cores one after the other, so that the rest of their work overlaps.
template <int Warpgroups>
class Turns {
 public:
  static constexpr int kBytes = 32;

  SACCADE_DEVICE static void initialise(u32 barriers) {
    // The last warp of each warpgroup, which has the fewest slots of rings to initialise.
    if (threadIdx.x % 128 == 96 && threadIdx.x < Warpgroups * 128) barrier_init(barriers + threadIdx.x / 128 * 8, 4);
  }

  /// A new barrier counts as having ended a phase of parity 1, which gives the first warpgroup its first turn.
  SACCADE_DEVICE Turns(u32 barriers, int warpgroup)
      : own_(barriers + warpgroup * 8), next_(barriers + (warpgroup + 1) % Warpgroups * 8), parity_(warpgroup == 0) {}

  SACCADE_DEVICE void take() {
    barrier_wait(own_, parity_);
    parity_ ^= 1;
  }
  SACCADE_DEVICE void pass() const { hand_back(next_); }

 private:
  u32 own_;
  u32 next_;
  u32 parity_;
};

/// Runs `consume(warp)` in the first warpgroups, and `produce(number)` in one thread of each warp after them. Unless
/// `Registers` is 0, those warps are a whole warpgroup, which leaves that many registers to each consumer.
template <int Warpgroups, int Registers, typename Consume, typename Produce>
SACCADE_DEVICE void run_roles(Consume consume, Produce produce) {
  const int warp = uniform_warp();
  if (warp < Warpgroups * 4) {
    if constexpr (Registers != 0) grow_registers<Registers>();
    consume(warp);
  } else {
    constexpr int kOfBlock = 512 / (Warpgroups + 1) / 8 * 8 * (Warpgroups + 1);
    if constexpr (Registers != 0) shrink_registers<kOfBlock - Warpgroups * Registers>();
    if (elect_one()) produce(warp - Warpgroups * 4);
    __syncwarp();
  }
}
