// Implicit-GEMM convolution with mma.sync, for every GPU from sm_75 on.
//
// A block walks the depth in steps. Each step's rows of the input and of the weights are copied into one of a ring of
// stages in shared memory, several steps ahead of their use. Sizes along the depth are in bytes, so that the same
// tiling serves every element type.
#pragma once

#include "gpu/ptx_mma.cuh"
#include "kernels/gemm.cuh"

/// How a block finds its rows of the input. MmaWalk in codegen/mma_tiling.hpp describes them.
enum Walk { kPlain, kWindow, kStrip, kPaddedStrip, kBatched };

/// Config has kWalk; kWarpsDown, kWarpsAcross and kWarpsDeep; kSlabs (of 16 rows) and kRuns (of 32 columns) for each
/// warp; kStepBytes, kTaps (in one step) and kStages; kPersistent, if a block may take more than one tile;
/// kRagged, where the channels end inside 16 bytes; and kLines. With 2 of those a tile has two strips, one below the
/// other, and only the greatest of each 2 x 2 pixels is stored.
template <typename Element, typename Config>
struct MmaTile : Config {
  static constexpr int kThreads = Config::kWarpsDown * Config::kWarpsAcross * Config::kWarpsDeep * 32;
  static constexpr int kRows = Config::kWarpsDown * Config::kSlabs * 16;
  static constexpr int kColumns = Config::kWarpsAcross * Config::kRuns * 32;
  static constexpr bool kIsStrip = Config::kWalk == kStrip || Config::kWalk == kPaddedStrip;
  static constexpr int kChunks = Config::kStepBytes / 16;
  static constexpr int kChunkElements = 16 / sizeof(Element);

  // A stage holds the input's rows, and then the weights' for each tap.
  static constexpr int kLineRows = kRows / Config::kLines + Config::kTaps - 1;
  static constexpr int kInputRows = Config::kLines * kLineRows;
  static constexpr int kFirstWeightRow = (kInputRows + 7) / 8 * 8;
  static constexpr int kWeightRows = Config::kTaps * kColumns;
  static constexpr int kStageBytes = (kFirstWeightRow + kWeightRows) * Config::kStepBytes;
  /// Before the stages, a strip has zeros for the taps that fall in the padding.
  static constexpr int kZeroBytes = Config::kWalk == kStrip ? 256 : 0;

  /// Chunks of 16 bytes are swizzled, so that one chunk of any eight consecutive rows touches every bank once.
  SACCADE_DEVICE static u32 offset_of(u32 row, u32 chunk) {
    return row * Config::kStepBytes + (chunk ^ (kChunks < 8 ? row % 8 * kChunks / 8 : row % 8)) * 16;
  }

  struct Place {
    int line;
    int along;
  };

  /// Of a row of the result. Each half of a slab lies in one line.
  SACCADE_DEVICE static Place place_of(int row) {
    return Config::kLines == 1 ? Place{0, row} : Place{row / 8 % 2, row / 16 * 8 + row % 8};
  }

  SACCADE_DEVICE MmaTile(const GemmArguments& arguments, int number) {
    const Division tile = divide(arguments.backwards ? arguments.tiles - 1 - number : number, arguments.column_tiles);
    first_column = tile.remainder * kColumns;
    first_row = tile.quotient * (kRows / Config::kLines);
    if constexpr (Config::kWalk == kBatched) {
      const Division line = divide(tile.quotient, arguments.patches_down);
      matrix = divide(line.quotient, arguments.out_height);
      first_row = line.remainder * kRows;
    }
  }

  SACCADE_DEVICE Pixel pixel_at(const GemmArguments& arguments, Place place) const {
    const int row = first_row + place.along;
    if constexpr (Config::kWalk == kBatched) {
      return {matrix.quotient, matrix.remainder, row, row < arguments.out_width.value};
    } else {
      Pixel pixel = pixel_of_row(arguments, row);
      pixel.y = pixel.y * Config::kLines + place.line;
      return pixel;
    }
  }

  int first_row;
  int first_column;
  Division matrix{};
};

