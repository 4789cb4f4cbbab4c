// The tilings and recipes of a ChainStep. See kernels/gemm_chain.cuh.
#include <algorithm>

#include "backends/cuda/codegen/epilogue.hpp"
#include "backends/cuda/codegen/wgmma_kernel.hpp"
#include "core/error.hpp"
#include "core/numeric.hpp"

namespace saccade::backends::cuda {
namespace {

struct ChainTiling {
  WgmmaTiling first;
  int chunk = 0;
  int chunks = 0;  ///< Of one tile.
  std::int64_t column_tiles = 1;
  int follower_slots = 0;
  int follower_slot_bytes = 0;
  bool follower_weights_stay = false;
  double cycles = 0;
};

/// The narrowest wgmma that has so many columns, or 0.
int width_for(std::int64_t columns) {
  for (const int width : {32, 64, 96, 128, 192, 256}) {
    if (columns <= width) return width;
  }
  return 0;
}

/// Which GEMM has which role. Of two, the one with fewer columns is done whole.
struct Roles {
  explicit Roles(const std::vector<graph::GemmStep>& gemms) {
    const bool can_gather = width_for(gemms[1].shape[3]) != 0 && gemms[1].shape[3] < gemms[0].shape[3];
    const bool keeps =
        gemms.size() > 2 || !can_gather || (!gemms[0].is_pointwise() && width_for(gemms[0].shape[3]) != 0);
    if (keeps) kept = gemms.data();
    streamed = &gemms[keeps ? 1 : 0];
    if (streamed != &gemms.back()) gathered = &gemms.back();
  }

  static int width_of(const graph::GemmStep* gemm) { return gemm != nullptr ? width_for(gemm->shape[3]) : 0; }

  const graph::GemmStep* kept = nullptr;
  const graph::GemmStep* streamed = nullptr;
  const graph::GemmStep* gathered = nullptr;
};

class ChainChooser {
 public:
  ChainChooser(const std::vector<graph::GemmStep>& gemms, const gpu::DeviceFacts& facts)
      : gemms_(gemms),
        roles_(gemms),
        facts_(facts),
        sizes_(gemms[0]),
        kept_(Roles::width_of(roles_.kept)),
        gathered_(Roles::width_of(roles_.gathered)) {}

  /// The best for each number of warpgroups.
  [[nodiscard]] std::vector<ChainTiling> choose(bool is_trial) const {
    if ((roles_.kept != nullptr && kept_ == 0) || (roles_.gathered != nullptr && gathered_ == 0) ||
        !suits_tma(gemms_[0]))
      return {};
    std::vector<ChainTiling> best;
    for (const int warpgroups : {3, 2, 4, 1}) {
      if (sizes_.rows <= (warpgroups - 1) * 64) continue;
      const std::vector<ChainTiling> tilings = tilings_with(warpgroups);
      if (!tilings.empty()) best.push_back(std::ranges::min(tilings, {}, &ChainTiling::cycles));
    }
    std::ranges::stable_sort(best, {}, &ChainTiling::cycles);
    if (best.empty() || (is_trial && best[0].cycles > unfused_cycles() * kRoughness)) return {};

    // A short layer has too little to gain from another kernel.
    best.resize(std::min<std::size_t>(best.size(), best[0].cycles > 8 * kLayerCycles ? 3 : 1));
    return best;
  }

 private:
  /// From a layer's start to its first multiplication, and from its last store to its end.
  static constexpr double kLayerCycles = 2600;
  /// No chain has won that was estimated to be slower than its GEMMs by more.
  static constexpr double kRoughness = 1.1;

  /// Of so many channels of a GEMM's result.
  static int bytes_of(const graph::GemmStep* gemm, int channels) {
    return gemm != nullptr ? channels * static_cast<int>(size_of(gemm->dtype)) : 0;
  }

