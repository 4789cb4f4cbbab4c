// Decides each value's precision and innermost axis, and which are written straight into a concatenation.
#include "graph/schedule/layouts.hpp"

#include <algorithm>

#include "graph/schedule/view.hpp"

namespace saccade::graph {
namespace {

/// What a value's readers ask of it.
struct Demand {
  int unit_axis = -1;
  bool feeds_tensor_cores = false;  ///< As it is, or through copies.
  bool feeds_codes = false;         ///< Likewise, to 8-bit ones.
  bool precedes_tensor_cores = false;
  bool decides = false;  ///< It becomes an index or an order, where a small error is a large one.
};

class LayoutChooser {
 public:
  LayoutChooser(const Graph& graph, const Users& users, const std::vector<ValueId>& epilogues,
                const QuantisedGemms& quantised, DType half)
      : graph_(graph),
        users_(users),
        epilogues_(epilogues),
        quantised_(quantised),
        half_(half),
        demands_(graph.size()),
        layouts_(graph.size()) {}

  std::vector<Layout> choose() && {
    for (ValueId id = graph_.size() - 1; id >= 0; --id) pass_demand_back(id);
    for (ValueId id = 0; id < graph_.size(); ++id) {
      if (is_stored_as_codes(id)) layouts_[id].quantisation = graph_[id].quantisation;
      layouts_[id].dtype = layouts_[id].quantisation ? layouts_[id].quantisation->dtype() : dtype_of(id);
      choose_unit_axis(id);
    }
    for (ValueId id = graph_.size() - 1; id >= 0; --id) {
      if (const auto* concat = graph_.as<Concat>(id)) place_parts(id, *concat);
    }
    return std::move(layouts_);
  }

 private:
  [[nodiscard]] int last_axis(ValueId id) const { return static_cast<int>(graph_[id].shape.size()) - 1; }

  void demand_for_tensor_cores(ValueId id, int unit_axis) {
    demands_[id].unit_axis = unit_axis;
    demands_[id].feeds_tensor_cores = demands_[id].precedes_tensor_cores = true;
  }

  void pass_demand_back(ValueId id) {
    const Demand demand = demands_[id];
    if (const std::optional<Gemm> gemm = gemm_of(graph_, id)) {
      demand_for_tensor_cores(gemm->input, gemm->channel_axis);
      demands_[gemm->input].feeds_codes |= quantised_[id] != nullptr;
      if (!gemm->has_fixed_weights) demand_for_tensor_cores(gemm->weights, gemm->filter_axis - 1);
      return;
    }
    if (const auto* attention = graph_.as<Attention>(id)) {
      for (const ValueId operand : {attention->query, attention->key, attention->value})
        demand_for_tensor_cores(operand, 3);
      return;
    }
    const bool sorts = graph_.as<ArgSort>(id) != nullptr || graph_.as<Suppress>(id) != nullptr;
    const Expr element = copied_element(graph_, id);
    for (const ValueId operand : operands_of(graph_[id].definition)) {
      Demand& theirs = demands_[operand];
      theirs.precedes_tensor_cores |= demand.precedes_tensor_cores;
      theirs.decides |= sorts || (demand.decides && epilogues_[id] < 0);
      if (sorts) theirs.unit_axis = last_axis(operand);
      if (!element && graph_.as<Concat>(id) == nullptr) continue;
      theirs.feeds_tensor_cores |= demand.feeds_tensor_cores;
      theirs.feeds_codes |= demand.feeds_codes;
      if (theirs.unit_axis >= 0 || demand.unit_axis < 0) continue;
      theirs.unit_axis = element
                             ? axis_read_along(element, variable(demand.unit_axis, graph_[id].shape[demand.unit_axis]))
                             : demand.unit_axis;
    }
    if (const Expr body = body_of(graph_, id)) {
      for (const Expr& jump : jumps_in(body)) {
        for (const Expr& cause : loads_in(jump)) demands_[cause->value].decides = true;
      }
    }
  }

  /// The last axis of a load that a variable steps through one by one, or -1.
  static int axis_read_along(const Expr& element, const Expr& variable) {
    int axis = static_cast<int>(element->arguments.size()) - 1;
    while (axis >= 0 && least_step(element->arguments[axis], variable) != 1) --axis;
    return axis;
  }

  /// The load that reads the most of anything but a constant, or null.
  [[nodiscard]] Expr main_load(ValueId id) const {
    Expr main;
    std::int64_t most = 0;
    for (const Expr& element : loads_in(body_of(graph_, id))) {
      const std::int64_t count = element_count(graph_[element->value].shape);
      if (graph_.constant(element->value) == nullptr && count > most) std::tie(main, most) = std::pair(element, count);
    }
    return main;
  }

  /// Sums of many elements, such as a variance, can overflow 16 bits; and they are small.
  [[nodiscard]] bool is_statistic(ValueId id) const {
    if (!body_of(graph_, id) || reductions_in(body_of(graph_, id)).empty()) return false;
    const Expr main = main_load(id);
    return main && element_count(graph_[id].shape) * 8 <= element_count(graph_[main->value].shape);
  }

