#include "backends/cpu/forks.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

#include "core/error.hpp"

namespace saccade::backends::cpu {
namespace {

using Clock = std::chrono::steady_clock;

/// TBB's threads spin for about a millisecond, and far longer on busy cores. The program's own may never sleep.
constexpr std::chrono::milliseconds kLongestFallingAsleep{250};
constexpr std::chrono::microseconds kBetweenLooks{200};

std::atomic<Clock::time_point> surely_asleep_at;

bool is_awake(const std::filesystem::path& thread) {
  std::string status;
  std::getline(std::ifstream(thread / "stat"), status);
  // The state follows the name, which may hold anything.
  const std::size_t name_end = status.rfind(") ");
  return name_end != std::string::npos && (status[name_end + 2] == 'R' || status[name_end + 2] == 'D');
}

/// TBB does not say which threads are its own.
bool is_another_thread_awake() {
  namespace fs = std::filesystem;
  const std::string own = std::to_string(gettid());
  std::error_code error;
  for (fs::directory_iterator thread("/proc/self/task", error); thread != fs::end(thread); thread.increment(error)) {
    if (thread->path().filename() != own && is_awake(thread->path())) return true;
  }
  return false;
}

void await_sleeping_threads() {
  const Clock::time_point deadline = surely_asleep_at;
  while (Clock::now() < deadline && is_another_thread_awake()) std::this_thread::sleep_for(kBetweenLooks);
}

}  // namespace

WorkOnThreadPool::WorkOnThreadPool() {
  static const int failure = pthread_atfork(await_sleeping_threads, nullptr, nullptr);
  if (failure != 0) fail("cannot prepare for a fork");
}

WorkOnThreadPool::~WorkOnThreadPool() { surely_asleep_at = Clock::now() + kLongestFallingAsleep; }

}  // namespace saccade::backends::cpu
