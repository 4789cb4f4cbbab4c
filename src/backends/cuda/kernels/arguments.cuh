// The arguments of the hand-written kernels. The host includes this too.
#pragma once

namespace saccade::kernels {

/// Division of numbers below 2^31 by a multiplication.
struct Divisor {
  int value;
  unsigned multiplier;
  int shift;
};

/// A tensor of four axes, with strides in elements.
struct Strided {
  void* data;
  int image;
  int y;
  int x;
  int channel;
};

struct alignas(64) MapBytes {
  unsigned char opaque[128];
};

#ifdef __CUDACC__
#define SACCADE_ANYWHERE __device__
#else
#define SACCADE_ANYWHERE
#endif

/// Where a channel lies in a tensor core's matrix, if a thread has `width` consecutive channels of a pixel and the
/// tensor core gives it `neighbours` consecutive places at a time. See gemm.cuh.
SACCADE_ANYWHERE constexpr int shuffled(int channel, int width, int neighbours) {
  return channel / (4 * width) * 4 * width + channel % width / neighbours * 4 * neighbours +
         channel % (4 * width) / width * neighbours + channel % neighbours;
}

/// The column whose weights a row holds, and the reverse, where a thread has octets.
SACCADE_ANYWHERE constexpr int shuffled_column(int row) { return shuffled(row, 8, 2); }

/// Where the factor or the bias of a quantised GEMM's column lies. The four threads of a pixel read neighbouring
/// quads, since loads that spread over more lines would take a good part of an epilogue's time.
SACCADE_ANYWHERE constexpr int scale_place(int column, int width, bool of_bias) {
  return column / (4 * width) * 8 * width + column % width / 8 * 64 + (of_bias ? 32 : 0) + column % 8 / 4 * 16 +
         column % (4 * width) / width * 4 + column % 4;
}

/// Whether a thread always has the registers to load those before it multiplies.
SACCADE_ANYWHERE constexpr bool holds_scales(int slabs, int runs) { return slabs == 1 && runs <= 2; }

constexpr int kMostOperands = 3;
constexpr int kMostDestinations = 6;

constexpr int kMostNumbers = 24;

/// Along y or x: the results whose window lies inside the input. Those outside each see other taps of the padding.
struct Interior {
  int first;
  int last;
};

/// What integer sums start from, where the input has a zero point. Loads give the code 0 in the padding, so the start
/// makes up the zero point's products there. The bias takes all of the zero point's products off again, or where floats
/// could not hold the sums with them, the start does.
///
/// There is a row of columns for each pixel around the interior, and one for all of it.
struct StartTable {
  const int* rows;
  int y;  ///< Strides.
  int x;
  Interior down;
  Interior across;
  int zero_row;  ///< The offset of a row that need not be read, or -1.
};

/// What an element-wise formula before or after a GEMM reads and writes.
struct EpilogueArguments {
  int columns;
  /// Padded to whole tiles. For a quantised input, it is mixed with the factors of the sums; see scale_place().
  const float* bias;
  float* overflow;  ///< For OverflowWatch::report().
  Strided operands[kMostOperands];
  Strided destinations[kMostDestinations];
  StartTable starts;
  float numbers[kMostNumbers];  ///< Scales and zero points. In the source they would keep layers from sharing it.
};

constexpr int kCacheLineBytes = 128;
constexpr int kMostPrefetchedRuns = 6;

/// What changes a GEMM's time, or that of the layers after it, and not its result. See tuning/launch_options.hpp.
struct LaunchHints {
  struct Run {
    unsigned first_line;
    unsigned lines;
  };

  const void* weights;  ///< Of the whole network.
  int streams_weights;
  Run prefetches[kMostPrefetchedRuns];  ///< Of weights, into the L2 cache. A run of no lines ends the list.
};

/// A convolution as a GEMM: a row for each output pixel, a column for each output channel.
struct GemmArguments : EpilogueArguments {
  MapBytes input_map;
  MapBytes weight_map;