  [[nodiscard]] double memory_cycles(const graph::GemmStep& gemm, bool is_alone) const {
    double bytes = is_alone || gemm.input.storage >= 0 ? gemm.input.bytes() : 0;
    for (const graph::View& view : gemm.epilogue.operands) bytes += view.bytes();
    for (const graph::View& view : gemm.destinations) bytes += view.bytes();
    if (is_alone && gemm.destinations.empty())
      bytes += static_cast<double>(element_count(gemm.shape) * size_of(gemm.dtype));
    return bytes / facts_.memory_bytes_per_second * facts_.clock_hz;
  }

  [[nodiscard]] double unfused_cycles() const {
    // A layer by itself seldom keeps the tensor cores busier than this.
    constexpr double kUse = 0.6;
    double cycles = gemms_[0].norm || gemms_[0].prologue ? kLayerCycles : 0;
    for (const graph::GemmStep& gemm : gemms_) {
      const double multiplying =
          GemmSizes(gemm).multiply_adds() / (multiply_adds_per_cycle(gemm) * kUse * facts_.multiprocessors);
      cycles += kLayerCycles + std::max(multiplying, memory_cycles(gemm, true));
    }
    return cycles;
  }

  [[nodiscard]] int registers_for(int chunk) const {
    constexpr int kForAddresses = 36;
    // TileEpilogue holds a whole chunk of the operands if that takes no more than this.
    const auto for_operands = [](const graph::GemmStep* gemm, int columns) {
      if (gemm == nullptr) return 0;
      return std::min(octet_registers(gemm->epilogue.operands) * columns / 16, 32) +
             scale_registers(*gemm, 1, columns / 32);
    };
    const graph::GemmStep& first = gemms_[0];
    const int for_prologue = first.prologue ? 12 + 4 * octet_registers(first.prologue->operands) : first.norm ? 8 : 0;
    const int keeping = kept_ / 2 + for_operands(roles_.kept, kept_) + for_prologue;
    const int streaming = bytes_of(roles_.kept, kept_) / 8 + chunk / 2 + for_operands(roles_.streamed, chunk) +
                          gathered_ / 2 + (kept_ == 0 ? for_prologue : 0);
    return kForAddresses + std::max({keeping, streaming, gathered_ / 2 + for_operands(roles_.gathered, gathered_)});
  }

  [[nodiscard]] std::vector<ChainTiling> tilings_with(int warpgroups) const {
    constexpr int kMostRegisters = 248;
    const std::int64_t columns = roles_.streamed->shape[3];
    std::vector<ChainTiling> tilings;
    for (const int chunk : {128, 96, 64, 32}) {
      // A formula's operands are read for one pass over the input.
      if (chunk < 64 ? columns > chunk : chunk - 32 >= columns || (gemms_[0].prologue && kept_ == 0 && chunk < columns))
        continue;
      if (chunk % (4 * access_width(*roles_.streamed, facts_)) != 0) continue;
      WgmmaTiling shape{warpgroups, 1, kept_ != 0 ? kept_ : chunk};
      shape.registers = warpgroups > 1 ? consumer_registers(warpgroups) : 0;
      if (registers_for(chunk) > (warpgroups > 1 ? shape.registers : kMostRegisters)) continue;
      for (const WgmmaTiling& form : input_forms(gemms_[0], shape, facts_.multiprocessors)) {
        ChainTiling tiling{form, chunk, static_cast<int>(ceil_div(columns, chunk))};
        share_out_columns(tiling);
        if (!share_out_memory(tiling)) continue;
        tiling.cycles = cycles_of(tiling);
        tilings.push_back(tiling);
      }
    }
    return tilings;
  }

  /// Idle multiprocessors each do the kept GEMM again, and a share of the chunks.
  void share_out_columns(ChainTiling& tiling) const {
    if (gathered_ == 0 && roles_.kept->destinations.empty()) {
      tiling.column_tiles = std::clamp<std::int64_t>(facts_.multiprocessors / tiling.first.row_tiles, 1, tiling.chunks);
      while (tiling.chunks % tiling.column_tiles != 0) --tiling.column_tiles;
      tiling.chunks /= static_cast<int>(tiling.column_tiles);
    }
    tiling.first.tiles = tiling.first.row_tiles * tiling.column_tiles;
    tiling.first.blocks = std::min<std::int64_t>(tiling.first.tiles, facts_.multiprocessors);
  }

