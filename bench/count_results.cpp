// The C++ interface for features.py: count_results pose|detect MODEL [--FLAG=VALUE]... SOURCE...
// It takes the command's flags that the benchmark uses, and prints each frame's source and its number of results.
#include <algorithm>
#include <iostream>
#include <saccade/error.hpp>
#include <saccade/stream.hpp>
#include <span>
#include <sstream>

namespace {

using namespace saccade;

/// From NAME=X1,Y1,X2,Y2...
Zone zone_of(std::string text) {
  std::ranges::replace_if(
      text, [](char letter) { return letter == '=' || letter == ','; }, ' ');
  std::istringstream words(text);
  Zone zone;
  words >> zone.name;
  for (Point point; words >> point.x >> point.y;) zone.points.push_back(point);
  return zone;
}

void apply_flag(const std::string& flag, const std::string& value, TaskOptions& task, StreamOptions& stream) {
  if (flag == "device") {
    task.engine.device = value;
  } else if (flag == "detector" || flag == "embedder") {
    (flag == "detector" ? task.detector : task.embedder) = value;
  } else if (flag == "tile") {
    task.tile = std::stoi(value);
  } else if (flag == "line" || flag == "zone") {
    (flag == "line" ? stream.lines : stream.zones).push_back(zone_of(value));
  } else if (std::ranges::count(export_formats(), flag, &ExportFormat::name) != 0) {
    stream.exports[flag] = value;
  } else {
    task.card[flag] = value;
  }
}

}  // namespace

int main(int count, char** arguments) try {
  if (count < 4) throw Error("usage: count_results pose|detect MODEL [--FLAG=VALUE]... SOURCE...");
  TaskOptions task;
  StreamOptions options;
  std::vector<std::string> sources;
  for (const std::string word : std::span(arguments + 3, count - 3)) {
    const std::size_t equals = word.find('=');
    if (word.starts_with("--")) {
      apply_flag(word.substr(2, equals - 2), word.substr(equals + 1), task, options);
    } else {
      sources.push_back(word);
    }
  }
  Stream stream = arguments[1] == std::string("pose") ? Pose(arguments[2], task).stream(sources, options)
                                                      : Detector(arguments[2], task).stream(sources, options);
  for (const StreamFrame& frame : stream) std::cout << frame.source << ' ' << frame.results.size() << std::endl;
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