/// A thread's share of the copies that fill a stage: the same chunk of every kRowsPerPass-th row.
template <typename Element, typename Tile>
class StageLoader {
  static constexpr int kRowsPerPass = Tile::kThreads / Tile::kChunks;
  static_assert(kRowsPerPass % 8 == 0 && (Tile::kColumns % kRowsPerPass == 0 || kRowsPerPass % Tile::kColumns == 0));

 public:
  static constexpr int kInputCopies = (Tile::kInputRows + kRowsPerPass - 1) / kRowsPerPass;
  static constexpr int kCopies = kInputCopies + (Tile::kWeightRows + kRowsPerPass - 1) / kRowsPerPass;

  SACCADE_DEVICE StageLoader(const GemmArguments& arguments, const Tile& tile) : arguments_(arguments) {
    find_rows(tile);
  }

  SACCADE_DEVICE void find_rows(const Tile& tile) {
    const Strided& input = arguments_.input;
    const int first_channel = divide(tile.first_column, arguments_.group_columns).quotient * arguments_.channels;
#pragma unroll
    for (int i = 0; i < kInputCopies; ++i) {
      // A strip starts with the pixels to the left of the tile's first.
      const int staged = first_row() + i * kRowsPerPass;
      const int line = Tile::kLines == 2 && staged >= Tile::kLineRows ? 1 : 0;
      const int row = staged - line * Tile::kLineRows - (Tile::kIsStrip ? arguments_.pad_x : 0);
      const Pixel pixel = tile.pixel_at(arguments_, {line, row});
      const bool exists =
          pixel.exists && (!Tile::kIsStrip || (tile.first_row + row >= 0 && pixel.x < arguments_.in_width));
      const int y = pixel.y * arguments_.stride_y - arguments_.pad_y;
      const int x = Tile::kIsStrip ? pixel.x : pixel.x * arguments_.stride_x - arguments_.pad_x;
      // Where nothing tests y, a row past the end reads the first pixel.
      corners_[i] = {exists ? pixel.image * input.image + y * input.y + x * input.x + first_channel : 0,
                     exists ? y : kFarOutside, x};
    }

    const Strided& weights = arguments_.weights;
    const int column = tile.first_column + column_of(first_row() % Tile::kColumns);
    first_weight_ = column * weights.x + first_row() / Tile::kColumns * arguments_.padded_channels.value +
                    tile.matrix.quotient * weights.image + tile.matrix.remainder * weights.y;
    columns_left_ = (Tile::kWalk == kBatched ? arguments_.columns : (arguments_.columns + 31) / 32 * 32) - column;
  }

  /// Makes the copies that follow those of `step`.
  SACCADE_DEVICE void aim(int step, u32 stage) {
    is_wanted_ = step < arguments_.loads;
    target_ = stage + Tile::offset_of(first_row(), chunk());
    const int position = (step * Tile::kChunks + chunk()) * Tile::kChunkElements;
    // A plain walk has one tap, and a strip counts only the window's rows here.
    Division tap{0, position};
    if constexpr (Tile::kWalk == kWindow || Tile::kIsStrip) tap = divide(position, arguments_.padded_channels);
    const Division place =
        Tile::kWalk == kWindow ? divide(tap.quotient, arguments_.window_width) : Division{tap.quotient};
    dy_ = place.quotient * arguments_.dilation_y;
    dx_ = place.remainder * arguments_.dilation_x;
    input_offset_ = dy_ * arguments_.input.y + dx_ * arguments_.input.x + tap.remainder;
    weights_ = static_cast<const Element*>(arguments_.weights.data) +
               (first_weight_ + position + tap.quotient * (Tile::kTaps - 1) * arguments_.padded_channels.value);
    channels_left_ = tap.quotient * Tile::kTaps < arguments_.taps.value ? arguments_.channels - tap.remainder : 0;
  }

  /// The copies below kInputCopies are of the input.
  template <int First, int End>
  SACCADE_DEVICE void start() {
    if constexpr (First < End) {
      if constexpr (First < kInputCopies) {
        start_input(First);
      } else {
        start_weights(First - kInputCopies);
      }
      start<First + 1, End>();
    }
  }

  SACCADE_DEVICE void commit() const {
#pragma unroll
    for (const ChunkCopy& copy : copies_) copy.land();
    commit_copies();
  }

