// PTX for sm_90a: transaction barriers, TMA, clusters and wgmma.
#pragma once

#include "gpu/ptx_mma.cuh"

SACCADE_DEVICE void barrier_init(u32 barrier, u32 arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

/// Makes initialised barriers visible to TMA and to the other blocks of the cluster.
SACCADE_DEVICE void publish_barriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

SACCADE_DEVICE void barrier_arrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/// Arrives, and makes this phase wait for `bytes` more to be delivered.
SACCADE_DEVICE void barrier_expect(u32 barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

/// Returns once the phase with this parity is over.
SACCADE_DEVICE void barrier_wait(u32 barrier, u32 parity) {
  asm volatile(
      "{\n.reg .pred done;\nretry:\n"
      "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
      "@!done bra retry;\n}" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

/// True in one lane of a converged warp. Unlike a test of the lane's number, it lets the compiler keep the code that
/// it guards on the uniform data path.
SACCADE_DEVICE bool elect_one() {
  u32 elected;
  asm volatile("{\n.reg .pred p;\nelect.sync _|p, 0xffffffff;\nselp.u32 %0, 1, 0, p;\n}" : "=r"(elected));
  return elected != 0;
}

SACCADE_DEVICE void prefetch_tensor_map(const void* map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

/// How the L2 cache treats the lines that a copy reads.
SACCADE_DEVICE u64 cache_policy(bool evicts_first) {
  u64 usual, first;
  asm("createpolicy.fractional.L2::evict_unchanged.b64 %0, 1.0;" : "=l"(usual));
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(first));
  return evicts_first ? first : usual;
}

SACCADE_DEVICE void copy_box_with(u64 policy, u32 shared, const void* map, u32 barrier, int c0, int c1) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1, {%3, %4}], [%2], %5;" ::"r"(shared),
      "l"(map), "r"(barrier), "r"(c0), "r"(c1), "l"(policy)
      : "memory");
}

SACCADE_DEVICE void copy_box(u32 shared, const void* map, u32 barrier, int c0, int c1) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4}], [%2];" ::"r"(
          shared),
      "l"(map), "r"(barrier), "r"(c0), "r"(c1)
      : "memory");
}

SACCADE_DEVICE void copy_box(u32 shared, const void* map, u32 barrier, int c0, int c1, int c2, int c3) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(shared),
      "l"(map), "r"(barrier), "r"(c0), "r"(c1), "r"(c2), "r"(c3)
      : "memory");
}

/// (x, y) is the top left corner of the first pixel's window, and (dx, dy) the tap within it.
SACCADE_DEVICE void copy_im2col(u32 shared, const void* map, u32 barrier, int channel, int x, int y, int image, u16 dx,
                                u16 dy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(shared),
      "l"(map), "r"(barrier), "r"(channel), "r"(x), "r"(y), "r"(image), "h"(dx), "h"(dy)
      : "memory");
}

/// The two halves of a barrier across all threads of a cluster. They order no memory but initialised barriers.
SACCADE_DEVICE void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
SACCADE_DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

/// Writes 16 bytes to `shared` in block `rank` of the cluster, and counts them on that block's `barrier`.
SACCADE_DEVICE void send_to_block(u32 rank, u32 shared, u32 barrier, float a, float b, float c, float d) {
  asm volatile(
      "{\n.reg .u32 target, counter;\n"
      "mapa.shared::cluster.u32 target, %1, %0;\n"
      "mapa.shared::cluster.u32 counter, %2, %0;\n"
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [target], {%3, %4, %5, %6}, [counter];\n}" ::
          "r"(rank),
      "r"(shared), "r"(barrier), "f"(a), "f"(b), "f"(c), "f"(d)
      : "memory");
}

/// Waits for the `threads` that use the block's barrier `number`. __syncthreads() has number 0.
SACCADE_DEVICE void sync_threads(u32 number, u32 threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

/// Makes this thread's stores to shared memory visible to wgmma, and orders them before TMA's.
SACCADE_DEVICE void publish_shared_stores() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

/// A whole warpgroup gives up registers, or takes those that others gave up, until each thread has `Count`.
template <int Count>
SACCADE_DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}
template <int Count>
SACCADE_DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

SACCADE_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
SACCADE_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending>
SACCADE_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

/// The instructions of one width, which is among those at the end of this file.
template <int Columns>
struct Wgmma;

/// sums = (accumulate ? sums : 0) + a (64 rows of 32 bytes) times b (Columns of them), both K-major shared-memory
/// descriptors. Integers in b are signed, whatever those in a are.
template <typename T, int Columns>
SACCADE_DEVICE void wgmma(Sum<T> (&sums)[Columns / 2], u64 a, u64 b, bool accumulate) {
  Wgmma<Columns>::from_shared(T{}, sums, a, b, accumulate);
}

/// The same with `a` as four registers, laid out as mma.sync takes them. They must not change until the wait.
/// With `Transposed`, which is for 16-bit floats, b is 16 x Columns.
template <typename T, int Columns, bool Transposed = false>
SACCADE_DEVICE void wgmma_from_registers(Sum<T> (&sums)[Columns / 2], const u32* a, u64 b, bool accumulate) {
  Wgmma<Columns>::template from_registers<Transposed>(T{}, sums, a, b, accumulate);
}

