#pragma once

namespace saccade::backends::cpu {

/// Marks work on TBB's threads. They take locks as they fall asleep after it, and a child that is forked just then
/// inherits a held lock and hangs. So a fork() soon after such work first waits for them, for a moment at most.
class WorkOnThreadPool {
 public:
  WorkOnThreadPool();
  WorkOnThreadPool(const WorkOnThreadPool&) = delete;
  WorkOnThreadPool& operator=(const WorkOnThreadPool&) = delete;
  ~WorkOnThreadPool();
};

}  // namespace saccade::backends::cpu
