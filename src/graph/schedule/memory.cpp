// Orders the steps by what they read and write, and packs their results into one arena.
#include <algorithm>
#include <functional>
#include <numeric>
#include <set>

#include "core/numeric.hpp"
#include "graph/schedule/order.hpp"
#include "graph/schedule/schedule.hpp"

namespace saccade::graph {
namespace {

/// The period of TMA's widest swizzle.
constexpr std::int64_t kArenaAlignment = 1024;
/// Steps on tensors of this size fill a GPU. Running them side by side gains nothing, so they may wait for each
/// other's memory.
constexpr std::int64_t kLargeBytes = 4 << 20;
/// Storages are looked up by the stretches of this many steps in which they matter.
constexpr int kStretch = 32;

/// The steps that write a storage, and all that touch it, in order.
struct Life {
  std::vector<int> writers;
  std::vector<int> steps;
};

/// Those whose operands a result may overwrite: each thread reads an element before it writes that element.
std::vector<GemmStep*> gemms_of(Step& step) {
  std::vector<GemmStep*> gemms;
  if (auto* gemm = std::get_if<GemmStep>(&step.work)) gemms.push_back(gemm);
  const auto add_all = [&](auto* fused) {
    if (fused == nullptr) return;
    for (GemmStep& gemm : fused->gemms) gemms.push_back(&gemm);
  };
  add_all(std::get_if<PatchStep>(&step.work));
  add_all(std::get_if<ChainStep>(&step.work));
  return gemms;
}

void drop_unread_destinations(Schedule& schedule) {
  std::vector<bool> is_read(schedule.storages.size());
  for (const Step& step : schedule.steps) {
    for_each_view(
        step, [&](const View& view, bool is_written) { is_read[view.storage] = is_read[view.storage] || !is_written; });
  }
  for (Step& step : schedule.steps) {
    auto* gemm = std::get_if<GemmStep>(&step.work);
    if (gemm == nullptr || gemm->destinations.size() == 1) continue;
    const int own = gemm->destinations[0].storage;
    if (schedule.storages[own].kind == Storage::Kind::Arena && !is_read[own]) {
      gemm->destinations.erase(gemm->destinations.begin());
    }
  }
}

/// A GEMM starts at the end of its input that was written last.
void choose_directions(Schedule& schedule) {
  std::vector<bool> was_written_backwards(schedule.storages.size());
  for (Step& step : schedule.steps) {
    const std::vector<GemmStep*> gemms = gemms_of(step);
    const bool backwards =
        !gemms.empty() && gemms[0]->input.storage >= 0 && !was_written_backwards[gemms[0]->input.storage];
    for (GemmStep* gemm : gemms) gemm->backwards = backwards;
    for_each_view(step, [&](const View& view, bool is_written) {
      if (is_written) was_written_backwards[view.storage] = backwards;
    });
  }
}

class MemoryPlanner {
 public:
  explicit MemoryPlanner(Schedule& schedule)
      : steps_(schedule.steps),
        storages_(schedule.storages),
        lives_(find_lives()),
        waits_(find_waits()),
        order_(waits_) {
    owners_.resize(storages_.size());
    std::iota(owners_.begin(), owners_.end(), 0);
    for (const Life& life : lives_) last_users_.push_back(life.steps);
  }

  /// A sum such as a residual connection overwrites the operand that nothing else still needs.
  void add_in_place() {
    for (int number = 0; number < std::ssize(steps_); ++number) {
      for (const GemmStep* gemm : gemms_of(steps_[number])) {
        if (gemm->destinations.empty()) continue;
        const View& result = gemm->destinations[0];
        const auto operand = std::ranges::find_if(
            gemm->epilogue.operands, [&](const View& view) { return can_overwrite(number, view, result); });
        if (operand == gemm->epilogue.operands.end()) continue;
        owners_[result.storage] = owners_[operand->storage];
        last_users_[owners_[result.storage]] = lives_[result.storage].steps;
      }
    }
  }

  /// Largest first, each at the lowest offset that is free throughout its life. Gives the arena's size.
  std::int64_t place(bool reuse) {
    std::vector<int> order;
    for (int storage = 0; storage < std::ssize(storages_); ++storage) {
      if (is_in_arena(storage) && owners_[storage] == storage && !lives_[storage].steps.empty())
        order.push_back(storage);
    }
    std::ranges::stable_sort(order, std::greater(), [&](int storage) { return storages_[storage].bytes; });
    std::vector<int> all_steps(steps_.size());
    std::iota(all_steps.begin(), all_steps.end(), 0);
    const std::vector<int> last_beside = order_.last_beside(all_steps);
    std::vector<std::vector<int>> placed(steps_.size() / kStretch + 1);
    std::int64_t total = 0;
    for (const int storage : order) {
      // What starts after this step follows all uses of the storage, and may have its memory without more ado.
      int last = 0;
      for (const int step : last_users_[storage]) last = std::max(last, last_beside[step]);
      std::vector<int> neighbours;
      for (int stretch = lives_[storage].steps[0] / kStretch; stretch <= last / kStretch && reuse; ++stretch) {
        neighbours.insert(neighbours.end(), placed[stretch].begin(), placed[stretch].end());
        placed[stretch].push_back(storage);
      }
      storages_[storage].place = reuse ? 0 : total;
      place_among(storage, std::move(neighbours));
      total = std::max(total, end_of(storage));
    }
    for (std::size_t storage = 0; storage < storages_.size(); ++storage) {
      storages_[storage].place = storages_[owners_[storage]].place;
    }
    return total;
  }

