#pragma once

#include <vector>

#include "backends/cuda/codegen/gemm_layer.hpp"
#include "backends/cuda/codegen/warpgroups.hpp"

// The configurations of kernels/wgmma_main_loop.cuh that are worth timing for a layer.
namespace saccade::backends::cuda {

/// Its first members are the kernel's Config, which that file explains.
struct WgmmaTiling {
  int warpgroups;
  int slabs;
  int columns;
  bool alternates = false;
  int depth = 0;
  int row_bytes = 0;  ///< Of `depth` channels.
  int parts = 1;
  bool halo = false;
  int split = 1;
  int registers = 0;
  /// How many blocks the registers are sized for. The rings may be sized for fewer.
  int most_resident = 1;

  std::int64_t row_tiles = 0;
  std::int64_t tiles = 0;
  std::int64_t blocks = 0;
  int loads = 0;
  int halo_width = 0;
  int halo_height = 0;
  bool weights_stay = false;
  int input_slots = 0;
  int input_slot_bytes = 0;
  int weight_slots = 0;
  int weight_slot_bytes = 0;

  bool operator==(const WgmmaTiling&) const = default;

  [[nodiscard]] int rows() const { return (alternates ? 1 : warpgroups) * slabs * 64; }
  [[nodiscard]] int threads(int producers = 2) const {
    return warpgroups * kWarpgroupThreads + (registers != 0 ? kWarpgroupThreads : producers * 32);
  }
  [[nodiscard]] int partial_bytes() const { return split > 1 ? rows() * columns * 4 : 0; }
  [[nodiscard]] int shared_bytes() const {
    return input_slots * (input_slot_bytes + kSlotBarrierBytes) +
           weight_slots * (weight_slot_bytes + kSlotBarrierBytes) + partial_bytes() + kTurnBarrierBytes;
  }
};

// What a multiprocessor of an H100 does in a cycle, while all of them are at work.
inline double multiply_adds_per_cycle(const graph::GemmStep& step) { return step.input.quantisation ? 4096 : 2048; }
constexpr double kL2BytesPerCycle = 44;
/// Each slot's barriers take time to initialise.
constexpr int kMostSlots = 64;

/// The corners of the box that an im2col copy's windows start in, as x then y.
gpu::Im2colWalk im2col_walk(const graph::GemmStep& step);
bool suits_tma(const graph::GemmStep& step);

/// A shape of tile with each way to load its input: with a halo or without, and in steps of one or more parts.
/// The rings are still to be sized.
std::vector<WgmmaTiling> input_forms(const graph::GemmStep& step, WgmmaTiling shape, int multiprocessors);
/// Of one block, for one tile.
int steps_of(const WgmmaTiling& tiling, const GemmSizes& sizes);
/// Shares `room` out between the two rings of a block that makes `passes` over an input, and sees `weight_steps`
/// different slots of weights if `may_hold_weights`. Gives false if it is too little.
bool size_rings(WgmmaTiling& tiling, int room, std::int64_t passes, int weight_steps, bool may_hold_weights);
/// A rough time for the main loop of one tile, where `together` tiles are under way on a multiprocessor.
double main_loop_cycles(const WgmmaTiling& tiling, const GemmSizes& sizes, double l2_bytes_per_cycle, double together);

/// Empty where TMA cannot read the input.
std::vector<WgmmaTiling> wgmma_tilings(const graph::GemmStep& step, const gpu::DeviceFacts& facts);

}  // namespace saccade::backends::cuda
