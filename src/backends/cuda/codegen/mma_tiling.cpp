#include "backends/cuda/codegen/mma_tiling.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "core/numeric.hpp"
#include "gpu/architecture.hpp"

namespace saccade::backends::cuda {
namespace {

/// What one instruction multiplies along the depth, whatever the element.
constexpr int kPartBytes = 32;
/// The kernel's zeros for a strip's padding.
constexpr int kZeroBytes = 256;

/// In multiply-adds. A smaller layer takes little longer than a launch, whatever its tiling.
constexpr double kWorthEightKernels = 4e7;

/// Warps down, across and deep, and each one's slabs and runs. Each won for some layer of ResNet, YOLOv8 or OpenPose.
constexpr std::initializer_list<MmaTiling> kShapes{
    {4, 2, 1, 4, 2}, {2, 4, 1, 4, 2}, {2, 2, 1, 4, 2}, {4, 1, 1, 4, 2}, {2, 2, 2, 4, 2},
    {2, 1, 4, 4, 2}, {4, 2, 1, 3, 2}, {2, 2, 1, 3, 2}, {2, 2, 2, 3, 2}, {1, 2, 4, 3, 2},
    {4, 1, 1, 2, 2}, {2, 2, 1, 2, 2}, {4, 1, 2, 2, 2}, {2, 1, 4, 2, 2}, {4, 1, 1, 2, 3},
    {4, 1, 1, 4, 1}, {4, 1, 1, 2, 1}, {2, 2, 1, 2, 1}, {2, 2, 2, 2, 1}, {2, 1, 4, 2, 1},
    {4, 1, 1, 1, 1}, {4, 1, 2, 1, 1}, {2, 1, 2, 1, 1}, {2, 1, 4, 1, 1}, {1, 1, 4, 1, 1}};

/// For one warp, in one step.
int parts_of(const MmaTiling& tiling) { return tiling.taps * tiling.step_bytes / kPartBytes / tiling.warps_deep; }

/// The cycles that `together` blocks on one multiprocessor take for a tile each. Their work adds up and their waits
/// overlap. The figures are rounded from least-squares fits to the times of thousands of tilings of real layers as
/// sm_80 on an H200.
double cycles_for_tiles(const MmaTiling& tiling, double together) {
  const double area = tiling.rows() * tiling.columns();
  const double warp_parts = parts_of(tiling) * tiling.warps();
  const double multiplying = (tiling.walk == MmaWalk::Strip ? 5.9 : 5.6) * warp_parts * tiling.slabs * tiling.runs;
  const double loading_fragments = 0.95 * warp_parts * (tiling.slabs + 2 * tiling.runs);
  // Rows shorter than a line of the cache cost more.
  const double copying = tiling.stage_bytes() / (tiling.step_bytes >= 128 ? 140.0 : tiling.step_bytes == 64 ? 115 : 95);
  const double work = tiling.steps * (multiplying + loading_fragments + copying) + area / 60 + 115 * tiling.warps();

  const double step_latency = 160 + 12.5 * parts_of(tiling) * tiling.slabs * tiling.runs + 180.0 / (tiling.stages - 1);
  const double adding_depths = tiling.warps_deep > 1 ? 520 * tiling.slabs * tiling.runs : 0;
  const double latency =
      tiling.steps * step_latency + (tiling.is_persistent ? 0 : 340) + 0.8 * area / tiling.warps() + adding_depths;
  return std::hypot(together * work, latency);
}

class MmaChooser {
 public:
  MmaChooser(const graph::GemmStep& step, const gpu::DeviceFacts& facts)
      : step_(step),
        sizes_(step),
        facts_(facts),
        architecture_(gpu::architecture_of(facts.capability)),
        element_bytes_(static_cast<int>(size_of(step.input.dtype))),
        width_(access_width(step, facts)) {
    for (const MmaTiling& shape : kShapes) {
      if ((step.groups > 1 && sizes_.group_columns % shape.columns() != 0) || shape.runs * 8 % width_ != 0) continue;
      for (const MmaWalk walk : walks()) add_variants(shape, walk);
    }
  }

  /// The `count` best for a layer that has `multiprocessors` to itself.
  [[nodiscard]] std::vector<MmaTiling> best(std::size_t count, int multiprocessors) const {
    std::vector<std::pair<double, MmaTiling>> ranked;
    ranked.reserve(tilings_.size());
    for (const MmaTiling& tiling : tilings_) ranked.emplace_back(cycles_of(tiling, multiprocessors), tiling);
    std::ranges::stable_sort(ranked, {}, &std::pair<double, MmaTiling>::first);
    std::vector<MmaTiling> tilings;
    for (std::size_t i = 0; i < std::min(count, ranked.size()); ++i) tilings.push_back(ranked[i].second);
    return tilings;
  }

