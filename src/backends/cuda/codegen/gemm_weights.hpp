#pragma once

#include "backends/cuda/codegen/strided.hpp"

// The constants of a GemmStep, as its kernels read them. `width` is an Epilogue's kWidth; see kernels/gemm.cuh.
namespace saccade::backends::cuda {

/// A row for each filter, and in it each tap's padded channels.
Address add_weights(const CodegenContext& context, const graph::GemmStep& step, int width);

/// For a GEMM that takes its input from the registers of one of `input_width`. Each row has whole runs of 32 channels,
/// shuffled to match.
Address add_follower_weights(const CodegenContext& context, const graph::GemmStep& step, int width, int input_width);

/// With the factors of the sums where the input is quantised. Both are then multiplied by `factor`.
Address add_bias(const CodegenContext& context, const graph::GemmStep& step, float factor);

/// A kernels::ZeroPointTable, and where its rows are to be.
struct ZeroPoints {
  kernels::ZeroPointTable table;
  Address starts;
};
ZeroPoints add_zero_points(const CodegenContext& context, const graph::GemmStep& step);
/// Whether that table has more than one row.
bool sees_padding(const graph::GemmStep& step);

/// Moves all of a layer norm but each row's one factor into the weights and the bias.
graph::GemmStep with_norm_in_weights(graph::GemmStep step);

}  // namespace saccade::backends::cuda
