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
Address add_bias(const CodegenContext& context, const graph::GemmStep& step, int width, float factor);

/// Whether the input's zero point keeps some sums from starting at 0.
bool needs_start_table(const graph::GemmStep& step);
/// The table, and where its rows are to be.
std::pair<kernels::StartTable, Address> add_start_table(const CodegenContext& context, const graph::GemmStep& step);

/// Moves all of a layer norm but each row's one factor into the weights and the bias.
graph::GemmStep with_norm_in_weights(graph::GemmStep step);

}  // namespace saccade::backends::cuda
