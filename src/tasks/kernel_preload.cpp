#include "tasks/kernel_preload.hpp"

#include "ops/kernels.hpp"
#include "ops/nms/nms.hpp"
#include "ops/preprocess/preprocess.hpp"

namespace saccade::tasks {

void KernelPreload::start_gpu() {
  add([](const gpu::Device&) {});
}

void KernelPreload::add_heads() {
  add([](const gpu::Device& gpu) { ops::nms_select_kernel(gpu); });
  add_file("ops/detect/detect.cuh", "decode_head");
}

void KernelPreload::add_crowded_heads() {
  for (const bool turned : {false, true}) add([=](const gpu::Device& gpu) { ops::nms_kernels(gpu, turned); });
}

void KernelPreload::add_crops() {
  add_preprocessing(ops::Sampling::Warp);
  add_file("ops/regions/crops.cuh", "list_crops");
  add_file("ops/keypoints/keypoints.cuh", "decode_crops");
}

void KernelPreload::add(const std::function<void(const gpu::Device&)>& load) {
  if (device_.backend != "auto" && device_.backend != "cuda") return;
  compilations_.push_back(
      std::async(std::launch::async, [load, ordinal = device_.ordinal] { load(gpu::Device::get(ordinal)); }));
}

void KernelPreload::add_preprocessing(ops::Sampling sampling) {
  add([=](const gpu::Device& gpu) {
    gpu::GraphBuilder unused(gpu);
    ops::enqueue_preprocess(gpu, unused, nullptr, 1, {.sampling = sampling}, DType::Float32, nullptr);
  });
}

void KernelPreload::add_file(const char* file, const char* kernel) {
  add([=](const gpu::Device& gpu) { ops::loaded_kernel(gpu, file, kernel, ""); });
}

}  // namespace saccade::tasks
