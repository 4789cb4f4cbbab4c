#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

namespace saccade {

/// A lock that so many threads can hold at once. Those that wait get it in their order, where std::counting_semaphore
/// lets newcomers pass them for any length of time.
class FairSemaphore {
 public:
  explicit FairSemaphore(int holders) : free_(holders) {}

  void lock() {
    std::unique_lock lock(mutex_);
    if (free_ > 0) {
      --free_;
      return;
    }
    Waiter self;
    waiting_.push_back(&self);
    self.changed.wait(lock, [&] { return self.holds; });
  }

  void unlock() {
    const std::lock_guard lock(mutex_);
    if (waiting_.empty()) {
      ++free_;
      return;
    }
    waiting_.front()->holds = true;
    waiting_.front()->changed.notify_one();
    waiting_.pop_front();
  }

 private:
  struct Waiter {
    bool holds = false;
    std::condition_variable changed;
  };

  std::mutex mutex_;
  int free_;
  std::deque<Waiter*> waiting_;
};

}  // namespace saccade
