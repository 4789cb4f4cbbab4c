#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace saccade {

/// Threads that take jobs from one queue.
class Workers {
 public:
  /// Adds threads until there are so many.
  void start(int count);

  /// Jobs start in order, and must not throw. All are done before the destructor returns.
  void post(std::function<void()> job);

 private:
  void run(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<std::function<void()>> jobs_;
  std::vector<std::jthread> threads_;
};

}  // namespace saccade
