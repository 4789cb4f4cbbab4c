// CUDA C++'s built-in types and functions, for a host compiler. It is read before every kernel, so it stays small.
#pragma once

#include "runtime.cuh"

// The stand-in NVRTC itself rewrites __global__ and __launch_bounds__.
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define alignas(bytes) __attribute__((aligned(bytes)))  // The keyword may not follow thread_local.
#define __builtin_assume(condition) ((condition) ? void() : emulator::fault("a false assumption"))
// Blocks take turns on one host thread, whose local storage the driver can find, measure and poison.
#define __shared__ thread_local

using size_t = decltype(sizeof(0));
using ptrdiff_t = long;

namespace emulator {

template <typename Arguments>
Arguments arguments_of(void (*)(Arguments));

template <auto Kernel>
constexpr KernelEntry entry(Word most_threads = 1024, Word = 0, Word = 0) {
  using Arguments = decltype(arguments_of(Kernel));
  return {[](const void* arguments) { Kernel(*static_cast<const Arguments*>(arguments)); }, sizeof(Arguments),
          most_threads};
}

template <typename T>
struct Exactly {
  using Type = T;
};

template <typename To, typename From>
To bits_as(From from) {
  To to{};
  __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

/// Keeps a product from being fused with a sum.
template <typename T>
T rounded(T value) {
  asm("" : "+x"(value));
  return value;
}

template <typename T, typename Real>
T saturate(Real value) {
  constexpr T kLeast = T(-1) < 0 ? T(1) << (sizeof(T) * 8 - 1) : 0;
  constexpr T kMost = ~kLeast;
  return value != value ? 0 : value <= Real(kLeast) ? kLeast : value >= Real(kMost) ? kMost : T(value);
}

template <typename T, typename Combine>
T reduce(Word mask, T value, Combine combine) {
  Wide values[32];
  Word lanes = gather(mask, value, values);
  T total = T(values[__builtin_ctz(lanes)]);
  while (lanes &= lanes - 1) total = combine(total, T(values[__builtin_ctz(lanes)]));
  return total;
}

}  // namespace emulator

using uint3 = emulator::Index;
// Constant to each thread: the driver sets them whenever it resumes one.
extern "C" const uint3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

// clang-format off
#define EMULATOR_VECTORS(name, T)                                              \
  struct __align__(2 * sizeof(T)) name##2 { T x, y; };                         \
  struct __align__(sizeof(T) < 8 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                   \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EMULATOR_VECTORS(float, float) EMULATOR_VECTORS(double, double) EMULATOR_VECTORS(int, int)
EMULATOR_VECTORS(uint, unsigned) EMULATOR_VECTORS(short, short) EMULATOR_VECTORS(ushort, unsigned short)
EMULATOR_VECTORS(uchar, unsigned char) EMULATOR_VECTORS(ulonglong, unsigned long long)
struct float3 { float x, y, z; };
inline float3 make_float3(float x, float y, float z) { return {x, y, z}; }

// Mathematics.
#define EMULATOR_UNARY(name) float name##f(float); double name(double);
#define EMULATOR_BINARY(name) float name##f(float, float); double name(double, double);
extern "C" {
EMULATOR_UNARY(fabs) EMULATOR_UNARY(floor) EMULATOR_UNARY(ceil) EMULATOR_UNARY(trunc) EMULATOR_UNARY(round)
EMULATOR_UNARY(rint) EMULATOR_UNARY(nearbyint) EMULATOR_UNARY(sqrt) EMULATOR_UNARY(cbrt) EMULATOR_UNARY(exp)
EMULATOR_UNARY(exp2) EMULATOR_UNARY(expm1) EMULATOR_UNARY(log) EMULATOR_UNARY(log2) EMULATOR_UNARY(log10)
EMULATOR_UNARY(log1p) EMULATOR_UNARY(sin) EMULATOR_UNARY(cos) EMULATOR_UNARY(tan) EMULATOR_UNARY(asin)
EMULATOR_UNARY(acos) EMULATOR_UNARY(atan) EMULATOR_UNARY(sinh) EMULATOR_UNARY(cosh) EMULATOR_UNARY(tanh)
EMULATOR_UNARY(asinh) EMULATOR_UNARY(acosh) EMULATOR_UNARY(atanh) EMULATOR_UNARY(erf) EMULATOR_UNARY(erfc)
EMULATOR_BINARY(pow) EMULATOR_BINARY(fmod) EMULATOR_BINARY(fmin) EMULATOR_BINARY(fmax) EMULATOR_BINARY(atan2)
EMULATOR_BINARY(hypot) EMULATOR_BINARY(copysign) EMULATOR_BINARY(nextafter) EMULATOR_BINARY(remainder)
float fmaf(float, float, float);
double fma(double, double, double);
float ldexpf(float, int);
long lrintf(float);
long lroundf(float);
long long llabs(long long);
void* memcpy(void*, const void*, size_t);
void* memset(void*, int, size_t);
int printf(const char*, ...);
}
template <typename T> bool isnan(T x) { return __builtin_isnan(x); }
template <typename T> bool isinf(T x) { return __builtin_isinf(x); }
template <typename T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <typename T> bool signbit(T x) { return __builtin_signbit(x); }
template <typename T> auto abs(T x) { return x <= 0 ? 0 - x : +x; }
template <typename A, typename B> auto min(A a, B b) { using C = decltype(a + b); return C(b) < C(a) || a != a ? C(b) : C(a); }
template <typename A, typename B> auto max(A a, B b) { using C = decltype(a + b); return C(b) > C(a) || a != a ? C(b) : C(a); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float __expf(float x) { return expf(x); }
inline float __logf(float x) { return logf(x); }
inline float __log2f(float x) { return log2f(x); }
inline float __sinf(float x) { return sinf(x); }
inline float __cosf(float x) { return cosf(x); }
inline float __powf(float x, float y) { return exp2f(y * log2f(x)); }
inline float __saturatef(float x) { return x > 0 ? x < 1 ? x : 1 : 0; }
inline float __fdividef(float x, float y) { return fabsf(y) > 0x1p126F ? x * 0 : x * (1 / y); }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fsqrt_rn(float x) { return sqrtf(x); }
inline float __frsqrt_rn(float x) { return 1 / sqrt(x); }
inline float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
#define EMULATOR_UNFUSED(name, op)                                                                      \
  inline float __f##name##_rn(float x, float y) { return emulator::rounded(emulator::rounded(x) op emulator::rounded(y)); } \
  inline double __d##name##_rn(double x, double y) { return emulator::rounded(emulator::rounded(x) op emulator::rounded(y)); }
EMULATOR_UNFUSED(add, +) EMULATOR_UNFUSED(sub, -) EMULATOR_UNFUSED(mul, *) EMULATOR_UNFUSED(div, /)

// Conversions and bits.
#define EMULATOR_ROUNDINGS(name, From, To, f)                                      \
  inline To __##name##_rz(From x) { return emulator::saturate<To>(x); }            \
  inline To __##name##_rn(From x) { return emulator::saturate<To>(rint##f(x)); }   \
  inline To __##name##_rd(From x) { return emulator::saturate<To>(floor##f(x)); }  \
  inline To __##name##_ru(From x) { return emulator::saturate<To>(ceil##f(x)); }
EMULATOR_ROUNDINGS(float2int, float, int, f) EMULATOR_ROUNDINGS(float2uint, float, unsigned, f)
EMULATOR_ROUNDINGS(float2ll, float, long long, f) EMULATOR_ROUNDINGS(double2int, double, int, )
inline float __int2float_rn(int x) { return x; }
inline float __uint2float_rn(unsigned x) { return x; }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(emulator::Wide x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned __umulhi(unsigned x, unsigned y) { return emulator::Wide(x) * y >> 32; }
inline int __mulhi(int x, int y) { return 1LL * x * y >> 32; }
inline emulator::Wide __umul64hi(emulator::Wide x, emulator::Wide y) { return static_cast<unsigned __int128>(x) * y >> 64; }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) { return (emulator::Wide(high) << 32 | low) >> by % 32; }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) { return (emulator::Wide(high) << 32 | low) << by % 32 >> 32; }
inline unsigned __brev(unsigned x) {
  unsigned reversed = 0;
  for (int bit = 0; bit < 32; ++bit) reversed = reversed << 1 | (x >> bit & 1);
  return reversed;
}
inline unsigned __byte_perm(unsigned x, unsigned y, unsigned selector) {
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= ((emulator::Wide(y) << 32 | x) >> (selector >> 4 * i & 7) * 8 & 255) << 8 * i;
  return result;
}
inline unsigned __vmaxu4(unsigned a, unsigned b) {
  unsigned result = 0;
  for (unsigned byte = 255; byte != 0; byte <<= 8) result |= (a & byte) > (b & byte) ? a & byte : b & byte;
  return result;
}
inline unsigned __vmaxs4(unsigned a, unsigned b) { return __vmaxu4(a ^ 0x80808080, b ^ 0x80808080) ^ 0x80808080; }

// Memory. Only one thread runs at a time, so everything is atomic.
template <typename T> T __ldg(const T* address) { return *address; }
template <typename T> T __ldcg(const T* address) { return *address; }
template <typename T> T __ldcs(const T* address) { return *address; }
template <typename T> void __stcg(T* address, T value) { *address = value; }
template <typename T> void __stcs(T* address, T value) { *address = value; }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __threadfence_system() {}
#define EMULATOR_ATOMIC(name, result) template <typename T> \
  T atomic##name(T* address, typename emulator::Exactly<T>::Type value) { const T old = *address; *address = result; return old; }
EMULATOR_ATOMIC(Add, old + value) EMULATOR_ATOMIC(Sub, old - value) EMULATOR_ATOMIC(Exch, value)
EMULATOR_ATOMIC(Min, min(old, value)) EMULATOR_ATOMIC(Max, max(old, value)) EMULATOR_ATOMIC(And, old & value)
EMULATOR_ATOMIC(Or, old | value) EMULATOR_ATOMIC(Xor, old ^ value) EMULATOR_ATOMIC(Inc, old >= value ? 0 : old + 1)
template <typename T>
T atomicCAS(T* address, typename emulator::Exactly<T>::Type expected, typename emulator::Exactly<T>::Type value) {
  return atomicExch(address, *address == expected ? value : *address);
}

// Threads together.
inline void __trap() { emulator::fault("__trap()"); }
inline void __nanosleep(unsigned) { emulator::yield(); }
inline void __syncthreads() { emulator::block_barrier(0, 0, false); }
inline int __syncthreads_count(int predicate) { return emulator::block_barrier(0, 0, predicate); }
inline int __syncthreads_or(int predicate) { return __syncthreads_count(predicate) != 0; }
inline int __syncthreads_and(int predicate) { return __syncthreads_count(!predicate) == 0; }
inline void __barrier_sync_count(unsigned barrier, unsigned threads) { emulator::block_barrier(barrier, threads, false); }
inline void __syncwarp(unsigned mask = ~0U) { emulator::ballot(mask, false); }
inline unsigned __activemask() { return 1U << threadIdx.x % 32; }
inline unsigned __ballot_sync(unsigned mask, int predicate) { return emulator::ballot(mask, predicate); }
inline int __any_sync(unsigned mask, int predicate) { return emulator::ballot(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) { return emulator::ballot(mask, !predicate) == 0; }
template <typename T> unsigned __match_any_sync(unsigned mask, T value) {
  emulator::Wide values[32];
  unsigned lanes = emulator::gather(mask, emulator::bits_as<emulator::Wide>(value), values);
  for (int lane = 0; lane < 32; ++lane) {
    if (values[lane] != values[threadIdx.x % 32]) lanes &= ~(1U << lane);
  }
  return lanes;
}
#define EMULATOR_SHUFFLE(name, source) template <typename T> T name(unsigned mask, T value, unsigned by, unsigned width = 32) { \
    const unsigned lane = threadIdx.x % 32, place = lane % width;                                                 \
    return emulator::bits_as<T>(emulator::shuffle(mask, emulator::bits_as<emulator::Wide>(value), source));       \
  }
EMULATOR_SHUFFLE(__shfl_sync, lane - place + by % width)
EMULATOR_SHUFFLE(__shfl_up_sync, place >= by ? lane - by : lane)
EMULATOR_SHUFFLE(__shfl_down_sync, place + by < width ? lane + by : lane)
EMULATOR_SHUFFLE(__shfl_xor_sync, (lane ^ by) < lane - place + width ? lane ^ by : lane)
#if __CUDA_ARCH__ >= 800
#define EMULATOR_REDUCE(name, result) template <typename T> \
  T __reduce_##name##_sync(unsigned mask, T value) { return emulator::reduce(mask, value, [](T a, T b) { return result; }); }
EMULATOR_REDUCE(add, a + b) EMULATOR_REDUCE(min, min(a, b)) EMULATOR_REDUCE(max, max(a, b))
EMULATOR_REDUCE(and, a & b) EMULATOR_REDUCE(or, a | b) EMULATOR_REDUCE(xor, a ^ b)
#endif
    // clang-format on
