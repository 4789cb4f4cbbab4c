#include "backends/cuda/codegen/patch_tiling.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "backends/cuda/codegen/gemm_layer.hpp"
#include "backends/cuda/codegen/map_kernel.hpp"
#include "backends/cuda/codegen/warpgroups.hpp"
#include "core/numeric.hpp"
#include "graph/analysis/formulas.hpp"

namespace saccade::backends::cuda {
namespace {

// The cycles in this file were fitted to timings on an H100, where the best estimate was the best tiling or close to
// it.

/// From a layer's start to its first load, and from its last store to its end.
constexpr double kPatchLayerCycles = 2000;

/// One phase of a tile. A multiprocessor issues four instructions of a warp in a cycle.
struct Cost {
  double issuing = 0;
  double waiting = 0;

  void operator+=(const Cost& other) {
    issuing += other.issuing;
    waiting += other.waiting;
  }
};

std::int64_t bytes_of(DType dtype) { return static_cast<std::int64_t>(size_of(dtype)); }

/// For a formula, which needs a pixel's channels side by side. The gap keeps the rows of a matrix in different banks.
PatchLayout pixel_by_pixel(const PatchTensor& tensor, std::int64_t channels, DType dtype) {
  const std::int64_t step = (channels + graph::padding_unit(dtype)) * bytes_of(dtype);
  return {.line = tensor.spans[1].size * step, .step = step, .bytes = tensor.pixels() * step};
}

/// From one GEMM to the next, in a plane for each 16 bytes of channels. That needs no gaps. The banks repeat after
/// eight chunks, and the parts are padded so that what eight lanes load or store at once lies in different ones.
PatchLayout chunk_by_chunk(const PatchStage& writer, const PatchStage& reader, const graph::GemmStep& gemm) {
  const auto [stride_y, phases] = gemm.window.stride;
  const std::int64_t phase = ceil_div(writer.result.spans[1].size, phases) | (phases - 1);
  const std::int64_t least_line = phase * phases;
  std::int64_t line = least_line;
  while (line < least_line + 8 && (line * stride_y - reader.result.spans[1].size) % 8 != 0) ++line;
  if ((line - least_line) * 8 > least_line || line == least_line + 8) line = least_line;
  const std::int64_t plane = round_up(line * writer.result.spans[0].size + 2, 4) - 2;
  const std::int64_t planes = writer.columns * bytes_of(gemm.input.dtype) / 16;
  return {.line = line * 16,
          .phases = phases,
          .phase = phase * 16,
          .step = 16,
          .chunk = plane * 16,
          .bytes = planes * plane * 16};
}

class PatchChooser {
 public:
  PatchChooser(const graph::PatchStep& step, const gpu::DeviceFacts& facts)
      : step_(step),
        facts_(facts),
        sizes_(step.gemms.begin(), step.gemms.end()),
        fill_terms_(terms_of(step.fill)),
        drain_terms_(step.drain ? terms_of(*step.drain) : 0),
        fills_from_planes_(reads_planes(step.fill)) {}

  [[nodiscard]] std::vector<PatchTiling> choose(bool is_trial) const {
    // GEMMs gain nothing for the halo that they compute twice, if what they hand on would stay in the L2 cache.
    if (is_trial && is_long() && 2 * step_.gemms[1].input.bytes() <= static_cast<double>(facts_.l2_bytes)) return {};
    std::vector<PatchTiling> tilings = is_long() ? worth_timing() : best_alone();
    if (is_trial && !tilings.empty() && tilings[0].cycles > unfused_cycles()) return {};
    return tilings;
  }

 private:
  /// Whether its largest operand is not dense along the channels.
  static bool reads_planes(const graph::MapStep& fill) {
    const std::vector<graph::Expr> loads = loads_in(fill.body);
    if (loads.empty()) return false;
    const graph::Expr main =
        std::ranges::max(loads, {}, [&](const graph::Expr& x) { return fill.operands[x->value].bytes(); });
    const graph::Expr address = dot(main->arguments, fill.operands[main->value].strides);
    const graph::Indices at = graph::axis_variables(fill.result.shape);
    const graph::Expr along = graph::variable(3, graph::kOctet);
    return substitute(address, at[3], along) - substitute(address, at[3], 0) != along;
  }

  [[nodiscard]] bool is_long() const { return sizes_.size() > 1; }

  /// Calls `use` with each that fits.
  void for_each_tiling(int warps, const auto& use) const {
    const std::vector<std::int64_t> heights = sizes_along(0);
    const std::vector<std::int64_t> widths = sizes_along(1);
    for (const std::int64_t column_step : column_steps()) {
      for (const std::int64_t down : heights) {
        for (const std::int64_t across : widths) {
          PatchTiling tiling = shaped({down, across}, column_step);
          tiling.warps = warps;
          if (complete(tiling)) use(std::move(tiling));
        }
      }
    }
  }

