#include "backends/cuda/codegen/patch_tiling.hpp"

#include <algorithm>
#include <cmath>

#include "backends/cuda/codegen/gemm_layer.hpp"
#include "backends/cuda/codegen/map_kernel.hpp"
#include "backends/cuda/codegen/warpgroups.hpp"
#include "core/numeric.hpp"
#include "graph/analysis/formulas.hpp"

namespace saccade::backends::cuda {
namespace {

// The cycles in this file were fitted to timings on an H100, where the best estimate was the best tiling or close to
// it.

constexpr std::int64_t kPatchThreads = PatchTiling::kWarps * 32;
/// From a layer's start to its first load, and from its last store to its end.
constexpr double kPatchLayerCycles = 2000;

/// One phase of a tile. A multiprocessor issues four instructions of a warp in a cycle.
struct Cost {
  double issuing = 0;
  double waiting = 0;
};

class PatchChooser {
 public:
  PatchChooser(const graph::PatchStep& step, const gpu::DeviceFacts& facts)
      : step_(step),
        facts_(facts),
        sizes_(step.gemm),
        element_bytes_(static_cast<std::int64_t>(size_of(step.gemm.input.dtype))),
        result_bytes_(static_cast<std::int64_t>(size_of(step.gemm.dtype))),
        fill_terms_(terms_of(step.fill)),
        drain_terms_(step.drain ? terms_of(*step.drain) : 0),
        fills_from_planes_(reads_planes(step.fill)) {}

  [[nodiscard]] std::optional<PatchTiling> choose(bool is_trial) const {
    std::optional<PatchTiling> best;
    for (const std::int64_t column_step : column_steps()) {
      for (const PatchAxis& down : ways_along(0)) {
        for (const PatchAxis& across : ways_along(1)) {
          PatchTiling tiling{
              {down, across}, round_up(column_step, 32), column_step, ceil_div(sizes_.columns, column_step)};
          if (complete(tiling) && (!best || tiling.cycles < best->cycles)) best = tiling;
        }
      }
    }
    return best && is_trial && best->cycles > unfused_cycles() ? std::nullopt : best;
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

  [[nodiscard]] std::vector<std::int64_t> column_steps() const {
    std::vector<std::int64_t> steps;
    // A drain's loads are wide only if no tile ends in the middle of the channels.
    for (std::int64_t step = graph::kOctet; step <= std::min<std::int64_t>(round_up(sizes_.columns, 32), 256);
         step += graph::kOctet) {
      const bool is_whole = step_.drain ? sizes_.columns % step == 0 : step % 32 == 0;
      if (is_whole && (step * 4 >= round_up(step, 32) * 3 || step == sizes_.columns)) steps.push_back(step);
    }
    return steps;
  }

  [[nodiscard]] std::vector<PatchAxis> ways_along(int axis) const {
    constexpr std::int64_t kLongestSide = 64;
    const graph::Window& window = step_.drain_window;
    const std::int64_t length = step_.gemm.shape[1 + axis];
    const std::int64_t results = step_.drain ? step_.drain->result.shape[1 + axis] : length;
    std::vector<PatchAxis> ways;
    for (std::int64_t each = 1; each <= std::min(results, kLongestSide); ++each) {
      const std::int64_t tiles = ceil_div(results, each);
      if (ceil_div(results, tiles) != each) continue;
      PatchAxis way{tiles, each, (each - 1) * window.stride[axis] + window.size[axis], each * window.stride[axis],
                    -window.pad[axis]};
      // One tile need not compute the padding.
      if (tiles == 1) std::tie(way.size, way.start) = std::pair(length, 0);
      way.filled = way.size + step_.gemm.window.size[axis] - 1;
      ways.push_back(way);
    }
    return ways;
  }

  /// Picks the (y, x, channel) that a thread takes of a tile's `extent`.
  [[nodiscard]] static Cost choose_block(Shape& chosen, const Shape& extent, std::int64_t terms, double latency) {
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
      const Cost cost = cost_of(items, instructions, latency * (terms > 9 ? side / 2 : 1));
      if (cost.issuing + cost.waiting / 2 < best.issuing + best.waiting / 2)
        std::tie(best, chosen) = std::pair(cost, block);
    }
    return best;
  }

  /// A warp by itself issues in every other cycle at best.
  static Cost cost_of(std::int64_t items, double instructions, double latency) {
    return {static_cast<double>(ceil_div(items, 32)) * instructions / 4,
            static_cast<double>(ceil_div(items, kPatchThreads)) * (latency + instructions)};
  }

  [[nodiscard]] Cost plan_fill(PatchTiling& tiling) const {
    constexpr double kMemoryLatency = 800;
    const Shape extent{tiling.axes[0].filled, tiling.axes[1].filled, sizes_.channels};
    tiling.fills_from_planes = fills_from_planes_;
    if (!fills_from_planes_) return choose_block(tiling.fill_block, extent, fill_terms_, kMemoryLatency);
    // A stem's channels are different pixels, whose places become constants only if one thread does them all.
    constexpr std::int64_t kMostUnrolledChannels = 64;
    tiling.fill_block = {
        1, 1, sizes_.channels <= kMostUnrolledChannels && fill_terms_ == 0 ? sizes_.channels : graph::kOctet};
    // The ends of each line take whole sectors.
    const std::int64_t items = extent[0] * extent[1] * extent[2] / tiling.fill_block[2];
    const double waste = 1 + 6 / static_cast<double>(extent[1]);
    return cost_of(items,
                   static_cast<double>(20 + tiling.fill_block[2] * 5 * std::max<std::int64_t>(fill_terms_, 1)) * waste,
                   kMemoryLatency);
  }