  [[nodiscard]] int follower_steps(const ChainTiling& tiling) const {
    const auto slots_for = [](const graph::GemmStep* input, int channels) {
      return static_cast<int>(ceil_div(bytes_of(input, channels), kernels::kFollowerRowBytes));
    };
    return tiling.chunks *
           (slots_for(roles_.kept, kept_) + (gathered_ != 0 ? slots_for(roles_.streamed, tiling.chunk) : 0));
  }

  /// The followers' weights stay if that leaves the first GEMM half of the room, or enough for its own to stay.
  bool share_out_memory(ChainTiling& tiling) const {
    constexpr int kFewestSlots = 3;
    const int room = shared_bytes_for(facts_, 1);
    tiling.follower_slot_bytes = std::max(kept_ != 0 ? tiling.chunk : 0, gathered_) * kernels::kFollowerRowBytes;
    const int slot_bytes = tiling.follower_slot_bytes + kSlotBarrierBytes;
    const int passes = kept_ != 0 ? 1 : tiling.chunks;
    const std::int64_t turns = ceil_div(tiling.first.tiles, tiling.first.blocks);
    const int steps = follower_steps(tiling);
    for (const int slots : {steps, std::max(kFewestSlots, room / 3 / slot_bytes)}) {
      if (slots > kMostSlots || slots * slot_bytes >= room) continue;
      tiling.follower_slots = slots;
      tiling.follower_weights_stay = slots == steps;
      if (size_rings(tiling.first, room - slots * slot_bytes, turns * passes, steps_of(tiling.first, sizes_) * passes,
                     true))
        return true;
    }
    return false;
  }

  [[nodiscard]] double cycles_of(const ChainTiling& tiling) const {
    // Of one warpgroup: from its last wgmma's start to its end, and for a column of an epilogue.
    constexpr double kDrainCycles = 150;
    constexpr double kColumnCycles = 5;
    const WgmmaTiling& first = tiling.first;
    const int streamed = tiling.chunks * tiling.chunk;
    const double multiply_adds = static_cast<double>(first.rows()) * streamed * (kept_ + gathered_);
    const double loading =
        tiling.follower_weights_stay ? 0 : follower_steps(tiling) * tiling.follower_slot_bytes / kL2BytesPerCycle;
    WgmmaTiling streaming = first;
    if (!first.weights_stay) streaming.weight_slots = 0;
    const double main = main_loop_cycles(streaming, sizes_, kL2BytesPerCycle, 1) * (kept_ != 0 ? 1 : tiling.chunks) +
                        std::max(multiply_adds / multiply_adds_per_cycle(gemms_[1]), loading);
    const double epilogues = (kept_ + streamed + gathered_) * kColumnCycles + tiling.chunks * 2 * kDrainCycles;
    // One warpgroup's epilogues overlap the others' multiplications only in part.
    const double turn = main + epilogues;
    double memory = 0;
    for (const graph::GemmStep& gemm : gemms_) memory += memory_cycles(gemm, false);
    const double computing = turn * static_cast<double>(ceil_div(first.tiles, first.blocks));
    return kLayerCycles + std::max(computing, memory) + 0.1 * std::min(computing, memory);
  }

