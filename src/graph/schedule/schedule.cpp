// Turns each value into a step, or into a view of another's memory.
#include "graph/schedule/schedule.hpp"

#include <algorithm>
#include <map>

#include "core/error.hpp"
#include "core/numeric.hpp"
#include "graph/interpreter.hpp"
#include "graph/schedule/layouts.hpp"

namespace saccade::graph {
namespace {

class Scheduler {
 public:
  Scheduler(const Graph& graph, const ScheduleOptions& options)
      : graph_(graph),
        options_(options),
        users_(users_of(graph)),
        epilogues_(find_epilogues(graph, users_)),
        quantised_(options.half == DType::Float32 ? QuantisedGemms(graph.size()) : find_quantised_gemms(graph)),
        layouts_(choose_layouts(graph, users_, epilogues_, quantised_, options.half)),
        views_(graph.size()),
        gemm_steps_(graph.size(), -1),
        is_written_(graph.size()) {}

  Schedule make() && {
    for (std::size_t i = 0; i < graph_.inputs.size(); ++i) add_port(graph_.inputs[i], Storage::Kind::Input, i);
    for (std::size_t i = 0; i < graph_.outputs.size(); ++i) add_port(graph_.outputs[i].value, Storage::Kind::Output, i);
    for (id_ = 0; id_ < graph_.size(); ++id_) {
      if (element_count(value().shape) > 0 && !is_written_[id_])
        std::visit([&](const auto& definition) { add(definition); }, value().definition);
    }
    plan_memory(schedule_, options_.reuse_memory);
    return std::move(schedule_);
  }

 private:
  [[nodiscard]] const Value& value() const { return graph_[id_]; }

  View stored(View view, Storage storage = {}) {
    storage.bytes = view.span() * static_cast<std::int64_t>(size_of(view.dtype));
    view.storage = static_cast<int>(schedule_.storages.size());
    schedule_.storages.push_back(std::move(storage));
    return view;
  }

  static View dense(DType dtype, const Shape& shape) { return {-1, dtype, shape, dense_strides(shape)}; }

  void add_port(ValueId id, Storage::Kind kind, std::size_t number) {
    views_[id] = stored(dense(graph_[id].dtype, graph_[id].shape), {kind, 0, static_cast<std::int64_t>(number)});
  }

  /// Where a value is to be written.
  const View& home_of(ValueId id) {
    if (views_[id]) return *views_[id];
    const Layout& layout = layouts_[id];
    if (layout.host >= 0) return views_[id].emplace(slot_of(layout.host, layout.part));
    return views_[id].emplace(
        stored(laid_out(layout.dtype, graph_[id].shape, layout.unit_axis, layout.padded, layout.quantisation)));
  }

  View slot_of(ValueId host, int part) {
    const auto& concat = *graph_.as<Concat>(host);
    return home_of(host).slice(concat.axis, start_of_part(graph_, concat, part),
                               graph_[concat.parts[part]].shape[concat.axis]);
  }

  /// A constant, stored as one reader wants it.
  View packed(ValueId id, DType dtype, int unit_axis, bool padded) {
    const Value& constant = graph_[id];
    View view = laid_out(dtype, constant.shape, unit_axis, padded);
    const auto [entry, is_new] = packed_.try_emplace({id, dtype, view.strides, padded});
    if (!is_new) return entry->second;
    Shape shape = constant.shape;
    if (!shape.empty()) {
      std::rotate(shape.begin() + unit_axis, shape.begin() + unit_axis + 1, shape.end());
      shape.back() = round_up(shape.back(), padded ? padding_unit(dtype) : 1);
    }
    Indices at = axis_variables(shape);
    if (!shape.empty()) std::rotate(at.begin() + unit_axis, at.end() - 1, at.end());
    Tensor contents = interpret(cast(load(id, constant.dtype, at), dtype), dtype, shape,
                                [&](ValueId) -> const Tensor& { return *graph_.constant(id); });
    return entry->second =
               stored(view, {Storage::Kind::Constant, 0, 0, std::make_shared<const Tensor>(std::move(contents))});
  }

