#include "graph/onnx/builder.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "graph/evaluate.hpp"
#include "graph/interpreter.hpp"

namespace saccade::graph::onnx {
namespace {

constexpr double kMaxElements = 0x1p40;
constexpr ValueId kMaxValues = 1 << 20;

// What folding may spend on one model, beyond a multiple of its weights.
constexpr double kFoldingBytes = 1 << 30;
constexpr double kFoldingOperations = 1e10;
// How large a folded value may be, beyond a multiple of what it is made from.
constexpr double kFoldedValueBytes = 64 << 20;
constexpr std::int64_t kSmallValueElements = 4096;

constexpr std::int64_t kMaxSizeElements = 2 * kMaxRank;
constexpr double kMaxSizeOperations = 256;
constexpr double kMaxInlineSizeOperations = 16;

[[noreturn]] void refuse_ragged() { fail("it is not supported along an axis whose size depends on the data"); }

Shape bounds_of(const Sizes& sizes) {
  if (sizes.size() > kMaxRank) fail("its result would have {} axes; the limit is {}", sizes.size(), kMaxRank);
  Shape shape;
  double elements = 1;
  int ragged_axes = 0;
  for (const Expr& size : sizes) {
    const std::optional<std::int64_t> fixed = integer_literal(maximum(size, 0));
    if (size->range.high < 0) fail("its result would have a negative size");
    // An axis of one element has no variable to trace it by.
    shape.push_back(fixed.value_or(std::max<std::int64_t>(size->range.high, 2)));
    elements *= std::max(1.0, static_cast<double>(shape.back()));
    ragged_axes += fixed ? 0 : 1;
  }
  if (ragged_axes > 1) fail("more than one size of its result depends on the data, which is not supported");
  if (elements > kMaxElements) fail("its result would have the shape {}, past the limit of 2^40", to_string(shape));
  return shape;
}

double bytes_of(const Value& value) { return static_cast<double>(element_count(value.shape) * size_of(value.dtype)); }

double folding_operations(const Graph& graph, const Value& value) {
  const auto elements = static_cast<double>(element_count(value.shape));
  if (const auto* compute = std::get_if<Compute>(&value.definition)) return elements * operation_count(compute->body);
  if (const auto* conv = std::get_if<Conv>(&value.definition)) {
    return elements * static_cast<double>(element_count(graph[conv->weights].shape)) / value.shape[1];
  }
  if (const auto* product = std::get_if<MatMul>(&value.definition)) return elements * graph[product->a].shape.back();
  if (const auto* sort = std::get_if<ArgSort>(&value.definition)) return 32 * bytes_of(graph[sort->keys]);
  if (const auto* nms = std::get_if<Suppress>(&value.definition)) return bytes_of(graph[nms->scores]) * nms->limit;
  return elements;
}

/// Whether a large value only repeats a literal or a smaller tensor, as Expand, Tile and ConstantOfShape do.
bool only_repeats(const Graph& graph, const Value& value) {
  const auto* compute = std::get_if<Compute>(&value.definition);
  const std::int64_t elements = element_count(value.shape);
  if (compute == nullptr || elements <= kSmallValueElements) return false;
  const Expr& body = compute->body;
  return body->op == Op::Literal || (body->op == Op::Load && operation_count(body) < 32 &&
                                     element_count(graph[body->value].shape) * 2 <= elements);
}

/// A reduction as the chain of operations that it stands for, whose bounds can be followed.
Expr written_out(const Expr& x) {
  if (!is_reduction(x->op)) return x;
  const Op op = x->op == Op::ReduceSum       ? Op::Add
                : x->op == Op::ReduceProduct ? Op::Mul
                : x->op == Op::ReduceMin     ? Op::Min
                                             : Op::Max;
  const auto term = [&](std::int64_t i) { return substitute(x->arguments[0], x->arguments[1], i); };
  Expr total = term(0);
  for (std::int64_t i = 1; i <= x->arguments[1]->range.high; ++i) total = apply(op, {total, term(i)});
  return total;
}

}  // namespace

Sizes sizes_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

Sizes Operand::sizes() const { return builder->facts_[id].sizes; }
Expr Operand::operator()(const Indices& at) const { return builder->load(id, at); }

Expr Operand::broadcast(const Indices& at) const {
  Indices own(at.end() - rank(), at.end());
  const Sizes& all = builder->facts_[id].sizes;
  for (int axis = 0; axis < rank(); ++axis) own[axis] = select(equal(all[axis], 1), 0, own[axis]);
  return (*this)(own);
}

Builder::Builder(std::size_t weight_bytes)
    : bytes_left_(kFoldingBytes + 16.0 * weight_bytes), operations_left_(kFoldingOperations + 100.0 * weight_bytes) {}

Operand Builder::operand(ValueId id) { return {this, id, graph_[id].dtype, graph_[id].shape}; }

Operand Builder::append(Value value, Facts facts) {
  if (graph_.size() == kMaxValues) fail("the graph has more than {} tensors", kMaxValues);
  facts_.push_back(std::move(facts));
  return operand(graph_.add(std::move(value)));
}

Operand Builder::input(DType dtype, Shape shape) {
  const Sizes sizes = sizes_of(shape);
  bounds_of(sizes);
  graph_.inputs.push_back(graph_.size());
  return append({name_, dtype, std::move(shape), Input{}}, {sizes});
}

Operand Builder::constant(std::shared_ptr<const Tensor> tensor) {
  const Sizes sizes = sizes_of(tensor->shape);
  const DType dtype = tensor->dtype;
  return append({name_, dtype, bounds_of(sizes), Constant{std::move(tensor)}}, {sizes});
}

Operand Builder::constant(Tensor tensor) {
  bytes_left_ -= static_cast<double>(tensor.bytes.size());
  if (bytes_left_ < -kFoldingBytes) fail("the graph needs too much memory for tables");
  return constant(std::make_shared<const Tensor>(std::move(tensor)));
}

Expr Builder::load(ValueId id, const Indices& at) const {
  Expr element = graph_.load(id, at);
  if (!facts_[id].is_deferred || element->op != Op::Load) return element;
  const Expr repeated = substitute(graph_.as<Compute>(id)->body, element->arguments);
  return select(in_bounds(element->arguments, graph_[id].shape),
                repeated->op == Op::Load ? graph_.load(repeated->value, repeated->arguments) : repeated,
                convert(0, element->type));
}

Sizes Builder::inherited_sizes(const Shape& shape, const Expr& body) const {
  const Indices axes = axis_variables(shape);
  Sizes sizes = sizes_of(shape);
  for (const Expr& element : loads_in(body)) {
    const Sizes& source = facts_[element->value].sizes;
    for (std::size_t axis = 0; axis < source.size(); ++axis) {
      if (integer_literal(source[axis])) continue;
      const Expr& index = element->arguments[axis];
      const std::size_t own = std::ranges::find(axes, index) - axes.begin();
      if (own == axes.size() || shape[own] != graph_[element->value].shape[axis]) refuse_ragged();

      sizes[own] = source[axis];
    }
  }
  return sizes;
}

Operand Builder::compute(DType dtype, const Shape& shape, const Body& body) {
  const Expr element = body(axis_variables(bounds_of(sizes_of(shape))));
  const Sizes sizes = element_count(shape) == 0 ? sizes_of(shape) : inherited_sizes(shape, element);
  return add(dtype, sizes, Compute{cast(element, dtype)});
}

Operand Builder::compute_sized(DType dtype, const Sizes& sizes, const Body& body) {
  return add(dtype, sizes, Compute{cast(body(axis_variables(bounds_of(sizes))), dtype)});
}

bool Builder::is_known(ValueId id) const { return graph_.constant(id) != nullptr || facts_[id].is_deferred; }

Expr Builder::settled(const Expr& size) {
  Expr positive = maximum(size, 0);
  if (integer_literal(size) || operation_count(positive) <= kMaxInlineSizeOperations) return positive;
  auto known = std::ranges::find(long_sizes_, positive, &std::pair<Expr, Expr>::first);
  if (known != long_sizes_.end()) return known->second;
  const Operand stored = append({name_, DType::Int64, {}, Compute{positive}}, {});
  return long_sizes_.emplace_back(positive, clamp(stored({}), 0, size->range.high)).second;
}

Operand Builder::add(DType dtype, Sizes sizes, Definition definition) {
  Value value{name_, dtype, bounds_of(sizes), std::move(definition)};
  for (Expr& size : sizes) size = settled(size);
  if (element_count(value.shape) == 0) {
    value.definition = Constant{std::make_shared<const Tensor>(Tensor::zeros(dtype, value.shape))};
    return append(std::move(value), {sizes});
  }
  if (const auto* compute = std::get_if<Compute>(&value.definition)) {
    const Expr& body = compute->body;
    if (body->op == Op::Load && body->dtype == dtype && facts_[body->value].sizes == sizes &&
        body->arguments == axis_variables(value.shape)) {
      return operand(body->value);
    }
  }
  Facts facts{sizes};
  if (sizes != sizes_of(value.shape)) return append(std::move(value), std::move(facts));

  if (std::ranges::all_of(operands_of(value.definition), [&](ValueId id) { return is_known(id); })) {
    facts.is_deferred = only_repeats(graph_, value);
    if (!facts.is_deferred) try_folding(value);
  } else if ((facts.elements = elements_from_sizes(value))) {
    std::vector<std::int64_t> fixed;
    for (const Expr& element : *facts.elements) {
      if (const auto literal = integer_literal(element)) fixed.push_back(*literal);
    }
    if (fixed.size() == facts.elements->size()) return constant(Tensor::of_integers(value.shape, fixed, dtype));
  }
  return append(std::move(value), std::move(facts));
}

bool Builder::try_folding(Value& value) {
  const std::vector<ValueId> operands = operands_of(value.definition);
  double source_bytes = 0;
  for (const ValueId id : operands) {
    if (graph_.constant(id) != nullptr) source_bytes += bytes_of(graph_[id]);
  }
  const double operations = folding_operations(graph_, value);
  if (bytes_of(value) > std::min(bytes_left_, kFoldedValueBytes + 8 * source_bytes) || operations > operations_left_ ||
      !std::ranges::all_of(operands, [&](ValueId id) { return fold(operand(id)) != nullptr; })) {
    return false;
  }
  bytes_left_ -= bytes_of(value);
  operations_left_ -= operations;
  const TensorLookup tensor_of = [&](ValueId id) -> const Tensor& { return *graph_.constant(id); };
  value.definition = Constant{std::make_shared<const Tensor>(evaluate(graph_, value, tensor_of))};
  return true;
}

const Tensor* Builder::fold(const Operand& x) {
  if (facts_[x.id].is_deferred && try_folding(graph_.values[x.id])) facts_[x.id].is_deferred = false;
  return graph_.constant(x.id);
}

std::shared_ptr<const Tensor> Builder::folded(const Operand& x) const {
  const auto* constant = graph_.as<Constant>(x.id);
  return constant != nullptr && !x.is_ragged() ? constant->tensor : nullptr;
}

Expr Builder::formula_of(const Operand& x) const {
  const auto* compute = graph_.as<Compute>(x.id);
  return compute != nullptr ? compute->body : Expr();
}

std::optional<Indices> Builder::elements_from_sizes(const Value& value) const {
  const auto is_traced = [&](ValueId id) { return graph_.constant(id) != nullptr || facts_[id].elements; };
  const std::int64_t count = element_count(value.shape);
  if (count > kMaxSizeElements || !std::ranges::all_of(operands_of(value.definition), is_traced)) return std::nullopt;
  const auto* compute = std::get_if<Compute>(&value.definition);
  const Expr body = compute != nullptr ? compute->body : as_expression(graph_, value);
  if (!body) return std::nullopt;

  const auto look_up = [&](const Expr& x) {
    if (x->op != Op::Load) return x;
    Expr element = graph_.load(x->value, x->arguments);
    if (element->op != Op::Load || !facts_[x->value].elements) return element;
    const auto position = integer_literal(dot(x->arguments, dense_strides(graph_[x->value].shape)));
    return position ? facts_[x->value].elements->at(*position) : element;
  };
  if (operation_count(body) > kMaxSizeOperations) return std::nullopt;
  const Expr plain = rewrite(body, written_out);
  Indices elements;
  for (std::int64_t position = 0; position < count; ++position) {
    elements.push_back(rewrite(substitute(plain, unravel(position, value.shape)), look_up));
    if (operation_count(elements.back()) > kMaxSizeOperations) return std::nullopt;
  }
  return elements;
}

std::optional<Indices> Builder::known_elements(const Operand& x) {
  if (x.count() > kMaxSizeElements) return std::nullopt;
  const Tensor* tensor = fold(x);
  return tensor != nullptr ? sizes_of(tensor->integers()) : facts_[x.id].elements;
}

Operand Builder::tensor_of_sizes(const Shape& shape, const Sizes& elements) {
  Operand result = compute(DType::Int64, shape, [&](const Indices& at) {
    const Expr position = dot(at, dense_strides(shape));
    Expr chosen = 0;
    for (int i = 0; i < std::ssize(elements); ++i) chosen = select(equal(position, i), elements[i], chosen);
    return chosen;
  });
  facts_[result.id].elements = elements;
  return result;
}

void Builder::add_output(std::string name, const Operand& x) {
  Output output{std::move(name), x.id};
  const Sizes sizes = x.sizes();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!integer_literal(sizes[axis])) output.size = DataDependentSize{axis, tensor_of_sizes({}, {sizes[axis]}).id};
  }
  graph_.outputs.push_back(std::move(output));
}

Graph Builder::finish() && {
  const auto for_each_root = [&](const auto& visitor) {
    for (ValueId& input : graph_.inputs) visitor(input);
    for (Output& output : graph_.outputs) {
      visitor(output.value);
      if (output.size) visitor(output.size->count);
    }
  };
  std::vector<bool> needed(graph_.size(), false);
  const auto mark = [&](ValueId id) { needed[id] = true; };
  for_each_root(mark);
  for (ValueId id = graph_.size() - 1; id >= 0; --id) {
    if (needed[id]) std::ranges::for_each(operands_of(graph_[id].definition), mark);
  }

  std::vector<ValueId> new_ids(graph_.size(), -1);
  const auto renumber = [&](ValueId& id) { id = new_ids[id]; };
  std::vector<Value> kept;
  for (ValueId id = 0; id < graph_.size(); ++id) {
    if (!needed[id]) continue;
    new_ids[id] = static_cast<ValueId>(kept.size());
    for_each_operand(kept.emplace_back(std::move(graph_.values[id])).definition, renumber);
  }
  for_each_root(renumber);
  graph_.values = std::move(kept);
  return std::move(graph_);
}

}  // namespace saccade::graph::onnx
