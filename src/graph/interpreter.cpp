// Runs an expression for many elements at a time, so that the cost of choosing each operation is shared among them.
#include "graph/interpreter.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <unordered_map>

#include "core/error.hpp"
#include "core/numeric.hpp"
#include "core/parallel.hpp"
#include "graph/quantisation.hpp"

namespace saccade::graph {
namespace {

using Int = std::int64_t;

constexpr Int kLanes = 256;
constexpr double kOperationsPerTask = 1 << 22;

/// Computes one node into the register that has the step's own number.
struct Step {
  Expr node;
  std::vector<int> arguments;
  /// Of a Load, whose one argument is a row-major position, or -1 outside. It has none where it reads floats at the
  /// result's own position.
  const Tensor* source = nullptr;
  std::vector<int> loop;  ///< Of a reduction: the steps that depend on its variable.
};

Expr position_of(const Expr& load, const Shape& shape) {
  return select(in_bounds(load->arguments, shape), dot(load->arguments, dense_strides(shape)), -1);
}

/// Orders the nodes, each in the outermost loop that it can be in.
class Schedule {
 public:
  Schedule(const Expr& root, const Shape& shape, const TensorLookup& tensor_of)
      : tensor_of_(tensor_of), own_position_(own_position(shape)), scopes_(1) {
    result = place(root);
    outermost = std::move(scopes_[0].order);
  }

  std::vector<Step> steps;
  std::vector<int> outermost;
  int result = 0;

 private:
  struct Scope {
    Expr variable;
    std::unordered_map<const ExprNode*, int> placed;
    std::vector<int> order;
  };

  int add(Step step) {
    steps.push_back(std::move(step));
    return static_cast<int>(steps.size()) - 1;
  }

  int place(const Expr& x) {
    std::size_t depth = scopes_.size() - 1;
    while (depth > 0 && !depends_on(x, scopes_[depth].variable)) --depth;
    if (const auto found = scopes_[depth].placed.find(x.node()); found != scopes_[depth].placed.end()) {
      return found->second;
    }
    Step step{x};
    if (is_reduction(x->op)) {
      const int counter = add({x->arguments[1]});
      scopes_.push_back({x->arguments[1], {{x->arguments[1].node(), counter}}});
      step.arguments = {place(x->arguments[0]), counter};
      step.loop = std::move(scopes_.back().order);
      scopes_.pop_back();
    } else if (x->op == Op::Load) {
      step.source = &tensor_of_(x->value);
      const Expr position = position_of(x, step.source->shape);
      if (step.source->dtype != DType::Float32 || position != own_position_) step.arguments = {place(position)};
    } else {
      for (const Expr& argument : x->arguments) step.arguments.push_back(place(argument));
    }
    const int number = add(std::move(step));
    scopes_[depth].placed.emplace(x.node(), number);
    scopes_[depth].order.push_back(number);
    return number;
  }

