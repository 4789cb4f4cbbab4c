#include "backends/cuda/codegen/codes.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "backends/cuda/kernels/arguments.cuh"
#include "graph/analysis/formulas.hpp"

namespace saccade::backends::cuda {
namespace {

using graph::Expr;
using graph::Op;
using graph::Quantisation;
using Code = Quantisation::Code;

/// Floats of this size are whole numbers, so adding it rounds. That is four times as quick as rintf().
constexpr float kRounder = 0x1.8p23F;

bool has_rounding(const Expr& x) {
  bool found = false;
  visit(x, [&](const Expr& node) { found = found || quantisation_of(node); });
  return found;
}

/// Whether x is approximated, so that it gives no exact halves of a step.
bool is_transcendental(const Expr& x) {
  bool found = false;
  visit(x, [&](const Expr& node) { found = found || (node->op >= Op::Exp && node->op <= Op::Atan); });
  return found;
}

/// The arithmetic between real numbers, steps (code - zero) and codes.
class Coder {
 public:
  enum class Style : std::uint8_t {
    Exact,      ///< Divides and rounds as ONNX says.
    Quick,      ///< May multiply by a reciprocal.
    Arguments,  ///< Likewise, with its numbers left out of the source.
  };

  explicit Coder(Style style) : style_(style) {}

  Expr number(float value) {
    if (style_ != Style::Arguments || std::ssize(numbers) == kernels::kMostNumbers) return value;
    numbers.push_back(value);
    return graph::load(CodedFormula::kFirstNumber + static_cast<int>(numbers.size()) - 1, DType::Float32, {});
  }

  /// The real number, times `factor`.
  Expr decoded(const Expr& code, const std::optional<Quantisation>& type, float factor = 1) {
    if (!type) return factor == 1 ? code : code * number(factor);
    const Expr steps = type->zero == 0 ? code : code - number(static_cast<float>(type->zero));
    return steps * number(type->scale * factor);
  }

  Expr steps_of(const Expr& real, const Quantisation& type) {
    return style_ == Style::Arguments ? real * number(1 / type.scale) : real / type.scale;
  }

  /// Rounded and saturated.
  Expr whole_steps(const Expr& steps, const Quantisation& type) {
    if (type.code == Code::Float8) return quantised(steps, {Code::Float8, 1});
    const auto low = static_cast<float>(type.code == Code::Int8 ? -128 : -type.zero);
    const Expr above_low = maximum(steps, number(low));
    const Expr inside = minimum(above_low, number(low + 255));
    return style_ == Style::Exact ? apply(Op::Round, {inside}) : inside + kRounder - kRounder;
  }

  /// For a store. Halves must go to even steps, so where they may occur they are rounded before a zero point is added.
  Expr code_of_steps(const Expr& steps, const Quantisation& type, bool has_no_halves = false) {
    if (style_ == Style::Exact) return whole_steps(steps, type) + type.zero;
    if (type.zero == 0) return steps;
    const auto zero = static_cast<float>(type.zero);
    return has_no_halves ? steps + number(zero) : steps + kRounder + number(zero - kRounder);
  }

  Expr encoded(const Expr& real, const std::optional<Quantisation>& type) {
    return type ? code_of_steps(steps_of(real, *type), *type) : real;
  }

  /// One node, whose arguments are done. Among roundings a sigmoid has few different arguments, so that the error of
  /// the quick one would move whole classes of elements by a step.
  Expr without_rounding(const Expr& x, bool is_among_roundings) {
    if (x->op == Op::Sigmoid && is_among_roundings) return 1.0F / (apply(Op::Exp, {-x->arguments[0]}) + 1.0F);
    const std::optional<Quantisation> type = quantisation_of(x);
    if (!type) return x;
    const Expr steps = whole_steps(steps_of(x->arguments[0], *type), *type);
    return steps * number(type->scale);
  }

  std::vector<float> numbers;

 private:
  Style style_;
};

class MapCoder {
 public:
  MapCoder(const graph::MapStep& step, Coder::Style style) : step_(step), coder_(style) {}

