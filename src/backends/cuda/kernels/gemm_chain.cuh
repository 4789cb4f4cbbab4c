// Two or three GEMMs in one Hopper kernel. All but the first are 1x1, and take their input from registers: the way a
// tensor core leaves its sums is the way it takes its rows, given weights whose depth is shuffled as their filters are.
//
// Each has one of three roles, in this order:
// - kept: its result is narrow, and stays in registers;
// - streamed: it is done a chunk of columns at a time;
// - gathered: its result is narrow, and each chunk adds to its sums.
// A bottleneck and the start of the next one have all three, and an MLP has the last two.
#pragma once

#include "kernels/wgmma_main_loop.cuh"

/// The epilogue of a role that is not there.
struct NoRole {
  using Result = float;
  static constexpr int kWidth = 8;
};

/// Config has what WgmmaMainLoop asks for, with one slab; kKeeps; kChunk, which is kColumns unless kKeeps; and
/// kGathered, the columns of that role or 0. kIsRagged says that a result does not fill its registers.
template <typename Element, typename Config, typename Prologue, typename Kept, typename Streamed, typename Gathered>
class WgmmaChain : WgmmaMainLoop<Element, Config> {
  using Base = WgmmaMainLoop<Element, Config>;
  using Base::first_tile_, Base::kConsumerWarps, Base::tile_step_;

 public:
  SACCADE_DEVICE explicit WgmmaChain(const FusedGemmArguments& arguments)
      : Base(arguments, arguments.follower_slots * kSlotBytes),
        arguments_(arguments),
        followers_{this->spare_, kSlotBytes, this->weights_.end_of_barriers(), arguments.follower_slots} {}

  SACCADE_DEVICE void run() {
    followers_.initialise(kConsumerWarps);
    this->start();
    run_roles<Config::kWarpgroups, Config::kRegisters>([&](int warp) { consume(warp); },
                                                       [&](int producer) { produce(producer); });
  }

 private:
  static constexpr bool kKeeps = Config::kKeeps;
  static constexpr int kChunk = Config::kChunk;
  static constexpr int kGathered = Config::kGathered;
  static constexpr int kRowBytes = saccade::kernels::kFollowerRowBytes;
  static constexpr int kSlotBytes = (kKeeps && kChunk > kGathered ? kChunk : kGathered) * kRowBytes;
  /// The depth of one instruction.
  static constexpr int kStepBytes = 32;

  /// A thread's share of 64 rows of `Depth` channels of an epilogue's result, as wgmma takes it.
  template <typename Epilogue, int Depth>
  struct Fragments {
    using Type = typename Epilogue::Result;
    static constexpr int kBytes = Depth * sizeof(Type);

    u32 words[kBytes / kStepBytes * 4];

    /// As TileEpilogue's `keep`. What does not exist may be NaN, which a weight of zero would not cancel.
    SACCADE_DEVICE auto keeper() {
      return [this](int half, int number, int left, const float(&values)[Epilogue::kWidth]) {
        constexpr int kInWord = 4 / sizeof(Type);
        constexpr int kWords = Epilogue::kWidth / kInWord;
        const auto pack = Pack<Type, Epilogue::kWidth>::of(values);
#pragma unroll
        for (int i = 0; i < kWords; ++i) {
          words[(number * kWords + i) * 2 + half] = !Config::kIsRagged || i * kInWord < left ? pack.word(i) : 0;
        }
      };
    }
  };

  SACCADE_DEVICE const EpilogueArguments& streamed() const {
    return kKeeps ? static_cast<const EpilogueArguments&>(arguments_.followers[0]) : arguments_;
  }
  SACCADE_DEVICE const saccade::kernels::FollowerArguments& gathered() const { return arguments_.followers[kKeeps]; }

  /// A tile's columns are those of the streamed GEMM.
  SACCADE_DEVICE Tile tile_at(int number) const { return Base::tile_at(number, arguments_.chunks * kChunk); }

  /// The weights that multiply an `Input` of Fragments.
  template <int Columns, typename Input>
  SACCADE_DEVICE void load_follower(const void* map, int column, int first_channel) {
#pragma unroll
    for (int bytes = 0; bytes < Input::kBytes; bytes += kRowBytes) {
      followers_.begin_filling(Columns * kRowBytes);
      copy_box(followers_.data, map, followers_.full, map_coordinate<typename Input::Type>(first_channel) + bytes / 2,
               column);
      followers_.advance();
    }
  }

  SACCADE_DEVICE void produce(int producer) {
    const int passes = kKeeps && producer < 2 ? 1 : arguments_.chunks;
    const bool stays = producer == 1 ? arguments_.weights_stay : producer == 2 && arguments_.follower_weights_stay;
#pragma unroll 1
    for (int number = first_tile_; number < arguments_.tiles && producer < 3; number += tile_step_) {
      const Tile tile = tile_at(number);
#pragma unroll 1
      for (int pass = 0; pass < passes; ++pass) {
        const int column = tile.first_column + pass * kChunk;
        if (producer == 0) {
          this->load_inputs({tile.first_slab, 0}, number == first_tile_ && pass == 0);
        } else if (producer == 1) {
          this->load_weights(kKeeps ? 0 : column);
        } else {
          if constexpr (kKeeps)
            load_follower<kChunk, Fragments<Kept, Config::kColumns>>(&arguments_.followers[0].weight_map, column, 0);
          if constexpr (kGathered != 0)
            load_follower<kGathered, Fragments<Streamed, kChunk>>(&gathered().weight_map, 0, column);
        }
      }
      if (stays) return;
    }
  }