 private:
  static constexpr int kFarOutside = -(1 << 30);

  /// The top left corner of a pixel's window.
  struct Corner {
    int offset;
    int y;
    int x;
  };

  SACCADE_DEVICE static int first_row() { return threadIdx.x / Tile::kChunks; }
  SACCADE_DEVICE static int chunk() { return threadIdx.x % Tile::kChunks; }
  /// Fixed weights are shuffled already, and padded with zeros to whole runs of columns and whole chunks.
  SACCADE_DEVICE static int column_of(int row) {
    return Tile::kWalk == kBatched ? saccade::kernels::shuffled_column(row) : row;
  }
  SACCADE_DEVICE bool wants(int pass, int rows) const {
    return is_wanted_ && ((pass + 1) * kRowsPerPass <= rows || pass * kRowsPerPass + first_row() < rows);
  }

  template <bool Ragged>
  SACCADE_DEVICE void start_copy(ChunkCopy& copy, bool wanted, int row, const Element* source, bool exists) {
    const u32 target = target_ + row * Tile::kStepBytes;
    exists = exists && channels_left_ > 0;
    if constexpr (Ragged) {
      copy.start_part(wanted, target, source,
                      exists ? least(channels_left_, Tile::kChunkElements) * sizeof(Element) : 0);
    } else {
      copy.start(wanted, target, source, exists);
    }
  }

  SACCADE_DEVICE void start_input(int i) {
    const auto is_below = [](int place, int end) { return static_cast<u32>(place) < static_cast<u32>(end); };
    bool is_inside = true;
    if constexpr (Tile::kWalk == kWindow || Tile::kIsStrip)
      is_inside = is_below(corners_[i].y + dy_, arguments_.in_height);
    if constexpr (Tile::kWalk == kWindow) is_inside = is_inside & is_below(corners_[i].x + dx_, arguments_.in_width);
    const Element* source = static_cast<const Element*>(arguments_.input.data) + (corners_[i].offset + input_offset_);
    start_copy<Tile::kRagged>(copies_[i], wants(i, Tile::kInputRows), i * kRowsPerPass, source, is_inside);
  }

  SACCADE_DEVICE void start_weights(int i) {
    const int tap = i * kRowsPerPass / Tile::kColumns;
    const int column = column_of(i * kRowsPerPass % Tile::kColumns);
    start_copy<Tile::kRagged && Tile::kWalk == kBatched>(
        copies_[kInputCopies + i], wants(i, Tile::kWeightRows), Tile::kFirstWeightRow + i * kRowsPerPass,
        weights_ + (column * arguments_.weights.x + tap * arguments_.padded_channels.value), column < columns_left_);
  }

  const GemmArguments& arguments_;
  Corner corners_[kInputCopies];
  int first_weight_;
  int columns_left_;
  ChunkCopy copies_[kCopies];

  // Of the step.
  bool is_wanted_;
  u32 target_;
  int dy_;
  int dx_;
  int input_offset_;
  const Element* weights_;
  int channels_left_;
};

/// FP32 takes three TF32 multiplications, which together are nearly as exact.
template <typename Element>
SACCADE_DEVICE void multiply_fragments(Sum<Element>* sums, const u32 (&a)[4], u32 b0, u32 b1) {
  if constexpr (!kIsSame<Element, float> || __CUDA_ARCH__ < 800) {
    mma<Element>(sums, a, b0, b1);
  } else {
    const auto high = [](u32 bits) { return bits & 0xffffe000U; };
    const auto low = [&](u32 bits) { return __float_as_uint(__uint_as_float(bits) - __uint_as_float(high(bits))); };
    const u32 a_high[4] = {high(a[0]), high(a[1]), high(a[2]), high(a[3])};
    const u32 a_low[4] = {low(a[0]), low(a[1]), low(a[2]), low(a[3])};
    // Tensor cores truncate their sums, which would add up to a bias over a long depth.
    float part[4] = {};
    mma<float>(part, a_low, high(b0), high(b1));
    mma<float>(part, a_high, low(b0), low(b1));
    mma<float>(part, a_high, high(b0), high(b1));
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] += part[i];
  }
}

