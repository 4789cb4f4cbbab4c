#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "core/workers.hpp"
#include "server/kserve.hpp"
#include "server/picture_service.hpp"
#include "server/tensor_batcher.hpp"

namespace saccade::server {

/// One model's inference, on tensors and on pictures. It has its own threads and its own queue, so that a flood of
/// requests for it holds up no other model's.
class ServedModel {
 public:
  ServedModel(const std::string& name, const std::filesystem::path& path, const ServerOptions& options);

  /// Returns at once.
  void infer(const Request& request, const Respond& respond);

  [[nodiscard]] const ModelMetadata& metadata() const { return metadata_; }
  [[nodiscard]] ModelLoad load() const;
  /// Empty where it takes pictures.
  [[nodiscard]] const std::string& why_no_pictures() const { return why_no_pictures_; }
  /// Such as "detect and tensors".
  [[nodiscard]] std::string abilities() const;

 private:
  void infer_picture(const Request& request, const Respond& respond);
  void infer_tensors(const Request& request, const Respond& respond);

  engine::ModelFile file_;
  ModelMetadata metadata_;
  std::atomic<int> in_hand_ = 0;
  std::string why_no_pictures_;
  Workers workers_;  ///< They decode pictures, and read and write JSON. They outlive the lanes, which post to them.
  std::optional<PictureService> pictures_;
  TensorBatcher tensors_;
};

}  // namespace saccade::server
