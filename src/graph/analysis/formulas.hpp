#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "graph/expr.hpp"

// What can be asked of a formula.
namespace saccade::graph {

/// Whether x is a constant plus multiples of variables.
bool is_affine(const Expr& x);
std::vector<Expr> loads_of(const Expr& x, ValueId id);
std::vector<Expr> reductions_in(const Expr& x);
/// The parts of x that round a float or test it for equality, so that a small error in it can become a large one.
std::vector<Expr> jumps_in(const Expr& x);
/// The term of a ReduceMax, without the minus infinity that stands in a pool's padding.
Expr pooled_term(const Expr& x);
/// The number of values that a Variable runs over.
inline std::int64_t extent_of(const Expr& variable) { return variable->range.high + 1; }
inline std::int64_t extent_of_reduction(const Expr& x) { return extent_of(x->arguments[1]); }
inline bool uses_bound_variable(const Expr& x) {
  return !x->free_variables.empty() && x->free_variables.back() >= kFirstBoundVariable;
}

/// scale * x + offset.
struct ChannelMap {
  Expr scale;
  Expr offset;
};
/// `body` as a ChannelMap of x, whose terms change with the channel alone and load only what `is_constant`.
std::optional<ChannelMap> as_channel_map(const Expr& body, const Expr& x, int channel_axis,
                                         const std::function<bool(ValueId)>& is_constant);

/// Whether x is `op` over `term`, with the reduction's own variable in place of `along`.
bool is_reduction_of(const Expr& x, Op op, const Expr& term, const Expr& along);

}  // namespace saccade::graph
