// A job on a thread of its own, whose frames a reader pulls from a queue.
#include "pipeline/stream.hpp"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <thread>

#include "core/error.hpp"
#include "core/process_bound.hpp"
#include "core/trace.hpp"
#include "pipeline/job.hpp"

namespace saccade {
namespace {

/// Where decoders take all the cores, the reader waits milliseconds for one, and the sources must go on meanwhile.
constexpr std::size_t kPlacesForFiles = 64;

/// Large frames come more slowly and hold more memory, so from 1080p up only 16 are queued.
std::size_t places_for(const ImageView& frame) {
  constexpr std::size_t kPixelsInPlace = std::size_t{960} * 540;
  return std::clamp<std::size_t>(static_cast<std::size_t>(frame.width) * frame.height / kPixelsInPlace, 1, 4);
}

}  // namespace

class RunningJob {
 public:
  RunningJob(std::shared_ptr<tasks::Session> session, const std::vector<std::string>& sources,
             const StreamOptions& options)
      : session_(std::move(session)),
        files_(options.overwrite, options.on_notice),
        job_(session_->task(), sources, with_callbacks(options), files_) {
    for (const std::filesystem::path& model : session_->model_paths()) files_.will_read(model);
    if (job_.sources().items.empty()) throw_failures();
    thread_ = std::jthread([this] { run(); });
  }

  ~RunningJob() { stop(); }

  bool wait(std::chrono::duration<double> timeout) {
    std::unique_lock lock(mutex_);
    return has_news_.wait_for(lock, timeout, [&] { return can_read(); });
  }

  std::optional<StreamFrame> read() {
    std::unique_lock lock(mutex_);
    has_news_.wait(lock, [&] { return can_read(); });
    if (frames_.empty()) {
      throw_failures();
      return std::nullopt;
    }
    Queued first = std::move(frames_.front());
    frames_.pop_front();
    const std::size_t taken = first.room->taken -= first.places;
    lock.unlock();
    if (first.room == &for_live_) {
      for_live_.has_place.notify_one();
    } else if (taken <= kPlacesForFiles / 2 && taken + first.places > kPlacesForFiles / 2) {
      // Waking a file for each place would take the reader about as long as its frame does.
      for_files_.has_place.notify_all();
    }
    return std::move(first.frame);
  }

  void close() {
    stop();
    std::unique_lock lock(mutex_);
    has_news_.wait(lock, [&] { return has_ended_; });
    throw_failures();
  }

 private:
  /// A share of the queue. Live sources have their own, since files would keep it full.
  struct Room {
    std::size_t taken = 0;
    std::condition_variable has_place;
  };
  struct Queued {
    StreamFrame frame;
    Room* room;
    std::size_t places;
  };

  StreamOptions with_callbacks(StreamOptions options) {
    if (!options.on_notice) options.on_notice = [](const std::string& /*text*/) {};
    if (options.on_failure) return options;
    // Cameras have no last frame, so a failure is also told at once.
    options.on_failure = [this, notify = options.on_notice](const std::string& failure) {
      notify(failure);
      const std::lock_guard lock(mutex_);
      if (failures_++ == 0) first_failure_ = failure;
    };
    return options;
  }

  [[nodiscard]] bool can_read() const { return !frames_.empty() || has_ended_; }

  void throw_failures() {
    const int failures = std::exchange(failures_, 0);
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
    if (failures > 0)
      fail("{}{}", first_failure_, failures > 1 ? fmt::format(" (and {} more failed)", failures - 1) : "");
  }

  void stop() {
    const std::lock_guard lock(mutex_);
    is_stopped_ = true;
    frames_.clear();
    for (Room* room : {&for_live_, &for_files_}) room->has_place.notify_all();
  }

  void hand_over(pipeline::Frame& frame) {
    // A live frame that waits here only grows old.
    const bool is_live = frame.video != nullptr && frame.video->live;
    const std::size_t most = is_live ? job_.sources().sequences : kPlacesForFiles;
    const std::size_t places = is_live ? 1 : places_for(frame.view);
    Room& room = is_live ? for_live_ : for_files_;
    StreamFrame given{{frame.view, frame.number(), frame.time, frame.duration, frame.owner},
                      frame.item->source(),
                      std::move(frame.results),
                      std::move(frame.counts)};
    std::unique_lock lock(mutex_);
    room.has_place.wait(lock, [&] { return room.taken < most || is_stopped_; });
    if (is_stopped_) return;
    frames_.push_back({std::move(given), &room, places});
    room.taken += places;
    has_news_.notify_all();
  }

  void run() {
    std::exception_ptr error;
    try {
      trace::name_thread("stream");
      const auto load = [&](const std::string& /*device*/, const tasks::Workload& workload, auto /*likely_picture*/) {
        return session_->for_workload(workload);
      };
      job_.run({{session_->device()},
                load,
                pipeline::settings_of(session_->task(), session_->model_paths()[0], session_->options())},
               {.is_stopped = [&] { return is_stopped_.load(); },
                .on_frame = [&](pipeline::Frame& frame) { hand_over(frame); }});
    } catch (...) {
      error = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    error_ = error;
    has_ended_ = true;
    has_news_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable has_news_;
  Room for_live_;
  Room for_files_;
  std::deque<Queued> frames_;
  std::atomic<bool> is_stopped_ = false;
  bool has_ended_ = false;
  std::exception_ptr error_;
  int failures_ = 0;
  std::string first_failure_;

  std::shared_ptr<tasks::Session> session_;
  pipeline::FileLedger files_;
  pipeline::Job job_;
  std::jthread thread_;
};

class Stream::State : public ProcessBound<RunningJob> {
  using ProcessBound::ProcessBound;
};

Stream::Stream(std::unique_ptr<State> state) : state_(std::move(state)) {}
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;

std::optional<StreamFrame> Stream::read() { return (*state_)->read(); }
bool Stream::wait(std::chrono::duration<double> timeout) { return (*state_)->wait(timeout); }
void Stream::close() { (*state_)->close(); }

Stream TaskBase::stream(const std::vector<std::string>& sources) const { return stream(sources, {}); }

Stream TaskBase::stream(const std::vector<std::string>& sources, const StreamOptions& options) const {
  return pipeline::stream_of(session_, sources, options);
}

Stream pipeline::stream_of(std::shared_ptr<tasks::Session> session, const std::vector<std::string>& sources,
                           const StreamOptions& options) {
  auto job = std::make_unique<RunningJob>(std::move(session), sources, options);
  return Stream(std::make_unique<Stream::State>("the stream", std::move(job)));
}

}  // namespace saccade
