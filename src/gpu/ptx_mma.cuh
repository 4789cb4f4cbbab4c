// PTX for tensor-core kernels. A `shared` argument is an address from shared_address().
#pragma once

#include "gpu/codes.cuh"

SACCADE_DEVICE u32 shared_address(const void* pointer) { return static_cast<u32>(__cvta_generic_to_shared(pointer)); }

/// ldmatrix.x4: lanes 8i to 8i + 7 give the addresses of the 16-byte rows of matrix i.
SACCADE_DEVICE void load_matrices(u32 (&fragment)[4], u32 shared) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
               : "r"(shared)
               : "memory");
}

SACCADE_DEVICE void load_matrices_transposed(u32 (&fragment)[4], u32 shared) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
               : "r"(shared)
               : "memory");
}

#if __CUDA_ARCH__ >= 800

/// Starts copying the first `valid_bytes` of 16 aligned bytes; the rest become zeros.
SACCADE_DEVICE void copy_async(u32 shared, const void* global, u32 valid_bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared), "l"(global), "r"(valid_bytes) : "memory");
}

SACCADE_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits until at most `Pending` of this thread's groups of copies are under way.
template <int Pending>
SACCADE_DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

/// copy_async() under a predicate, for a kernel that puts work between start() and land(): that is what hides the
/// latency on sm_75. commit_copies() follows land().
struct ChunkCopy {
  /// All 16 bytes, or zeros. The rest of their line comes to the L2 cache, for the next step.
  SACCADE_DEVICE void start(bool wanted, u32 shared, const void* global, bool is_valid) {
    asm volatile(
        "{\n.reg .pred p, q;\nsetp.ne.u32 p, %0, 0;\nsetp.eq.u32 q, %3, 0;\n"
        "@p cp.async.cg.shared.global.L2::128B [%1], [%2], 16, q;\n}" ::"r"(u32{wanted}),
        "r"(shared), "l"(global), "r"(u32{is_valid})
        : "memory");
  }
  SACCADE_DEVICE void start_part(bool wanted, u32 shared, const void* global, u32 valid_bytes) {
    if (wanted) copy_async(shared, global, valid_bytes);
  }
  SACCADE_DEVICE void land() const {}
};

/// sums[0..3] += a (16 rows of 32 bytes) times b (8 columns of 32 bytes). `float` stands for TF32.
template <typename T>
SACCADE_DEVICE void mma(float* sums, const u32 (&a)[4], u32 b0, u32 b1);

#define SACCADE_DEFINE_MMA(type, shape_and_types)                                                                  \
  template <>                                                                                                      \
  SACCADE_DEVICE void mma<type>(float* sums, const u32(&a)[4], u32 b0, u32 b1) {                                   \
    asm("mma.sync.aligned." shape_and_types ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                               \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));                                           \
  }
SACCADE_DEFINE_MMA(f16, "m16n8k16.row.col.f32.f16.f16")
SACCADE_DEFINE_MMA(bf16, "m16n8k16.row.col.f32.bf16.bf16")
SACCADE_DEFINE_MMA(float, "m16n8k8.row.col.f32.tf32.tf32")
#if __CUDA_ARCH__ >= 890
SACCADE_DEFINE_MMA(e4m3, "m16n8k32.row.col.f32.e4m3.e4m3")
#endif
#undef SACCADE_DEFINE_MMA

#define SACCADE_INTEGER_MMA(type)                                               \
  asm("mma.sync.aligned.m16n8k32.row.col.s32." type                             \
      ".s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])              \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

/// The same for integers. b is signed, whatever a is.
template <typename T>
SACCADE_DEVICE void mma(int* sums, const u32 (&a)[4], u32 b0, u32 b1) {
  if constexpr (kIsSame<T, qi8>) {
    SACCADE_INTEGER_MMA("s8");
  } else {
    SACCADE_INTEGER_MMA("u8");
  }
}
#undef SACCADE_INTEGER_MMA

#else

SACCADE_DEVICE void store_shared(u32 shared, uint4 bytes) {
  asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(shared), "r"(bytes.x), "r"(bytes.y), "r"(bytes.z),
               "r"(bytes.w)
               : "memory");
}

/// sums[0..3] += 16 rows of eight FP16 times 8 columns of them.
SACCADE_DEVICE void mma_16_bytes(float* sums, u32 upper_rows, u32 lower_rows, u32 columns) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(upper_rows), "r"(lower_rows), "r"(columns));
}

#define SACCADE_INTEGER_MMA(type)                                                            \
  asm("mma.sync.aligned.m8n8k16.row.col.s32." type ".s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};" \
      : "+r"(sums[0]), "+r"(sums[1])                                                         \
      : "r"(rows), "r"(columns))

/// sums[0..1] += 8 rows of 16 integers times 8 columns of signed ones.
template <typename T>
SACCADE_DEVICE void mma_8_rows(int* sums, u32 rows, u32 columns) {
  if constexpr (kIsSame<T, qi8>) {
    SACCADE_INTEGER_MMA("s8");
  } else {
    SACCADE_INTEGER_MMA("u8");
  }
}
#undef SACCADE_INTEGER_MMA

#include "gpu/turing.cuh"

#endif
