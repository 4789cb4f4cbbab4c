// Implicit-GEMM convolution for Hopper. Blocks are persistent, or else a cluster splits one tile's depth.
#pragma once

#include "kernels/wgmma_main_loop.cuh"

/// Config has what WgmmaMainLoop asks for, and kPools: only the greatest of each 2 x 2 pixels is stored. That takes
/// kHalo.
template <typename Element, typename Config, typename Arguments, typename Prologue, typename Epilogue>
class WgmmaConvolution : WgmmaMainLoop<Element, Config> {
  using Base = WgmmaMainLoop<Element, Config>;
  using Base::first_tile_, Base::kConsumerWarps, Base::kRuns, Base::kSlabs, Base::rank_, Base::tile_step_;
  using typename Base::Sums;

 public:
  SACCADE_DEVICE explicit WgmmaConvolution(const Arguments& arguments)
      : Base(arguments, Config::kSplit ? kPartialBytes : 0), arguments_(arguments) {}

  SACCADE_DEVICE void run() {
    if (Config::kSplit && threadIdx.x == 0) barrier_init(this->spare_barriers_, 1);
    if (Config::kAlternates) WarpgroupTurns::initialise(this->spare_barriers_);
    this->start();
    if (Config::kSplit && threadIdx.x == 0) barrier_expect(this->spare_barriers_, kPartialBytes);
    if (Config::kSplit) cluster_arrive();
    run_roles<Config::kWarpgroups, Config::kRegisters>([&](int warp) { consume(warp); },
                                                       [&](int producer) { produce(producer); });
    if (Config::kSplit && threadIdx.x >= kConsumerWarps * 32) cluster_wait();
  }

 private:
  using WarpgroupTurns = Turns<Config::kWarpgroups>;
  static constexpr int kPartialBytes = Base::kTileSlabs * 64 * Config::kColumns * 4;
  /// Addresses and counters take about 40 registers.
  static constexpr int kSpareBytes = Config::kRegisters == 0 ? 128 : (Config::kRegisters - 40) * 4 - sizeof(Sums);

  SACCADE_DEVICE void produce(int producer) {
    if (producer == 0) {
      for (int number = first_tile_; number < arguments_.tiles; number += tile_step_) {
        this->load_inputs(this->tile_at(number), number == first_tile_);
      }
    } else if (producer == 1) {
      for (int number = first_tile_; number < arguments_.tiles; number += tile_step_) {
        this->load_weights(this->tile_at(number).first_column);
        if (arguments_.weights_stay) return;
      }
    }
  }

  // Each block of a cluster adds up and finishes its share of the tile. A piece is one octet of each of a warp's
  // threads, 1 KiB; piece p goes to block p % blocks.
  static constexpr int kOctets = kSlabs * 2 * kRuns;
  static constexpr int kPieces = kOctets * kConsumerWarps;

  SACCADE_DEVICE typename Epilogue::Row row_of_piece(const Tile& tile, int piece) const {
    const int lane = threadIdx.x % 32;
    const u32 sender = static_cast<u32>(piece) % kConsumerWarps;
    const u32 octet = static_cast<u32>(piece) / kConsumerWarps;
    Pixel pixel = this->pixel_at(tile.first_slab + sender / 4 * kSlabs + octet / kRuns / 2,
                                 sender % 4 * 16 + octet / kRuns % 2 * 8 + lane / 4);
    pixel.exists = pixel.exists && piece < kPieces;
    return {arguments_, pixel, static_cast<int>(tile.first_column + octet % kRuns * 32 + lane % 4 * 8)};
  }

  SACCADE_DEVICE SumScales scales_of(const typename Epilogue::Row& row) const {
    if constexpr (!Epilogue::kScalesSums) return {};
    return SumScales(arguments_, row.channels_left > 0 ? arguments_.columns - row.channels_left : 0, 8, 0);
  }

  SACCADE_DEVICE void send_pieces(const Sums& sums, int warp, int blocks) const {
#pragma unroll
    for (int octet = 0; octet < kOctets; ++octet) {
      const int piece = octet * kConsumerWarps + warp;
      const int owner = piece & (blocks - 1);
      const auto* run = &sums[octet / kRuns / 2][octet % kRuns * 16 + octet / kRuns % 2 * 2];
      const auto bits = [&](int i) { return __builtin_bit_cast(float, run[i]); };
      const u32 place = this->spare_ + (piece - owner + rank_) * 1024 + threadIdx.x % 32 * 16;
      send_to_block(owner, place, this->spare_barriers_, bits(0), bits(1), bits(4), bits(5));
      send_to_block(owner, place + 512, this->spare_barriers_, bits(8), bits(9), bits(12), bits(13));
    }
  }