  /// Gives warps the units of at most 64 sums a thread that take least time.
  [[nodiscard]] Cost plan_units(PatchTiling& tiling) const {
    const std::int64_t steps = sizes_.taps * sizes_.padded_channels * element_bytes_ / 32;
    Cost best{INFINITY};
    for (const auto& [slabs, runs] : {std::pair(2, 2), {1, 4}, {1, 3}, {2, 1}, {1, 2}, {1, 1}}) {
      if (tiling.columns % (runs * 32) != 0) continue;
      // An mma.sync keeps a tensor core for about six cycles, and an ldmatrix the shared memory of all four for four.
      const auto multiplying = static_cast<double>(steps * std::max(slabs * runs * 4 * 6, (slabs + runs * 2) * 16));
      const double finishing = 30 + slabs * (50 + runs * 16 * 5);
      const Cost cost = cost_of(ceil_div(tiling.pixels(), slabs * 16) * tiling.columns / (runs * 32) * 32,
                                multiplying + finishing, 200);
      if (cost.issuing + cost.waiting / 2 >= best.issuing + best.waiting / 2) continue;
      std::tie(best, tiling.slabs, tiling.runs) = std::tuple(cost, slabs, runs);
    }
    return best;
  }

  /// Gives false if the tile does not fit.
  bool complete(PatchTiling& tiling) const {
    constexpr std::int64_t kMostPixels = 1024;
    constexpr double kWeightBytesPerCycle = 50;
    constexpr double kSharedLatency = 200;
    const auto& [down, across] = tiling.axes;
    const std::int64_t gap = graph::padding_unit(step_.gemm.input.dtype);
    tiling.patch_pitch = sizes_.padded_channels + gap;
    tiling.staged_pitch = step_.drain ? tiling.columns + graph::padding_unit(step_.gemm.dtype) : 0;
    const std::int64_t weight_bytes = tiling.columns * (sizes_.taps * sizes_.padded_channels + gap) * element_bytes_;
    tiling.shared_bytes = weight_bytes + down.filled * across.filled * tiling.patch_pitch * element_bytes_ +
                          tiling.pixels() * tiling.staged_pitch * result_bytes_;
    if (tiling.pixels() > kMostPixels || tiling.shared_bytes > shared_bytes_for(facts_, 1)) return false;

    const Cost fill = plan_fill(tiling);
    const Cost units = plan_units(tiling);
    const Cost drain = step_.drain
                           ? choose_block(tiling.drain_block, {down.results, across.results, tiling.column_step},
                                          drain_terms_, kSharedLatency)
                           : Cost();
    // Three blocks have 80 registers a thread, and two have 128.
    const auto is_light = [](const Shape& block, std::int64_t terms) {
      return terms == 0 || element_count(block) <= 8;
    };
    tiling.resident = tiling.slabs * tiling.runs <= 2 && is_light(tiling.fill_block, fill_terms_) &&
                              is_light(tiling.drain_block, drain_terms_)
                          ? 3
                          : 2;
    while (tiling.shared_bytes > shared_bytes_for(facts_, tiling.resident)) --tiling.resident;

    const std::int64_t turns =
        ceil_div(step_.gemm.shape[0] * down.tiles * across.tiles * tiling.column_tiles, facts_.multiprocessors);
    const double issuing = (fill.issuing + units.issuing + drain.issuing) * static_cast<double>(turns);
    const double waiting =
        (fill.waiting + units.waiting + drain.waiting) * static_cast<double>(ceil_div(turns, tiling.resident));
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
    const double gemm_bytes =
        step_.gemm.input.bytes() + static_cast<double>(element_count(step_.gemm.shape) * result_bytes_);
    const bool only_copies = step_.fill.body->op == graph::Op::Load && !fills_from_planes_;
    return kPatchLayerCycles + 1500 +
           std::max(gemm_bytes / bytes_per_cycle, sizes_.multiply_adds() / 1300 / facts_.multiprocessors) +
           (only_copies ? 0 : map_cycles(step_.fill, fill_terms_)) +
           (step_.drain ? map_cycles(*step_.drain, drain_terms_) : 0);
  }

  const graph::PatchStep& step_;
  const gpu::DeviceFacts& facts_;
  GemmSizes sizes_;
  std::int64_t element_bytes_;
  std::int64_t result_bytes_;
  std::int64_t fill_terms_;
  std::int64_t drain_terms_;
  bool fills_from_planes_;
};

}  // namespace

std::optional<PatchTiling> patch_tiling(const graph::PatchStep& step, const gpu::DeviceFacts& facts, bool is_trial) {
  return PatchChooser(step, facts).choose(is_trial);
}

}  // namespace saccade::backends::cuda
