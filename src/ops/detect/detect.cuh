// The grids' second axis is the items of a batch.
#include "ops/detect/classes.hpp"
#include "ops/detect/gather.cuh"

namespace saccade::ops {

/// As AllClasses, for kLanesPerRow neighbouring threads. One thread alone would mostly wait for its loads.
struct SharedClasses {
  static SACCADE_DEVICE int own_column() { return threadIdx.x % kLanesPerRow; }
  static SACCADE_DEVICE u32 lanes() { return ((1U << kLanesPerRow) - 1) << (threadIdx.x % 32 - own_column()); }

  template <typename T>
  SACCADE_DEVICE BestClass highest(const Head& head, int row) const {
    // One round then covers COCO's 80 or 91 classes.
    constexpr int kLoadsInFlight = 12;
    const T* values = address_of<T>(head.classes, row, 0);
    BestClass best{0, -infinity()};
    for (int first = own_column(); first < head.class_count; first += kLoadsInFlight * kLanesPerRow) {
      T loaded[kLoadsInFlight];
#pragma unroll
      for (int k = 0; k < kLoadsInFlight; ++k) {
        const int column = first + k * kLanesPerRow;
        loaded[k] = values[(column < head.class_count ? column : first) * head.classes.column_stride];
      }
#pragma unroll
      for (int k = 0; k < kLoadsInFlight; ++k) {
        if (widen(loaded[k]) > best.probability) best = {first + k * kLanesPerRow, widen(loaded[k])};
      }
    }
    for (int step = 1; step < kLanesPerRow; step *= 2) {
      const BestClass other{__shfl_xor_sync(lanes(), best.index, step),
                            __shfl_xor_sync(lanes(), best.probability, step)};
      if (other.probability == best.probability ? other.index < best.index : other.probability > best.probability)
        best = other;
    }
    return best;
  }

  template <typename T>
  SACCADE_DEVICE float exp_sum(const Head& head, int row, float top) const {
    float sum = 0;
    for (int column = own_column(); column <= head.class_count; column += kLanesPerRow) {
      sum += expf(read_as<T>(head.classes, row, column) - top);
    }
    for (int step = 1; step < kLanesPerRow; step *= 2) sum += __shfl_xor_sync(lanes(), sum, step);
    return sum;
  }
};

/// Unless told that few blocks are enough, the compiler saves registers by keeping fewer loads in flight.
extern "C" __global__ void __launch_bounds__(kDecodeThreads, 4) decode_head(const DecodeArguments batch) {
  const DecodeArguments arguments = batch.of_item(blockIdx.y);
  const int index = blockIdx.x * (kDecodeThreads / kLanesPerRow) + threadIdx.x / kLanesPerRow;
  const bool writes = SharedClasses::own_column() == 0;
  wait_for_inputs();
  release_dependents();
  if (index >= arguments.head.candidate_count()) return;
  const bool is_listed = arguments.listed_rows == nullptr || index < *arguments.listed_rows;
  const float score = is_listed ? decode_candidate(arguments, index, SharedClasses{}, writes) : not_a_number();
  if (writes) arguments.candidates.scores[index] = score;
}

SACCADE_DEVICE LogitSummary combined_over_block(const LogitSummary& own) {
  __shared__ LogitSummary partial[kClassifyThreads];
  __syncthreads();
  partial[threadIdx.x] = own;
  __syncthreads();
  for (u32 step = kClassifyThreads / 2; step > 0; step /= 2) {
    if (threadIdx.x < step) partial[threadIdx.x] = combined(partial[threadIdx.x], partial[threadIdx.x + step]);
    __syncthreads();
  }
  return partial[0];
}

/// A block for each item.
extern "C" __global__ void __launch_bounds__(kClassifyThreads) score_classes(const ClassifyArguments batch) {
  const ClassifyArguments arguments{batch.logits.of_item(blockIdx.y), batch.count, batch.activation,
                                    batch.scores + i64{blockIdx.y} * batch.count};
  wait_for_inputs();
  release_dependents();
  const float first = read(arguments.logits, 0, 0);
  LogitSummary summary{first, first, 0};
  for (int k = threadIdx.x; k < arguments.count; k += kClassifyThreads) {
    const float logit = read(arguments.logits, 0, k);
    summary = combined(summary, {logit, logit, logit});
  }
  summary = combined_over_block(summary);

  float exp_sum = 0;
  for (int k = threadIdx.x; k < arguments.count; k += kClassifyThreads) {
    exp_sum += expf(read(arguments.logits, 0, k) - summary.highest);
  }
  exp_sum = combined_over_block({0, 0, exp_sum}).sum;

  const Activation activation = resolved(arguments.activation, summary);
  for (int k = threadIdx.x; k < arguments.count; k += kClassifyThreads) {
    arguments.scores[k] = activated(activation, read(arguments.logits, 0, k), summary.highest, exp_sum);
  }
}

/// A block for each item.
extern "C" __global__ void __launch_bounds__(kGatherThreads)
    gather_rows(const __grid_constant__ GatherArguments arguments) {
  wait_for_inputs();
  release_dependents();
  gather_in_block(arguments, blockIdx.y);
}

}  // namespace saccade::ops
