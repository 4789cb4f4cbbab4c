#include "tasks/runners/device_stage.hpp"

#include <algorithm>

#include "backends/views.hpp"
#include "ops/preprocess/preprocess.hpp"

namespace saccade::tasks {
namespace {

gpu::Allocation allocate_in(Memory memory, const gpu::Device& device, std::size_t bytes) {
  bytes = std::max<std::size_t>(bytes, 1);
  return memory == Memory::Pinned ? gpu::Allocation::pinned(device, bytes) : gpu::Allocation::on_device(device, bytes);
}

}  // namespace

std::unique_ptr<DeviceStage> DeviceStage::of(const Stage& stage, gpu::Stream& stream) {
  if (!std::ranges::all_of(stage.program().description().outputs, is_bounded, &TensorInfo::shape)) return nullptr;
  std::unique_ptr<GraphDecoding> decoding = stage.model.decoder->in_graph(stream.device(), stage.batch);
  return decoding ? std::make_unique<DeviceStage>(stage, stream, std::move(decoding)) : nullptr;
}

DeviceStage::DeviceStage(const Stage& stage, gpu::Stream& stream, std::unique_ptr<GraphDecoding> decoding)
    : stage_(stage),
      description_(stage.program().description()),
      device_(stream.device()),
      execution_(stage.program().create_execution()),
      decoding_(std::move(decoding)),
      regions_(reinterpret_cast<ops::Region*>(allocate(stage.batch * sizeof(ops::Region)))) {
  for (const Tensor& values : stage.model.network.inputs) {
    const TensorInfo& input = description_.inputs[inputs_.size()];
    std::byte* tensor = allocate(input);
    const int items = input.batched ? description_.max_batch : 1;
    if (inputs_.size() == stage.model.network.picture_index) {
      stream.fill(tensor, std::byte{0}, items * values.bytes.size());
    } else {
      for (int item = 0; item < items; ++item) {
        stream.copy(tensor + item * values.bytes.size(), values.bytes.data(), values.bytes.size());
      }
    }
    inputs_.push_back(tensor);
  }
  stream.synchronize();
  for (const TensorInfo& output : description_.outputs) {
    outputs_.push_back(allocate(output));
    item_bytes_.push_back(element_count(output.shape) * size_of(output.dtype));
  }
}

std::byte* DeviceStage::allocate(std::size_t bytes) {
  return memory_.emplace_back(allocate_in(Memory::Cuda, device_, bytes)).data();
}

std::byte* DeviceStage::allocate(const TensorInfo& tensor) {
  return allocate(element_count(backends::shape_at_batch(tensor, description_.max_batch)) * size_of(tensor.dtype));
}

std::vector<TensorView> DeviceStage::inputs(int count) const {
  return backends::cuda_views(description_.inputs, inputs_, count);
}

std::vector<TensorView> DeviceStage::outputs(int count) const {
  return backends::cuda_views(description_.outputs, outputs_, count);
}

void DeviceStage::record_preprocessing(gpu::GraphBuilder& graph, int count) const {
  const std::size_t picture = stage_.model.network.picture_index;
  ops::enqueue_preprocess(device_, graph, regions_, count, stage_.model.format, description_.inputs[picture].dtype,
                          inputs_[picture]);
}

void DeviceStage::record_network(gpu::GraphBuilder& graph, int count) const {
  execution_->record(graph, count, inputs_, outputs_);
}

void DeviceStage::record_decoding(gpu::GraphBuilder& graph, int count, const Thresholds& thresholds,
                                  const ops::RowBuffer& results) const {
  std::vector<const std::int64_t*> sizes;
  for (int output = 0; output < std::ssize(outputs_); ++output) sizes.push_back(execution_->recorded_size(output));
  decoding_->record(graph, {count, {outputs_, item_bytes_}, regions_, results, sizes}, thresholds);
}

RowMemory::RowMemory(const gpu::Device& device, Memory memory, int items, int most_rows, int width)
    : rows_(allocate_in(memory, device, sizeof(float) * items * most_rows * width)),
      counts_(allocate_in(memory, device, sizeof(int) * items)),
      buffer_{reinterpret_cast<float*>(rows_.data()), reinterpret_cast<int*>(counts_.data()), most_rows, width} {}

}  // namespace saccade::tasks