 private:
  [[nodiscard]] std::vector<MmaWalk> walks() const {
    if (step_.matrices) return {MmaWalk::Batched};
    const graph::Window& window = step_.window;
    const auto stays_inside = [&](int axis) {
      return window.pad[axis] == 0 && (step_.shape[1 + axis] - 1) * window.stride[axis] < step_.input.shape[1 + axis];
    };
    if (sizes_.taps == 1 && stays_inside(0) && stays_inside(1) && !step_.pools) return {MmaWalk::Plain};
    const bool has_strips = window.size[1] > 1 && window.stride[1] == 1 && window.dilation[1] == 1 &&
                            window.pad[1] >= 0 && window.pad[1] < window.size[1];
    std::vector<MmaWalk> walks;
    if (has_strips) walks.push_back(MmaWalk::PaddedStrip);
    if (has_strips && line_rows(MmaWalk::PaddedStrip) != line_rows(MmaWalk::Strip)) walks.push_back(MmaWalk::Strip);
    if (!step_.pools) walks.push_back(MmaWalk::Window);
    return walks;
  }

  [[nodiscard]] std::int64_t line_rows(MmaWalk walk) const {
    const std::int64_t width = step_.shape[2];
    const std::int64_t in_width = step_.input.shape[2];
    const std::int64_t pad = step_.window.pad[1];
    // The zeros after a line are also those before the next.
    if (walk == MmaWalk::PaddedStrip) return std::max(in_width + pad, width + step_.window.size[1] - 1 - pad);
    return walk == MmaWalk::Strip ? std::max(width, in_width) : width;
  }

  void add_variants(MmaTiling tiling, MmaWalk walk) {
    tiling.walk = walk;
    tiling.taps = tiling.is_strip() ? static_cast<int>(step_.window.size[1]) : 1;
    tiling.lines = step_.pools ? 2 : 1;
    // The pixels of a pool's window must stay in neighbouring lanes.
    tiling.line_rows = round_up(line_rows(walk), tiling.lines);
    const std::int64_t lines = step_.shape[0] * (step_.shape[1] - step_.shape[1] % tiling.lines);
    const std::int64_t matrices = step_.matrices ? lines : 1;
    tiling.tiles_down = ceil_div(lines / matrices * tiling.line_rows, tiling.rows());
    tiling.tiles = matrices * tiling.tiles_down * ceil_div(sizes_.columns, tiling.columns());
    const std::int64_t depth_bytes = sizes_.taps / tiling.taps * sizes_.padded_channels * element_bytes_;
    for (const int step_bytes : {256, 128, 64, 32}) {
      tiling.step_bytes = step_bytes;
      tiling.steps = static_cast<int>(ceil_div(depth_bytes, step_bytes));
      for (const bool is_persistent : {false, true}) {
        tiling.is_persistent = is_persistent;
        if (!can_be_built(tiling)) continue;
        size_stages(tiling);
        if (tiling.shared_bytes() > facts_.shared_bytes_per_block) continue;
        const std::int64_t wave = std::int64_t{resident_blocks(tiling)} * facts_.multiprocessors;
        tiling.blocks = is_persistent ? wave : tiling.tiles;
        if (!is_persistent || tiling.tiles > wave) tilings_.push_back(tiling);
      }
    }
  }

  /// Only where the wait for the first stage is much of a tile's time: elsewhere its registers cost more.
  static bool gains_by_persisting(const MmaTiling& tiling) {
    return tiling.walk == MmaWalk::Plain && tiling.warps_deep == 1 && tiling.slabs > 2 &&
           tiling.steps * tiling.step_bytes <= 512;
  }

  /// For each thread: the sums, two parts' fragments, and what the copies and the epilogue hold.
  [[nodiscard]] int registers_of(const MmaTiling& tiling) const {
    // FP32 splits each fragment in two.
    const int fragments = (tiling.slabs * 4 + tiling.runs * 8) * (element_bytes_ == 4 ? 4 : 2);
    const int staged = architecture_.has_async_copy ? 0 : tiling.stage_bytes() / tiling.threads() / 4;
    const int corners =
        tiling.rows() * tiling.step_bytes / 16 / tiling.threads() * (tiling.walk == MmaWalk::Window ? 3 : 1);
    // The factors of the sums take the fragments' place, unless they are held from the start.
    const int scales = tiling.slabs <= tiling.warps_deep ? scale_registers(step_, 1, tiling.runs) : 0;
    return tiling.slabs * tiling.runs * 16 + fragments + scales + staged + corners + 32;
  }

