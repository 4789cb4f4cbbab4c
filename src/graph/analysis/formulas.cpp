#include "graph/analysis/formulas.hpp"

#include <algorithm>
#include <cmath>

namespace saccade::graph {

bool is_affine(const Expr& x) {
  if (x->op == Op::Linear) return std::ranges::all_of(x->arguments, is_affine);
  return x->op == Op::Literal || x->op == Op::Variable;
}

std::vector<Expr> loads_of(const Expr& x, ValueId id) {
  std::vector<Expr> loads = loads_in(x);
  std::erase_if(loads, [&](const Expr& element) { return element->value != id; });
  return loads;
}

std::vector<Expr> reductions_in(const Expr& x) {
  std::vector<Expr> reductions;
  visit(x, [&](const Expr& node) {
    if (is_reduction(node->op)) reductions.push_back(node);
  });
  return reductions;
}

std::vector<Expr> jumps_in(const Expr& x) {
  std::vector<Expr> jumps;
  visit(x, [&](const Expr& node) {
    const Op op = node->op;
    const bool is_discrete =
        op == Op::Floor || op == Op::Ceil || op == Op::Round || op == Op::Fmod || op == Op::Equal || op == Op::Convert;
    if (is_discrete && node->arguments[0]->type == Scalar::Float) jumps.push_back(node);
  });
  return jumps;
}

Expr pooled_term(const Expr& x) {
  const Expr& term = x->arguments[0];
  const bool is_padded =
      term->op == Op::Select && term->arguments[2] == Expr(-INFINITY) && loads_in(term->arguments[0]).empty();
  return is_padded ? term->arguments[1] : term;
}

std::optional<ChannelMap> as_channel_map(const Expr& body, const Expr& x, int channel_axis,
                                         const std::function<bool(ValueId)>& is_constant) {
  if (body == x) return ChannelMap{1.0F, 0.0F};
  if (body->op != Op::Add && body->op != Op::Sub && body->op != Op::Mul && body->op != Op::Div) return std::nullopt;
  const auto is_fixed = [&](const Expr& y) {
    return std::ranges::count(y->free_variables, channel_axis) == std::ssize(y->free_variables) &&
           std::ranges::all_of(loads_in(y), [&](const Expr& z) { return is_constant(z->value); });
  };
  const bool commutes = body->op == Op::Add || body->op == Op::Mul;
  const int side = commutes && is_fixed(body->arguments[0]) ? 1 : 0;
  const Expr& fixed = body->arguments[1 - side];
  if (!is_fixed(fixed)) return std::nullopt;
  const std::optional<ChannelMap> inner = as_channel_map(body->arguments[side], x, channel_axis, is_constant);
  if (!inner) return std::nullopt;
  const bool scales = body->op == Op::Mul || body->op == Op::Div;
  return ChannelMap{scales ? apply(body->op, {inner->scale, fixed}) : inner->scale,
                    apply(body->op, {inner->offset, fixed})};
}

bool is_reduction_of(const Expr& x, Op op, const Expr& term, const Expr& along) {
  return x->op == op && !depends_on(x, along) && extent_of_reduction(x) == extent_of(along) &&
         substitute(x->arguments[0], x->arguments[1], along) == term;
}

}  // namespace saccade::graph
