// Makes expressions: sharing of equal nodes, and simplification of everything but integer arithmetic.
#include "graph/expr.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <limits>
#include <mutex>
#include <unordered_map>

#include "core/tensor.hpp"
#include "graph/expr_internal.hpp"

namespace saccade::graph {
namespace {

/// Unlike a node's hash, this tells apart the same formula over different bound variables, of which each layer has its
/// own.
std::size_t key_of(const ExprNode& node) {
  std::size_t key = node.hash + static_cast<std::size_t>(node.integer);
  for (const Expr& argument : node.arguments) key = key * 31 + std::hash<const ExprNode*>()(argument.node());
  return key;
}

class NodeTable {
 public:
  /// There are many, so that threads seldom wait for each other.
  static NodeTable& for_key(std::size_t key) {
    // Never destroyed, since expressions in static storage may outlive them.
    static auto* const tables = new std::array<NodeTable, 251>;
    return (*tables)[key % tables->size()];
  }

  Expr intern(ExprNode node) {
    const std::scoped_lock lock(mutex_);
    for (auto [entry, end] = nodes_.equal_range(key_of(node)); entry != end; ++entry) {
      if (!same(*entry->second.node, node)) continue;
      if (auto alive = entry->second.owner.lock()) return Expr(std::move(alive));
    }
    std::shared_ptr<const ExprNode> made(new ExprNode(std::move(node)), [this](const ExprNode* dead) {
      forget(dead);
      delete dead;
    });
    nodes_.emplace(key_of(*made), Entry{made.get(), made});
    return Expr(std::move(made));
  }

 private:
  struct Entry {
    const ExprNode* node;
    std::weak_ptr<const ExprNode> owner;
  };

  static bool same(const ExprNode& a, const ExprNode& b) {
    return a.op == b.op && a.type == b.type && a.arguments == b.arguments && a.coefficients == b.coefficients &&
           a.integer == b.integer && std::bit_cast<std::uint32_t>(a.real) == std::bit_cast<std::uint32_t>(b.real) &&
           a.value == b.value && a.dtype == b.dtype && a.range.high == b.range.high;
  }

  void forget(const ExprNode* node) {
    const std::scoped_lock lock(mutex_);
    const auto [first, end] = nodes_.equal_range(key_of(*node));
    nodes_.erase(std::find_if(first, end, [&](const auto& entry) { return entry.second.node == node; }));
  }

