// Traversals of expressions: rewriting, substitution, searching and printing.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <unordered_map>
#include <unordered_set>

#include "graph/expr_internal.hpp"

namespace saccade::graph {
namespace {

Expr with_arguments(const Expr& x, std::vector<Expr> arguments) {
  if (arguments == x->arguments) return x;
  if (is_reduction(x->op)) return reduction(x->op, arguments[0], arguments[1]);
  switch (x->op) {
    case Op::Load:
      return load(x->value, x->dtype, std::move(arguments));
    case Op::Linear:
      return linear(x->integer, x->coefficients, arguments);
    case Op::Wrap:
      return cast(arguments[0], x->dtype);
    case Op::Convert:
      return convert(arguments[0], x->type);
    default:
      return apply(x->op, std::move(arguments));
  }
}

}  // namespace

Expr rewrite(const Expr& x, const std::function<Expr(const Expr&)>& replace) {
  std::unordered_map<const ExprNode*, Expr> results;
  visit(x, [&](const Expr& node) {
    std::vector<Expr> arguments;
    arguments.reserve(node->arguments.size());
    for (const Expr& argument : node->arguments) arguments.push_back(results.at(argument.node()));
    const Expr rebuilt = with_arguments(node, arguments);
    // A node that simplified into a part of itself has been through `replace` already.
    const bool collapsed = rebuilt->op != node->op || std::ranges::find(arguments, rebuilt) != arguments.end();
    results.emplace(node.node(), collapsed ? rebuilt : replace(rebuilt));
  });
  return results.at(x.node());
}

Expr substitute(const Expr& x, const Indices& indices) {
  return rewrite(x, [&](const Expr& node) {
    const bool is_axis = node->op == Op::Variable && node->integer < std::ssize(indices);
    return is_axis ? indices[node->integer] : node;
  });
}

Expr substitute(const Expr& x, const Expr& variable, const Expr& replacement) {
  if (!depends_on(x, variable)) return x;
  return rewrite(x, [&](const Expr& node) { return node == variable ? replacement : node; });
}

void visit(const Expr& x, const std::function<void(const Expr&)>& visitor) {
  std::unordered_set<const ExprNode*> seen{x.node()};
  std::vector<std::pair<const Expr*, std::size_t>> path{{&x, 0}};
  while (!path.empty()) {
    const Expr& node = *path.back().first;
    const std::size_t next = path.back().second++;
    if (next == node->arguments.size()) {
      visitor(node);
      path.pop_back();
    } else if (seen.insert(node->arguments[next].node()).second) {
      path.emplace_back(&node->arguments[next], 0);
    }
  }
}

std::vector<Expr> loads_in(const Expr& x) {
  std::vector<Expr> loads;
  visit(x, [&](const Expr& node) {
    if (node->op == Op::Load) loads.push_back(node);
  });
  return loads;
}

bool depends_on(const Expr& x, const Expr& variable) {
  return variable->op == Op::Variable && std::ranges::binary_search(x->free_variables, variable->integer);
}

std::string to_string(const Expr& x) {
  static constexpr std::array kNames{
      "literal",    "variable",   "load",     "linear",       "floor_div", "floor_mod",  "wrap",  "mul",
      "min",        "max",        "abs",      "add",          "sub",       "div",        "pow",   "fmod",
      "neg",        "floor",      "ceil",     "round",        "sqrt",      "exp",        "log",   "erf",
      "sigmoid",    "tanh",       "sin",      "cos",          "tan",       "asin",       "acos",  "atan",
      "round_fp16", "round_bf16", "quantise", "quantise_fp8", "less",      "less_equal", "equal", "and",
      "or",         "not",        "select",   "convert",      "sum",       "product",    "least", "greatest"};
  static_assert(kNames.size() == static_cast<std::size_t>(Op::ReduceMax) + 1);
  if (x->op == Op::Literal) return x->type == Scalar::Float ? fmt::format("{}f", x->real) : std::to_string(x->integer);
  if (x->op == Op::Variable) return fmt::format("{}{}", x->integer < kFirstBoundVariable ? 'i' : 'r', x->integer);
  std::string parts;
  for (std::size_t i = 0; i < x->arguments.size(); ++i) {
    if (i > 0) parts += x->op == Op::Linear ? " + " : ", ";
    if (x->op == Op::Linear && x->coefficients[i] != 1) parts += fmt::format("{}*", x->coefficients[i]);
    parts += to_string(x->arguments[i]);
  }
  if (x->op == Op::Load) return fmt::format("%{}[{}]", x->value, parts);
  if (x->op == Op::Linear) return x->integer == 0 ? parts : fmt::format("{} + {}", parts, x->integer);
  return fmt::format("{}({})", kNames.at(static_cast<std::size_t>(x->op)), parts);
}

}  // namespace saccade::graph