  /// Leaves each step only the waits that do not follow from its others.
  void write_order() {
    order_ = StepOrder(waits_);
    for (std::size_t number = 0; number < steps_.size(); ++number) {
      std::vector<int>& after = steps_[number].after;
      after.clear();
      for (auto wait = waits_[number].rbegin(); wait != waits_[number].rend(); ++wait) {
        if (std::ranges::none_of(after, [&](int later) { return order_.precedes(*wait, later); }))
          after.push_back(*wait);
      }
    }
  }

  void find_company() {
    std::vector<int> numbers;
    for (int number = 0; number < std::ssize(steps_); ++number) {
      if (!gemms_of(steps_[number]).empty()) numbers.push_back(number);
    }
    const std::vector<int> last_beside = order_.last_beside(numbers);
    const std::vector<bool> follows_all = order_.follows_all(numbers);
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      gemms_of(steps_[numbers[i]])[0]->has_company = last_beside[i] != numbers[i] || !follows_all[i];
    }
  }

 private:
  [[nodiscard]] bool is_in_arena(int storage) const { return storages_[storage].kind == Storage::Kind::Arena; }
  [[nodiscard]] std::int64_t end_of(int storage) const {
    return round_up(storages_[storage].place + storages_[storage].bytes, kArenaAlignment);
  }
  [[nodiscard]] bool overlap(int a, int b) const {
    return storages_[a].place < end_of(b) && storages_[b].place < end_of(a);
  }

  [[nodiscard]] std::vector<Life> find_lives() const {
    std::vector<Life> lives(storages_.size());
    for (int number = 0; number < std::ssize(steps_); ++number) {
      const auto note = [&](std::vector<int>& list) {
        if (list.empty() || list.back() != number) list.push_back(number);
      };
      for_each_view(steps_[number], [&](const View& view, bool is_written) {
        note(lives[view.storage].steps);
        if (is_written) note(lives[view.storage].writers);
      });
    }
    return lives;
  }

  [[nodiscard]] std::vector<std::set<int>> find_waits() const {
    std::vector<std::set<int>> waits(steps_.size());
    for (int number = 0; number < std::ssize(steps_); ++number) {
      for_each_view(steps_[number], [&](const View& view, bool is_written) {
        for (const int writer : lives_[view.storage].writers) {
          if (!is_written && writer < number) waits[number].insert(writer);
        }
      });
    }
    return waits;
  }

  [[nodiscard]] bool can_overwrite(int number, const View& operand, const View& result) const {
    if (!is_in_arena(operand.storage) || !is_in_arena(result.storage) || result.dtype != operand.dtype ||
        storages_[operand.storage].bytes != storages_[result.storage].bytes ||
        lives_[result.storage].writers.size() != 1) {
      return false;
    }
    for (int axis = 0; axis < result.rank(); ++axis) {
      if (result.shape[axis] > 1 && result.strides[axis] != operand.strides[axis]) return false;
    }
    int uses = 0;
    for_each_view(steps_[number], [&](const View& view, bool) {
      uses += view.storage == operand.storage || view.storage == result.storage ? 1 : 0;
    });
    return uses == 2 && operand.offset == result.offset &&
           std::ranges::all_of(lives_[operand.storage].steps,
                               [&](int step) { return step == number || order_.precedes(step, number); });
  }

  void place_among(int storage, std::vector<int> others) {
    std::ranges::sort(others, {}, [&](int other) { return std::pair(storages_[other].place, other); });
    others.erase(std::unique(others.begin(), others.end()), others.end());
    for (const int other : others) {
      if (overlap(storage, other) && !ends_before(other, storage) && !ends_before(storage, other)) {
        storages_[storage].place = end_of(other);
      }
    }
    for (const int other : others) {
      if (overlap(storage, other)) ends_before(other, storage) ? wait_for(other, storage) : wait_for(storage, other);
    }
  }

  /// Whether `second` may take over the memory of `first`.
  [[nodiscard]] bool ends_before(int first, int second) const {
    if (last_users_[first].back() >= lives_[second].steps.front()) return false;
    if (std::min(storages_[first].bytes, storages_[second].bytes) >= kLargeBytes) return true;
    return std::ranges::all_of(last_users_[first], [&](int step) {
      return std::ranges::all_of(lives_[second].writers, [&](int writer) { return order_.precedes(step, writer); });
    });
  }

  void wait_for(int first, int second) {
    for (const int writer : lives_[second].writers) {
      for (const int step : last_users_[first]) {
        if (!order_.precedes(step, writer)) waits_[writer].insert(step);
      }
    }
  }

  std::vector<Step>& steps_;
  std::vector<Storage>& storages_;
  std::vector<Life> lives_;
  std::vector<std::set<int>> waits_;
  StepOrder order_;
  std::vector<int> owners_;  ///< For each storage, the first that lay in its memory before it was overwritten in place.
  std::vector<std::vector<int>> last_users_;  ///< For each owner, the steps of the last storage in its memory.
};

}  // namespace

void plan_memory(Schedule& schedule, bool reuse) {
  drop_unread_destinations(schedule);
  choose_directions(schedule);
  MemoryPlanner planner(schedule);
  if (reuse) planner.add_in_place();
  schedule.arena_bytes = planner.place(reuse);
  planner.write_order();
  planner.find_company();
}

}  // namespace saccade::graph
