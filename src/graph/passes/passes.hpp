#pragma once

#include "graph/graph.hpp"

// Rewrites that keep a graph's meaning and leave it with few, large values: about one for each kernel.
namespace saccade::graph {

/// Runs all passes. `half` is the 16-bit type that GEMMs will be computed in, or Float32.
/// Afterwards each output is a Compute that nothing else reads, and a ragged one is packed, as a dense tensor of its
/// true shape would be. Each DataDependentSize's count is such an output too, after the model's own.
void optimize(Graph& graph, DType half);

// The single passes. Each takes a tidy graph, and may leave unused or misordered values behind.

void isolate_outputs(Graph& graph);
void limit_gemm_rank(Graph& graph);
void drop_roundings(Graph& graph, DType half);
/// Lets Computes read through reshapes, slices and transpositions, and removes copies that change nothing.
void inline_copies(Graph& graph);
void fold_constants(Graph& graph);

/// Drops the rounding of what has that type already, and shares equal roundings of one value.
void drop_repeated_quantisation(Graph& graph);
/// Rounds the parts of a concatenation in place of the whole, and the input of a max pool in place of its result.
void hoist_quantisation(Graph& graph);
/// Weights with a zero point may need nine bits. Such a GEMM reads its input twice, with half of each weight.
void split_wide_weights(Graph& graph, DType half);

/// Moves biases, batch norms and other per-channel scales into the GEMM before them.
void fold_into_weights(Graph& graph);
void absorb_padding(Graph& graph);
/// Rewrites the convolutions that suit tensor cores badly: depthwise ones, narrow groups, and those of few channels.
void reshape_convolutions(Graph& graph, DType half);
/// The sum of two pointwise convolutions, as where a shortcut joins a bottleneck, becomes one of their joined inputs.
void merge_summed_convolutions(Graph& graph);
/// A pointwise convolution of a concatenation takes an enlarged part at its own size, and enlarges the result as it
/// adds it.
void convolve_before_enlarging(Graph& graph);
void find_attention(Graph& graph, DType half);
/// Selects from the pieces of a long row side by side, and then from their winners.
void split_long_sorts(Graph& graph);
/// Moves a transposition of a MatMul's input behind it, and a reshape of its result before it.
void reshape_matmuls(Graph& graph);
/// Gives the element-wise steps after a GEMM its axes, and transposes after them.
void follow_gemm_axes(Graph& graph);

void join_adjacent_slices(Graph& graph);
/// A concatenation that starts with all parts of an earlier one takes that one as a part, and so shares its memory.
void share_concat_prefixes(Graph& graph);
void align_concat_parts(Graph& graph);
/// Turns a concatenation into a formula where no kernel could write its parts in place.
void dissolve_concats(Graph& graph);

/// Makes one Compute of the element-wise steps that follow a GEMM.
void collapse_epilogues(Graph& graph);
void merge_sibling_gemms(Graph& graph);

/// Recomputes values in their readers wherever that is cheaper than storing them.
void inline_computes(Graph& graph);
/// Gives a long reduction with few results a first stage that many threads can share.
void split_reductions(Graph& graph);

}  // namespace saccade::graph