  [[nodiscard]] bool can_be_built(const MmaTiling& tiling) const {
    constexpr int kMostRegisters = 255;
    // An unrolled step with more instructions of tensor cores than this takes over a second to compile.
    constexpr int kMostMultiplications = 448;
    const bool is_native = step_.input.dtype == DType::Float16 || element_bytes_ == 1 ||
                           (element_bytes_ == 2 && architecture_.has_async_copy);
    const int multiplications = parts_of(tiling) * tiling.slabs * tiling.runs * 4 *
                                (is_native                      ? 1
                                 : architecture_.has_async_copy ? 4
                                                                : 32);
    const int rows_per_pass = tiling.threads() * 16 / tiling.step_bytes;
    // A step of one part is all waiting, and one of eight for each warp holds too much memory for too few stages.
    const bool is_sensible =
        tiling.taps * tiling.step_bytes > kPartBytes && (tiling.step_bytes < 256 || tiling.warps_deep > 1);
    return is_sensible && tiling.step_bytes >= kPartBytes * tiling.warps_deep &&
           (tiling.columns() % rows_per_pass == 0 || rows_per_pass % tiling.columns() == 0) &&
           (!tiling.is_persistent || gains_by_persisting(tiling)) && tiling.slabs * tiling.taps <= 32 &&
           registers_of(tiling) <= kMostRegisters && multiplications <= kMostMultiplications;
  }

  /// The stages do not depend on the layer's depth, so that layers share kernels.
  void size_stages(MmaTiling& tiling) const {
    constexpr int kRegistersPerMultiprocessor = 65536;
    // The compiler wants some to spare, and more where it keeps what all of a block's tiles have in common.
    const int registers = std::min(registers_of(tiling) + (tiling.is_persistent ? 48 : 16), 256);
    tiling.most_resident = std::min(kRegistersPerMultiprocessor / (tiling.threads() * registers), 4);
    // Warps split the depth only where tiles are few, and then a large one has its multiprocessor to itself.
    const bool is_large = tiling.rows() * tiling.columns() > 64 * 32;
    const int sharing = tiling.warps_deep == 1 ? tiling.most_resident : is_large ? 1 : 2;
    const int room =
        facts_.shared_bytes_per_multiprocessor / sharing - architecture_.reserved_shared_bytes - kZeroBytes;
    // A short step needs a third stage to cover the latency of L2. Copies through registers are one step ahead.
    const int least = tiling.taps * tiling.step_bytes > 64 ? 2 : 3;
    tiling.stages =
        architecture_.has_async_copy ? std::clamp(room / tiling.stage_bytes(), least, tiling.taps > 1 ? 4 : 6) : 2;
  }

  [[nodiscard]] int resident_blocks(const MmaTiling& tiling) const {
    return std::min(tiling.most_resident, facts_.shared_bytes_per_multiprocessor /
                                              (tiling.shared_bytes() + architecture_.reserved_shared_bytes));
  }

  /// A rough time, only to pick what is timed.
  [[nodiscard]] double cycles_of(const MmaTiling& tiling, int multiprocessors) const {
    const int resident = resident_blocks(tiling);
    const auto [waves, left] = std::div(static_cast<int>(ceil_div(tiling.tiles, multiprocessors)), resident);
    return waves * cycles_for_tiles(tiling, resident) + (left > 0 ? cycles_for_tiles(tiling, left) : 0);
  }

  const graph::GemmStep& step_;
  GemmSizes sizes_;
  const gpu::DeviceFacts& facts_;
  const gpu::Architecture& architecture_;
  int element_bytes_;
  int width_;
  std::vector<MmaTiling> tilings_;
};

}  // namespace

int MmaTiling::stage_bytes() const {
  return (static_cast<int>(round_up(rows() + lines * (taps - 1), 8)) + taps * columns()) * step_bytes;
}

int MmaTiling::shared_bytes() const {
  // A shallow GEMM never gets to the later stages. The sums of a split depth take the stages' place.
  return std::max((walk == MmaWalk::Strip ? kZeroBytes : 0) + std::min(steps, stages) * stage_bytes(),
                  warps_deep > 1 ? warps_deep * rows() * columns() * static_cast<int>(sizeof(float)) : 0);
}

std::vector<MmaTiling> mma_tilings(const graph::GemmStep& step, const gpu::DeviceFacts& facts) {
  const MmaChooser chooser(step, facts);
  // The best of the estimate's first eight is on average within 0.4% of the best of all; of its first five, 1%.
  const GemmSizes sizes(step);
  const std::size_t count = sizes.multiply_adds() > kWorthEightKernels ? 8 : kernels_to_try(sizes);
  std::vector<MmaTiling> tilings = chooser.best(count, facts.multiprocessors);
  // Two layers side by side, with large tiles on half of the GPU each, can beat one after the other with small ones.
  if (step.has_company && count > 1 && !tilings.empty() && tilings[0].tiles <= 2 * facts.multiprocessors) {
    for (const MmaTiling& tiling : chooser.best(2, static_cast<int>(ceil_div(facts.multiprocessors, 2)))) {
      if (std::ranges::count(tilings, tiling) == 0) tilings.push_back(tiling);
    }
  }
  return tilings;
}

}  // namespace saccade::backends::cuda