  /// x in real numbers, from loads of codes.
  Expr real(const Expr& x) {
    return rewrite(x, [&](const Expr& node) {
      if (node->op != Op::Load) return coder_.without_rounding(node, true);
      const std::optional<Quantisation>& type = step_.operands[node->value].quantisation;
      return type ? coder_.decoded(loaded_code(node), type) : node;
    });
  }

  /// x as the result's code. What only picks among such codes, as a copy or a max pool does, converts nothing.
  Expr code(const Expr& x) {
    if (const auto found = codes_.find(x.node()); found != codes_.end()) return found->second;
    const std::optional<Quantisation>& type = step_.result.quantisation;
    Expr result;
    if (x->op == Op::Select) {
      result = select(real(x->arguments[0]), code(x->arguments[1]), code(x->arguments[2]));
    } else if (x->op == Op::ReduceMax && only_reads_own_type(x)) {
      // No unsigned code is less than the 0 that a load gives in the padding.
      const Expr element = pooled_term(x);
      const bool is_plain_pool = element->op == Op::Load && type->code == Code::UInt8 &&
                                 x->arguments[0] == select(is_inside(element), element, -INFINITY);
      const Expr term = is_plain_pool ? element : code(x->arguments[0]);
      result = reduce(x->op, extent_of_reduction(x),
                      [&](const Expr& tap) { return substitute(term, x->arguments[1], tap); });
    } else if (x->op == Op::Load && only_reads_own_type(x)) {
      result = loaded_code(x);
    } else {
      result = coder_.encoded(real(unrounded(x, type)), type);
    }
    return codes_[x.node()] = result;
  }

 private:
  [[nodiscard]] bool only_reads_own_type(const Expr& x) const {
    return std::ranges::all_of(loads_in(x), [&](const Expr& element) {
      return step_.operands[element->value].quantisation == step_.result.quantisation && loads_in(element).size() == 1;
    });
  }

  [[nodiscard]] Expr is_inside(const Expr& element) const {
    return in_bounds(element->arguments, step_.operands[element->value].shape);
  }

  /// Outside a tensor a load gives the code 0, where the formula means the number.
  [[nodiscard]] Expr loaded_code(const Expr& element) const {
    const graph::View& view = step_.operands[element->value];
    const int zero = view.quantisation ? view.quantisation->zero : 0;
    return zero == 0 ? element : select(is_inside(element), element, zero);
  }

  const graph::MapStep& step_;
  Coder coder_;
  std::unordered_map<const graph::ExprNode*, Expr> codes_;
};

class FormulaCoder {
 public:
  explicit FormulaCoder(const graph::Formula& formula) : formula_(formula) {}

  CodedFormula code(const std::optional<Quantisation>& type, const std::vector<graph::View>& destinations,
                    bool can_scale_element) && {
    const auto has_own_type = [&](const graph::View& view) { return view.quantisation == type; };
    if (type) {
      const Expr body = unrounded(formula_.body, type);
      const bool is_approximate = is_transcendental(body) && !has_rounding(body);
      const Expr steps = steps_of(body, *type, can_scale_element);
      coded_.body = std::ranges::all_of(destinations, has_own_type)
                        ? coder_.code_of_steps(steps, *type, is_approximate)
                        : coder_.code_of_steps(coder_.whole_steps(steps, *type), *type, true);
    } else {
      coded_.body = real(formula_.body);
    }
    for (const graph::View& view : destinations) {
      coded_.stored.push_back(has_own_type(view) ? element()
                                                 : coder_.encoded(coder_.decoded(element(), type), view.quantisation));
    }
    coded_.numbers = std::move(coder_.numbers);
    return std::move(coded_);
  }

 private:
  static Expr element() { return graph::load(0, DType::Float32, {}); }
  static bool is_operand(const Expr& x) { return x->op == Op::Load && x != element(); }

  /// Whether x is the element, plus operands, between literal bounds.
  static bool is_clipped_sum(const Expr& x) {
    if (x->op == Op::Max || x->op == Op::Min)
      return x->arguments[1]->op == Op::Literal && is_clipped_sum(x->arguments[0]);
    if (x->op != Op::Add) return x == element();
    const int side = is_operand(x->arguments[0]) ? 1 : 0;
    return is_operand(x->arguments[1 - side]) && is_clipped_sum(x->arguments[side]);
  }

