#include "backends/cuda/codegen/map_tiling.hpp"

#include <algorithm>
#include <bit>

#include "core/numeric.hpp"
#include "graph/analysis/formulas.hpp"
#include "graph/interpreter.hpp"

namespace saccade::backends::cuda {
namespace {

using graph::Expr;

/// Fewer threads leave a large GPU waiting on each one's loads.
constexpr std::int64_t kEnoughThreads = 32768;
/// Below this many terms in all, any tiling takes as long as the launch.
constexpr std::int64_t kTermsWorthTiming = 1 << 16;
/// So many are not in the L2 cache, and take several times as many threads to hide the way from device memory.
constexpr std::int64_t kTermsFromMemory = 1 << 23;

/// The largest power of two, up to `most`, that divides `extent`.
int widest_dividing(std::int64_t extent, std::int64_t most) {
  return static_cast<int>(std::min(extent & -extent, most));
}

class TilingChooser {
 public:
  explicit TilingChooser(const graph::MapStep& step) : step_(step), shape_(step.result.shape) {
    for (const Expr& x : graph::reductions_in(step.body)) {
      if (is_row_reduction(x) && graph::extent_of_reduction(x) > terms_) {
        std::tie(longest_, terms_) = std::pair(x, graph::extent_of_reduction(x));
      }
    }
    find_main_load();
    sort_axes();
  }

  [[nodiscard]] std::vector<MapTiling> choose() const {
    if (!longest_) return elementwise();
    const bool is_window = terms_ <= 25 || (terms_ <= 256 && element_count(shape_) * 8 > main_count_);
    if (is_window && plain_.columns.empty()) {
      if (plain_.rows.empty() || source_axis_ != plain_.rows[0]) return elementwise();
      std::vector<MapTiling> tilings = sliding();
      if (terms_ > 25 && across_terms().team > 1) tilings.push_back(across_terms());
      return tilings;
    }
    if (least_step(main_address_, longest_->arguments[1]) == 1) return {along_terms()};
    std::vector tilings{across_terms()};
    if (element_count(shape_) * terms_ >= kTermsFromMemory && source_axis_ >= 0) {
      for (const int stride : {2, 4}) tilings.push_back(across_terms(stride, 8 * kEnoughThreads));
    }
    return tilings;
  }

 private:
  void find_main_load() {
    std::size_t narrowest = size_of(step_.result.dtype);
    for (const Expr& element : loads_in(longest_ ? longest_ : step_.body)) {
      const graph::View& view = step_.operands[element->value];
      const std::int64_t count = element_count(view.shape) * static_cast<std::int64_t>(element->free_variables.size());
      if (count <= main_count_ * main_variables_) continue;
      main_count_ = element_count(view.shape);
      main_variables_ = std::ssize(element->free_variables);
      main_address_ = dot(element->arguments, view.strides);
      narrowest = std::min(size_of(view.dtype), size_of(step_.result.dtype));
    }
    widest_ = std::clamp<int>(static_cast<int>(16 / narrowest), 2, 8);
    source_axis_ = finest_axis(main_address_, shape_);
    if (source_axis_ >= 0 && least_step(main_address_, graph::variable(source_axis_, shape_[source_axis_])) > 2)
      source_axis_ = -1;
  }

  void sort_axes() {
    plain_.unroll.assign(shape_.size(), 1);
    std::vector<int> axes;
    for (int axis = 0; axis < std::ssize(shape_); ++axis) {
      if (shape_[axis] > 1) axes.push_back(axis);
    }
    std::ranges::sort(axes, {}, [&](int axis) { return step_.result.strides[axis]; });
    const std::vector<Expr> reductions = graph::reductions_in(step_.body);
    for (const int axis : axes) {
      const auto varies = [&](const Expr& x) { return std::ranges::count(x->free_variables, axis) > 0; };
      const bool is_column =
          longest_ && std::ranges::none_of(reductions, varies) && columns_ * shape_[axis] <= 4 * terms_;
      (is_column ? plain_.columns : plain_.rows).push_back(axis);
      if (is_column) columns_ *= shape_[axis];
    }
    if (std::ranges::count(plain_.rows, source_axis_) == 0) source_axis_ = -1;
  }

  [[nodiscard]] std::int64_t threads_of(const MapTiling& tiling) const {
    std::int64_t threads = tiling.team;
    for (const int axis : tiling.rows) threads *= ceil_div(shape_[axis], tiling.unroll[axis]);
    return threads;
  }

  [[nodiscard]] bool is_worth_timing() const { return element_count(shape_) * terms_ >= kTermsWorthTiming; }

  /// Where all threads run at once, a long formula is bound by fetching its instructions, which unrolling multiplies.
  [[nodiscard]] bool is_bound_by_code() const {
    constexpr double kLongFormula = 256;
    return !longest_ && element_count(shape_) <= 8 * kEnoughThreads &&
           graph::operation_count(step_.body) > kLongFormula;
  }

  [[nodiscard]] MapTiling source_first() const {
    MapTiling tiling = plain_;
    std::ranges::stable_partition(tiling.rows, [&](int axis) { return axis == source_axis_; });
    return tiling;
  }

