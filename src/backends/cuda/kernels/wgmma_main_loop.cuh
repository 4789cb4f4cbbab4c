// The main loop of an implicit GEMM on Hopper. One thread streams the input and another the weights, each into its own
// ring of shared memory; warpgroups multiply from there.
//
// A tile is made of slabs of 64 rows. A slab is 64 consecutive pixels, loaded anew for each tap, or, with kHalo, a
// patch of 8 x 8 pixels, loaded once with its halo and read through shifted descriptors.
//
// A step of the loop waits once for each ring. Narrow tiles would spend longer on that than on multiplying, so a step
// may have several parts: the taps of a window's row with kHalo, and else consecutive loads.
#pragma once

#include "kernels/pipeline.cuh"
#include "kernels/wgmma_prologue.cuh"

/// A position in the window, stepped in row-major order.
struct Tap {
  int y;
  int x;
  int number;

  /// Returns whether it wrapped around to the first tap.
  SACCADE_DEVICE bool advance(const GemmArguments& arguments) {
    if (++x == arguments.window_width.value) {
      x = 0;
      ++y;
    }
    if (++number < arguments.taps.value) return false;
    y = number = 0;
    return true;
  }
};

/// Tensor maps count in units of two bytes, whatever they hold.
template <typename Element>
SACCADE_DEVICE int map_coordinate(int channel) {
  return sizeof(Element) == 1 ? channel >> 1 : channel;
}

struct Tile {
  int first_slab;
  int first_column;
};

/// Config has kWarpgroups, kRegisters (see run_roles), kSlabs (of each warpgroup), kColumns, kDepth (channels in a
/// part), kParts, kHalo, the halo's kTapsDown, kTapsAcross, kDilationY and kDilationX, which are 1 without one, and:
/// - kAlternates: each warpgroup has tiles of its own, and finishes one while another multiplies;
/// - kSplit: the blocks of a cluster share out one tile's depth.
template <typename Element, typename Config>
class WgmmaMainLoop {
 protected:
  static constexpr int kConsumerWarps = Config::kWarpgroups * 4;
  static constexpr int kSlabs = Config::kSlabs;
  static constexpr int kTileWarpgroups = Config::kAlternates ? 1 : Config::kWarpgroups;
  static constexpr int kTileSlabs = kTileWarpgroups * kSlabs;
  static constexpr int kRuns = Config::kColumns / 32;
  /// For a kernel's own barriers, before those of the rings.
  static constexpr int kSpareBarrierBytes = 32;
  using Sums = Sum<Element>[kSlabs][Config::kColumns / 2];

  /// `spare_bytes` of shared memory are left after the rings.
  SACCADE_DEVICE WgmmaMainLoop(const GemmArguments& arguments, u32 spare_bytes) : arguments_(arguments) {
    const u32 inputs = shared_address(dynamic_shared_memory());
    spare_ = inputs + spare_offset();
    spare_barriers_ = spare_ + spare_bytes;
    inputs_ = {inputs, kInputSlotBytes, spare_barriers_ + kSpareBarrierBytes, arguments.input_slots};
    weights_ = {inputs_.end(), kWeightSlotBytes, inputs_.end_of_barriers(), arguments.weight_slots};

    const int shift = Config::kSplit ? arguments.split_shift : 0;
    first_tile_ = blockIdx.x >> shift;
    tile_step_ = gridDim.x >> shift;
    rank_ = blockIdx.x - (first_tile_ << shift);
    first_load_ = Config::kSplit ? (arguments.loads * rank_) >> shift : 0;
    loads_ = Config::kSplit ? ((arguments.loads * (rank_ + 1)) >> shift) - first_load_ : arguments.loads;
  }

  SACCADE_DEVICE int spare_offset() const {
    return arguments_.input_slots * kInputSlotBytes + arguments_.weight_slots * kWeightSlotBytes;
  }

  /// For all threads, after they have initialised the kernel's own barriers.
  SACCADE_DEVICE void start() const {
    if (threadIdx.x == kConsumerWarps * 32) prefetch_tensor_map(&arguments_.input_map);
    if (threadIdx.x == kConsumerWarps * 32 + 32) prefetch_tensor_map(&arguments_.weight_map);
    inputs_.initialise(kTileWarpgroups * 4);
    weights_.initialise(kTileWarpgroups * 4);
    publish_barriers();
    __syncthreads();
  }

  SACCADE_DEVICE void start_consuming(int warp) {
    prefetch_weights(arguments_.hints, threadIdx.x, kConsumerWarps * 32);
    inputs_.count_in_descriptors(own_slab(warp) * kSlabBytes);
    weights_.count_in_descriptors();
  }

