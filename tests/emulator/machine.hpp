#pragma once

#include <array>
#include <deque>
#include <random>
#include <span>
#include <vector>

#include "emulator/module.hpp"

// The state of the cluster that is running. Its threads are fibers on one host thread, and each runs until it must
// wait.
namespace emulator {

struct Block;

/// Asynchronous operations that are committed in groups, and happen only when they are waited for.
template <typename Operation>
struct Groups {
  void clear() {
    operations.clear();
    ends.clear();
  }
  void commit() { ends.push_back(operations.size()); }
  /// How many operations must be over for at most `pending` groups to be left.
  [[nodiscard]] std::size_t due(std::size_t pending) const {
    return ends.size() > pending ? ends[ends.size() - pending - 1] : 0;
  }
  void retire(std::size_t pending) {
    const std::size_t count = due(pending);
    operations.erase(operations.begin(), operations.begin() + count);
    if (ends.size() > pending) ends.erase(ends.begin(), ends.end() - pending);
    for (std::size_t& end : ends) end -= count;
  }

  std::vector<Operation> operations;
  std::vector<std::size_t> ends;
};

struct AsyncCopy {
  std::byte* destination;
  std::array<std::byte, 16> bytes;
};

struct Wgmma {
  Operand type;
  Word columns;
  void* sums;
  Wide a;
  Wide b;
  bool accumulate;
  std::uint64_t issued_at;
  const Word* a_fragment = nullptr;  ///< In place of the descriptor `a`.
  bool b_is_transposed = false;
};

enum class Wait : std::uint8_t { kNothing, kWarp, kBlockBarrier, kMbarrier, kCluster, kExited };

struct Thread {
  Block* block = nullptr;
  Word index = 0;
  Wait wait = Wait::kNothing;
  Word waits_on = 0;  ///< The mask, the barrier's number, or its offset.
  void* stack_pointer = nullptr;
  std::byte* stack = nullptr;
  Word cluster_arrivals = 0;
  bool wgmma_fenced = false;
  Groups<AsyncCopy> copies;
  Groups<Wgmma> wgmmas;
};

/// What each lane brought to an operation of the warp.
using Requests = std::array<void*, 32>;
using WarpOperation = void (*)(const Requests& requests, Word lanes);

struct Warp {
  Word running = 0;
  Word waiting = 0;
  Requests requests{};
  std::array<WarpOperation, 32> operations{};
};

struct BlockBarrier {
  Word arrived = 0;
  Word expected = 0;  ///< 0 for all threads that still run.
  Word votes = 0;
  Word last_votes = 0;
};

constexpr Word kLineBytes = 128;

struct Block {
  Word rank = 0;
  Word running = 0;
  std::span<Thread> threads;
  std::array<Warp, 32> warps;
  std::array<BlockBarrier, 16> barriers;
  std::span<std::byte> dynamic;
  std::vector<std::uint64_t> line_written_at;  ///< When a bulk copy last touched each line of shared memory.
};

/// Bytes on their way to shared memory. They arrive only when no thread can go on without them.
struct Delivery {
  Block* block;
  Word shared;
  Word barrier;
  std::vector<std::byte> bytes;
};

struct Machine {
  const KernelCall* call = nullptr;
  Thread* current = nullptr;
  std::vector<Thread> threads;
  std::vector<Block> blocks;
  std::deque<Thread*> ready;
  std::vector<Delivery> deliveries;
  std::span<std::byte> static_shared;
  Word dynamic_start = 0;  ///< The shared address of dynamic memory.
  Word running = 0;
  Word cluster_arrived = 0;
  Word cluster_phase = 0;
  std::uint64_t clock = 0;
  std::minstd_rand random;
};

extern Machine machine;

/// Runs other threads until the current one is woken.
void suspend(Wait wait, Word waits_on);
void wake(Thread& thread);

template <typename... Args>
[[noreturn, gnu::cold]] void fault_with(fmt::format_string<Args...> format, Args&&... args) {
  fault(fmt::format(format, std::forward<Args>(args)...).c_str());
}

/// Waits for the lanes of `mask` that still run; the last to come calls `operation`.
void meet(Word mask, WarpOperation operation, void* request);
/// Completes whatever waited only for the thread that has just exited.
void release_after_exit(Thread& thread);

/// The upper bits of a shared address hold the rank of its block in the cluster.
constexpr Word kRankShift = 24;
constexpr Word kSharedOffsetMask = (1 << kRankShift) - 1;
/// Faults unless the range is aligned and inside the block's shared memory.
std::byte* shared_bytes(Block& block, Word address, Word bytes, Word alignment);
/// XORs the number of a 16-byte piece with that of its line, within rows of 32, 64 or 128 bytes.
constexpr Word swizzled(Word address, Word row_bytes) { return address ^ (address >> 3 & (row_bytes - 16)); }

void start_delivery(Delivery delivery);
void deliver_one();
std::string describe_barrier(Block& block, Word barrier);

}  // namespace emulator