  /// Or none.
  [[nodiscard]] std::vector<PatchTiling> best_alone() const {
    std::vector<PatchTiling> best;
    for_each_tiling(8, [&](PatchTiling tiling) {
      if (best.empty() || tiling.cycles < best[0].cycles) best = {std::move(tiling)};
    });
    return best;
  }

  /// The estimate is rough for several GEMMs, most of all on how blocks should share a multiprocessor.
  [[nodiscard]] std::vector<PatchTiling> worth_timing() const {
    constexpr double kMostSlowdown = 1.2;
    constexpr std::size_t kMostKernels = 5;
    std::vector<PatchTiling> ranked;
    for (const int warps : {8, 16})
      for_each_tiling(warps, [&](PatchTiling tiling) { ranked.push_back(std::move(tiling)); });
    std::ranges::stable_sort(ranked, {}, &PatchTiling::cycles);
    std::map<std::pair<int, int>, int> counts;
    std::vector<PatchTiling> tilings;
    for (const PatchTiling& tiling : ranked) {
      if (tiling.cycles > kMostSlowdown * ranked[0].cycles || tilings.size() == kMostKernels) break;
      if (++counts[{tiling.warps, tiling.resident}] <= 2) tilings.push_back(tiling);
    }
    return tilings;
  }

  [[nodiscard]] std::vector<std::int64_t> column_steps() const {
    constexpr std::int64_t kMostColumns = 256;
    const std::int64_t columns = sizes_.back().columns;
    if (is_long()) return {step_.drain ? columns : round_up(columns, 32)};
    std::vector<std::int64_t> steps;
    // A drain's loads are wide only if no tile ends in the middle of the channels.
    for (std::int64_t step = graph::kOctet; step <= std::min(round_up(columns, 32), kMostColumns);
         step += graph::kOctet) {
      const bool is_whole = step_.drain ? columns % step == 0 : step % 32 == 0;
      if (is_whole && (step * 4 >= round_up(step, 32) * 3 || step == columns)) steps.push_back(step);
    }
    return steps;
  }

  [[nodiscard]] std::int64_t results_along(int axis) const {
    return (step_.drain ? step_.drain->result.shape : step_.gemms.back().shape)[1 + axis];
  }

  /// The smallest for each number of tiles.
  [[nodiscard]] std::vector<std::int64_t> sizes_along(int axis) const {
    constexpr std::int64_t kLongestSide = 64;
    const std::int64_t results = results_along(axis);
    std::vector<std::int64_t> sizes;
    for (std::int64_t size = 1; size <= std::min(results, kLongestSide); ++size) {
      if (ceil_div(results, ceil_div(results, size)) == size) sizes.push_back(size);
    }
    return sizes;
  }

  /// Works out each tensor's tiles, from the results back to the fill.
  [[nodiscard]] PatchTiling shaped(std::array<std::int64_t, 2> results, std::int64_t column_step) const {
    PatchTiling tiling{.results = results,
                       .column_step = column_step,
                       .column_tiles = ceil_div(sizes_.back().columns, column_step),
                       .stages = std::vector<PatchStage>(sizes_.size())};
    for (int axis = 0; axis < 2; ++axis) {
      tiling.tiles[axis] = ceil_div(results_along(axis), results[axis]);
      PatchSpan span = PatchSpan{results[axis], results[axis], 0}.read_by(step_.drain_window, axis);
      // One tile need not compute a drain's padding.
      if (tiling.tiles[axis] == 1) std::tie(span.size, span.start) = std::pair(step_.gemms.back().shape[1 + axis], 0);
      for (std::size_t i = sizes_.size(); i-- > 0;) {
        tiling.stages[i].result.spans[axis] = span;
        tiling.stages[i].columns = round_up(i + 1 == sizes_.size() ? column_step : sizes_[i].columns, 32);
        span = span.read_by(step_.gemms[i].window, axis);
      }
      tiling.filled.spans[axis] = span;
    }
    return tiling;
  }

