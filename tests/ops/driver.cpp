// ops_driver cpu|cuda: runs the jobs that standard input lists as JSON. Their arrays are NumPy files; see op_jobs.py.
// ops_driver nvrtc: compiles the kernels for the oldest GPU, which needs no GPU.

#include <fmt/core.h>
#include <hwy/targets.h>

#include <iostream>
#include <nlohmann/json.hpp>
#include <optional>

#include "core/error.hpp"
#include "core/npy.hpp"
#include "gpu/queue.hpp"
#include "ops/kernels.hpp"
#include "ops/nms/nms.hpp"
#include "saccade/paf.hpp"

namespace saccade::ops {
namespace {

using Json = nlohmann::json;

Tensor array_of(const Json& path) { return read_npy(path.get<std::string>()); }

class Job {
 public:
  Job(const Json& job, bool on_gpu) : job_(job) {
    if (on_gpu) stream_.emplace(gpu::Device::get(0));
  }

  Tensor run() {
    // Counted from the best that this processor has. Any beyond the last is the last.
    hwy::SetSupportedTargetsForTest(0);
    const auto sets = hwy::SupportedAndGeneratedTargets();
    hwy::SetSupportedTargetsForTest(sets[std::min<std::size_t>(job_.value("instruction_set", 0), sets.size() - 1)]);
    return paf();
  }

 private:
  /// Memory of the device, as far as the job lasts.
  void* room(std::size_t bytes) {
    if (!stream_) return host_.emplace_back(bytes + 1, std::byte{0xff}).data();
    return device_.emplace_back(gpu::Allocation::on_device(stream_->device(), std::max<std::size_t>(bytes, 1))).data();
  }

  void copy(void* destination, const void* source, std::size_t bytes) {
    if (stream_) {
      stream_->copy(destination, source, bytes);
      stream_->synchronize();
    } else {
      std::copy_n(static_cast<const std::byte*>(source), bytes, static_cast<std::byte*>(destination));
    }
  }

  template <typename T = void>
  T* placed(const Tensor& tensor) {
    void* data = room(tensor.bytes.size());
    copy(data, tensor.bytes.data(), tensor.bytes.size());
    return static_cast<T*>(data);
  }

  Tensor fetched(const void* data, DType dtype, const Shape& shape) {
    Tensor tensor = Tensor::zeros(dtype, shape);
    copy(tensor.bytes.data(), data, tensor.bytes.size());
    return tensor;
  }

  /// The counts, then the people. With `repeats` it alternates with other maps, in the same workspace.
  Tensor paf() {
    const Memory memory = stream_ ? Memory::Cuda : Memory::Host;
    const auto maps = [&](const char* key) {
      const Tensor tensor = array_of(job_.at(key));
      return TensorView{placed(tensor), tensor.dtype, tensor.shape, memory};
    };
    const TensorView confidence = maps("confidence");
    const TensorView affinity = maps("affinity");
    std::vector<Limb> limbs;
    for (const Json& limb : job_.value("limbs", Json::array()))
      limbs.push_back({limb[0], limb[1], limb[2], limb[3], limb[4]});
    const PafOptions options{.limbs = limbs, .channels_last = job_.value("channels_last", false)};
    const PafNeeds needs = paf_needs(confidence, affinity, options);
    const std::int64_t images = confidence.shape[0];
    TensorView people{nullptr, DType::Float32, {images, job_.at("room"), 1 + 3 * needs.parts}, memory};
    people.data = room(people.bytes());
    const TensorView counts{room(images * sizeof(int)), DType::Int32, {images}, memory};
    const Launch launch{room(needs.workspace_bytes), needs.workspace_bytes - job_.value("workspace_lacks", 0),
                        stream_ ? stream_->handle() : nullptr};

    const TensorView others[] = {job_.contains("repeats") ? maps("other_confidence") : confidence,
                                 job_.contains("repeats") ? maps("other_affinity") : affinity};
    decode_paf(confidence, affinity, people, counts, options, launch);
    const Tensor first = fetched(people.data, people.dtype, people.shape);
    for (int k = job_.value("repeats", 0); k > 0; --k) {
      decode_paf(others[0], others[1], people, counts, options, launch);
      decode_paf(confidence, affinity, people, counts, options, launch);
      if (fetched(people.data, people.dtype, people.shape).bytes != first.bytes) fail("a repeat gave other people");
    }
    std::vector<float> result = fetched(counts.data, counts.dtype, counts.shape).floats();
    std::ranges::copy(first.floats(), std::back_inserter(result));
    return Tensor::of_floats({std::ssize(result)}, result);
  }

  const Json& job_;
  std::optional<gpu::Stream> stream_;
  std::vector<std::vector<std::byte>> host_;
  std::vector<gpu::Allocation> device_;
};

}  // namespace
}  // namespace saccade::ops

int main(int argc, char** argv) {
  const std::string_view mode = argc > 1 ? argv[1] : "";
  if (mode == "nvrtc") {
    for (const char* op : {"detect", "keypoints", "masks", "nms", "paf"}) {
      saccade::gpu::compile(saccade::ops::kernel_source(fmt::format("ops/{0}/{0}.cuh", op), saccade::DType::Float16),
                            75);
    }
    const auto compile = [](std::string_view file, std::string_view definitions) {
      saccade::gpu::compile(saccade::ops::kernel_source(file, definitions), 75);
    };
    saccade::gpu::compile(saccade::ops::cuda_nms_source(true), 75);
    for (const int sampling : {0, 1, 2}) {
      compile("ops/preprocess/preprocess.cuh",
              fmt::format("using Element = f16; constexpr int kCapacity = 128, kRows = 1, kSamplingNumber = {};",
                          sampling));
    }
    compile("ops/nms/select.cuh", "");
    compile("ops/regions/crops.cuh", "");
    compile("ops/resize/tabulate.cuh", "");
    compile("ops/resize/axis.cuh", "using Source = float; using Result = u8; constexpr int kLanes = 4;");
    compile("ops/resize/plane.cuh",
            "using Source = f16; using Result = f16; enum { kLanes = 4, kRun = 1, kTaps = 2, kCrops = true };");
    compile("ops/resize/double.cuh", "using Element = u8; enum { kLanes = 16, kRows = 1, kLinear = 1, kPlanar = 1 };");
    return 0;
  }
  for (const nlohmann::json& job : nlohmann::json::parse(std::cin)) {
    saccade::Tensor result = saccade::ops::Job(job, mode == "cuda").run();
    saccade::write_npy(job.at("result").get<std::string>(), result.view());
  }
}
