#include "backends/cuda/codegen/code_writer.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <numbers>

#include "backends/cuda/codegen/codes.hpp"
#include "core/error.hpp"

namespace saccade::backends::cuda {
namespace {

using graph::Expr;
using graph::Op;
using graph::Scalar;

constexpr std::int64_t kLargestInt = std::numeric_limits<int>::max();

bool is_narrow(const Expr& x) { return x->range.low >= -kLargestInt && x->range.high <= kLargestInt; }

std::string integer_text(std::int64_t value) {
  if (value == std::numeric_limits<std::int64_t>::min()) return "(-0x7fffffffffffffffLL - 1)";
  const std::string digits = fmt::format("{}{}", value, std::abs(value) > kLargestInt ? "LL" : "");
  return value < 0 ? "(" + digits + ")" : digits;
}

std::string literal_text(const Expr& x) {
  if (x->type == Scalar::Bool) return x->integer != 0 ? "true" : "false";
  if (x->type == Scalar::Int) return integer_text(x->integer);
  if (!std::isfinite(x->real)) return fmt::format("__uint_as_float({:#x}U)", std::bit_cast<std::uint32_t>(x->real));
  return fmt::format("({:.9e}F)", x->real);
}

/// Patterns for the operations that are written alike for all types.
const char* common_pattern(Op op) {
  static const std::map<Op, const char*> patterns{{Op::Add, "{} + {}"},
                                                  {Op::Sub, "{} - {}"},
                                                  {Op::Mul, "{} * {}"},
                                                  {Op::Neg, "-{}"},
                                                  {Op::Min, "least({}, {})"},
                                                  {Op::Max, "greatest({}, {})"},
                                                  {Op::Less, "{} < {}"},
                                                  {Op::LessEqual, "{} <= {}"},
                                                  {Op::Equal, "{} == {}"},
                                                  {Op::And, "{} & {}"},
                                                  {Op::Or, "{} | {}"},
                                                  {Op::Not, "!{}"},
                                                  {Op::FloorDiv, "floor_div({}, {})"},
                                                  {Op::FloorMod, "floor_mod({}, {})"}};
  const auto found = patterns.find(op);
  return found != patterns.end() ? found->second : nullptr;
}

const char* float_pattern(Op op, bool is_coarse) {
  static const std::map<Op, const char*> coarse{{Op::Div, "__fdividef({}, {})"},
                                                {Op::Exp, "__expf({})"},
                                                {Op::Erf, "quick_erf({})"},
                                                {Op::Sigmoid, "quick_sigmoid({})"},
                                                {Op::Tanh, "approximate_tanh({})"}};
  static const std::map<Op, const char*> exact{{Op::Abs, "fabsf({})"},
                                               {Op::Div, "{} / {}"},
                                               {Op::Pow, "powf({}, {})"},
                                               {Op::Fmod, "fmodf({}, {})"},
                                               {Op::Floor, "floorf({})"},
                                               {Op::Ceil, "ceilf({})"},
                                               {Op::Round, "rintf({})"},
                                               {Op::Sqrt, "sqrtf({})"},
                                               {Op::Exp, "expf({})"},
                                               {Op::Log, "logf({})"},
                                               {Op::Erf, "erff({})"},
                                               {Op::Sigmoid, "sigmoid({})"},
                                               {Op::Tanh, "tanhf({})"},
                                               {Op::Sin, "sinf({})"},
                                               {Op::Cos, "cosf({})"},
                                               {Op::Tan, "tanf({})"},
                                               {Op::Asin, "asinf({})"},
                                               {Op::Acos, "acosf({})"},
                                               {Op::Atan, "atanf({})"},
                                               {Op::RoundToFloat16, "round_to<f16>({})"},
                                               {Op::RoundToBFloat16, "round_to<bf16>({})"}};
  if (is_coarse && coarse.contains(op)) return coarse.at(op);
  return exact.contains(op) ? exact.at(op) : common_pattern(op);
}

void add_factors(const Expr& x, std::vector<Expr>& factors) {
  if (x->op != Op::Mul || factors.size() > 3) return factors.push_back(x);
  for (const Expr& factor : x->arguments) add_factors(factor, factors);
}

/// y, if x is y * (erf(y / sqrt(2)) + 1) / 2, with the factors in any order.
Expr gelu_argument(const Expr& x) {
  if (x->op != Op::Mul) return {};
  std::vector<Expr> factors;
  add_factors(x, factors);
  const auto gate = std::ranges::find_if(factors, [](const Expr& factor) {
    return factor->op == Op::Add && factor->arguments[0]->op == Op::Erf && factor->arguments[1] == Expr(1.0F);
  });
  if (gate == factors.end()) return {};
  const Expr scaled = (*gate)->arguments[0]->arguments[0];
  if ((scaled->op != Op::Mul && scaled->op != Op::Div) || scaled->arguments[1]->op != Op::Literal) return {};
  const Expr& y = scaled->arguments[0];
  const float factor = scaled->op == Op::Mul ? scaled->arguments[1]->real : 1 / scaled->arguments[1]->real;
  // An FP16 model has rounded the root.
  const bool is_gelu = std::abs(factor * std::numbers::sqrt2_v<float> - 1) < 2e-4F && factors.size() == 3 &&
                       std::ranges::count(factors, y) == 1 && std::ranges::count(factors, Expr(0.5F)) == 1;
  return is_gelu ? y : Expr();
}

}  // namespace

std::string CodeWriter::name_of(const Expr& x) {
  if (x->op == Op::Literal) return literal_text(x);
  if (const std::string* name = known_name(x)) return *name;
  const std::string code = print(x);
  if (const std::string* name = known_name(x)) return *name;
  std::string name = new_name();
  line(fmt::format("const {} {} = {};", type_of(x), name, code));
  give_name(x, name);
  return name;
}

void CodeWriter::line(std::string_view text) { text_.append(scopes_.size() * 2, ' ').append(text).append("\n"); }

std::string_view CodeWriter::type_of(const Expr& x) {
  if (x->type == Scalar::Int) return is_narrow(x) ? "int" : "i64";
  return x->type == Scalar::Float ? "float" : "bool";
}

std::string CodeWriter::new_name() { return fmt::format("v{}", names_made_++); }

const std::string* CodeWriter::known_name(const Expr& x) const {
  const auto found = names_.find(x.node());
  return found != names_.end() ? &found->second : nullptr;
}

void CodeWriter::give_name(const Expr& x, std::string name) {
  names_[x.node()] = std::move(name);
  scopes_.back().push_back(x);
}

void CodeWriter::open_scope(std::string_view head) {
  line(fmt::format("{} {{", head));
  scopes_.emplace_back();
}

void CodeWriter::close_scope() {
  for (const Expr& x : scopes_.back()) names_.erase(x.node());
  scopes_.pop_back();
  line("}");
}

std::string CodeWriter::print(const Expr& x) {
  if (x->op == Op::Load || is_reduction(x->op)) return print_special(x);
  if (x->op == Op::Variable) fail("the variable {} has no value in a generated kernel", to_string(x));
  if (x->op == Op::Linear) return print_linear(x);
  if (x->op == Op::Select) {
    const std::string condition = name_of(x->arguments[0]);
    const std::string then = name_of(x->arguments[1]);
    return fmt::format("{} ? {} : {}", condition, then, name_of(x->arguments[2]));
  }
  const Expr& first = x->arguments[0];
  if (x->op == Op::QuantiseToFloat8 && x->arguments[1] == Expr(1.0F))
    return fmt::format("round_to_e4m3({})", name_of(first));
  if (quantisation_of(x)) return name_of(spelled_out(x));
  if (x->op == Op::Wrap) return fmt::format("static_cast<{}>({})", type_name(x->dtype), name_of(first));
  if (x->op == Op::Convert)
    return first->type == Scalar::Float ? fmt::format("to_integer({})", name_of(first)) : name_of(first);
  return first->type == Scalar::Float ? print_floats(x) : print_integers(x);
}

std::string CodeWriter::print_linear(const Expr& x) {
  double reach = std::abs(static_cast<double>(x->integer));
  for (std::size_t i = 0; i < x->arguments.size(); ++i) {
    const graph::Range range = x->arguments[i]->range;
    reach += std::abs(static_cast<double>(x->coefficients[i])) *
             std::max(-static_cast<double>(range.low), static_cast<double>(range.high));
  }
  std::string sum;
  for (std::size_t i = 0; i < x->arguments.size(); ++i) {
    // Unsigned, so that it wraps around as the IR's sums do.
    const std::string term = fmt::format("{}({})", reach > kLargestInt ? "u64" : "", name_of(x->arguments[i]));
    sum += x->coefficients[i] == 1 ? term + " + " : fmt::format("{} * {} + ", term, integer_text(x->coefficients[i]));
  }
  return sum + integer_text(x->integer);
}

std::string CodeWriter::print_integers(const Expr& x) {
  const Expr& a = x->arguments.front();
  const Expr& b = x->arguments.back();
  const bool is_wide = !is_narrow(x) || !is_narrow(a) || !is_narrow(b);
  const bool is_unsigned = (x->op == Op::FloorDiv || x->op == Op::FloorMod) && a->range.low >= 0 && b->range.low > 0;
  const auto operand = [&](const Expr& y) {
    return fmt::format("{}({})", is_unsigned ? (is_wide ? "u64" : "u32") : is_wide ? "i64" : "", name_of(y));
  };
  const std::string first = operand(a);
  const std::string second = operand(b);
  if (is_unsigned) return fmt::format("{} {} {}", first, x->op == Op::FloorDiv ? '/' : '%', second);
  if (x->op == Op::Abs) return fmt::format("greatest({0}, -{0})", first);
  return fmt::format(fmt::runtime(common_pattern(x->op)), first, second);
}

std::string CodeWriter::print_floats(const Expr& x) {
  if (const Expr y = is_coarse_ ? gelu_argument(x) : Expr()) return fmt::format("quick_gelu({})", name_of(y));
  for (int side = 0; side < 2 && is_coarse_ && x->op == Op::Mul; ++side) {
    const Expr& gate = x->arguments[side];
    if (gate->op == Op::Sigmoid && gate->arguments[0] == x->arguments[1 - side]) {
      return fmt::format("quick_silu({})", name_of(gate->arguments[0]));
    }
  }
  const std::string first = name_of(x->arguments.front());
  return fmt::format(fmt::runtime(float_pattern(x->op, is_coarse_)), first, name_of(x->arguments.back()));
}

}  // namespace saccade::backends::cuda
