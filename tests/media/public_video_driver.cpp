// Runs Video and VideoWriter for the Python tests: public_video_driver SOURCE STEP...
// Each step prints one line of JSON, which for an error is its message.
//   name, length, seek=N, time=SECONDS
//   read=N       up to N frames: the number, the time and a hash of each. The error that ends them comes last.
//   copy=N       adds so many frames of another opening of the source to the writer
//   fork         a child reads a frame, and destroys the video
//   like=FILE, new=FILE, replace=FILE   starts a writer, to which read adds its frames; close, discard and drop end it

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <vector>

#include "core/hash.hpp"
#include "saccade/error.hpp"
#include "saccade/video.hpp"

namespace {

using namespace saccade;

struct Steps {
  std::string read(int count) {
    std::vector<std::string> frames;
    try {
      for (const VideoFrame& frame : *video) {
        const Image image = to_rgb(frame.image);
        const std::string hash =
            content_hash({reinterpret_cast<const char*>(image.pixels.data()), image.pixels.size()});
        frames.push_back(fmt::format("[{}, {:.6f}, \"{}\"]", frame.number, frame.time, hash));
        if (writer) has_times ? writer->write(frame) : writer->write(image.view());
        if (std::ssize(frames) == count) break;
      }
    } catch (const Error& error) {
      frames.push_back(fmt::format("\"{}\"", error.what()));
    }
    return fmt::format("[{}]", fmt::join(frames, ", "));
  }

  std::string take(const std::string& step, const std::string& value) {
    if (step == "name") return fmt::format("\"{}\"", video->name());
    if (step == "length") return std::to_string(video->length().value_or(-1));
    if (step == "read") return read(std::stoi(value));
    if (step == "fork") {
      if (const pid_t child = fork(); child != 0) {
        int status = 0;
        waitpid(child, &status, 0);
        return std::to_string(status);
      }
      fmt::print("{}\n", read(1));
      writer.reset();
      video.reset();
      _exit(0);
    }
    if (step == "copy") {
      Video other(source);
      for (int k = 0; k < std::stoi(value); ++k) writer->write(other.read().value());
    }
    if (step == "seek") video->seek(std::stoll(value));
    if (step == "time") video->seek_time(std::stod(value));
    if (step == "like" || step == "replace")
      writer.emplace(value, *video, VideoWriterOptions{.overwrite = step == "replace"});
    if (step == "new") writer.emplace(value, VideoWriterOptions{.fps = 10});
    if (step == "new") has_times = false;
    if (step == "close") writer->close();
    if (step == "discard") writer->discard();
    if (step == "drop") writer.reset();
    return "null";
  }

  std::string source;
  std::optional<Video> video{source};
  std::optional<VideoWriter> writer{};
  bool has_times = true;
};

}  // namespace

int main(int count, char** arguments) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  Steps steps{arguments[1]};
  for (const std::string step : std::span(arguments + 2, count - 2)) {
    const std::size_t equals = step.find('=');
    try {
      fmt::print("{}\n", steps.take(step.substr(0, equals), step.substr(equals + 1)));
    } catch (const Error& error) {
      fmt::print("\"{}\"\n", error.what());
    }
  }
}
