#include "backends/cuda/codegen/wgmma_tiling.hpp"

#include <algorithm>
#include <map>

#include "backends/cuda/codegen/epilogue.hpp"
#include "core/numeric.hpp"

namespace saccade::backends::cuda {
namespace {

// The cycles in this file were fitted to timings on an H100. They only pick what is timed.

/// The channels in one load. Past the last channel a load gives zeros, except where another group follows.
int depth_for(const graph::GemmStep& step) {
  // A load costs as much as so many more bytes of each row.
  constexpr int kLoadBytes = 40;
  const GemmSizes sizes(step);
  const int element = static_cast<int>(size_of(step.input.dtype));
  const auto cost = [&](int bytes) {
    const bool fits = (step.groups == 1 || sizes.padded_channels % (bytes / element) == 0) &&
                      (bytes / element >= 32 || !(step.norm || step.prologue));
    return fits ? ceil_div(sizes.channels, bytes / element) * (bytes + kLoadBytes) : INT64_MAX;
  };
  return std::ranges::min({128, 64, 32}, {}, cost) / element;
}

/// For one step. Narrow tiles are bound by the reading of shared memory.
double cycles_to_multiply(const WgmmaTiling& tiling) {
  return tiling.rows() * tiling.parts * tiling.row_bytes / 2048.0 *
         std::max(tiling.columns / 2, 18 + tiling.columns / 4);
}

int steps_per_load(const WgmmaTiling& tiling, const GemmSizes& sizes) {
  return tiling.halo ? static_cast<int>(sizes.taps) / tiling.parts : 1;
}

void add_with_parts(const graph::GemmStep& step, WgmmaTiling single, int multiprocessors,
                    std::vector<WgmmaTiling>& forms) {
  single.tiles = single.row_tiles * ceil_div(step.shape[3], single.columns);
  forms.push_back(single);
  // A step waits for about 300 cycles. With many tiles, other blocks fill half of that.
  if (cycles_to_multiply(single) > (single.tiles > 2 * multiprocessors && single.registers == 0 ? 160 : 300)) return;
  for (const int parts : single.halo ? std::vector{static_cast<int>(step.window.size[1])} : std::vector{2, 3, 4}) {
    if (parts == 1 || (!single.halo && single.loads % parts != 0)) continue;
    WgmmaTiling& form = forms.emplace_back(single);
    form.parts = parts;
    form.weight_slot_bytes *= parts;
    if (single.halo) continue;
    form.input_slot_bytes *= parts;
    form.loads /= parts;
  }
}

/// Tilings that share a kernel, and differ in their split and their use of shared memory. The most promising is first.
using Family = std::vector<std::pair<double, WgmmaTiling>>;

class WgmmaChooser {
 public:
  /// `multiprocessors` is how many the layer is to use.
  WgmmaChooser(const graph::GemmStep& step, gpu::DeviceFacts facts, int multiprocessors)
      : step_(step), sizes_(step), facts_(std::move(facts)), width_(access_width(step, facts_)) {
    facts_.multiprocessors = multiprocessors;
  }

  /// `spare_widths` takes those of 96 and 192 that only fit as well as 128 does, and else it takes all others.
  [[nodiscard]] std::vector<WgmmaTiling> choose(std::size_t kernels, bool spare_widths = false) const {
    std::vector<WgmmaTiling> shapes;
    for (const auto& [warpgroups, slabs] : {std::pair(1, 1), {1, 2}, {2, 1}, {2, 2}}) {
      for (const int columns : {32, 64, 96, 128, 192, 256}) {
        const bool is_spare = columns % 96 == 0 && round_up(sizes_.columns, columns) >= round_up(sizes_.columns, 128);
        if (is_spare == spare_widths && (columns <= 128 || (warpgroups == 2 && slabs == 1)))
          shapes.push_back({warpgroups, slabs, columns});
      }
    }
    return best_of(shapes, kernels);
  }