  /// What a load reads. A constant is laid out so that it is dense along the reader's variable `along`.
  View source_of(const Expr& element, const Expr& along = 0) {
    if (graph_.constant(element->value) == nullptr) return *views_[element->value];
    const Indices& indices = element->arguments;
    const auto follows =
        std::ranges::find_if(indices, [&](const Expr& index) { return least_step(index, along) == 1; });
    const int axis = static_cast<int>(follows != indices.end() ? follows - indices.begin() : std::ssize(indices) - 1);
    return packed(element->value, element->dtype == DType::Float64 ? DType::Float32 : element->dtype, axis,
                  follows != indices.end() && *follows == along && extent_of(along) > kOctet);
  }

  [[nodiscard]] Expr element_of(ValueId id) const {
    return load(id, graph_[id].dtype, axis_variables(graph_[id].shape));
  }

  void add_step(decltype(Step::work) work) { schedule_.steps.push_back({value().name, std::move(work)}); }

  /// A GEMM's kernel can write its result to several places: that covers copies, enlarging by repetition, and
  /// rounding to another type.
  bool add_as_destinations(const Expr& body, const View& result) {
    if (body->op != Op::Load || gemm_steps_[body->value] < 0 || !is_float(result.value_dtype())) return false;
    const Shape& shape = graph_[body->value].shape;
    if (shape.size() != result.shape.size()) return false;
    const Indices at = axis_variables(result.shape);
    std::vector<View> phases{result};
    for (int axis = 0; axis < result.rank(); ++axis) {
      const std::int64_t factor = result.shape[axis] / shape[axis];
      if (factor * shape[axis] != result.shape[axis] || factor > 2 ||
          body->arguments[axis] != floor_div(at[axis], factor))
        return false;
      if (factor == 1) continue;
      for (std::size_t i = 0, count = phases.size(); i < count; ++i) {
        View& even = phases[i];
        even.shape[axis] = shape[axis];
        even.strides[axis] *= 2;
        if (even.padded_axis == axis) even.padded_axis = -1;
        phases.emplace_back(View(even)).offset += result.strides[axis];
      }
    }
    auto& step = std::get<GemmStep>(schedule_.steps[gemm_steps_[body->value]].work);
    if (step.destinations.size() + phases.size() > kMostDestinations) return false;
    // The kernel would watch the codes for overflow, and not what they stand for.
    constexpr float kLargestHalf = 65504;
    const bool may_overflow = step.quantisation && step.quantisation->scale * kLargestFloat8 > kLargestHalf;
    if (may_overflow && result.dtype == DType::Float16) return false;
    const ValueId gemm = epilogues_[body->value] >= 0 ? epilogues_[body->value] : body->value;
    for (const View& phase : phases) step.destinations.push_back(phase.as_pixels(gemm_of(graph_, gemm)->channel_axis));
    return true;
  }

  void add_map(const Expr& body, const View& result) {
    if (add_as_destinations(unrounded(body, result.quantisation), result)) return;
    const int unit_axis = finest_axis(dot(axis_variables(result.shape), result.strides), result.shape);
    const Expr along = unit_axis >= 0 ? variable(unit_axis, result.shape[unit_axis]) : 0;
    MapStep step{.result = result};
    std::map<ValueId, View> sources;
    for (const Expr& element : loads_in(body)) {
      if (!sources.contains(element->value)) sources.emplace(element->value, source_of(element, along));
    }
    step.body = rewrite(body, [&](const Expr& x) {
      if (x->op != Op::Load) return x;
      const View& source = sources.at(x->value);
      if (std::ranges::count(step.operands, source) == 0) step.operands.push_back(source);
      const auto number = static_cast<ValueId>(std::ranges::find(step.operands, source) - step.operands.begin());
      // The load keeps its type even where a copy that became a view had changed it.
      return convert(load(number, source.value_dtype(), x->arguments), x->type);
    });
    add_step(std::move(step));
  }

  /// A value as tensor cores take it, copied if need be.
  View aligned(ValueId id, int unit_axis, bool as_codes = false) {
    if (graph_.constant(id) != nullptr) return packed(id, options_.half, unit_axis, true);
    const View& view = *views_[id];
    bool ascends = true;
    for (int axis = 0; axis < view.rank(); ++axis)
      ascends = ascends && (view.shape[axis] == 1 || view.strides[axis] > 0);
    const std::optional<Quantisation> quantisation = as_codes ? graph_[id].quantisation : std::nullopt;
    const DType dtype = quantisation ? quantisation->dtype() : options_.half;
    if (view.dtype == dtype && view.has_aligned_runs(unit_axis) && ascends) return view;
    const auto [entry, is_new] = aligned_copies_.try_emplace({id, unit_axis, dtype});
    if (is_new) {
      entry->second = stored(laid_out(dtype, view.shape, unit_axis, true, quantisation));
      add_map(element_of(id), entry->second);
    }
    return entry->second;
  }

