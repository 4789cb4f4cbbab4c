// The device, its context and errors.
#include <dlfcn.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "emulator/api.hpp"
#include "emulator/image.hpp"

struct CUctx_st {};

namespace emulator {
namespace {

std::array<CUctx_st, 8> primary_contexts;
thread_local CUcontext current_context = nullptr;
thread_local std::vector<CUcontext> covered_contexts;
thread_local std::string last_reason;

}  // namespace

const Settings& settings() {
  static const Settings values{.devices = std::min<int>(setting("DEVICES", 1), primary_contexts.size()),
                               .capability = setting("CAPABILITY", 90),
                               .multiprocessors = setting("MULTIPROCESSORS", 4),
                               .memory_bytes = static_cast<std::size_t>(setting("MEMORY_MIB", 4096)) << 20,
                               .driver_version = setting("DRIVER_VERSION", CUDA_VERSION),
                               .seed = static_cast<std::uint64_t>(setting("SEED", 0)),
                               .runs_timed_work = setting("RUN_TIMED", 0) != 0,
                               .overlaps_branches = setting("OVERLAP", 0) != 0};
  return values;
}

int current_device() { return static_cast<int>(current_context - primary_contexts.data()); }

CUresult api_call(const std::function<void()>& body) {
  return api_call_without_context([&] {
    if (current_context == nullptr) throw Refusal{CUDA_ERROR_INVALID_CONTEXT, "no context is current on this thread"};
    body();
  });
}

CUresult api_call_without_context(const std::function<void()>& body) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  try {
    body();
    return CUDA_SUCCESS;
  } catch (const Refusal& refusal) {
    last_reason = refusal.reason;
    return refusal.result;
  }
}

}  // namespace emulator

using emulator::settings;

CUresult cuDriverGetVersion(int* version) {
  *version = settings().driver_version;
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned /*flags*/) {
  // Kernels take the runtime's functions from the global scope.
  static const void* const self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
  return self != nullptr ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuGetErrorName(CUresult result, const char** name) {
  switch (result) {
#define EMULATOR_ERROR(error) \
  case error:                 \
    *name = #error;           \
    return CUDA_SUCCESS;
    EMULATOR_ERROR(CUDA_ERROR_DEVICE_UNAVAILABLE)
    EMULATOR_ERROR(CUDA_ERROR_INVALID_CONTEXT)
    EMULATOR_ERROR(CUDA_ERROR_INVALID_IMAGE)
    EMULATOR_ERROR(CUDA_ERROR_INVALID_VALUE)
    EMULATOR_ERROR(CUDA_ERROR_LAUNCH_FAILED)
    EMULATOR_ERROR(CUDA_ERROR_NOT_FOUND)
    EMULATOR_ERROR(CUDA_ERROR_OUT_OF_MEMORY)
    EMULATOR_ERROR(CUDA_ERROR_NOT_SUPPORTED)
    default:
      *name = nullptr;
      return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuGetErrorString(CUresult /*result*/, const char** meaning) {
  *meaning = emulator::last_reason.c_str();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = settings().devices;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return ordinal >= 0 && ordinal < settings().devices ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char* name, int size, CUdevice /*device*/) {
  std::snprintf(name, size, "CPU emulator of sm_%d", settings().capability);
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice /*device*/) {
  *bytes = settings().memory_bytes;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  const std::pair<CUdevice_attribute, int> answers[] = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, settings().capability / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, settings().capability % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, settings().multiprocessors},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, settings().shared_bytes_per_block()},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, settings().shared_bytes_per_multiprocessor()},
      {CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT, 512},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 4 << 20},
      {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1'000'000},
      {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 1'000'000},
      {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 256}};
  for (const auto& [question, answer] : answers) {
    if (question != attribute) continue;
    *value = answer;
    return CUDA_SUCCESS;
  }
  emulator::last_reason = "the emulator lacks this attribute";
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  if (device == emulator::setting("BUSY_DEVICE", -1)) {
    emulator::last_reason = "another process has this GPU to itself";
    return CUDA_ERROR_DEVICE_UNAVAILABLE;
  }
  *context = &emulator::primary_contexts.at(device);
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  emulator::current_context = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = emulator::current_context;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return emulator::api_call([&] { *device = emulator::current_device(); });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  emulator::covered_contexts.push_back(emulator::current_context);
  return cuCtxSetCurrent(context);
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (emulator::covered_contexts.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  *context = emulator::current_context;
  emulator::current_context = emulator::covered_contexts.back();
  emulator::covered_contexts.pop_back();
  return CUDA_SUCCESS;
}