  /// `width` is the columns from one tile to the next.
  SACCADE_DEVICE Tile tile_at(int number, int width = Config::kColumns) const {
    const Division place =
        divide(arguments_.backwards ? arguments_.tiles - 1 - number : number, arguments_.column_tiles);
    return {place.quotient * kTileSlabs, place.remainder * width};
  }

  SACCADE_DEVICE Pixel pixel_at(int slab, int row) const {
    if constexpr (Config::kHalo) {
      const Division line = divide(slab, arguments_.patches_across);
      const Division image = divide(line.quotient, arguments_.patches_down);
      const int y = image.remainder * 8 + row / 8;
      const int x = line.remainder * 8 + row % 8;
      return {image.quotient, y, x,
              image.quotient < arguments_.images && y < arguments_.out_height.value && x < arguments_.out_width.value};
    } else {
      return pixel_of_row(arguments_, slab * 64 + row);
    }
  }

  /// Gives a consumer's pixels in a tile, as TileEpilogue asks for them.
  SACCADE_DEVICE auto own_pixels(const Tile& tile, int warp) const {
    return
        [this, first = tile.first_slab + own_slab(warp), row = warp % 4 * 16 + static_cast<int>(threadIdx.x % 32 / 4)](
            int slab, int half) { return pixel_at(first + slab, row + half * 8); };
  }