  std::mutex mutex_;
  std::unordered_multimap<std::size_t, Entry> nodes_;
};

template <typename T>
Range limits_of() {
  return {std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
}

Range widest(Scalar type) { return type == Scalar::Int ? limits_of<std::int64_t>() : Range{0, 1}; }

Expr plain(Op op, Scalar type, std::vector<Expr> arguments) {
  return intern({.op = op, .type = type, .arguments = std::move(arguments), .range = widest(type)});
}

bool is_literal(const Expr& x) { return x->op == Op::Literal; }
bool is_real(const Expr& x, float value) { return is_literal(x) && x->real == value; }

Expr fold_floats(Op op, float a, float b) {
  switch (op) {
    case Op::Add:
      return a + b;
    case Op::Sub:
      return a - b;
    case Op::Mul:
      return a * b;
    case Op::Div:
      return a / b;
    case Op::Neg:
      return -a;
    case Op::Floor:
      return std::floor(a);
    case Op::Less:
      return a < b;
    case Op::LessEqual:
      return a <= b;
    case Op::Equal:
      return a == b;
    default:
      return {};
  }
}

Expr apply_to_floats(Op op, std::vector<Expr> arguments) {
  if (std::ranges::all_of(arguments, is_literal)) {
    if (Expr folded = fold_floats(op, arguments.front()->real, arguments.back()->real)) return folded;
  }
  const bool commutes = op == Op::Add || op == Op::Mul || op == Op::Min || op == Op::Max;
  if (commutes && is_literal(arguments[0])) std::swap(arguments[0], arguments[1]);
  const Expr& a = arguments.front();
  const Expr& b = arguments.back();
  if ((op == Op::Add || op == Op::Sub) && is_real(b, 0)) return a;
  if ((op == Op::Mul || op == Op::Div || op == Op::Pow) && is_real(b, 1)) return a;
  if (op == Op::Pow && is_real(b, 2)) return a * a;
  if (op == Op::Pow && is_real(b, 3)) return a * a * a;
  if (op == Op::Pow && is_real(b, 0.5F)) return apply(Op::Sqrt, {a});
  const bool compares = op == Op::Less || op == Op::LessEqual || op == Op::Equal;
  return plain(op, compares ? Scalar::Bool : Scalar::Float, std::move(arguments));
}

Expr apply_to_booleans(Op op, std::vector<Expr> arguments) {
  if (op == Op::Not) {
    if (is_literal(arguments[0])) return arguments[0]->integer == 0;
    if (arguments[0]->op == Op::Not) return arguments[0]->arguments[0];
  } else {
    if (is_literal(arguments[0])) std::swap(arguments[0], arguments[1]);
    if (arguments[0] == arguments[1]) return arguments[0];
    if (is_literal(arguments[1])) return (arguments[1]->integer != 0) == (op == Op::And) ? arguments[0] : arguments[1];
  }
  return plain(op, Scalar::Bool, std::move(arguments));
}

Expr choose(const Expr& condition, Expr then, Expr otherwise) {
  const Scalar type = std::max(then->type, otherwise->type);
  then = convert(then, type);
  otherwise = convert(otherwise, type);
  if (is_literal(condition)) return condition->integer != 0 ? then : otherwise;
  if (then == otherwise) return then;
  const Range range{std::min(then->range.low, otherwise->range.low), std::max(then->range.high, otherwise->range.high)};
  return intern({.op = Op::Select, .type = type, .arguments = {condition, then, otherwise}, .range = range});
}

Expr identity_of(Op op, Scalar type) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (op == Op::ReduceSum) return convert(0, type);
  if (op == Op::ReduceProduct) return convert(1, type);
  if (type == Scalar::Float) return op == Op::ReduceMin ? kInfinity : -kInfinity;
  return convert(op == Op::ReduceMin ? widest(type).high : widest(type).low, type);
}

}  // namespace

Expr intern(ExprNode node) {
  std::size_t hash = 0;
  const auto mix = [&](std::uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    hash ^= hash >> 29;
  };
  mix(static_cast<std::uint64_t>(node.op) << 8 | static_cast<std::uint64_t>(node.type));
  // Sums are ordered by hash, so it leaves out what differs between runs: the numbers of bound variables.
  mix(node.op == Op::Variable ? std::min<std::int64_t>(node.integer, kFirstBoundVariable) : node.integer);
  mix(std::bit_cast<std::uint32_t>(node.real));
  mix(node.value);
  mix(node.range.high);
  for (const std::int64_t coefficient : node.coefficients) mix(coefficient);
  std::vector<int>& free = node.free_variables;
  for (const Expr& argument : node.arguments) {
    mix(argument->hash);
    free.insert(free.end(), argument->free_variables.begin(), argument->free_variables.end());
  }
  if (node.op == Op::Variable) free.push_back(static_cast<int>(node.integer));
  if (is_reduction(node.op)) std::erase(free, node.arguments[1]->integer);
  std::ranges::sort(free);
  free.erase(std::unique(free.begin(), free.end()), free.end());
  node.hash = hash;
  return NodeTable::for_key(key_of(node)).intern(std::move(node));
}

Expr::Expr(bool value) : Expr(intern({.type = Scalar::Bool, .integer = value, .range = {value, value}})) {}
Expr::Expr(int value) : Expr(std::int64_t{value}) {}
Expr::Expr(std::int64_t value) : Expr(intern({.integer = value, .range = {value, value}})) {}
Expr::Expr(float value) : Expr(intern({.type = Scalar::Float, .real = value})) {}

Scalar scalar_of(DType dtype) {
  if (dtype == DType::Bool) return Scalar::Bool;
  return is_float(dtype) ? Scalar::Float : Scalar::Int;
}

Range range_of(DType dtype) {
  switch (dtype) {
    case DType::Int8:
      return limits_of<std::int8_t>();
    case DType::Int16:
      return limits_of<std::int16_t>();
    case DType::Int32:
      return limits_of<std::int32_t>();
    case DType::UInt8:
      return limits_of<std::uint8_t>();
    case DType::UInt16:
      return limits_of<std::uint16_t>();
    case DType::UInt32:
      return limits_of<std::uint32_t>();
    default:
      return widest(scalar_of(dtype));
  }
}

Expr variable(int number, std::int64_t extent) {
  if (extent <= 1) return 0;
  return intern({.op = Op::Variable, .integer = number, .range = {0, extent - 1}});
}

Indices axis_variables(const Shape& shape) {
  Indices indices;
  for (const std::int64_t size : shape) indices.push_back(variable(static_cast<int>(indices.size()), size));
  return indices;
}

Expr load(ValueId value, DType dtype, Indices indices) {
  for (Expr& index : indices) index = convert(index, Scalar::Int);
  return intern({.op = Op::Load,
                 .type = scalar_of(dtype),
                 .arguments = std::move(indices),
                 .value = value,
                 .dtype = dtype,
                 .range = range_of(dtype)});
}

Expr apply(Op op, std::vector<Expr> arguments) {
  if (op == Op::Select) return choose(convert(arguments[0], Scalar::Bool), arguments[1], arguments[2]);
  Scalar type = Scalar::Float;
  switch (op) {
    case Op::And:
    case Op::Or:
    case Op::Not:
      type = Scalar::Bool;
      break;
    case Op::FloorDiv:
    case Op::FloorMod:
      type = Scalar::Int;
      break;
    case Op::Add:
    case Op::Sub:
    case Op::Neg:
    case Op::Mul:
    case Op::Min:
    case Op::Max:
    case Op::Abs:
    case Op::Less:
    case Op::LessEqual:
    case Op::Equal:
      type = std::max({Scalar::Int, arguments.front()->type, arguments.back()->type});
      break;
    default:
      break;
  }
  for (Expr& argument : arguments) argument = convert(argument, type);
  if (type == Scalar::Int) return apply_to_integers(op, arguments);
  return type == Scalar::Float ? apply_to_floats(op, std::move(arguments))
                               : apply_to_booleans(op, std::move(arguments));
}

Expr convert(const Expr& x, Scalar type) {
  if (x->type == type) return x;
  if (type == Scalar::Bool) return negation(equal(x, 0));
  if (is_literal(x)) {
    if (type == Scalar::Float) return static_cast<float>(x->integer);
    return x->type == Scalar::Float ? to_integer(x->real) : x->integer;
  }
  const Range range = x->type == Scalar::Bool ? x->range : widest(type);
  return intern({.op = Op::Convert, .type = type, .arguments = {x}, .range = range});
}

Expr cast(const Expr& x, DType dtype) {
  Expr converted = convert(x, scalar_of(dtype));
  const Range range = range_of(dtype);
  if (converted->type != Scalar::Int || (converted->range.low >= range.low && converted->range.high <= range.high)) {
    return converted;
  }
  if (is_literal(converted)) return Tensor::of_integers({}, {converted->integer}, dtype).integer_at(0);
  return intern({.op = Op::Wrap, .arguments = {converted}, .dtype = dtype, .range = range});
}

Expr reduction(Op op, const Expr& term, const Expr& variable) {
  if (is_literal(variable)) return term;
  const bool selects = op == Op::ReduceMin || op == Op::ReduceMax;
  if (selects && !depends_on(term, variable)) return term;
  if (term->type == Scalar::Bool) {
    Expr counted = reduction(op, convert(term, Scalar::Int), variable);
    return selects ? convert(counted, Scalar::Bool) : counted;
  }
  if (op == Op::ReduceSum && !depends_on(term, variable)) return term * (variable->range.high + 1);
  return intern({.op = op,
                 .type = term->type,
                 .arguments = {term, variable},
                 .range = selects ? term->range : widest(term->type)});
}

Expr reduce(Op op, std::int64_t extent, const std::function<Expr(const Expr&)>& term) {
  static std::atomic<int> next_number = kFirstBoundVariable;
  const Expr bound = variable(next_number++, extent);
  const Expr body = term(bound);
  return extent == 0 ? identity_of(op, body->type) : reduction(op, body, bound);
}

Expr reduce(Op op, const Shape& extents, const std::function<Expr(const Indices&)>& term) {
  return reduce(op, element_count(extents), [&](const Expr& position) { return term(unravel(position, extents)); });
}

Expr in_bounds(const Indices& indices, const Shape& shape) {
  Expr inside = true;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    inside = both(inside, both(less_equal(0, indices[axis]), less(indices[axis], shape[axis])));
  }
  return inside;
}

Expr dot(const Indices& indices, const Shape& strides) { return linear(0, strides, indices); }

Expr own_position(const Shape& shape) { return dot(axis_variables(shape), dense_strides(shape)); }

Indices unravel(const Expr& position, const Shape& shape) {
  Indices indices(shape.size(), 0);
  if (element_count(shape) == 0) return indices;
  const Shape strides = dense_strides(shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    indices[axis] = floor_div(position, strides[axis]);
    // The first index is left unreduced, so that a position outside the shape stays outside it.
    if (axis > 0) indices[axis] = floor_mod(indices[axis], shape[axis]);
  }
  return indices;
}

std::optional<std::int64_t> integer_literal(const Expr& x) {
  if (!is_literal(x) || x->type == Scalar::Float) return std::nullopt;
  return x->integer;
}

}  // namespace saccade::graph