  /// For layers of several tiles a multiprocessor, where an epilogue would hold the tensor cores up. The estimate
  /// cannot tell these apart, so it takes the widest few that suit.
  [[nodiscard]] std::vector<WgmmaTiling> choose_alternating() const {
    constexpr int kMostKernels = 3;
    std::vector<WgmmaTiling> tilings;
    int kernels = 0;
    for (const auto& [slabs, columns] : {std::pair(1, 256), {2, 128}, {2, 96}, {2, 64}}) {
      // Two slabs give a norm twice the rows to measure in a step.
      if (kernels == kMostKernels || (step_.norm && slabs > 1 && kernels > 0)) break;
      const std::vector<WgmmaTiling> best = best_of({{2, slabs, columns, true}}, 1);
      tilings.insert(tilings.end(), best.begin(), best.end());
      kernels += best.empty() ? 0 : 1;
    }
    // Bytes are multiplied in half the time and take longer to finish, so a third warpgroup may be wanted for that.
    for (const auto& [slabs, columns] : {std::pair(1, 128), {2, 64}, {2, 32}}) {
      if (!step_.input.quantisation || (columns == 32 && sizes_.columns > 32)) break;
      const std::vector<WgmmaTiling> best = best_of({{3, slabs, columns, true}}, 1);
      tilings.insert(tilings.end(), best.begin(), best.end());
    }
    return tilings;
  }

 private:
  [[nodiscard]] std::vector<WgmmaTiling> best_of(const std::vector<WgmmaTiling>& shapes, std::size_t kernels) const {
    std::vector<Family> families;
    for (const WgmmaTiling& shape : shapes) {
      if (!suits(shape)) continue;
      for (const WgmmaTiling& form : input_forms(step_, with_registers(shape), facts_.multiprocessors)) {
        for (const std::vector<int>& splits : {std::vector{1}, {2, 4, 8}}) {
          Family& family = families.emplace_back();
          for (const int split : splits) add_variants(form, split, family);
          std::ranges::stable_sort(family, {}, &Family::value_type::first);
          if (family.empty()) families.pop_back();
        }
      }
    }
    std::ranges::stable_sort(families, {}, [](const Family& family) { return family[0].first; });
    // The estimate is rough, so it does not get to stake everything on one width.
    constexpr int kMostOfOneWidth = 3;
    std::map<int, int> with_width;
    std::erase_if(families, [&](const Family& family) {
      return ++with_width[family[0].second.columns] > kMostOfOneWidth && sizes_.columns > 32;
    });
    families.resize(std::min(families.size(), kernels));
    std::vector<WgmmaTiling> tilings;
    for (const Family& family : families) {
      for (const auto& variant : family) tilings.push_back(variant.second);
    }
    return tilings;
  }

  /// Whether the tiles waste no more than a third, and no wider one would do the same work.
  [[nodiscard]] bool suits(const WgmmaTiling& shape) const {
    const std::int64_t covered = round_up(sizes_.columns, shape.columns);
    const std::int64_t needed = round_up(sizes_.columns, 32);
    if ((step_.groups > 1 && sizes_.group_columns % shape.columns != 0) || shape.columns % (4 * width_) != 0)
      return false;
    if (covered * 3 > needed * 4 || (shape.columns % 96 == 0 && covered >= round_up(needed, 128) && covered > needed))
      return false;
    if (step_.prologue && (shape.slabs > 1 || shape.alternates)) return false;
    return shape.rows() == 64 || shape.rows() < 2 * sizes_.rows;
  }

  [[nodiscard]] WgmmaTiling with_registers(WgmmaTiling shape) const {
    constexpr int kForAddresses = 36;
    constexpr int kForOperands = 24;
    const int sums = shape.slabs * shape.columns / 2;
    const int for_prologue = step_.prologue ? 12 + 4 * octet_registers(step_.prologue->operands) : step_.norm ? 16 : 0;
    const int registers = sums + kForAddresses + (step_.epilogue.operands.empty() ? 0 : kForOperands) + for_prologue +
                          scale_registers(step_, shape.slabs, shape.columns / 32);
    shape.most_resident = std::clamp(65536 / (shape.threads() * registers), 1, 4);
    // Without the producers' registers, ten warps get 168 each.
    if (shape.alternates || (shape.warpgroups == 2 && registers > 168)) {
      std::tie(shape.registers, shape.most_resident) = std::pair(consumer_registers(shape.warpgroups), 1);
    }
    return shape;
  }

