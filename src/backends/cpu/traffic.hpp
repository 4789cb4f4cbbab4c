#pragma once

#include <atomic>

namespace saccade::backends::cpu {

/// Counts a run among those of the process, which all share the cores, for as long as it lives.
class RunInTraffic {
 public:
  explicit RunInTraffic(int items) {
    if (running_++ > 0 || items > 1) {
      awaited_ = kRunsUntilCalm;
    } else {
      is_calm_ = awaited_ <= 0;
      if (!is_calm_) --awaited_;
    }
  }
  RunInTraffic(const RunInTraffic&) = delete;
  RunInTraffic& operator=(const RunInTraffic&) = delete;
  ~RunInTraffic() { --running_; }

  /// Whether this run and the last few have each been alone.
  [[nodiscard]] bool is_calm() const { return is_calm_; }

 private:
  /// Among busy clients a run is now and then alone at its start, and would slow the next by taking all cores.
  static constexpr int kRunsUntilCalm = 3;
  static inline std::atomic<int> running_ = 0;
  static inline std::atomic<int> awaited_ = 0;

  bool is_calm_ = false;
};

}  // namespace saccade::backends::cpu