  /// ptxas 13.0 takes a wgmma's input registers for dead after its wait, even where the next turn of a loop needs them.
  /// So a `Reused` input is copied, through a zero that it can neither see nor move out of the loop.
  template <bool Reused, typename T, int Count, typename Input>
  SACCADE_DEVICE void multiply_follower(T (&sums)[Count], const Input& given) {
    const u32 zero = Reused ? followers_.full >> 31 : 0;
    Input input;
    u32 used = 0;
    pin_registers(sums);
#pragma unroll
    for (int first = 0; first < Input::kBytes; first += kRowBytes) {
#pragma unroll
      for (int word = first / kStepBytes * 4;
           word < (first + kRowBytes) / kStepBytes * 4 && word < Input::kBytes / kStepBytes * 4; ++word) {
        int copy = static_cast<int>(given.words[word] ^ zero);
        pin_register(copy);
        input.words[word] = copy;
      }
      followers_.wait_until_full();
      wgmma_fence();
#pragma unroll
      for (int bytes = first; bytes < first + kRowBytes && bytes < Input::kBytes; bytes += kStepBytes) {
        const u64 weights = describe<kRowBytes>(followers_.data, bytes - first);
        wgmma_from_registers<typename Input::Type, Count * 2>(sums, &input.words[bytes / kStepBytes * 4], weights,
                                                              true);
      }
      wgmma_commit();
      if (first > 0) {
        wgmma_wait<1>();
        hand_back(used);
      }
      used = followers_.free();
      followers_.advance(1 - arguments_.follower_weights_stay);
    }
    wgmma_wait<0>();
    pin_registers(sums);
    hand_back(used);
  }

  /// `Columns` of one GEMM from `column` on. `multiply(sums, bias)` adds to sums that start from the bias if `biased`.
  template <typename Input, typename Epilogue, int Columns, typename PixelOf, typename Multiply>
  SACCADE_DEVICE static void do_columns(Fragments<Epilogue, Columns>& result, const EpilogueArguments& gemm, int column,
                                        bool biased, PixelOf pixel_of, Multiply multiply) {
    const int channel = own_channel<Epilogue>(column);
    Sum<Input> sums[1][Columns / 2];
    start_tile<Epilogue>(sums, gemm, channel, biased, pixel_of);
    TileEpilogue<Epilogue, 1, Columns / 32, PixelOf> epilogue(gemm, channel, pixel_of);
    epilogue.fetch_early();
    multiply(sums, gemm.bias + channel);
    if constexpr (kIsSame<Epilogue, Streamed> && kGathered == 0) {
      epilogue.finish(sums);
    } else {
      epilogue.finish(sums, result.keeper());
    }
  }

  /// Device memory is far away, and registers hold only one chunk of an operand.
  template <typename PixelOf>
  SACCADE_DEVICE void prefetch_streamed_operands(const Tile& tile, PixelOf pixel_of) const {
    constexpr int kAtOnce = 256;
#pragma unroll 1
    for (int column = 0; column < arguments_.chunks * kChunk; column += kAtOnce) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int channel = own_channel<Streamed>(tile.first_column + column);
        Streamed::template prefetch<kAtOnce>(streamed(), {streamed(), pixel_of(0, half), channel});
      }
    }
  }

  SACCADE_DEVICE void do_tile(const Tile& tile, int warp) {
    const auto pixel_of = this->own_pixels(tile, warp);
    Prologue prologue(arguments_, 0, pixel_of);
    const auto multiply_first = [&](typename Base::Sums& sums, const float* bias) {
      this->multiply(sums, prologue, [] {});
      prologue.correct(sums, bias);
    };
    prefetch_streamed_operands(tile, pixel_of);
    Fragments<Kept, Config::kColumns> kept;
    if constexpr (kKeeps) do_columns<Element>(kept, arguments_, 0, !Prologue::kAddsBias, pixel_of, multiply_first);

    const int channel = own_channel<Gathered>(0);
    Sum<typename Streamed::Result> totals[1][kGathered != 0 ? kGathered / 2 : 16];
    if constexpr (kGathered != 0) start_tile<Gathered>(totals, gathered(), channel, true, pixel_of);
#pragma unroll 1
    for (int number = 0; number < arguments_.chunks; ++number) {
      const int column = tile.first_column + number * kChunk;
      Fragments<Streamed, kChunk> chunk;
      if constexpr (kKeeps) {
        do_columns<typename Kept::Result>(
            chunk, streamed(), column, true, pixel_of,
            [&](auto& sums, const float* /*bias*/) { multiply_follower<true>(sums[0], kept); });
      } else {
        do_columns<Element>(chunk, streamed(), column, !Prologue::kAddsBias, pixel_of, multiply_first);
      }
      if constexpr (kGathered != 0) {
        if (number == 0) {
#pragma unroll
          for (int half = 0; half < 2; ++half) {
            Gathered::template prefetch<kGathered>(gathered(), {gathered(), pixel_of(0, half), channel});
          }
        }
        multiply_follower<false>(totals[0], chunk);
      }
    }
    if constexpr (kGathered != 0) {
      TileEpilogue<Gathered, 1, kGathered / 32, decltype(pixel_of)> epilogue(gathered(), channel, pixel_of);
      epilogue.fetch_early();
      epilogue.finish(totals);
    }
  }

  SACCADE_DEVICE void consume(int warp) {
    this->start_consuming(warp);
    followers_.count_in_descriptors();
    begin_layer();
#pragma unroll 1
    for (int number = first_tile_; number < arguments_.tiles; number += tile_step_) do_tile(tile_at(number), warp);
  }

  const FusedGemmArguments& arguments_;
  Ring followers_;
};