  [[nodiscard]] bool can_split(const WgmmaTiling& tiling) const {
    // A block holds a whole tile's partial sums in shared memory.
    constexpr int kLargestSplitTile = 128 * 128;
    return !step_.norm && !step_.pools && width_ == graph::kOctet && tiling.registers == 0 &&
           tiling.loads >= tiling.split && tiling.tiles * tiling.split <= facts_.multiprocessors * 3 / 2 &&
           tiling.rows() * tiling.columns <= kLargestSplitTile && steps_of(tiling, sizes_) * tiling.parts >= 2;
  }

  void add_variants(WgmmaTiling tiling, int split, Family& family) const {
    tiling.split = split;
    if ((split > 1 && !can_split(tiling)) || (step_.pools && !tiling.halo)) return;
    const std::int64_t units = tiling.tiles * tiling.split;
    if (tiling.alternates && units * 4 < facts_.multiprocessors * 5) return;
    // Even where its own blocks do not share a multiprocessor, it may leave room for the next layer's.
    const bool leaves_room = units <= facts_.multiprocessors && tiling.registers == 0;
    for (int resident = 1; resident <= (leaves_room ? 2 : tiling.most_resident); ++resident) {
      if (share_out(tiling, resident) && std::ranges::count(family, tiling, &Family::value_type::second) == 0) {
        family.emplace_back(cycles_of(tiling, resident), tiling);
      }
    }
  }

  /// Gives `resident` blocks a multiprocessor. Gives false if they do not fit.
  bool share_out(WgmmaTiling& tiling, int resident) const {
    std::int64_t clusters = tiling.tiles;
    if (tiling.split == 1) clusters = std::min<std::int64_t>(clusters, facts_.multiprocessors * resident);
    const std::int64_t turns = ceil_div(tiling.tiles, clusters);
    const std::int64_t column_tiles = ceil_div(sizes_.columns, tiling.columns);
    // To keep its weights a block must keep its column, which leaves up to one block for each column unused.
    const bool may_hold_weights = turns == 1 || column_tiles * 4 <= clusters;
    const int room = shared_bytes_for(facts_, resident) - tiling.partial_bytes();
    if (!size_rings(tiling, room, turns, steps_of(tiling, sizes_), may_hold_weights)) return false;
    tiling.weights_stay = tiling.weights_stay && turns > 1;
    tiling.blocks = (tiling.weights_stay ? clusters - clusters % column_tiles : clusters) * tiling.split;
    return true;
  }

  [[nodiscard]] double cycles_of(const WgmmaTiling& tiling, int resident) const {
    constexpr double kL2BytesPerCycleWhenFewAsk = 56;
    const double area = tiling.rows() * tiling.columns;
    const std::int64_t units = tiling.tiles * tiling.split;
    const auto turns = static_cast<double>(ceil_div(units, facts_.multiprocessors));
    const double together = std::min<double>(resident, turns);
    const double main = main_loop_cycles(
        tiling, sizes_, units > facts_.multiprocessors * 3 / 4 ? kL2BytesPerCycle : kL2BytesPerCycleWhenFewAsk,
        together);
    const int finishers = tiling.alternates ? 1 : tiling.warpgroups;
    const double results_per_cycle = finishers * together > 1 ? 12 : 8;
    const double epilogue = area / tiling.split / results_per_cycle;
    if (tiling.alternates) return turns * std::max(main, (main + epilogue) / 2) + std::min(main, epilogue);
    // Blocks that share a multiprocessor overlap by chance, and so only in part.
    const double turn = together > 1 ? std::max(main, epilogue) + 0.3 * std::min(main, epilogue) : main + epilogue;
    const double exchange_of_sums = tiling.split > 1 ? 600 + area * 0.3 : 0;
    return turns * turn + exchange_of_sums;
  }

