#include <string_view>

#include "models/cards/labels.hpp"

namespace saccade::models {

std::vector<std::string> coco_labels(bool by_id) {
  // clang-format off
  static constexpr std::string_view kNames[] = {
      "N/A", "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat", "traffic light",
      "fire hydrant", "N/A", "stop sign", "parking meter", "bench", "bird", "cat", "dog", "horse", "sheep", "cow",
      "elephant", "bear", "zebra", "giraffe", "N/A", "backpack", "umbrella", "N/A", "N/A", "handbag", "tie", "suitcase",
      "frisbee", "skis", "snowboard", "sports ball", "kite", "baseball bat", "baseball glove", "skateboard",
      "surfboard", "tennis racket", "bottle", "N/A", "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana",
      "apple", "sandwich", "orange", "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch",
      "potted plant", "bed", "N/A", "dining table", "N/A", "N/A", "toilet", "N/A", "tv", "laptop", "mouse", "remote",
      "keyboard", "cell phone", "microwave", "oven", "toaster", "sink", "refrigerator", "N/A", "book", "clock", "vase",
      "scissors", "teddy bear", "hair drier", "toothbrush"};
  // clang-format on
  std::vector<std::string> labels;
  for (const std::string_view name : kNames) {
    if (by_id || name != "N/A") labels.emplace_back(name);
  }
  return labels;
}

}  // namespace saccade::models
