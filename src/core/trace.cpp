#include "core/trace.hpp"

#include <fmt/core.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdlib>
#include <mutex>

#include "core/json.hpp"

#if SACCADE_WITH_NVTX
#include <nvtx3/nvToolsExt.h>
#endif

namespace saccade::trace {
namespace {

using Microseconds = std::chrono::duration<double, std::micro>;

/// About what trace viewers still open. Later spans are counted, and dropped.
constexpr std::size_t kTraceBytesLimit = std::size_t{256} << 20;

constexpr unsigned kCollector = 1;
constexpr unsigned kProfiler = 2;

/// Above all ids of Linux's processes and threads.
constexpr int kGpuProcess = 1 << 23;

struct Collection {
  std::mutex mutex;
  std::atomic<Clock::time_point> origin;
  std::string events;
  std::size_t dropped = 0;
  std::atomic<int> gpu_lanes = 0;
};

Collection& collection() {
  static Collection instance;
  return instance;
}

#if SACCADE_WITH_NVTX
/// This is how Nsight and its kin attach themselves.
bool has_profiler() { return std::getenv("NVTX_INJECTION64_PATH") != nullptr; }
void push_range(const char* name) { nvtxRangePushA(name); }
void pop_range() { nvtxRangePop(); }
#else
bool has_profiler() { return false; }
void push_range(const char*) {}
void pop_range() {}
#endif

void add_event(const std::string& event) {
  Collection& all = collection();
  const std::lock_guard lock(all.mutex);
  if (all.events.size() > kTraceBytesLimit) {
    ++all.dropped;
    return;
  }
  all.events.append(all.events.empty() ? "" : ",\n").append(event);
}

void add_name(std::string_view kind, int process, int lane, std::string_view name) {
  add_event(fmt::format(R"({{"name":"{}_name","ph":"M","pid":{},"tid":{},"args":{{"name":{}}}}})", kind, process, lane,
                        json_string(name)));
}

void add_span(int process, int lane, const char* name, std::string_view detail, Clock::time_point end,
              Microseconds duration) {
  add_event(fmt::format(R"({{"name":"{}","ph":"X","ts":{:.3f},"dur":{:.3f},"pid":{},"tid":{}{}}})", name,
                        Microseconds(end - collection().origin.load() - duration).count(), duration.count(), process,
                        lane, detail.empty() ? "" : fmt::format(R"(,"args":{{"detail":{}}})", json_string(detail))));
}

}  // namespace

std::atomic<unsigned> Span::listeners = has_profiler() ? kProfiler : 0;

void start() {
  Collection& all = collection();
  {
    const std::lock_guard lock(all.mutex);
    all.origin = Clock::now();
    all.events.clear();
    all.dropped = 0;
    all.gpu_lanes = 0;
  }
  add_name("process", getpid(), gettid(), "CPU");
  Span::listeners |= kCollector;
}

std::string finish() {
  Span::listeners &= ~kCollector;
  Collection& all = collection();
  const std::lock_guard lock(all.mutex);
  return fmt::format("{{\"otherData\":{{\"dropped_spans\":{}}},\"traceEvents\":[\n{}\n]}}\n", all.dropped, all.events);
}

bool is_collecting() { return (Span::listeners.load(std::memory_order_relaxed) & kCollector) != 0; }

void name_thread(const std::string& name) {
  constexpr std::size_t kLongestThreadName = 15;
  pthread_setname_np(pthread_self(), name.substr(0, kLongestThreadName).c_str());
  if (is_collecting()) add_name("thread", getpid(), gettid(), name);
}

void Span::begin() noexcept {
  heard_by_ = listeners.load(std::memory_order_relaxed);
  if ((heard_by_ & kProfiler) != 0) push_range(name_);
  start_ = Clock::now();
}

void Span::end() const noexcept {
  const Clock::time_point now = Clock::now();
  if ((heard_by_ & kProfiler) != 0) pop_range();
  if ((heard_by_ & kCollector) == 0) return;
  try {
    add_span(getpid(), gettid(), name_, detail_, now, now - start_);
  } catch (const std::exception&) {
    const std::lock_guard lock(collection().mutex);
    ++collection().dropped;
  }
}

GpuLane::GpuLane(std::string_view device) : id_(kGpuProcess + ++collection().gpu_lanes) {
  if (id_ == kGpuProcess + 1) add_name("process", kGpuProcess, id_, "GPU");
  add_name("thread", kGpuProcess, id_, fmt::format("{} stream {}", device, id_ - kGpuProcess));
}

void GpuLane::add(const char* name, std::string_view detail, double microseconds) const {
  add_span(kGpuProcess, id_, name, detail, Clock::now(), Microseconds(microseconds));
}

}  // namespace saccade::trace