  const graph::GemmStep& step_;
  GemmSizes sizes_;
  gpu::DeviceFacts facts_;
  int width_;
};

}  // namespace

gpu::Im2colWalk im2col_walk(const graph::GemmStep& step) {
  gpu::Im2colWalk walk{};
  for (int axis = 0; axis < 2; ++axis) {
    const std::int64_t last = (step.shape[1 + axis] - 1) * step.window.stride[axis] - step.window.pad[axis];
    walk.lower_corner[1 - axis] = static_cast<int>(-step.window.pad[axis]);
    walk.upper_corner[1 - axis] = static_cast<int>(last - (step.input.shape[1 + axis] - 1));
    walk.strides[1 - axis] = static_cast<std::uint32_t>(step.window.stride[axis]);
  }
  return walk;
}

bool suits_tma(const graph::GemmStep& step) {
  const gpu::Im2colWalk walk = im2col_walk(step);
  for (int axis = 0; axis < 2; ++axis) {
    const std::int64_t reach = (step.window.size[axis] - 1) * step.window.dilation[axis];
    if (walk.lower_corner[axis] < -128 || walk.upper_corner[axis] < -128 || walk.upper_corner[axis] > 127 ||
        step.window.stride[axis] > 8 || reach > 255) {
      return false;
    }
  }
  std::int64_t inner = step.input.shape[3];
  for (int axis = 2; axis >= 0; --axis) {
    if (step.input.shape[axis] == 1) continue;
    if (step.input.strides[axis] < inner) return false;
    inner = step.input.strides[axis] * step.input.shape[axis];
  }
  // The byte after an odd number of Float8s may be a NaN.
  const std::optional<graph::Quantisation>& type = step.input.quantisation;
  if (type && type->code == graph::Quantisation::Code::Float8 && step.input.shape[3] % 2 != 0) return false;
  return !step.matrices && size_of(step.input.dtype) <= 2;
}

std::vector<WgmmaTiling> input_forms(const graph::GemmStep& step, WgmmaTiling shape, int multiprocessors) {
  // What the swizzle repeats after.
  constexpr int kSlotAlignment = 1024;
  const GemmSizes sizes(step);
  shape.depth = depth_for(step);
  shape.row_bytes = shape.depth * static_cast<int>(size_of(step.input.dtype));
  const int chunks = static_cast<int>(ceil_div(sizes.channels, shape.depth));
  shape.weight_slot_bytes = static_cast<int>(round_up(shape.columns * shape.row_bytes, kSlotAlignment));
  shape.row_tiles = ceil_div(sizes.rows, shape.rows());
  shape.loads = static_cast<int>(chunks * sizes.taps);
  shape.input_slot_bytes = shape.rows() * shape.row_bytes;
  std::vector<WgmmaTiling> forms;
  add_with_parts(step, shape, multiprocessors, forms);

  const graph::Window& window = step.window;
  shape.halo = true;
  shape.halo_height = static_cast<int>(8 + (window.size[0] - 1) * window.dilation[0]);
  shape.halo_width = static_cast<int>(8 + (window.size[1] - 1) * window.dilation[1]);
  const int halo_pixels = shape.halo_height * shape.halo_width;
  // A halo must save a quarter of the 64 pixels that each tap would load.
  const bool is_worthwhile = halo_pixels < 48 * sizes.taps && shape.halo_height <= 64 && shape.halo_width <= 64;
  if (window.stride != graph::Window().stride || !is_worthwhile) return forms;
  const std::int64_t patches = step.shape[0] * ceil_div(step.shape[1], 8) * ceil_div(step.shape[2], 8);
  shape.row_tiles = ceil_div(patches, shape.rows() / 64);
  shape.loads = chunks;
  shape.input_slot_bytes =
      static_cast<int>(round_up(halo_pixels * shape.row_bytes, kSlotAlignment)) * shape.rows() / 64;
  add_with_parts(step, shape, multiprocessors, forms);
  return forms;
}

int steps_of(const WgmmaTiling& tiling, const GemmSizes& sizes) {
  return static_cast<int>(ceil_div(tiling.loads, tiling.split)) * steps_per_load(tiling, sizes);
}

bool size_rings(WgmmaTiling& tiling, int room, std::int64_t passes, int weight_steps, bool may_hold_weights) {
  // One slot is being filled, one multiplied, and one not yet handed back. More than these hide no more latency.
  constexpr int kFewestSlots = 3;
  constexpr int kMostWeightSlots = 16;
  const int most_inputs = tiling.halo ? 4 : 12;
  room -= kTurnBarrierBytes;
  const int input_bytes = tiling.input_slot_bytes + kSlotBarrierBytes;
  const int weight_bytes = tiling.weight_slot_bytes + kSlotBarrierBytes;
  const int loads =
      static_cast<int>(std::min<std::int64_t>(ceil_div(tiling.loads, tiling.split) * passes, most_inputs));
  const int fewest_inputs = std::min(loads, tiling.halo ? 2 : kFewestSlots);
  tiling.weights_stay = may_hold_weights && weight_steps <= kMostSlots &&
                        weight_steps * weight_bytes + fewest_inputs * input_bytes <= room;
  if (tiling.weights_stay) {
    tiling.weight_slots = weight_steps;
  } else {
    const int fitting =
        tiling.halo ? (room - fewest_inputs * input_bytes) / weight_bytes : room / (input_bytes + weight_bytes);
    tiling.weight_slots = std::min(fitting, kMostWeightSlots);
    if (tiling.weight_slots < kFewestSlots) return false;
  }
  tiling.input_slots = std::min(loads, (room - tiling.weight_slots * weight_bytes) / input_bytes);
  return true;
}

double main_loop_cycles(const WgmmaTiling& tiling, const GemmSizes& sizes, double l2_bytes_per_cycle, double together) {
  const int steps = steps_of(tiling, sizes);
  const double weight_bytes = tiling.weight_slots >= steps ? 0 : tiling.weight_slot_bytes;
  const double bytes = tiling.input_slot_bytes / static_cast<double>(steps_per_load(tiling, sizes)) + weight_bytes;
  const double waiting = tiling.halo ? 170 : 240;
  return steps * std::max({cycles_to_multiply(tiling), bytes / l2_bytes_per_cycle, waiting / together});
}

std::vector<WgmmaTiling> wgmma_tilings(const graph::GemmStep& step, const gpu::DeviceFacts& facts) {
  if (!suits_tma(step)) return {};
  const GemmSizes sizes(step);
  const WgmmaChooser chooser(step, facts, facts.multiprocessors);
  // Each of these kernels serves few other layers, and may lose its trial.
  const std::size_t kernels = std::min<std::size_t>(kernels_to_try(sizes), step.prologue || step.pools ? 3 : 5);
  std::vector<WgmmaTiling> tilings = chooser.choose(kernels);
  const auto add = [&](const std::vector<WgmmaTiling>& more) {
    for (const WgmmaTiling& tiling : more) {
      if (std::ranges::count(tilings, tiling) == 0) tilings.push_back(tiling);
    }
  };
  // The multiply-adds of a multiprocessor in a microsecond and a half, which is what a layer costs to start.
  constexpr double kStartMultiplyAdds = 5e6;
  const double share = sizes.multiply_adds() / facts.multiprocessors;
  if (share > 0.5 * kStartMultiplyAdds) add(chooser.choose(2, true));
  if (share > 2 * kStartMultiplyAdds) add(chooser.choose_alternating());
  // Two layers side by side, with large tiles on half of the GPU each, can beat one after the other with small ones.
  if (step.has_company && share > 0.3 * kStartMultiplyAdds && !tilings.empty() &&
      tilings[0].tiles <= 2 * facts.multiprocessors) {
    add(WgmmaChooser(step, facts, static_cast<int>(ceil_div(facts.multiprocessors, 2))).choose(2));
  }
  return tilings;
}

}  // namespace saccade::backends::cuda