  View densely(ValueId id, std::optional<DType> dtype = std::nullopt) {
    View view = source_of(element_of(id));
    if (view.is_dense() && view.dtype == dtype.value_or(view.value_dtype())) return view;
    View copy = stored(dense(dtype.value_or(view.value_dtype()), view.shape));
    add_map(element_of(id), copy);
    return copy;
  }

  View dense_result() { return views_[id_].emplace(stored(dense(value().dtype, value().shape))); }

  void add_gemm(ValueId id, const Expr& epilogue) {
    const Gemm gemm = *gemm_of(graph_, id);
    const int axis = gemm.channel_axis;
    const Shape& shape = graph_[id].shape;
    const auto tensor_of = [&](ValueId constant) { return graph_.as<Constant>(constant)->tensor; };
    const View input = aligned(gemm.input, axis, quantised_[id] != nullptr).as_pixels(axis);
    const View result = home_of(id_).as_pixels(axis);
    GemmStep step{.input = input,
                  .shape = result.shape,
                  .dtype = result.dtype,
                  .quantisation = result.quantisation,
                  .filter_codes = quantised_[id],
                  .destinations = {result}};
    if (const auto* conv = graph_.as<Conv>(id))
      std::tie(step.window, step.groups) = std::pair(conv->window, conv->groups);
    if (gemm.bias) step.bias = tensor_of(*gemm.bias);
    if (gemm.has_fixed_weights) {
      step.weights = tensor_of(gemm.weights);
    } else {
      step.matrices = aligned(gemm.weights, gemm.filter_axis - 1).as_pixels(gemm.filter_axis - 1);
    }
    std::vector<View>& operands = step.epilogue.operands;
    step.epilogue.body = rewrite(epilogue, [&](const Expr& x) {
      if (x->op != Op::Load) return x;
      if (x->value == id) return load(0, DType::Float32, {});
      const View source = source_of(x, variable(axis, shape[axis]));
      const bool is_enlarged = !std::ranges::all_of(x->arguments, is_affine);
      step.epilogue.enlarged |= is_enlarged ? 1U << operands.size() : 0;
      operands.push_back((is_enlarged ? source : source.through(x->arguments, shape).value()).as_pixels(axis));
      return load(static_cast<ValueId>(operands.size()), DType::Float32, {});
    });
    gemm_steps_[id_] = static_cast<int>(schedule_.steps.size());
    add_step(std::move(step));
  }

  void add(const Input&) {}
  void add(const Constant&) {}

  void add(const Compute& compute) {
    if (epilogues_[id_] >= 0) return add_gemm(epilogues_[id_], compute.body);
    const Expr element = copied_element(graph_, id_);
    if (element && !views_[id_] && layouts_[id_].host < 0) {
      views_[id_] = source_of(element).through(element->arguments, value().shape);
      if (views_[id_]) return;
    }
    add_map(compute.body, home_of(id_));
  }

  template <typename Kind>
  requires std::is_same_v<Kind, Conv> || std::is_same_v<Kind, MatMul>
  void add(const Kind&) {
    if (epilogues_[users_[id_][0]] != id_) add_gemm(id_, element_of(id_));
  }

  void add(const Concat& concat) {
    for (int part = 0; part < std::ssize(concat.parts); ++part) {
      const Layout& layout = layouts_[concat.parts[part]];
      if (layout.host != id_ || layout.part != part) add_map(element_of(concat.parts[part]), slot_of(id_, part));
    }
  }

  /// The load by which an attention's only user rearranges it, if the attention's kernel can store that user: an
  /// output, or a rounding without a zero point. Else null.
  [[nodiscard]] Expr element_of_sole_copy() const {
    const ValueId user = users_[id_][0];
    const Layout& layout = layouts_[user];
    const Expr body = users_[id_].size() == 1 ? body_of(graph_, user) : Expr();
    const bool is_storable = layout.quantisation ? layout.quantisation->zero == 0 && layout.host < 0
                                                 : is_output(graph_, user) && layout.dtype != DType::Float64;
    if (!body || !is_storable || element_count(graph_[user].shape) != element_count(value().shape)) return {};
    const Expr element = unrounded(body, layout.quantisation);
    return element->op == Op::Load && element->value == id_ ? element : Expr();
  }

