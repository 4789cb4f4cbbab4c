// What generated code calls: chiefly the operations of graph/expr.hpp that CUDA has no function for.
#pragma once

#include "gpu/prelude.cuh"
#include "kernels/arguments.cuh"

using saccade::kernels::Divisor;

/// Waits for the layers before this one, and lets the next ones start on their weights.
SACCADE_DEVICE void begin_layer() {
  wait_for_inputs();
  release_dependents();
}

/// Keeps all uses of some values on their side of this point, such as the start of a wgmma or the wait for it.
template <typename T, int Count>
SACCADE_DEVICE void pin_registers(T (&sums)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) pin_register(sums[i]);
}

struct Division {
  int quotient;
  int remainder;
};

SACCADE_DEVICE Division divide(int number, const Divisor& by) {
  const int quotient = static_cast<int>((__umulhi(number, by.multiplier) + number) >> by.shift);
  return {quotient, number - quotient * by.value};
}

template <typename T>
SACCADE_DEVICE T floor_div(T a, T b) {
  if (b == 0) return 0;
  const T quotient = a / b;
  return quotient * b != a && (a < 0) != (b < 0) ? quotient - 1 : quotient;
}

template <typename T>
SACCADE_DEVICE T floor_mod(T a, T b) {
  return b == 0 ? 0 : a - floor_div(a, b) * b;
}

template <typename T>
SACCADE_DEVICE T least(T a, T b) {
  return b < a ? b : a;
}
SACCADE_DEVICE float least(float a, float b) { return min_or_nan(a, b); }

template <typename T>
SACCADE_DEVICE T greatest(T a, T b) {
  return a < b ? b : a;
}
SACCADE_DEVICE float greatest(float a, float b) { return max_or_nan(a, b); }

template <typename T>
SACCADE_DEVICE T sum(T a, T b) {
  return a + b;
}

template <typename T>
SACCADE_DEVICE T product(T a, T b) {
  return a * b;
}

SACCADE_DEVICE i64 to_integer(float x) {
  if (x != x) return 0;
  if (x >= 0x1p63F) return 0x7fffffffffffffffLL;
  return x <= -0x1p63F ? -0x7fffffffffffffffLL - 1 : static_cast<i64>(x);
}

template <typename T>
SACCADE_DEVICE float round_to(float x) {
  return to_float(from_float<T>(x));
}

SACCADE_DEVICE float sigmoid(float x) { return 1.0F / (1.0F + expf(-x)); }

// The quick forms are as exact as a 16-bit result can show.
SACCADE_DEVICE float quick_sigmoid(float x) { return fmaf(approximate_tanh(0.5F * x), 0.5F, 0.5F); }

SACCADE_DEVICE float quick_erf(float x) { return approximate_tanh(x * fmaf(x * x, 0.10026F, 1.12935F)); }

SACCADE_DEVICE float quick_silu(float x) {
  const float half = 0.5F * x;
  return fmaf(approximate_tanh(half), half, half);
}

/// By quick_erf(), with the root of two in its coefficients.
SACCADE_DEVICE float quick_gelu(float x) {
  const float half = 0.5F * x;
  return fmaf(approximate_tanh(x * fmaf(x * x, 0.035447F, 0.798571F)), half, half);
}

/// Combines each of `values` over `Count` threads that lie `Stride` apart, in a fixed order, and gives the results to
/// all of them. Threads that span more than a warp must, with their neighbours, make up the whole block.
template <int Count, int Stride, typename T, int Values, typename Combine>
SACCADE_DEVICE void combine_across_threads(T (&values)[Values], Combine combine) {
#pragma unroll
  for (int distance = Stride; distance < Count * Stride && distance < 32; distance *= 2) {
#pragma unroll
    for (T& value : values) value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  if constexpr (Count * Stride > 32) {
    constexpr int kWarps = Count * Stride / 32;
    __shared__ T parts[kWarps][Values][Stride];
    const int member = threadIdx.x % Stride;
    if (threadIdx.x % 32 < Stride) {
#pragma unroll
      for (int i = 0; i < Values; ++i) parts[threadIdx.x / 32][i][member] = values[i];
    }
    __syncthreads();
    // Each warp combines the warps' parts again, spread over as many of its lanes as there are parts.
    constexpr int kLanes = kWarps < 32 / Stride ? kWarps : 32 / Stride;
    const int first = threadIdx.x / Stride % kLanes;
#pragma unroll
    for (int i = 0; i < Values; ++i) {
      values[i] = parts[first][i][member];
#pragma unroll
      for (int more = kLanes; more < kWarps; more += kLanes)
        values[i] = combine(values[i], parts[first + more][i][member]);
    }
    combine_across_threads<kLanes, Stride>(values, combine);
    __syncthreads();
  }
}