  /// Unless that would only make a reader need a copy.
  [[nodiscard]] bool is_stored_as_codes(ValueId id) const {
    const Demand& demand = demands_[id];
    return half_ != DType::Float32 && !is_output(graph_, id) &&
           (demand.feeds_codes || !(demand.feeds_tensor_cores || demand.decides));
  }

  [[nodiscard]] DType dtype_of(ValueId id) const {
    const DType declared = graph_[id].dtype;
    if (!is_float(declared) || graph_.as<Input>(id) != nullptr || is_output(graph_, id)) return declared;
    const Demand& demand = demands_[id];
    if (demand.decides) return DType::Float32;
    if (demand.feeds_tensor_cores) return half_;
    if (is_statistic(id)) return DType::Float32;
    // What follows the last GEMM is a head, with box arithmetic in it.
    return demand.precedes_tensor_cores || declared == half_ ? half_ : DType::Float32;
  }

  void choose_unit_axis(ValueId id) {
    Layout& layout = layouts_[id];
    const Shape& shape = graph_[id].shape;
    layout.unit_axis = last_axis(id);
    while (layout.unit_axis > 0 && shape[layout.unit_axis] == 1) --layout.unit_axis;
    if (graph_.as<Input>(id) != nullptr || is_output(graph_, id) || shape.empty()) return;

    if (const auto gemm = gemm_of(graph_, epilogues_[id] >= 0 ? epilogues_[id] : id)) {
      layout.unit_axis = gemm->channel_axis;
      layout.padded = shape[layout.unit_axis] > 4 || demands_[id].feeds_tensor_cores;
      return;
    }
    if (const auto* concat = graph_.as<Concat>(id)) {
      const auto size_of_part = [&](ValueId part) { return element_count(graph_[part].shape); };
      const Layout& largest = layouts_[std::ranges::max(concat->parts, {}, size_of_part)];
      std::tie(layout.unit_axis, layout.padded) = std::pair(largest.unit_axis, largest.padded);
    } else if (const Expr main = body_of(graph_, id) ? main_load(id) : Expr(); main && !main->arguments.empty()) {
      const Layout& source = layouts_[main->value];
      if (const int axis = finest_axis(main->arguments[source.unit_axis], shape); axis >= 0) {
        layout.unit_axis = axis;
        layout.padded = source.padded && shape[axis] == graph_[main->value].shape[source.unit_axis];
      }
    }
    if (demands_[id].unit_axis >= 0) {
      std::tie(layout.unit_axis, layout.padded) = std::pair(demands_[id].unit_axis, demands_[id].feeds_tensor_cores);
    }
  }

  /// Whether a value's own memory would start each run at a multiple of 16 bytes if it lay in `host`.
  [[nodiscard]] bool is_aligned_in(ValueId host, int part) const {
    const Layout& layout = layouts_[host];
    const auto& concat = *graph_.as<Concat>(host);
    const std::int64_t unit = padding_unit(layout.dtype);
    const bool has_whole_runs = layout.padded || graph_[host].shape[layout.unit_axis] % unit == 0;
    return has_whole_runs && layouts_[concat.parts[part]].unit_axis == layout.unit_axis &&
           (concat.axis != layout.unit_axis || start_of_part(graph_, concat, part) % unit == 0) &&
           (layout.host < 0 || is_aligned_in(layout.host, layout.part));
  }

  void place_parts(ValueId id, const Concat& concat) {
    for (int part = 0; part < std::ssize(concat.parts); ++part) {
      const ValueId member = concat.parts[part];
      Layout& layout = layouts_[member];
      const bool writes_anywhere =
          body_of(graph_, member) || gemm_of(graph_, member) || graph_.as<Concat>(member) != nullptr;
      const bool suits_others = layout.dtype == layouts_[id].dtype && is_aligned_in(id, part);
      if (layout.host >= 0 || !writes_anywhere || (users_[member].size() > 1 && !suits_others)) continue;
      layout.dtype = layouts_[id].dtype;
      layout.quantisation = layouts_[id].quantisation;
      layout.host = id;
      layout.part = part;
    }
  }

  const Graph& graph_;
  const Users& users_;
  const std::vector<ValueId>& epilogues_;
  const QuantisedGemms& quantised_;
  DType half_;
  std::vector<Demand> demands_;
  std::vector<Layout> layouts_;
};

}  // namespace

std::vector<Layout> choose_layouts(const Graph& graph, const Users& users, const std::vector<ValueId>& epilogues,
                                   const QuantisedGemms& quantised, DType half) {
  return LayoutChooser(graph, users, epilogues, quantised, half).choose();
}

std::int64_t start_of_part(const Graph& graph, const Concat& concat, int part) {
  std::int64_t start = 0;
  for (int before = 0; before < part; ++before) start += graph[concat.parts[before]].shape[concat.axis];
  return start;
}

}  // namespace saccade::graph
