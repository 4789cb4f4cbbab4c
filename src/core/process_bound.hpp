#pragma once

#include <unistd.h>

#include <memory>
#include <string>
#include <utility>

#include "core/error.hpp"

namespace saccade {

/// Holds an object that has threads, which a child of fork() lacks: there it can be neither used nor destroyed.
template <typename Object>
class ProcessBound {
 public:
  ProcessBound(std::string name, std::unique_ptr<Object> object) : name_(std::move(name)), object_(std::move(object)) {}
  ProcessBound(const ProcessBound&) = delete;
  ProcessBound& operator=(const ProcessBound&) = delete;
  ~ProcessBound() { reset(); }

  [[nodiscard]] bool is_usable() const { return object_ && getpid() == process_; }

  Object& operator*() const {
    if (getpid() != process_) fail("{} was opened before a fork: open it again in this process", name_);
    if (!object_) fail("{} is closed", name_);
    return *object_;
  }
  Object* operator->() const { return &**this; }

  void reset() {
    if (getpid() != process_) static_cast<void>(object_.release());  // NOLINT(bugprone-unused-return-value)
    object_.reset();
  }

 private:
  std::string name_;
  std::unique_ptr<Object> object_;
  pid_t process_ = getpid();
};

}  // namespace saccade