template <typename Element, typename Config, typename Epilogue>
class MmaConvolution {
 public:
  SACCADE_DEVICE explicit MmaConvolution(const GemmArguments& arguments)
      : arguments_(arguments),
        tile_(arguments, blockIdx.x),
        loader_(arguments, tile_),
        zeros_(shared_address(dynamic_shared_memory())) {}

  SACCADE_DEVICE void run() {
    // With dependent launch, the weights come while the layer before still runs.
    constexpr bool kWeightsGoFirst = __CUDA_ARCH__ >= 900 && Config::kWalk != kBatched;
    if constexpr (kWeightsGoFirst) start_first_stages<Loader::kInputCopies, Loader::kCopies>();
    begin_layer();
    start_first_stages<0, kWeightsGoFirst ? Loader::kInputCopies : Loader::kCopies>();
    // All else that comes before the first multiplication passes while those copies are under way.
    prefetch_weights(arguments_.hints, threadIdx.x, Tile::kThreads);
    if (Config::kWalk == kStrip && threadIdx.x < Tile::kZeroBytes / 16) {
      reinterpret_cast<uint4*>(dynamic_shared_memory())[threadIdx.x] = {};
    }
    int next_tile = blockIdx.x;
#pragma unroll 1
    do {
      next_tile += gridDim.x;
      compute_tile(next_tile);
    } while (Config::kPersistent && next_tile < arguments_.tiles);
  }

 private:
  using Tile = MmaTile<Element, Config>;
  using Loader = StageLoader<Element, Tile>;
  static constexpr int kSlabs = Config::kSlabs;
  static constexpr int kRuns = Config::kRuns;
  static constexpr int kStages = Config::kStages;
  static constexpr int kWarpsDeep = Config::kWarpsDeep;
  /// A part is the 32 bytes of depth that one instruction multiplies. Warps that split the depth take turns.
  static constexpr int kPartsPerTap = Config::kStepBytes / 32 / kWarpsDeep;
  static constexpr int kParts = Config::kTaps * kPartsPerTap;
  /// Copies are spread over these first parts, so as not to hold up the multiplications. With only one stage under way,
  /// or with copies through registers, the rest of the step must hide their latency.
  static constexpr int kCopyingParts = __CUDA_ARCH__ < 800 || kParts == 1 ? 1
                                       : kStages == 2                     ? (kParts + 2) / 3
                                                                          : kParts - 1;
  /// The warps that split the depth share out the epilogue.
  static constexpr int kOwnSlabs = (kSlabs + kWarpsDeep - 1) / kWarpsDeep;
  static_assert(kPartsPerTap > 0 && kStages >= 2 && kSlabs * Config::kTaps <= 32 &&
                (kWarpsDeep == 1 || !Config::kPersistent));

  struct Fragments {
    u32 input[kSlabs][4];
    u32 weights[kRuns * 2][4];
  };

  SACCADE_DEVICE static int lane() { return threadIdx.x % 32; }
  SACCADE_DEVICE static int warp() { return threadIdx.x / 32; }
  SACCADE_DEVICE static int warp_depth() { return warp() % kWarpsDeep; }
  SACCADE_DEVICE static int warp_column() { return warp() / kWarpsDeep % Config::kWarpsAcross * kRuns * 32; }
  SACCADE_DEVICE static int warp_row() { return warp() / kWarpsDeep / Config::kWarpsAcross * kSlabs * 16; }
  SACCADE_DEVICE static int first_own_slab() { return warp_depth() * kOwnSlabs; }
  SACCADE_DEVICE u32 stage_at(int number) const { return zeros_ + Tile::kZeroBytes + number * Tile::kStageBytes; }

  /// Starts those of the loader's copies for all stages but the last. The input's copies close a stage's group.
  template <int First, int End>
  SACCADE_DEVICE void start_first_stages() {
    int step = 0;
#pragma unroll 1
    do {
      loader_.aim(step, stage_at(step));
      loader_.template start<First, End>();
      if constexpr (First == 0) loader_.commit();
    } while (++step < kStages - 1 && step < arguments_.loads);
#pragma unroll 1
    for (; First == 0 && step < kStages - 1; ++step) commit_copies();
  }