#define SACCADE_NAMES_32 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define SACCADE_NAMES_64 SACCADE_NAMES_32 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define SACCADE_NAMES_96 SACCADE_NAMES_64 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define SACCADE_NAMES_112 SACCADE_NAMES_96 ",%48,%49,%50,%51,%52,%53,%54,%55"
#define SACCADE_NAMES_128 SACCADE_NAMES_112 ",%56,%57,%58,%59,%60,%61,%62,%63"
#define SACCADE_NAMES_192                                            \
  SACCADE_NAMES_128                                                  \
  ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79" \
  ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"
#define SACCADE_NAMES_256                                                        \
  SACCADE_NAMES_192                                                              \
  ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111" \
  ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"
// `as` is the constraint of the sums' registers.
#define SACCADE_FOUR(as, i) as(sums[i]), as(sums[(i) + 1]), as(sums[(i) + 2]), as(sums[(i) + 3])
#define SACCADE_SIXTEEN(as, i) \
  SACCADE_FOUR(as, i), SACCADE_FOUR(as, (i) + 4), SACCADE_FOUR(as, (i) + 8), SACCADE_FOUR(as, (i) + 12)
#define SACCADE_SUMS_32(as) SACCADE_SIXTEEN(as, 0)
#define SACCADE_SUMS_64(as) SACCADE_SUMS_32(as), SACCADE_SIXTEEN(as, 16)
#define SACCADE_SUMS_96(as) SACCADE_SUMS_64(as), SACCADE_SIXTEEN(as, 32)
#define SACCADE_SUMS_112(as) SACCADE_SUMS_96(as), SACCADE_FOUR(as, 48), SACCADE_FOUR(as, 52)
#define SACCADE_SUMS_128(as) SACCADE_SUMS_96(as), SACCADE_SIXTEEN(as, 48)
#define SACCADE_SUMS_192(as) SACCADE_SUMS_128(as), SACCADE_SIXTEEN(as, 64), SACCADE_SIXTEEN(as, 80)
#define SACCADE_SUMS_256(as) SACCADE_SUMS_192(as), SACCADE_SIXTEEN(as, 96), SACCADE_SIXTEEN(as, 112)

#define SACCADE_WGMMA_START(types, columns, flag)                                                     \
  "{\n.reg .pred p;\nsetp.ne.u32 p, %" #flag ", 0;\nwgmma.mma_async.sync.aligned.m64n" #columns types \
  " {" SACCADE_NAMES_##columns "}, "

// i0 to i5 are the numbers of the operands that follow the sums, and each `end` has the arguments that only some types
// take. Templates cost no time to compile unless used.
#define SACCADE_WGMMAS_OF(type, types, as, shared_end, registers_end, columns, i0, i1, i2, i3, i4, i5)     \
  template <typename Sums>                                                                                 \
  SACCADE_DEVICE static void from_shared(type, Sums& sums, u64 a, u64 b, u32 accumulate) {                 \
    asm volatile(SACCADE_WGMMA_START(types, columns, i0) "%" #i1 ", %" #i2 ", p" shared_end ";\n}"         \
                 : SACCADE_SUMS_##columns(as)                                                              \
                 : "r"(accumulate), "l"(a), "l"(b));                                                       \
  }                                                                                                        \
  template <int Transposed, typename Sums>                                                                 \
  SACCADE_DEVICE static void from_registers(type, Sums& sums, const u32* a, u64 b, u32 accumulate) {       \
    asm volatile(SACCADE_WGMMA_START(types, columns, i0) "{%" #i1 ", %" #i2 ", %" #i3 ", %" #i4 "}, %" #i5 \
                                                         ", p" registers_end ";\n}"                        \
                 : SACCADE_SUMS_##columns(as)                                                              \
                 : "r"(accumulate), "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(Transposed));  \
  }
// `last` is the number of the operand that says whether b is transposed.
#define SACCADE_DEFINE_WGMMAS(columns, last, ...)                                                               \
  template <>                                                                                                   \
  struct Wgmma<columns> {                                                                                       \
    SACCADE_WGMMAS_OF(f16, "k16.f32.f16.f16", "+f", ", 1, 1, 0, 0", ", 1, 1, %" #last, columns, __VA_ARGS__)    \
    SACCADE_WGMMAS_OF(bf16, "k16.f32.bf16.bf16", "+f", ", 1, 1, 0, 0", ", 1, 1, %" #last, columns, __VA_ARGS__) \
    SACCADE_WGMMAS_OF(e4m3, "k32.f32.e4m3.e4m3", "+f", ", 1, 1", ", 1, 1", columns, __VA_ARGS__)                \
    SACCADE_WGMMAS_OF(qi8, "k32.s32.s8.s8", "+r", "", "", columns, __VA_ARGS__)                                 \
    SACCADE_WGMMAS_OF(qu8, "k32.s32.u8.s8", "+r", "", "", columns, __VA_ARGS__)                                 \
  };
SACCADE_DEFINE_WGMMAS(32, 22, 16, 17, 18, 19, 20, 21)
SACCADE_DEFINE_WGMMAS(64, 38, 32, 33, 34, 35, 36, 37)
SACCADE_DEFINE_WGMMAS(96, 54, 48, 49, 50, 51, 52, 53)
SACCADE_DEFINE_WGMMAS(112, 62, 56, 57, 58, 59, 60, 61)
SACCADE_DEFINE_WGMMAS(128, 70, 64, 65, 66, 67, 68, 69)
SACCADE_DEFINE_WGMMAS(192, 102, 96, 97, 98, 99, 100, 101)
SACCADE_DEFINE_WGMMAS(256, 134, 128, 129, 130, 131, 132, 133)