  int rows;
  int images;
  Divisor out_height;
  Divisor out_width;
  Divisor column_tiles;
  Divisor group_columns;
  int channels;             ///< Of one group.
  Divisor padded_channels;  ///< From one tap to the next in a row of weights.
  Divisor taps;
  Divisor window_width;
  int stride_y, stride_x, dilation_y, dilation_x, pad_y, pad_x;

  int tiles;
  int backwards;  ///< Starts at the last row, which the previous layer left in the cache.
  int loads;      ///< The input slots that one tile fills.
  Divisor patches_down;
  Divisor patches_across;
  LaunchHints hints;

  // Of the wgmma kernels.
  int flat;  ///< The input is a plain matrix.
  int split_shift;
  int weights_stay;  ///< A block's weights all fit its ring, and serve all its tiles.
  int input_slots;
  int weight_slots;

  // Of the mma kernel.
  int in_height;
  int in_width;
  Strided input;

  Strided weights;  ///< x steps from row to row; image and y from matrix to matrix.
};

/// A 1x1 GEMM that takes the result of the one before it from registers.
struct FollowerArguments : EpilogueArguments {
  MapBytes weight_map;
};

constexpr int kMostFollowers = 2;
/// The bytes of each filter that one copy of a follower's weights brings.
constexpr int kFollowerRowBytes = 128;

/// Of a wgmma kernel that does more than one step.
struct FusedGemmArguments : GemmArguments {
  FollowerArguments followers[kMostFollowers];
  EpilogueArguments prologue;
  float norm_epsilon;
  int chunks;  ///< Of the streamed GEMM, in one tile.
  int follower_slots;
  int follower_weights_stay;
};

constexpr int kMostPatchTensors = 8;

/// Each list has the operands of a generated formula, and then its result.
struct PatchArguments : GemmArguments {
  alignas(64) void* fill_tensors[kMostPatchTensors];
  void* drain_tensors[kMostPatchTensors];
};

/// A GEMM that takes the result of the one before it from shared memory.
struct PatchFollowerArguments : EpilogueArguments {
  Strided weights;
  Divisor out_height;
  Divisor out_width;
};

struct LongPatchArguments : PatchArguments {
  alignas(64) PatchFollowerArguments followers[kMostFollowers];
};

struct DepthwiseArguments {
  const void* input;
  const void* weights;
  const void* operands[kMostOperands];
  void* result;
  float* partial_sums;  ///< (image, strip, channel)
  void* means;
  float* overflow;
  int images;
  int tall;       ///< The rows of a strip.
  Divisor bands;  ///< The strips from top to bottom.
};

struct PyramidArguments {
  Strided input;
  Strided results[kMostDestinations];
  Divisor slabs;  ///< The blocks that share out a picture's channels.
};

/// Each tensor's axes are batch, head, position and feature; the bias's last is the key's position.
struct AttentionArguments {
  Strided query, key, value, bias, result;
  int heads;
  int queries;
  int keys;
  float scale;
  int zeroes_nan;
  float result_factor;  ///< From a result to its code, where it is quantised.
};

/// The next item's queries arrive while this one's are in use.
constexpr int kAttentionQuerySlots = 2;

/// An item is the queries of one head that a block takes at a time.
struct WgmmaAttentionArguments : AttentionArguments {
  MapBytes maps[3];  ///< Of the queries, the keys and the values.
  int items;
  Divisor items_per_head;
  Divisor heads_per_image;
};

struct SortedElements {
  unsigned long long* keys;
  int* positions;
};

struct SortArguments {
  const void* keys;
  SortedElements from, to;
  long long* result;  ///< In the last call, which writes here in place of `to`.
  int count;          ///< Of chosen elements in all rows.
  int length;
  int wanted;
  int run;
};

struct ClaimArguments {
  const long long* positions;
  int* winners;
  int updates;
  int places;
};

}  // namespace saccade::kernels
