// What a compiled kernel asks of the stand-in driver. Both sides include it, so it needs no standard header.
#pragma once

namespace emulator {

using Word = unsigned;
using Wide = unsigned long long;

struct Index {
  Word x, y, z;
};

/// Each kernel NAME comes with one of these, called emulator_entry_NAME.
struct KernelEntry {
  void (*call)(const void* arguments);
  Word argument_bytes;
  Word most_threads;
};

/// The type of A. With integers, B is signed and the sums are integers too.
enum class Operand { kFloat16, kBfloat16, kTf32, kFloat8, kSigned, kUnsigned };

/// Ends the launch with an error.
[[noreturn]] void fault(const char* reason);
void note_wait_for_inputs();
void yield();

/// Waits for `threads` of the block, or for all that still run if it is 0. Gives how many passed a true predicate.
Word block_barrier(Word barrier, Word threads, bool predicate);
void cluster_arrive();
void cluster_wait();

Wide shuffle(Word mask, Wide value, Word source_lane);
Word ballot(Word mask, bool predicate);
/// Gives the lanes that took part, and the value of each.
Word gather(Word mask, Wide value, Wide (&values)[32]);

unsigned char* dynamic_shared_memory();
Word shared_address(const void* pointer);

void store_shared(Word shared, const void* sixteen_bytes);
void copy_async(Word shared, const void* global, Word valid_bytes);
void commit_copies();
void wait_for_copies(Word pending);

void barrier_init(Word barrier, Word arrivals);
void barrier_arrive(Word barrier, Word expected_bytes);
void barrier_wait(Word barrier, Word parity);
void send_to_block(Word rank, Word shared, Word barrier, const float (&values)[4]);

void copy_box(Word shared, const void* map, Word barrier, const int* coordinates, Word rank);
void copy_im2col(Word shared, const void* map, Word barrier, const int (&coordinates)[4], int dx, int dy);

void load_matrices(Word (&fragment)[4], Word shared, bool transposed);
void mma(Operand type, void* sums, const Word (&a)[4], Word b0, Word b1);
void wgmma_fence();
void wgmma(Operand type, Word columns, void* sums, Wide a, Wide b, bool accumulate);
void wgmma(Operand type, Word columns, void* sums, const Word* a, Wide b, bool b_is_transposed, bool accumulate);
void wgmma_commit();
void wgmma_wait(Word pending);

}  // namespace emulator