  SACCADE_DEVICE void add_pieces(Sum<Element> (&values)[8], int first, int blocks) const {
    const u8* received = dynamic_shared_memory() + this->spare_offset() + threadIdx.x % 32 * 16;
#pragma unroll 1
    for (int pair = first; pair < first + blocks; pair += 2) {
#pragma unroll
      for (int quarter = 0; quarter < 4; ++quarter) {
        const auto part = load_pack<4>(reinterpret_cast<const Sum<Element>*>(received + pair * 1024 + quarter * 512));
#pragma unroll
        for (int i = 0; i < 4; ++i) values[quarter % 2 * 4 + i] += part.get(i);
      }
    }
  }

  SACCADE_DEVICE void do_split_tile(Sums& sums, const Tile& tile, int warp) {
    const int blocks = 1 << arguments_.split_shift;
    int first = warp * blocks;
    auto row = row_of_piece(tile, first + rank_);
    row.pin();
    SumScales scale = scales_of(row);
    cluster_wait();
    begin_layer();
    Epilogue epilogue;
    epilogue.fetch(arguments_, row, 0);
    Prologue prologue(arguments_, this->first_load_ * Config::kParts * Config::kDepth, this->own_pixels(tile, warp));
    this->multiply(sums, prologue, [] {});
    send_pieces(sums, warp, blocks);
    OverflowWatch watch;
#pragma unroll 1
    for (; first < kPieces; first += kConsumerWarps * blocks) {
      const auto next_row = row_of_piece(tile, first + kConsumerWarps * blocks + rank_);
      Epilogue next;
      next.fetch(arguments_, next_row, 0);
      const SumScales next_scale = scales_of(next_row);
      barrier_wait(this->spare_barriers_, 0);
      Sum<Element> totals[8] = {};
      add_pieces(totals, first, blocks);
      float values[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) values[i] = Epilogue::kScalesSums ? scale(totals[i], i) : totals[i];
      epilogue.finish(arguments_, row, 0, values);
      if constexpr (Epilogue::kStoresFp16) watch_octet(watch, values);
      epilogue = next;
      row = next_row;
      scale = next_scale;
    }
    watch.report(arguments_.overflow);
  }

  SACCADE_DEVICE void consume(int warp) {
    constexpr int kTakers = Config::kAlternates ? Config::kWarpgroups : 1;
    const int taker = Config::kAlternates ? warp / 4 : 0;
    const int first = first_tile_ + taker * tile_step_;
    WarpgroupTurns turns(this->spare_barriers_, taker);
    this->start_consuming(warp);
#pragma unroll 1
    for (int number = first; number < arguments_.tiles; number += kTakers * tile_step_) {
      const Tile tile = this->tile_at(number);
      const int channel = own_channel<Epilogue>(tile.first_column);
      const auto pixel_of = this->own_pixels(tile, warp);
      Sums sums;
      start_tile<Epilogue>(sums, arguments_, channel, !Prologue::kAddsBias && (!Config::kSplit || rank_ == 0),
                           pixel_of);
      if constexpr (Config::kSplit) {
        return do_split_tile(sums, tile, warp);
      } else {
        TileEpilogue<Epilogue, kSlabs, kRuns, decltype(pixel_of), kSpareBytes> epilogue(arguments_, channel, pixel_of);
        if (number == first) begin_layer();
        Prologue prologue(arguments_, 0, pixel_of);
        epilogue.fetch_early();
        if constexpr (Config::kAlternates) {
          this->skip_tiles(number == first ? taker : kTakers - 1);
          turns.take();
        }
        this->multiply(sums, prologue, [&] {
          if (Config::kAlternates) turns.pass();
        });
        prologue.correct(sums, arguments_.bias + channel);
        if constexpr (Config::kPools) {
          epilogue.finish_pooled(sums, arguments_.out_width.value);
        } else {
          epilogue.finish(sums);
        }
      }
    }
  }

  const Arguments& arguments_;
};