  SACCADE_DEVICE void compute_tile(int next_tile) {
    const int channel = own_channel<Epilogue>(tile_.first_column + warp_column());
    const auto any_pixel_of = [&arguments = arguments_, tile = tile_](int slab, int half) {
      Pixel pixel = tile.pixel_at(arguments, Tile::place_of(warp_row() + slab * 16 + half * 8 + lane() / 4));
      pixel.exists = pixel.exists && slab < kSlabs && (!Tile::kIsStrip || pixel.x < arguments.patches_across.value);
      return pixel;
    };
    start_tile<Epilogue>(sums_, arguments_, channel, warp_depth() == 0, any_pixel_of);
    const auto pixel_of = [any_pixel_of](int slab, int half) { return any_pixel_of(first_own_slab() + slab, half); };
    TileEpilogue<Epilogue, kOwnSlabs, kRuns, decltype(pixel_of)> epilogue(arguments_, channel, pixel_of);
    epilogue.fetch_early();
    if constexpr (Config::kWalk == kStrip) find_taps_in_padding();

    multiply_all_steps();
    // The next tile's first stages fill during this one's epilogue.
    if (Config::kPersistent && next_tile < arguments_.tiles) {
      tile_ = Tile(arguments_, next_tile);
      loader_.find_rows(tile_);
      __syncthreads();
      start_first_stages<0, Loader::kCopies>();
    }
    const auto finish = [&](const auto& sums) {
      if constexpr (Config::kLines == 2) {
        epilogue.finish_pooled(sums, arguments_.patches_across.value);
      } else {
        epilogue.finish(sums);
      }
    };
    if constexpr (kWarpsDeep == 1) {
      finish(sums_);
    } else {
      Sum<Element> totals[kOwnSlabs][kRuns * 16];
      if (add_up_depths(totals)) finish(totals);
    }
  }

  /// In a strip, the row beside a pixel at the edge is a pixel of another line.
  SACCADE_DEVICE void find_taps_in_padding() {
    taps_in_padding_ = 0;
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      const int left =
          tile_.pixel_at(arguments_, Tile::place_of(warp_row() + slab * 16 + lane() % 16)).x - arguments_.pad_x;
#pragma unroll
      for (int tap = 0; tap < Config::kTaps; ++tap) {
        const bool is_outside = static_cast<u32>(left + tap) >= static_cast<u32>(arguments_.in_width);
        taps_in_padding_ |= static_cast<int>(is_outside) << (tap * kSlabs + slab);
      }
    }
  }

  SACCADE_DEVICE Fragments load_fragments(int part) const {
    const int tap = part / kPartsPerTap;
    const u32 later = part % kPartsPerTap * kWarpsDeep * 32;
    Fragments fragments;
    const auto [line, along] = Tile::place_of(warp_row() + lane() % 16);
    const u32 input = stage_ + Tile::offset_of(line * Tile::kLineRows + along + tap, warp_depth() * 2 + lane() / 16);
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      const u32 below = slab * 16 / Config::kLines * Config::kStepBytes;
      if constexpr (Config::kWalk == kStrip && sizeof(Element) == 1) {
        // As below, but by a mask: for bytes, ptxas 13.0 runs out of predicates in the largest tiles.
        const u32 mask = taps_in_padding_ << (31 - tap * kSlabs - slab) >> 31;
        const u32 row = ((zeros_ | input % Tile::kZeroBytes) & mask) | ((input + below) & ~mask);
        load_matrices(fragments.input[slab], row ^ later);
      } else if constexpr (Config::kWalk == kStrip) {
        // Zeros from the same banks cause no conflict.
        const bool is_padding = (taps_in_padding_ & 1 << (tap * kSlabs + slab)) != 0;
        load_matrices(fragments.input[slab], (is_padding ? zeros_ | input % Tile::kZeroBytes : input + below) ^ later);
      } else {
        load_matrices(fragments.input[slab], (input ^ later) + below);
      }
    }
    const int row = Tile::kFirstWeightRow + warp_column() + lane() / 16 * 8 + lane() % 8;
    const u32 weights = stage_ + Tile::offset_of(row, warp_depth() * 2 + lane() / 8 % 2);