  const TensorLookup& tensor_of_;
  Expr own_position_;
  std::vector<Scope> scopes_;
};

Int wrapping_add(Int a, Int b) { return static_cast<Int>(static_cast<std::uint64_t>(a) + b); }
Int wrapping_multiply(Int a, Int b) { return static_cast<Int>(static_cast<std::uint64_t>(a) * b); }

Int floor_quotient(Int a, Int b) {
  if (b == 0 || b == -1) return wrapping_multiply(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

Int floor_remainder(Int a, Int b) { return b == 0 ? 0 : wrapping_add(a, -wrapping_multiply(floor_quotient(a, b), b)); }

float lesser(float a, float b) { return a < b || std::isnan(a) ? a : b; }
float greater(float a, float b) { return a > b || std::isnan(a) ? a : b; }

float quantise(float x, float scale, float zero) {
  return std::clamp(nearbyintf(x / scale), -zero, 255 - zero) * scale;
}
float quantise_to_float8(float x, float scale) { return round_to_float8(x / scale) * scale; }

using FloatFunction = float (*)(float);

FloatFunction float_function(Op op) {
  static const std::unordered_map<Op, FloatFunction> functions{
      {Op::Abs, fabsf},
      {Op::Neg, [](float x) { return -x; }},
      {Op::Floor, floorf},
      {Op::Ceil, ceilf},
      {Op::Round, nearbyintf},
      {Op::Sqrt, sqrtf},
      {Op::Exp, expf},
      {Op::Log, logf},
      {Op::Erf, erff},
      {Op::Sigmoid, [](float x) { return 1 / (1 + std::exp(-x)); }},
      {Op::Tanh, tanhf},
      {Op::Sin, sinf},
      {Op::Cos, cosf},
      {Op::Tan, tanf},
      {Op::Asin, asinf},
      {Op::Acos, acosf},
      {Op::Atan, atanf},
      {Op::RoundToFloat16, [](float x) { return from_float16(to_float16(x)); }},
      {Op::RoundToBFloat16, [](float x) { return from_bfloat16(to_bfloat16(x)); }}};
  return functions.at(op);
}

template <typename Word>
void gather_words(const Tensor& source, const Int* positions, Int count, void* destination) {
  for (Int i = 0; i < count; ++i) {
    Word word{};
    if (positions[i] >= 0) std::memcpy(&word, source.bytes.data() + positions[i] * sizeof word, sizeof word);
    std::memcpy(static_cast<std::byte*>(destination) + i * sizeof word, &word, sizeof word);
  }
}

/// Copies elements as they are.
void gather_elements(const Tensor& source, const Int* positions, Int count, void* destination) {
  const std::size_t width = size_of(source.dtype);
  if (width == 1) gather_words<std::uint8_t>(source, positions, count, destination);
  if (width == 2) gather_words<std::uint16_t>(source, positions, count, destination);
  if (width == 4) gather_words<std::uint32_t>(source, positions, count, destination);
  if (width == 8) gather_words<std::uint64_t>(source, positions, count, destination);
}

/// One thread's registers. Booleans are held as integers.
class Machine {
 public:
  Machine(const Schedule& schedule, const Shape& shape)
      : schedule_(schedule),
        shape_(shape),
        strides_(dense_strides(shape)),
        width_(std::min(kLanes, element_count(shape))),
        floats_(schedule.steps.size() * width_),
        integers_(schedule.steps.size() * width_) {
    for (int step = 0; step < std::ssize(schedule.steps); ++step) {
      std::fill_n(floats(step), width_, schedule.steps[step].node->real);
      std::fill_n(integers(step), width_, schedule.steps[step].node->integer);
    }
  }

  /// Computes `count` elements from the row-major position `first`.
  void run(Int first, Int count) {
    first_ = first;
    count_ = count;
    for (const int step : schedule_.outermost) execute(step);
  }

  /// Writes those elements. Where a tensor is `copied`, what was computed is their positions in it.
  void store(const Tensor* copied, Tensor& result) {
    std::byte* destination = result.bytes.data() + first_ * size_of(result.dtype);
    if (copied != nullptr) {
      gather_elements(*copied, integers(schedule_.result), count_, destination);
    } else if (result.dtype == DType::Float32) {
      std::memcpy(destination, floats(schedule_.result), count_ * sizeof(float));
    } else if (is_float(result.dtype)) {
      for (Int i = 0; i < count_; ++i) result.set_float(first_ + i, floats(schedule_.result)[i]);
    } else {
      for (Int i = 0; i < count_; ++i) result.set_integer(first_ + i, integers(schedule_.result)[i]);
    }
  }

 private:
  float* floats(int step) { return floats_.data() + step * width_; }
  Int* integers(int step) { return integers_.data() + step * width_; }
  template <typename Result, typename Function, typename... Argument>
  void map(Result* result, Function function, const Argument*... arguments) const {
    for (Int i = 0, count = count_; i < count; ++i) result[i] = function(arguments[i]...);
  }

  void execute(int number) {
    const Step& step = schedule_.steps[number];
    const ExprNode& node = *step.node.node();
    if (node.op == Op::Literal) return;
    if (node.op == Op::Variable) return count_along(node.integer, integers(number));
    if (node.op == Op::Load) return fetch(step, number);
    if (is_reduction(node.op)) {
      return node.type == Scalar::Float ? reduce_floats(step, floats(number)) : reduce_integers(step, integers(number));
    }
    if (node.arguments.back()->type == Scalar::Float) return on_floats(step, number);
    on_integers(step, number);
  }

  void count_along(Int axis, Int* indices) const {
    const Int stride = strides_.at(axis);
    const Int size = shape_[axis];
    Int index = first_ / stride % size;
    Int left = stride - first_ % stride;
    for (Int i = 0, count = count_; i < count; ++i) {
      indices[i] = index;
      if (--left > 0) continue;
      left = stride;
      if (++index == size) index = 0;
    }
  }

  void fetch(const Step& load, int number) {
    const Tensor& source = *load.source;
    if (load.arguments.empty()) {
      std::memcpy(floats(number), source.bytes.data() + first_ * sizeof(float), count_ * sizeof(float));
      return;
    }
    const Int* positions = integers(load.arguments[0]);
    if (source.dtype == DType::Float32) return gather_elements(source, positions, count_, floats(number));
    const auto real = [&](Int position) { return position < 0 ? 0 : source.float_at(position); };
    const auto integer = [&](Int position) { return position < 0 ? 0 : source.integer_at(position); };
    return is_float(source.dtype) ? map(floats(number), real, positions) : map(integers(number), integer, positions);
  }

  /// Calls accumulate(is_first) once the term's register holds each of its values.
  template <typename Accumulate>
  void for_each_term(const Step& step, Accumulate accumulate) {
    for (Int r = 0; r <= step.node->arguments[1]->range.high; ++r) {
      std::fill_n(integers(step.arguments[1]), count_, r);
      for (const int inner : step.loop) execute(inner);
      accumulate(r == 0);
    }
  }

  void reduce_floats(const Step& step, float* result) {
    const Op op = step.node->op;
    const float* term = floats(step.arguments[0]);
    std::array<double, kLanes> totals{};  // So that the reference is nearer the truth than what it judges.
    double* total = totals.data();
    for_each_term(step, [&](bool is_first) {
      if (is_first) return map(total, std::identity(), term);
      if (op == Op::ReduceSum) return map(total, std::plus(), total, term);
      if (op == Op::ReduceProduct) return map(total, std::multiplies(), total, term);
      map(total, op == Op::ReduceMin ? lesser : greater, total, term);
    });
    map(result, std::identity(), total);
  }

  void reduce_integers(const Step& step, Int* total) {
    const Op op = step.node->op;
    const Int* term = integers(step.arguments[0]);
    for_each_term(step, [&](bool is_first) {
      if (is_first) return map(total, std::identity(), term);
      if (op == Op::ReduceSum) return map(total, wrapping_add, total, term);
      if (op == Op::ReduceProduct) return map(total, wrapping_multiply, total, term);
      return op == Op::ReduceMin ? map(total, std::ranges::min, total, term)
                                 : map(total, std::ranges::max, total, term);
    });
  }

  void on_floats(const Step& step, int number) {
    float* result = floats(number);
    const float* a = floats(step.arguments.front());
    const float* b = floats(step.arguments.back());
    const auto pick = [](Int condition, float then, float otherwise) { return condition != 0 ? then : otherwise; };
    switch (step.node->op) {
      case Op::Add:
        return map(result, std::plus(), a, b);
      case Op::Sub:
        return map(result, std::minus(), a, b);
      case Op::Mul:
        return map(result, std::multiplies(), a, b);
      case Op::Div:
        return map(result, std::divides(), a, b);
      case Op::Min:
        return map(result, lesser, a, b);
      case Op::Max:
        return map(result, greater, a, b);
      case Op::Pow:
        return map(result, powf, a, b);
      case Op::Fmod:
        return map(result, fmodf, a, b);
      case Op::Quantise:
        return map(result, quantise, a, floats(step.arguments[1]), b);
      case Op::QuantiseToFloat8:
        return map(result, quantise_to_float8, a, b);
      case Op::Less:
        return map(integers(number), std::less(), a, b);
      case Op::LessEqual:
        return map(integers(number), std::less_equal(), a, b);
      case Op::Equal:
        return map(integers(number), std::equal_to(), a, b);
      case Op::Convert:
        return map(integers(number), to_integer, a);
      case Op::Select:
        return map(result, pick, integers(step.arguments[0]), floats(step.arguments[1]), b);
      default:
        return map(result, float_function(step.node->op), a);
    }
  }

  void sum_terms(const Step& step, Int* result) {
    std::fill_n(result, count_, step.node->integer);
    for (std::size_t i = 0; i < step.arguments.size(); ++i) {
      const Int factor = step.node->coefficients[i];
      const auto add_term = [=](Int sum, Int x) { return wrapping_add(sum, wrapping_multiply(factor, x)); };
      map(result, add_term, result, integers(step.arguments[i]));
    }
  }

  void on_integers(const Step& step, int number) {
    Int* result = integers(number);
    const Int* a = integers(step.arguments.front());
    const Int* b = integers(step.arguments.back());
    const Range range = step.node->range;
    const auto wrap = [=](Int x) { return (wrapping_add(x, -range.low) & (range.high - range.low)) + range.low; };
    const auto magnitude = [](Int x) { return wrapping_multiply(x, x < 0 ? -1 : 1); };
    const auto pick = [](Int condition, Int then, Int otherwise) { return condition != 0 ? then : otherwise; };
    switch (step.node->op) {
      case Op::Linear:
        return sum_terms(step, result);
      case Op::FloorDiv:
        return map(result, floor_quotient, a, b);
      case Op::FloorMod:
        return map(result, floor_remainder, a, b);
      case Op::Wrap:
        return map(result, wrap, a);
      case Op::Mul:
        return map(result, wrapping_multiply, a, b);
      case Op::Min:
      case Op::And:
        return map(result, std::ranges::min, a, b);
      case Op::Max:
      case Op::Or:
        return map(result, std::ranges::max, a, b);
      case Op::Abs:
        return map(result, magnitude, a);
      case Op::Less:
        return map(result, std::less(), a, b);
      case Op::LessEqual:
        return map(result, std::less_equal(), a, b);
      case Op::Equal:
        return map(result, std::equal_to(), a, b);
      case Op::Not:
        return map(result, std::logical_not(), a);
      case Op::Select:
        return map(result, pick, a, integers(step.arguments[1]), b);
      case Op::Convert:
        return step.node->type == Scalar::Float ? map(floats(number), std::identity(), a)
                                                : map(result, std::identity(), a);
      default:
        fail("cannot evaluate {}", to_string(step.node));
    }
  }

  const Schedule& schedule_;
  const Shape& shape_;
  Shape strides_;
  Int width_;
  std::vector<float> floats_;
  std::vector<Int> integers_;
  Int first_ = 0;
  Int count_ = 0;
};

}  // namespace

double operation_count(const Expr& body) {
  std::unordered_map<int, double> extents;
  visit(body, [&](const Expr& x) {
    if (is_reduction(x->op)) extents[x->arguments[1]->integer] = x->arguments[1]->range.high + 1.0;
  });
  double total = 0;
  visit(body, [&](const Expr& x) {
    double repeats = is_reduction(x->op) ? extents[x->arguments[1]->integer] : 1;
    for (const int number : x->free_variables) repeats *= number < kFirstBoundVariable ? 1 : extents[number];
    total += repeats;
  });
  return total;
}

Tensor interpret(const Expr& body, DType dtype, const Shape& shape, const TensorLookup& tensor_of) {
  const Int size = element_count(shape);
  if (size == 0) return Tensor::zeros(dtype, shape);

  // A copy needs only the positions, and keeps every bit of what floats cannot hold.
  const Tensor* copied = body->op == Op::Load && body->dtype == dtype ? &tensor_of(body->value) : nullptr;
  const Expr root = copied != nullptr ? position_of(body, copied->shape) : cast(body, dtype);
  if (copied != nullptr && copied->size() == size && root == own_position(shape)) {
    return {dtype, shape, copied->bytes};
  }

  Tensor result = Tensor::zeros(dtype, shape);
  const Schedule schedule(root, shape, tensor_of);
  const Int worthwhile = round_up(static_cast<Int>(kOperationsPerTask / operation_count(root)) + 1, kLanes);
  // Long rows are walked in strips, so that a transposition uses each page that it touches many times over.
  const bool in_strips = !shape.empty() && shape.back() > kLanes && shape.back() < worthwhile;
  const Int row = in_strips ? shape.back() : kLanes;
  const Int task_size = round_up(worthwhile, row);
  parallel_for(ceil_div(size, task_size), [&](Int task) {
    Machine machine(schedule, shape);
    const Int end = std::min(size, (task + 1) * task_size);
    for (Int column = 0; column < row; column += kLanes) {
      for (Int first = task * task_size + column; first < end; first += row) {
        machine.run(first, std::min({kLanes, row - column, end - first}));
        machine.store(copied, result);
      }
    }
  });
  return result;
}

}  // namespace saccade::graph