  const std::vector<graph::GemmStep>& gemms_;
  Roles roles_;
  const gpu::DeviceFacts& facts_;
  GemmSizes sizes_;
  int kept_;
  int gathered_;
};

Recipe recipe_for(const GemmLayer& layer, const std::vector<graph::GemmStep>& gemms,
                  const std::vector<Address>& follower_weights, const ChainTiling& tiling) {
  constexpr int kProducers = 3;
  const Roles roles(gemms);
  const int gathered = Roles::width_of(roles.gathered);
  WgmmaCall wgmma(layer, tiling.first);
  kernels::FusedGemmArguments& arguments = wgmma.maker.arguments;
  arguments.column_tiles = divisor_of(tiling.column_tiles);
  arguments.chunks = tiling.chunks;
  arguments.follower_slots = tiling.follower_slots;
  arguments.follower_weights_stay = tiling.follower_weights_stay ? 1 : 0;
  for (std::size_t i = 1; i < gemms.size(); ++i) {
    const graph::GemmStep& gemm = gemms[i];
    kernels::FollowerArguments& follower = arguments.followers[i - 1];
    describe_epilogue(wgmma.maker, follower, layer.context, gemm, access_width(gemm, layer.context.target.facts));
    wgmma.add_weight_map(&follower.weight_map, follower_weights[i - 1], gemm, round_up(gemm.input.shape[3], 32),
                         kernels::kFollowerRowBytes / static_cast<int>(size_of(gemm.input.dtype)),
                         &gemm == roles.gathered ? gathered : tiling.chunk);
  }
  std::string epilogues;
  for (const auto& [name, gemm] :
       {std::pair("Kept", roles.kept), {"Streamed", roles.streamed}, {"Gathered", roles.gathered}}) {
    epilogues += gemm != nullptr
                     ? epilogue_source(layer.context, name, *gemm, access_width(*gemm, layer.context.target.facts))
                     : fmt::format("using {} = NoRole;\n", name);
  }
  const bool is_ragged = (roles.kept != nullptr && roles.kept->shape[3] != tiling.first.columns) ||
                         (gathered != 0 && roles.streamed->shape[3] % tiling.chunk != 0);
  wgmma.config += fmt::format(", kKeeps = {:d}, kChunk = {}, kGathered = {}, kIsRagged = {:d}", roles.kept != nullptr,
                              tiling.chunk, gathered, is_ragged);
  const int threads = tiling.first.threads(kProducers);
  Call call = wgmma.maker.call(
      "convolve", tiling.first.blocks, threads,
      tiling.first.shared_bytes() + tiling.follower_slots * (tiling.follower_slot_bytes + kSlotBarrierBytes));
  call.maps = wgmma.maps;
  const std::string instance =
      fmt::format("WgmmaChain<{}, Config, Prologue, Kept, Streamed, Gathered>", type_name(layer.step.input));
  return {fmt::format("chain {}, {} chunks of {} ring {}{}", describe(tiling.first), tiling.chunks, tiling.chunk,
                      tiling.follower_slots, tiling.follower_weights_stay ? " kept" : ""),
          wgmma.add_source("gemm_chain", epilogues, instance, threads),
          {call}};
}

}  // namespace

Choice choice_for(const CodegenContext& context, const graph::ChainStep& step) {
  Choice choice{layer_of(step.gemms[0])};
  for (const graph::GemmStep& gemm : std::span(step.gemms).subspan(1)) {
    const Layer follower = layer_of(gemm);
    choice.layer.work += fmt::format(", then {}{}", gemm.shape[3], gemm.epilogue.operands.empty() ? "" : " +");
    choice.layer.flops += follower.flops;
    choice.layer.bytes += follower.bytes;
  }
  const std::vector<ChainTiling> tilings = ChainChooser(step.gemms, context.target.facts).choose(context.is_trial);
  if (tilings.empty()) return choice;
  const graph::GemmStep first = with_norm_in_weights(step.gemms[0]);
  const auto width_of = [&](std::size_t i) { return access_width(step.gemms[i], context.target.facts); };
  const GemmLayer layer(context, first, width_of(0));
  std::vector<Address> weights;
  for (std::size_t i = 1; i < step.gemms.size(); ++i) {
    weights.push_back(add_follower_weights(context, step.gemms[i], width_of(i), width_of(i - 1)));
  }
  for (const ChainTiling& tiling : tilings) choice.recipes.push_back(recipe_for(layer, step.gemms, weights, tiling));
  return choice;
}

}  // namespace saccade::backends::cuda
