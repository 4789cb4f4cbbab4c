#include "host_pool.hpp"

#include <algorithm>
#include <list>
#include <mutex>

namespace saccade::python {
namespace {

/// What one part of a batch() takes.
constexpr std::size_t kMostIdleBytes = std::size_t{128} << 20;
/// It bounds the search.
constexpr std::size_t kMostIdleBlocks = 256;

struct Block {
  std::unique_ptr<std::uint8_t[]> memory;
  std::size_t size;
};

/// Blocks move between lists by splicing, which cannot throw.
using Blocks = std::list<Block>;

class Pool {
 public:
  Blocks take(std::size_t bytes) {
    const auto fits = [&](const Block& block) { return block.size >= bytes && block.size <= bytes + bytes / 4; };
    Blocks taken;
    std::unique_lock lock(mutex_);
    if (const auto found = std::ranges::find_if(idle_, fits); found != idle_.end()) move(found, taken);
    lock.unlock();
    if (taken.empty()) taken.push_back({std::make_unique_for_overwrite<std::uint8_t[]>(bytes), bytes});
    return taken;
  }

  void give_back(Blocks& taken) {
    Blocks oldest;
    const std::lock_guard lock(mutex_);
    idle_bytes_ += taken.front().size;
    idle_.splice(idle_.begin(), taken);
    while (idle_bytes_ > kMostIdleBytes || idle_.size() > kMostIdleBlocks) move(std::prev(idle_.end()), oldest);
  }

 private:
  void move(Blocks::iterator idle, Blocks& to) {
    idle_bytes_ -= idle->size;
    to.splice(to.end(), idle_, idle);
  }

  std::mutex mutex_;
  Blocks idle_;  ///< The latest is first.
  std::size_t idle_bytes_ = 0;
};

}  // namespace

std::shared_ptr<std::uint8_t> take_host_memory(std::size_t bytes) {
  static Pool& pool = *new Pool;  // Never destroyed, since pictures may outlive the statics.
  Blocks taken = pool.take(bytes);
  std::uint8_t* const data = taken.front().memory.get();
  return {data, [taken = std::move(taken)](std::uint8_t*) mutable { pool.give_back(taken); }};
}

}  // namespace saccade::python