  /// Weights depend on no earlier layer, so this never waits for one.
  SACCADE_DEVICE void load_weights(int column) {
    const u64 policy = cache_policy(arguments_.hints.streams_weights);
    int channel;
    Tap tap;
    first_step(channel, tap);
#pragma unroll 1
    for (int step = steps(); step > 0; --step) {
      weights_.begin_filling(kWeightSlotBytes);
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        copy_box_with(policy, weights_.data + part * kWeightPartBytes, &arguments_.weight_map, weights_.full,
                      map_coordinate<Element>(tap.number * arguments_.padded_channels.value + channel), column);
        if (tap.advance(arguments_)) channel += Config::kDepth;
      }
      weights_.advance();
    }
  }

  /// The first tile's addresses are worked out before the layer's wait.
  SACCADE_DEVICE void load_inputs(const Tile& tile, bool is_first) {
    const void* map = &arguments_.input_map;
    int channel;
    Tap tap;
    first_step(channel, tap);
    channel += divide(tile.first_column, arguments_.group_columns).quotient * arguments_.channels;
    channel = map_coordinate<Element>(channel);
    Pixel corners[Config::kHalo ? kTileSlabs : 1];
#pragma unroll
    for (int slab = 0; slab < (Config::kHalo ? kTileSlabs : 1); ++slab) {
      corners[slab] = pixel_at(tile.first_slab + slab, 0);
      corners[slab].y = corners[slab].y * arguments_.stride_y - arguments_.pad_y;
      corners[slab].x = corners[slab].x * arguments_.stride_x - arguments_.pad_x;
    }
#pragma unroll
    for (Pixel& corner : corners) pin_register(corner.x), pin_register(corner.y), pin_register(corner.image);
    pin_register(channel);
    const bool is_flat = arguments_.flat;
    if (is_first) wait_for_inputs();
#pragma unroll 1
    for (int load = loads_; load > 0; --load) {
      inputs_.begin_filling(kInputParts * kTileSlabs * kCopiedSlabBytes);
      if constexpr (Config::kHalo) {
#pragma unroll
        for (int slab = 0; slab < kTileSlabs; ++slab) {
          copy_box(inputs_.data + slab * kSlabBytes, map, inputs_.full, channel, corners[slab].x, corners[slab].y,
                   corners[slab].image);
        }
        channel += kRowBytes / 2;
      } else if (is_flat) {
#pragma unroll
        for (int part = 0; part < kParts; ++part, channel += kRowBytes / 2) {
          copy_box(inputs_.data + part * kTileSlabs * kSlabBytes, map, inputs_.full, channel, tile.first_slab * 64);
        }
      } else {
#pragma unroll
        for (int part = 0; part < kParts; ++part) {
          copy_im2col(inputs_.data + part * kTileSlabs * kSlabBytes, map, inputs_.full, channel, corners[0].x,
                      corners[0].y, corners[0].image, tap.x * arguments_.dilation_x, tap.y * arguments_.dilation_y);
          if (tap.advance(arguments_)) channel += kRowBytes / 2;
        }
      }
      inputs_.advance();
    }
  }

  /// Moves a consumer past the slots of tiles that other warpgroups take.
  SACCADE_DEVICE void skip_tiles(int count) {
    inputs_.skip(count * loads_);
    weights_.skip(count * steps(), 1 - arguments_.weights_stay);
  }

  /// `issued()` is called once the tensor cores have all of the tile's work.
  template <typename Prologue, typename Issued>
  SACCADE_DEVICE void multiply(Sums& sums, Prologue& prologue, Issued issued) {
    // A slot is handed back one step late, when its multiplications are known to be done.
    u32 used_input = 0;
    u32 used_weights = 0;
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) pin_registers(sums[slab]);
#pragma unroll 1
    for (int load = loads_; load > 0; --load) {
#pragma unroll 1
      for (int y = 0; y < Config::kTapsDown; ++y) {
#pragma unroll
        for (int x = 0; x < Config::kTapsAcross; x += kParts) {
          weights_.wait_until_full();
          if (x == 0 && y == 0) inputs_.wait_until_full();
          if constexpr (Prologue::kRewrites) {
            show_parts(prologue);
            publish_shared_stores();
            sync_threads(1 + threadIdx.x / 128, 128);
          }
          multiply_parts(
              sums, inputs_.data + (y * Config::kDilationY * kHaloWidth + x * Config::kDilationX) * (kRowBytes / 16));
          if constexpr (!Prologue::kRewrites) show_parts(prologue);
          const u32 used_before = used_weights;
          used_weights = weights_.free();
          weights_.advance(1 - arguments_.weights_stay);
          wgmma_wait<1>();
          hand_back(used_before);
          if (x == 0 && y == 0) hand_back(used_input);
        }
      }
      used_input = inputs_.free();
      inputs_.advance();
    }
    issued();
    wgmma_wait<0>();
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) pin_registers(sums[slab]);
    if constexpr (!Config::kSplit) hand_back(used_weights), hand_back(used_input);
  }

  const GemmArguments& arguments_;
  Ring inputs_;
  Ring weights_;
  u32 spare_;
  u32 spare_barriers_;
  int first_tile_;
  int tile_step_;
  int rank_;
  int first_load_;
  int loads_;

 private:
  static constexpr int kRowBytes = Config::kDepth * sizeof(Element);
  static constexpr int kParts = Config::kParts;
  static constexpr int kHaloWidth = 8 + (Config::kTapsAcross - 1) * Config::kDilationX;
  static constexpr int kHaloHeight = 8 + (Config::kTapsDown - 1) * Config::kDilationY;
  static constexpr int kCopiedSlabBytes = kHaloHeight * kHaloWidth * kRowBytes;
  static constexpr int kSlabBytes = (kCopiedSlabBytes + 1023) / 1024 * 1024;
  static constexpr int kInputParts = Config::kHalo ? 1 : kParts;
  static constexpr int kInputSlotBytes = kInputParts * kTileSlabs * kSlabBytes;
  static constexpr int kWeightPartBytes = Config::kColumns * kRowBytes;
  static constexpr int kWeightSlotBytes = kParts * kWeightPartBytes;
  static constexpr int kPartsPerLoad = Config::kTapsDown * Config::kTapsAcross * kInputParts;

  SACCADE_DEVICE static int own_slab(int warp) { return Config::kAlternates ? 0 : warp / 4 * kSlabs; }
  SACCADE_DEVICE int steps() const { return loads_ * (kPartsPerLoad / kParts); }

  /// The depth is walked tap by tap within each run of kDepth channels.
  SACCADE_DEVICE void first_step(int& channel, Tap& tap) const {
    const Division step = divide(first_load_ * kPartsPerLoad, arguments_.taps);
    const Division place = divide(step.remainder, arguments_.window_width);
    channel = step.quotient * Config::kDepth;
    tap = {place.quotient, place.remainder, step.remainder};
  }

  SACCADE_DEVICE void multiply_parts(Sums& sums, u32 input) const {
    constexpr int kPartBytes = Config::kHalo ? Config::kDilationX * kRowBytes : kTileSlabs * kSlabBytes;
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < kParts * kRowBytes / 32 * kSlabs; ++i) {
      const int slab = i % kSlabs;
      const int along = i / kSlabs * 32 % kRowBytes;
      const int part = i / kSlabs * 32 / kRowBytes;
      wgmma<Element, Config::kColumns>(
          sums[slab], describe<kRowBytes>(input, part * kPartBytes + slab * kSlabBytes + along, kHaloWidth),
          describe<kRowBytes>(weights_.data, part * kWeightPartBytes + along), true);
    }
    wgmma_commit();
  }

  template <typename Prologue>
  SACCADE_DEVICE void show_parts(Prologue& prologue) const {
    u8* slot = dynamic_shared_memory() + (inputs_.slots - inputs_.slots_left) * kInputSlotBytes +
               own_slab(threadIdx.x / 32) * kSlabBytes;
#pragma unroll
    for (int part = 0; part < kInputParts; ++part) prologue.visit(slot + part * kTileSlabs * kSlabBytes);
  }
};
