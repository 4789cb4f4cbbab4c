#pragma once

#include "core/tensor.hpp"

namespace saccade::graph {

/// Rounds the weights of each filter to 16 bits, in turn, so that their errors tend to cancel. A filter's inputs have
/// much in common, above all their mean, and this takes up to half off the error that rounding adds to its result.
/// The filters are the columns of a matrix, and lie along the first axis of anything else.
Tensor rounded_filters(const Tensor& weights, DType half);

}  // namespace saccade::graph