  /// The fill and the GEMMs write to two parts by turns, and the weights follow those. Gives the weights' bytes.
  std::int64_t share_out_memory(PatchTiling& tiling) const {
    std::vector<PatchStage>& stages = tiling.stages;
    tiling.filled.layout = pixel_by_pixel(tiling.filled, sizes_[0].padded_channels, step_.gemms[0].input.dtype);
    for (std::size_t i = 1; i < stages.size(); ++i) {
      stages[i - 1].result.layout = chunk_by_chunk(stages[i - 1], stages[i], step_.gemms[i]);
    }
    PatchStage& last = stages.back();
    if (step_.drain) last.result.layout = pixel_by_pixel(last.result, last.columns, step_.gemms.back().dtype);
    std::array<std::int64_t, 2> parts{tiling.filled.layout->bytes, 0};
    for (std::size_t i = 0; i < stages.size() && stages[i].result.layout; ++i) {
      parts[1 - i % 2] = std::max(parts[1 - i % 2], round_up(stages[i].result.layout->bytes, 16));
    }
    tiling.shared_bytes = parts[0] + parts[1];
    for (std::size_t i = 0; i < stages.size(); ++i) {
      if (stages[i].result.layout && i % 2 == 0) stages[i].result.layout->at = parts[0];
      stages[i].weights_at = tiling.shared_bytes;
      tiling.shared_bytes += stages[i].columns * (depth_bytes(i) + 16);
    }
    return tiling.shared_bytes - stages[0].weights_at;
  }

  [[nodiscard]] std::int64_t depth_bytes(std::size_t gemm) const {
    return sizes_[gemm].taps * sizes_[gemm].padded_channels * bytes_of(step_.gemms[gemm].input.dtype);
  }

  /// Picks the (y, x, channel) that a thread takes of a tile's `extent`.
  [[nodiscard]] static Cost choose_block(Shape& chosen, int warps, const Shape& extent, std::int64_t terms,
                                         double latency) {
    const double side = std::sqrt(static_cast<double>(std::max<std::int64_t>(terms, 1)));
    Cost best{INFINITY};
    for (const Shape& block : {Shape{1, 1, 8}, {1, 2, 8}, {1, 1, 4}, {1, 2, 4}, {1, 4, 4}, {2, 4, 4}, {1, 7, 4}}) {
      if (block[0] > extent[0] || block[1] > extent[1] || (terms == 0 && block[2] < 8)) continue;
      const auto results = static_cast<double>(element_count(block));
      // Each element that is read is widened, and a long window is a loop over its rows.
      const double rows = terms > 9 ? static_cast<double>(block[0]) * side : static_cast<double>(block[0]) + side - 1;
      const double read = rows * (static_cast<double>(block[1]) + side - 1) + static_cast<double>(terms);
      const double instructions =
          30 + results * static_cast<double>(terms + 4) + read * static_cast<double>(block[2] + 2);
      const std::int64_t items = ceil_div(extent[0], block[0]) * ceil_div(extent[1], block[1]) * extent[2] / block[2];
      const Cost cost = cost_of(items, warps, instructions, latency * (terms > 9 ? side / 2 : 1));
      if (cost.issuing + cost.waiting / 2 < best.issuing + best.waiting / 2)
        std::tie(best, chosen) = std::pair(cost, block);
    }
    return best;
  }

  /// A warp by itself issues in every other cycle at best.
  static Cost cost_of(std::int64_t items, int warps, double instructions, double latency) {
    return {static_cast<double>(ceil_div(items, 32)) * instructions / 4,
            static_cast<double>(ceil_div(items, warps * 32)) * (latency + instructions)};
  }

  [[nodiscard]] Cost plan_fill(PatchTiling& tiling) const {
    constexpr double kMemoryLatency = 800;
    const std::int64_t channels = sizes_[0].channels;
    const Shape extent{tiling.filled.spans[0].size, tiling.filled.spans[1].size, channels};
    tiling.fills_from_planes = fills_from_planes_;
    if (!fills_from_planes_) return choose_block(tiling.fill_block, tiling.warps, extent, fill_terms_, kMemoryLatency);
    // A stem's channels are different pixels, whose places become constants only if one thread does them all.
    constexpr std::int64_t kMostUnrolledChannels = 64;
    tiling.fill_block = {1, 1, channels <= kMostUnrolledChannels && fill_terms_ == 0 ? channels : graph::kOctet};
    // The ends of each line take whole sectors.
    const std::int64_t items = extent[0] * extent[1] * extent[2] / tiling.fill_block[2];
    const double waste = 1 + 6 / static_cast<double>(extent[1]);
    return cost_of(items, tiling.warps,
                   static_cast<double>(20 + tiling.fill_block[2] * 5 * std::max<std::int64_t>(fill_terms_, 1)) * waste,
                   kMemoryLatency);
  }

  /// Gives warps the units of at most 64 sums a thread that take least time.
  [[nodiscard]] Cost plan_units(PatchTiling& tiling, std::size_t gemm) const {
    PatchStage& stage = tiling.stages[gemm];
    const std::int64_t steps = depth_bytes(gemm) / 32;
    Cost best{INFINITY};
    for (const auto& [slabs, runs] : {std::pair(2, 2), {1, 4}, {1, 3}, {2, 1}, {1, 2}, {1, 1}}) {
      if (stage.columns % (runs * 32) != 0) continue;
      // An mma.sync keeps a tensor core for about six cycles, and an ldmatrix the shared memory of all four for four.
      const auto multiplying = static_cast<double>(steps * std::max(slabs * runs * 4 * 6, (slabs + runs * 2) * 16));
      const double finishing = 30 + slabs * (50 + runs * 16 * 5);
      const Cost cost = cost_of(ceil_div(stage.result.pixels(), slabs * 16) * stage.columns / (runs * 32) * 32,
                                tiling.warps, multiplying + finishing, 200);
      if (cost.issuing + cost.waiting / 2 >= best.issuing + best.waiting / 2) continue;
      std::tie(best, stage.slabs, stage.runs) = std::tuple(cost, slabs, runs);
    }
    return best;
  }