#pragma unroll
    for (int pair = 0; pair < kRuns * 2; ++pair) {
      load_matrices(fragments.weights[pair],
                    (weights ^ later) + (tap * Tile::kColumns + pair * 16) * Config::kStepBytes);
    }
    return fragments;
  }

  SACCADE_DEVICE void multiply(const Fragments& fragments) {
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
#pragma unroll
      for (int i = 0; i < kRuns * 4; ++i) {
        const u32* weights = &fragments.weights[i / 2][i % 2 * 2];
        multiply_fragments<Element>(&sums_[slab][i * 4], fragments.input[slab], weights[0], weights[1]);
      }
    }
  }

  SACCADE_DEVICE void multiply_all_steps() {
    stage_ = stage_at(0);
    free_stage_ = stage_at(kStages - 1);
    wait_for_copies<kStages - 2>();
    __syncthreads();
    next_ = load_fragments(0);
    int step = 0;
#pragma unroll 1
    do {
      // Else the compiler would keep each of its bits in a register.
      if constexpr (Config::kWalk == kStrip) pin_register(taps_in_padding_);
      loader_.aim(step + kStages - 1, free_stage_);
      multiply_parts_from<0>(step);
    } while (++step < arguments_.loads);
  }

  /// Each part's fragments are loaded while the part before is multiplied, across the steps' barrier too.
  template <int Part>
  SACCADE_DEVICE void multiply_parts_from(int step) {
    const Fragments current = next_;
    if constexpr (Part < kParts - 1) next_ = load_fragments(Part + 1);
    if constexpr (Part < kCopyingParts) {
      loader_.template start<Part * Loader::kCopies / kCopyingParts, (Part + 1) * Loader::kCopies / kCopyingParts>();
    }
    if constexpr (Part == kParts - 1) {
      loader_.commit();
      wait_for_copies<kStages - 2>();
      __syncthreads();
      free_stage_ = stage_;
      // After the last step the load is in vain, but a branch here costs 4%. It reads the first stage, since a shallow
      // GEMM has no memory for those that it never fills.
      const bool is_last = step + 1 == arguments_.loads;
      stage_ = is_last || stage_ == stage_at(kStages - 1) ? stage_at(0) : stage_ + Tile::kStageBytes;
      next_ = load_fragments(0);
    }
    multiply(current);
    if constexpr (Part < kParts - 1) multiply_parts_from<Part + 1>(step);
  }

  /// Adds, in a fixed order, the sums of the warps that split the depth. False for a warp that gets no slab.
  SACCADE_DEVICE bool add_up_depths(Sum<Element> (&totals)[kOwnSlabs][kRuns * 16]) const {
    using Quad = Pack<Sum<Element>, 4>;
    const auto quad_at = [](int depth, int slab, int quad) -> Quad& {
      const int owner = warp() - warp_depth() + depth;
      return reinterpret_cast<Quad*>(
          dynamic_shared_memory())[((owner * kSlabs + slab) * kRuns * 4 + quad) * 32 + lane()];
    };
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kSlabs * kRuns * 4; ++i) {
      quad_at(warp_depth(), i / (kRuns * 4), i % (kRuns * 4)) = Quad::of(&sums_[i / (kRuns * 4)][i % (kRuns * 4) * 4]);
    }
    __syncthreads();
    if (first_own_slab() >= kSlabs) return false;
#pragma unroll
    for (int i = 0; i < kOwnSlabs * kRuns * 4; ++i) {
      Sum<Element>* total = &totals[i / (kRuns * 4)][i % (kRuns * 4) * 4];
#pragma unroll
      for (int depth = 0; depth < kWarpsDeep; ++depth) {
        const Quad quad = quad_at(depth, least(first_own_slab() + i / (kRuns * 4), kSlabs - 1), i % (kRuns * 4));
#pragma unroll
        for (int j = 0; j < 4; ++j) total[j] = depth == 0 ? quad.get(j) : total[j] + quad.get(j);
      }
    }
    return true;
  }

  const GemmArguments& arguments_;
  Tile tile_;
  Loader loader_;
  u32 zeros_;
  u32 stage_;
  u32 free_stage_;
  Fragments next_;
  int taps_in_padding_;  ///< A bit for each tap and slab, for the row whose address this lane gives.
  Sum<Element> sums_[kSlabs][kRuns * 16];
};
