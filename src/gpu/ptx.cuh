// PTX that any kernel may need. Include it through gpu/prelude.cuh.
#pragma once

/// Returns once every earlier kernel has ended and its writes are visible. Pointers to their results must not be
/// `const __restrict__`: that allows loads which the compiler may move above this.
SACCADE_DEVICE void wait_for_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Lets the next kernels start, as far as their own wait_for_inputs().
SACCADE_DEVICE void release_dependents() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

extern "C" __device__ void cudaGraphSetConditional(unsigned long long condition, unsigned value);  // The driver has it.

/// For a condition from GraphBuilder::add_condition().
SACCADE_DEVICE void set_condition(unsigned long long condition, bool value) {
  cudaGraphSetConditional(condition, value);
}

/// Keeps the compiler from moving a value's computation below this point, or its uses above it.
SACCADE_DEVICE void pin_register(float& value) { asm volatile("" : "+f"(value)::"memory"); }
SACCADE_DEVICE void pin_register(int& value) { asm volatile("" : "+r"(value)::"memory"); }

SACCADE_DEVICE u8* dynamic_shared_memory() {
  extern __shared__ __align__(1024) u8 dynamic_bytes[];
  return dynamic_bytes;
}

SACCADE_DEVICE void prefetch_to_l2(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

/// A store under a predicate. The compiler would branch around it, and so keep neighbouring stores' work apart.
SACCADE_DEVICE void store_16_bytes_if(bool wanted, void* address, u32 a, u32 b, u32 c, u32 d) {
  asm volatile(
      "{\n.reg .pred p;\nsetp.ne.u32 p, %0, 0;\n@p st.global.v4.u32 [%1], {%2, %3, %4, %5};\n}" ::"r"(u32{wanted}),
      "l"(address), "r"(a), "r"(b), "r"(c), "r"(d));
}

SACCADE_DEVICE float f16_to_float(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

SACCADE_DEVICE u32 floats_to_f16x2(float low, float high) {
  u32 bits;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
#else
  asm("{\n.reg .f16 low, high;\ncvt.rn.f16.f32 low, %1;\ncvt.rn.f16.f32 high, %2;\nmov.b32 %0, {low, high};\n}"
      : "=r"(bits)
      : "f"(low), "f"(high));
#endif
  return bits;
}

/// One instruction, with a relative error of 2^-11.
SACCADE_DEVICE float approximate_tanh(float x) {
  float y;
  asm("tanh.approx.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

SACCADE_DEVICE float approximate_exp2(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

// gpu/prelude.cuh has these for older GPUs.
#if __CUDA_ARCH__ >= 800

SACCADE_DEVICE u32 floats_to_bf16x2(float low, float high) {
  u32 bits;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
}

/// Unlike fmaxf and fminf, these give NaN if either operand is NaN.
SACCADE_DEVICE float max_or_nan(float a, float b) {
  float y;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b));
  return y;
}

SACCADE_DEVICE float min_or_nan(float a, float b) {
  float y;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b));
  return y;
}

/// max_or_nan() of each half of two words of f16 or bf16.
template <typename T>
SACCADE_DEVICE u32 max_or_nan_of_pairs(u32 a, u32 b) {
  u32 y;
  if constexpr (kIsSame<T, f16>) {
    asm("max.NaN.f16x2 %0, %1, %2;" : "=r"(y) : "r"(a), "r"(b));
  } else {
    asm("max.NaN.bf16x2 %0, %1, %2;" : "=r"(y) : "r"(a), "r"(b));
  }
  return y;
}

#endif