  Expr operand(const Expr& x, float factor) {
    return coder_.decoded(x, formula_.operands[x->value - 1].quantisation, factor);
  }

  Expr real(const Expr& x) {
    const bool has_roundings = has_rounding(x);
    return rewrite(x, [&](const Expr& node) {
      return is_operand(node) ? operand(node, 1) : coder_.without_rounding(node, has_roundings);
    });
  }

  /// A clipped sum times element_factor, which each of its terms takes in with a multiplication that it has anyway.
  Expr scaled(const Expr& x) {
    if (x == element() || x == Expr(0.0F)) return x;
    if (x->op == Op::Literal) return coder_.number(x->real * coded_.element_factor);
    if (is_operand(x)) return operand(x, coded_.element_factor);
    return apply(x->op, {scaled(x->arguments[0]), scaled(x->arguments[1])});
  }

  /// A SiLU is h + h tanh(h), of half its argument. Where x reads the element through one alone, that comes halved.
  Expr with_halved_silu(const Expr& x) {
    const Expr gate = apply(Op::Sigmoid, {element()});
    const Expr mark = graph::load(-1, DType::Float32, {});
    const Expr rest =
        rewrite(x, [&](const Expr& y) { return y == element() * gate || y == gate * element() ? mark : y; });
    if (!loads_of(rest, 0).empty() || has_rounding(x)) return x;
    coded_.element_factor = 0.5F;
    const Expr silu = element() * apply(Op::Tanh, {element()}) + element();
    return rewrite(rest, [&](const Expr& y) { return y == mark ? silu : y; });
  }

  Expr steps_of(Expr x, const Quantisation& type, bool can_scale_element) {
    // Saturation does a ReLU.
    const bool starts_at_zero = type.code == Code::UInt8 && type.zero == 0;
    if (starts_at_zero && x->op == Op::Max && x->arguments[1] == Expr(0.0F)) x = Expr(x->arguments[0]);
    if (!can_scale_element || !is_clipped_sum(x)) {
      return coder_.steps_of(real(can_scale_element ? with_halved_silu(x) : x), type);
    }
    coded_.element_factor = 1 / type.scale;
    return scaled(x);
  }

  const graph::Formula& formula_;
  Coder coder_{Coder::Style::Arguments};
  CodedFormula coded_;
};

}  // namespace

graph::MapStep in_codes(const CodegenContext& context, graph::MapStep step) {
  const auto is_quantised = [](const graph::View& view) { return view.quantisation.has_value(); };
  if (!step.result.quantisation && std::ranges::none_of(step.operands, is_quantised) && !has_rounding(step.body)) {
    return step;
  }
  // A picture's values lie on a grid themselves, and so can all be halves of a step.
  const bool reads_input = std::ranges::any_of(step.operands, [&](const graph::View& view) {
    return view.storage >= 0 && context.storage_of(view).kind == graph::Storage::Kind::Input;
  });
  MapCoder coder(step, reads_input ? Coder::Style::Exact : Coder::Style::Quick);
  const Expr body = step.body;
  step.body = step.result.quantisation ? coder.code(body) : coder.real(body);
  return step;
}

Expr in_codes(const Expr& body, const std::optional<Quantisation>& element, const std::optional<Quantisation>& result) {
  Coder coder(Coder::Style::Quick);
  const Expr rest = unrounded(body, result);
  const bool has_roundings = has_rounding(rest);
  return coder.encoded(rewrite(rest,
                               [&](const Expr& x) {
                                 return x->op == Op::Load && x->value == 0 && element
                                            ? x * element->scale
                                            : coder.without_rounding(x, has_roundings);
                               }),
                       result);
}

CodedFormula coded_epilogue(const graph::GemmStep& step) {
  return FormulaCoder(step.epilogue).code(step.quantisation, step.destinations, step.input.quantisation.has_value());
}

CodedFormula coded_prologue(const graph::Formula& formula) {
  return FormulaCoder(formula).code(std::nullopt, {}, false);
}

Expr spelled_out(const Expr& rounding) { return Coder(Coder::Style::Quick).without_rounding(rounding, false); }

}  // namespace saccade::backends::cuda
