#include "graph/schedule/view.hpp"

#include <algorithm>
#include <utility>

#include "core/numeric.hpp"
#include "graph/analysis/formulas.hpp"

namespace saccade::graph {

double View::bytes() const {
  auto total = static_cast<double>(size_of(dtype));
  for (int axis = 0; axis < rank(); ++axis) total *= strides[axis] == 0 ? 1 : static_cast<double>(shape[axis]);
  return total;
}

std::int64_t View::span() const {
  std::int64_t last = 0;
  for (int axis = 0; axis < rank(); ++axis) {
    last += (round_up(shape[axis], axis == padded_axis ? padding_unit(dtype) : 1) - 1) * std::abs(strides[axis]);
  }
  return last + 1;
}

bool View::has_aligned_runs(int axis) const {
  for (int other = 0; other < rank(); ++other) {
    if (shape[other] > 1 && (other == axis ? strides[other] != 1 : strides[other] * size_of(dtype) % 16 != 0))
      return false;
  }
  return byte_offset() % 16 == 0;
}

bool View::is_dense() const {
  const Shape dense = dense_strides(shape);
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != dense[axis]) return false;
  }
  return byte_offset() % 16 == 0;
}

View View::slice(int axis, std::int64_t start, std::int64_t size) const {
  View part = *this;
  part.offset += start * strides[axis];
  part.shape[axis] = size;
  if (axis == padded_axis && (start % padding_unit(dtype) != 0 || start + size != shape[axis])) part.padded_axis = -1;
  return part;
}

View View::as_pixels(int channel_axis) const {
  View pixels = *this;
  for (Shape* sizes : {&pixels.shape, &pixels.strides}) {
    std::rotate(sizes->begin() + channel_axis, sizes->begin() + channel_axis + 1, sizes->end());
    sizes->insert(sizes->begin(), 4 - rank(), sizes == &pixels.shape ? 1 : 0);
  }
  pixels.padded_axis = padded_axis == channel_axis ? 3 : -1;
  return pixels;
}

std::optional<View> View::through(const Indices& indices, const Shape& new_shape) const {
  const Expr address = dot(indices, strides);
  if (!is_affine(address) || in_bounds(indices, shape) != Expr(true)) return std::nullopt;
  const auto address_at = [&](const Indices& at) { return substitute(address, at)->integer; };
  const Indices origin(new_shape.size(), 0);
  View view{storage, dtype, new_shape, {}, offset + address_at(origin), -1, quantisation};
  const Indices at = axis_variables(new_shape);
  for (int axis = 0; axis < view.rank(); ++axis) {
    Indices next = origin;
    next[axis] = 1;
    view.strides.push_back(address_at(next) - address_at(origin));
    if (padded_axis >= 0 && new_shape[axis] > 1 && indices[padded_axis] == at[axis] && view.strides[axis] == 1) {
      view.padded_axis = new_shape[axis] == shape[padded_axis] ? axis : -1;
    }
  }
  return view;
}

View laid_out(DType dtype, const Shape& shape, int unit_axis, bool padded,
              const std::optional<Quantisation>& quantisation) {
  View view{.dtype = dtype, .shape = shape, .strides = Shape(shape.size(), 1), .quantisation = quantisation};
  if (shape.empty()) return view;
  view.padded_axis = padded ? unit_axis : -1;
  std::int64_t stride = round_up(shape[unit_axis], padded ? padding_unit(dtype) : 1);
  for (int axis = view.rank() - 1; axis >= 0; --axis) {
    if (axis != unit_axis) view.strides[axis] = std::exchange(stride, stride * shape[axis]);
  }
  return view;
}

std::int64_t least_step(const Expr& x, const Expr& variable) {
  if (!depends_on(x, variable)) return 0;
  const auto value_at = [&](std::int64_t position) {
    return rewrite(x, [&](const Expr& node) {
      const bool is_free = node->op == Op::Variable && depends_on(x, node);
      return is_free ? Expr(node == variable ? position : 0) : node;
    });
  };
  const Expr start = value_at(0);
  std::int64_t least = 0;
  for (const std::int64_t position : {1, 2, 3, 4, 8}) {
    if (position >= extent_of(variable) || least == 1) break;
    const std::int64_t step = std::abs(integer_literal(value_at(position) - start).value_or(0));
    if (step != 0 && (least == 0 || step < least)) least = step;
  }
  return least;
}

int finest_axis(const Expr& x, const Shape& shape) {
  const Indices at = axis_variables(shape);
  int finest = -1;
  std::int64_t least = 0;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const std::int64_t step = least_step(x, at[axis]);
    if (step != 0 && (finest < 0 || step <= least)) std::tie(finest, least) = std::pair(axis, step);
  }
  return finest;
}

}  // namespace saccade::graph