  /// Gives false if the tile does not fit.
  bool complete(PatchTiling& tiling) const {
    constexpr std::int64_t kMostPixels = 1024;
    constexpr double kWeightBytesPerCycle = 50;
    constexpr double kSharedLatency = 200;
    const std::int64_t weight_bytes = share_out_memory(tiling);
    if (tiling.stages.back().result.pixels() > kMostPixels || tiling.shared_bytes > shared_bytes_for(facts_, 1))
      return false;

    Cost cost = plan_fill(tiling);
    for (std::size_t gemm = 0; gemm < sizes_.size(); ++gemm) cost += plan_units(tiling, gemm);
    if (step_.drain) {
      cost += choose_block(tiling.drain_block, tiling.warps, {tiling.results[0], tiling.results[1], tiling.column_step},
                           drain_terms_, kSharedLatency);
    }
    // Three blocks have 80 registers a thread, and two have 128.
    const auto is_light = [](const Shape& block, std::int64_t terms) {
      return terms == 0 || element_count(block) <= 8;
    };
    const auto has_few_sums = [](const PatchStage& stage) { return stage.slabs * stage.runs <= 2; };
    const bool needs_few_registers = std::ranges::all_of(tiling.stages, has_few_sums) &&
                                     is_light(tiling.fill_block, fill_terms_) &&
                                     is_light(tiling.drain_block, drain_terms_);
    tiling.resident = (needs_few_registers ? 24 : 16) / tiling.warps;
    while (tiling.shared_bytes > shared_bytes_for(facts_, tiling.resident)) --tiling.resident;

    const std::int64_t tiles = step_.gemms[0].shape[0] * tiling.tiles[0] * tiling.tiles[1] * tiling.column_tiles;
    const std::int64_t turns = ceil_div(tiles, facts_.multiprocessors);
    const double issuing = cost.issuing * static_cast<double>(turns);
    const double waiting = cost.waiting * static_cast<double>(ceil_div(turns, tiling.resident));
    const double computing = std::max(issuing, waiting) + 0.5 * std::min(issuing, waiting);
    // Much of the weights' way is made while the layer before still runs.
    const double loading =
        static_cast<double>(weight_bytes * std::min<std::int64_t>(turns, tiling.resident)) / kWeightBytesPerCycle / 2;
    tiling.cycles = kPatchLayerCycles + loading + computing;
    return true;
  }

  [[nodiscard]] double unfused_cycles() const {
    const double bytes_per_cycle = facts_.memory_bytes_per_second / facts_.clock_hz * 0.8;
    const auto map_cycles = [&](const graph::MapStep& map, std::int64_t terms) {
      double bytes = map.result.bytes();
      for (const graph::View& view : map.operands) bytes += view.bytes();
      const double instructions =
          static_cast<double>(element_count(map.result.shape) * (2 * terms + 4)) / 128 / facts_.multiprocessors;
      return kPatchLayerCycles + 1000 + std::max(bytes / bytes_per_cycle, instructions);
    };
    const bool only_copies = step_.fill.body->op == graph::Op::Load && !fills_from_planes_;
    double cycles = (only_copies ? 0 : map_cycles(step_.fill, fill_terms_)) +
                    (step_.drain ? map_cycles(*step_.drain, drain_terms_) : 0);
    for (const graph::GemmStep& gemm : step_.gemms) {
      const double bytes = gemm.input.bytes() + static_cast<double>(element_count(gemm.shape) * bytes_of(gemm.dtype));
      cycles += kPatchLayerCycles + 1500 +
                std::max(bytes / bytes_per_cycle, GemmSizes(gemm).multiply_adds() / 1300 / facts_.multiprocessors);
    }
    return cycles;
  }

  const graph::PatchStep& step_;
  const gpu::DeviceFacts& facts_;
  std::vector<GemmSizes> sizes_;
  std::int64_t fill_terms_;
  std::int64_t drain_terms_;
  bool fills_from_planes_;
};

}  // namespace

std::vector<PatchTiling> patch_tilings(const graph::PatchStep& step, const gpu::DeviceFacts& facts, bool is_trial) {
  return PatchChooser(step, facts).choose(is_trial);
}

}  // namespace saccade::backends::cuda