  /// The heads lie side by side, as the projection after them reads them, unless they go straight into their user.
  View attention_result() {
    const Shape& shape = value().shape;
    View side_by_side = dense(layouts_[id_].dtype, {shape[0], shape[2], shape[1], shape[3]});
    std::swap(side_by_side.strides[1], side_by_side.strides[2]);
    side_by_side.shape = shape;
    const ValueId user = users_[id_][0];
    const Expr element = element_of_sole_copy();
    if (!element || !home_of(user).is_dense()) return stored(side_by_side);
    const View& home = home_of(user);
    for (View view : {side_by_side, dense(value().dtype, shape)}) {
      const std::optional<View> read = view.through(element->arguments, graph_[user].shape);
      if (!read || !read->is_dense() || read->offset != 0) continue;
      std::tie(view.storage, view.dtype, view.quantisation) = std::tuple(home.storage, home.dtype, home.quantisation);
      is_written_[user] = true;
      return view;
    }
    return stored(side_by_side);
  }

  void add(const Attention& attention) {
    AttentionStep step{aligned(attention.query, 3), aligned(attention.key, 3), aligned(attention.value, 3)};
    step.scale = attention.scale;
    step.zeroes_nan = attention.zeroes_nan;
    if (attention.bias) step.bias = source_of(element_of(*attention.bias));
    if (step.bias && step.bias->quantisation) step.bias = densely(*attention.bias);
    step.result = attention_result();
    views_[id_] = step.result;
    add_step(std::move(step));
  }

  void add(const ArgSort& sort) {
    const View scratch = stored(dense(DType::UInt8, {element_count(value().shape) * kSortScratchBytes}));
    add_step(SortStep{densely(sort.keys), dense_result(), scratch, sort.descending});
  }

  void add(const Suppress& nms) {
    const View scratch = stored(dense(DType::UInt8, {options_.suppress_scratch_bytes(graph_[nms.scores].shape)}));
    SuppressStep step{nms, densely(nms.boxes, DType::Float32), densely(nms.scores, DType::Float32), dense_result(),
                      scratch};
    if (nms.iou_threshold_input) step.iou_threshold = densely(*nms.iou_threshold_input, DType::Float32);
    add_step(std::move(step));
  }

  void add(const Scatter& scatter) {
    if (element_count(graph_[scatter.positions].shape) == 0) return add_map(element_of(scatter.base), home_of(id_));
    const View winners = stored(dense(DType::Int32, value().shape));
    add_map(-1, winners);
    add_step(ClaimStep{densely(scatter.positions, DType::Int64), winners});
    const Indices at = axis_variables(value().shape);
    MapStep step{.operands = {winners, source_of(element_of(scatter.base)), source_of(element_of(scatter.updates))},
                 .result = home_of(id_)};
    const auto operand = [&](int number, const Indices& indices) {
      return load(number, step.operands[number].value_dtype(), indices);
    };
    step.body = cast(select(less(operand(0, at), 0), operand(1, at), operand(2, {operand(0, at)})), value().dtype);
    add_step(std::move(step));
  }

  const Graph& graph_;
  const ScheduleOptions& options_;
  const Users users_;
  const std::vector<ValueId> epilogues_;
  const QuantisedGemms quantised_;
  const std::vector<Layout> layouts_;
  std::vector<std::optional<View>> views_;
  std::vector<int> gemm_steps_;   ///< For each value, the GemmStep that writes it, or -1.
  std::vector<bool> is_written_;  ///< By an earlier value's step.
  std::map<std::tuple<ValueId, DType, Shape, bool>, View> packed_;
  std::map<std::tuple<ValueId, int, DType>, View> aligned_copies_;
  Schedule schedule_;
  ValueId id_ = 0;
};

}  // namespace

Schedule make_schedule(const Graph& graph, const ScheduleOptions& options) { return Scheduler(graph, options).make(); }

}  // namespace saccade::graph