  [[nodiscard]] std::vector<MapTiling> elementwise() const {
    if (plain_.rows.empty() || is_bound_by_code()) return {plain_};
    const int axis = plain_.rows[0];
    const bool is_dense = step_.result.strides[axis] == 1;
    MapTiling wide_stores = source_first();
    wide_stores.unroll[axis] =
        is_dense || source_axis_ == axis ? widest_dividing(shape_[axis], terms_ > 1 ? 2 : widest_) : 1;
    // A short axis is unrolled whole, which turns any shuffling of it into constants.
    if (shape_[axis] * terms_ <= 16 && plain_.rows.size() > 1) wide_stores.unroll[axis] = shape_[axis];
    if (source_axis_ < 0 || source_axis_ == axis || !is_worth_timing()) return {wide_stores};

    MapTiling wide_loads = plain_;
    wide_loads.unroll[source_axis_] = widest_dividing(shape_[source_axis_], widest_);
    MapTiling wide_both = wide_stores;
    wide_both.unroll[source_axis_] = widest_dividing(shape_[source_axis_], 2);
    wide_loads.unroll[axis] = widest_dividing(shape_[axis], 2);
    if (wide_both == wide_stores) return {wide_stores, wide_loads};
    return {wide_stores, wide_loads, wide_both};
  }

  /// A window over channels-last pixels. Neighbouring results share their loads, but leave fewer threads.
  [[nodiscard]] std::vector<MapTiling> sliding() const {
    std::vector<MapTiling> tilings;
    for (const Shape& block : {Shape{2, 1, 1}, {4, 1, 1}, {8, 1, 1}, {4, 2, 1}, {8, 2, 1}, {4, 4, 1}, {4, 4, 2}}) {
      MapTiling tiling = plain_;
      for (std::size_t i = 0; i < std::min(block.size(), plain_.rows.size()); ++i) {
        const int axis = plain_.rows[i];
        tiling.unroll[axis] = i == 0 ? widest_dividing(shape_[axis], block[0]) : std::min(block[i], shape_[axis]);
      }
      if (!tilings.empty() && threads_of(tiling) < kEnoughThreads / 2) continue;
      if (std::ranges::count(tilings, tiling) == 0) tilings.push_back(tiling);
    }
    // The largest block that leaves enough threads is most often the fastest.
    std::ranges::reverse(tilings);
    tilings.resize(std::min<std::size_t>(is_worth_timing() ? 4 : 1, tilings.size()));
    return tilings;
  }

  /// The terms are neighbours in memory, so the team's members are neighbours too.
  [[nodiscard]] MapTiling along_terms() const {
    MapTiling tiling = plain_;
    tiling.run = widest_dividing(terms_, widest_);
    const auto runs = static_cast<std::uint64_t>(terms_ / tiling.run);
    tiling.team = static_cast<int>(std::min<std::uint64_t>(std::bit_ceil(runs), 32));
    const int exact_team = widest_dividing(static_cast<std::int64_t>(runs), 32);
    if (exact_team >= 4 && runs / exact_team <= 3 && threads_of(tiling) > kEnoughThreads) tiling.team = exact_team;
    while (tiling.team < 512 && runs > tiling.team * (threads_of(tiling) < kEnoughThreads ? 2U : 8U)) tiling.team *= 2;
    return tiling;
  }

  /// Neighbours in memory belong to different rows.
  [[nodiscard]] MapTiling across_terms(int team_stride = 0, std::int64_t enough_threads = kEnoughThreads) const {
    MapTiling tiling = source_first();
    if (source_axis_ >= 0) {
      tiling.unroll[source_axis_] = widest_dividing(shape_[source_axis_], columns_ > 1 ? 2 : widest_);
      tiling.team_stride = team_stride != 0 ? team_stride : terms_ > 512 ? 2 : 4;
    }
    while (tiling.team * tiling.team_stride < 512 && threads_of(tiling) < enough_threads && terms_ > tiling.team * 4)
      tiling.team *= 2;
    if (tiling.team == 1) tiling.team_stride = 1;
    return tiling;
  }

  const graph::MapStep& step_;
  const Shape& shape_;
  MapTiling plain_;
  Expr longest_;
  std::int64_t terms_ = 1;
  std::int64_t columns_ = 1;
  // The main load is the one that moves most.
  Expr main_address_ = 0;
  std::int64_t main_count_ = 0;
  std::int64_t main_variables_ = 0;
  int source_axis_ = -1;  ///< The row axis along which it is dense, or -1.
  int widest_ = 1;
};

}  // namespace

bool is_row_reduction(const Expr& x) { return is_reduction(x->op) && !graph::uses_bound_variable(x); }

graph::MapStep widened_to_padding(graph::MapStep step) {
  const int axis = step.result.padded_axis;
  if (axis < 0 || step.result.shape[axis] % graph::kOctet == 0 || step.result.shape[axis] == 1) return step;
  const std::int64_t size = step.result.shape[axis];
  const Expr along = graph::variable(axis, size);
  graph::MapStep wide = step;
  wide.result.shape[axis] = round_up(size, graph::kOctet);
  std::vector<bool> is_read_otherwise(step.operands.size());
  for (const Expr& element : loads_in(step.body)) {
    const graph::View& view = step.operands[element->value];
    const bool follows =
        view.padded_axis >= 0 && element->arguments[view.padded_axis] == along && view.shape[view.padded_axis] == size;
    if (depends_on(element, along) && !follows) return step;
    if (follows) wide.operands[element->value].shape[view.padded_axis] = wide.result.shape[axis];
    if (!follows) is_read_otherwise[element->value] = true;
    // Such a load may count on zeros where the padding is.
    if (is_read_otherwise[element->value] && wide.operands[element->value] != view) return step;
  }
  wide.body = substitute(step.body, along, graph::variable(axis, wide.result.shape[axis]));
  return wide;
}

std::vector<MapTiling> map_tilings(const graph::MapStep& step) { return TilingChooser(step).choose(); }

}  // namespace saccade::backends::cuda
