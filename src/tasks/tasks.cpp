#include "saccade/tasks.hpp"

#include <algorithm>
#include <list>

#include "tasks/session.hpp"

namespace saccade {
namespace {

/// The table is kept for the thread's next call, so that only the rows that are returned cost an allocation.
const Results& run(tasks::Session& session, const ImageView& image, const Thresholds& thresholds) {
  thread_local Results results;
  const tasks::Request request{&image, &results, thresholds};
  session.run(std::span(&request, 1));
  return results;
}

}  // namespace

TaskBase::TaskBase(std::shared_ptr<tasks::Session> session) : session_(std::move(session)) {}

const std::string& TaskBase::device() const { return session_->device(); }

Results TaskBase::results(const ImageView& image, const Thresholds& thresholds) const {
  return session_->run(image, thresholds);
}

Pose::Pose(const std::filesystem::path& model, const TaskOptions& options)
    : TaskBase(std::make_shared<tasks::Session>(tasks::Task::Pose, model, options)) {}

const Skeleton& Pose::skeleton() const { return session()->legend().skeleton; }

std::vector<Person> Pose::operator()(const ImageView& image, const Thresholds& thresholds) const {
  return run(*session(), image, thresholds).people();
}

/// A model that lists class indices does not tell beforehand how many it has, so its labels may have to grow. Earlier
/// lists stay, since callers refer to them.
struct Detector::Labels {
  std::mutex mutex;
  std::list<std::vector<std::string>> lists;
};

Detector::Detector(const std::filesystem::path& model, const TaskOptions& options)
    : TaskBase(std::make_shared<tasks::Session>(tasks::Task::Detect, model, options)),
      labels_(std::make_shared<Labels>()) {
  labels_->lists.push_back(session()->legend().labels);
}

const std::vector<std::string>& Detector::labels() const {
  const std::lock_guard lock(labels_->mutex);
  return labels_->lists.back();
}

std::vector<Object> Detector::operator()(const ImageView& image, const Thresholds& thresholds) const {
  const Results& results = run(*session(), image, thresholds);
  const int highest = results.empty() ? -1 : std::ranges::max(results.class_indices.values);
  if (const std::lock_guard lock(labels_->mutex); highest >= std::ssize(labels_->lists.back())) {
    std::vector<std::string>& labels = labels_->lists.emplace_back();
    while (highest >= std::ssize(labels)) labels.push_back(results.legend->label(static_cast<int>(labels.size())));
  }
  return results.objects();
}

Classifier::Classifier(const std::filesystem::path& model, const TaskOptions& options)
    : TaskBase(std::make_shared<tasks::Session>(tasks::Task::Classify, model, options)) {}

const std::vector<std::string>& Classifier::labels() const { return session()->legend().labels; }

std::vector<ClassScore> Classifier::operator()(const ImageView& image, const Thresholds& thresholds) const {
  return run(*session(), image, thresholds).classes();
}

}  // namespace saccade
