// tasks_rows_driver pose|detect MODEL PICTURE [OPTION=VALUE...] prints what the public API finds on the CPU, as JSON.
#include <iostream>
#include <nlohmann/json.hpp>

#include "saccade/media.hpp"
#include "saccade/tasks.hpp"

namespace saccade {

void to_json(nlohmann::json& json, const Point& point) { json = {point.x, point.y}; }
void to_json(nlohmann::json& json, const Keypoint& point) { json = {point.x, point.y, point.confidence}; }

void to_json(nlohmann::json& json, const Person& person) {
  json = {{"score", person.score},         {"box", person.box},   {"keypoints", person.keypoints},
          {"left_hand", person.left_hand}, {"face", person.face}, {"right_hand", person.right_hand}};
}

void to_json(nlohmann::json& json, const Object& object) {
  json = {{"class", object.class_index},
          {"score", object.score},
          {"box", object.box},
          {"keypoints", object.keypoints},
          {"embedding", object.embedding}};
  if (object.turned_box) json["corners"] = object.turned_box->corners();
  if (object.mask)
    json["mask"] = {{"size", {object.mask->height, object.mask->width}}, {"counts", object.mask->counts()}};
}

}  // namespace saccade

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv, argv + argc);
  saccade::TaskOptions options{{.device = "cpu"}};
  for (const std::string& word : std::span(words).subspan(4)) {
    const std::string value = word.substr(word.find('=') + 1);
    options.hands |= word.starts_with("hands=");
    options.face |= word.starts_with("face=");
    if (word.starts_with("keypoints=")) options.keypoints = value;
    if (word.starts_with("tile=")) options.tile = std::stoi(value);
    if (word.starts_with("embedder=")) options.embedder = value;
  }
  const saccade::Image image = saccade::read_image(words[3]);
  std::cout << (words[1] == "pose" ? nlohmann::json(saccade::Pose(words[2], options)(image.view()))
                                   : nlohmann::json(saccade::Detector(words[2], options)(image.view())));
}
