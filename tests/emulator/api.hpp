#pragma once

#include <cuda.h>
#include <fmt/core.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

// The host's side of the stand-in driver.
namespace emulator {

/// From the SACCADE_EMULATOR_* variables, which README.md lists.
struct Settings {
  int devices;
  int capability;
  int multiprocessors;
  std::size_t memory_bytes;
  int driver_version;
  std::uint64_t seed;
  bool runs_timed_work;
  bool overlaps_branches;

  [[nodiscard]] int shared_bytes_per_multiprocessor() const {
    if (capability < 80) return 64 << 10;
    if (capability == 80 || capability == 87) return 164 << 10;
    return capability >= 90 && capability < 120 ? 228 << 10 : 100 << 10;
  }
  [[nodiscard]] int shared_bytes_per_block() const {
    return shared_bytes_per_multiprocessor() - (capability < 80 ? 0 : 1024);
  }
};

const Settings& settings();

struct Refusal {
  CUresult result;
  std::string reason;
};

template <typename... Args>
void require(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) throw Refusal{CUDA_ERROR_INVALID_VALUE, fmt::format(format, std::forward<Args>(args)...)};
}

/// Runs the body of a call that needs a context, one at a time. cuGetErrorString then tells a Refusal's reason.
CUresult api_call(const std::function<void()>& body);
CUresult api_call_without_context(const std::function<void()>& body);

/// That of this thread's current context.
int current_device();

/// Reads as NaN in every floating-point type.
constexpr std::byte kPoison{0xff};

/// Whole pages between two that cannot be touched.
class GuardedPages {
 public:
  explicit GuardedPages(std::size_t bytes);
  GuardedPages(const GuardedPages&) = delete;
  GuardedPages& operator=(const GuardedPages&) = delete;
  ~GuardedPages();

  [[nodiscard]] std::byte* begin() const { return begin_; }
  [[nodiscard]] std::byte* end() const { return end_; }

 private:
  std::byte* begin_;
  std::byte* end_;
};

/// What this host thread may do with device memory. It is enforced where the processor has protection keys. An
/// allocation is "fresh" from a kernel's first write to it until the stream has finished.
enum class Access {
  kNone,
  kBeforeWait,  ///< Read what is not fresh.
  kAfterWait,   ///< Read anything, and write what is fresh.
  kAll,
};

/// Makes the memory of all other devices untouchable.
void show_only_device(int device);
void allow(Access access);
void mark_fresh(const void* address);
void mark_nothing_fresh();

enum class Memory { kPageable, kPinned, kDevice };

/// Refuses a range that runs out of its allocation, or lies on another device than the current one.
Memory memory_of(const void* start, std::size_t bytes);
/// Where an address lies with respect to the nearest allocation.
std::string describe_address(const void* address);
/// Says which allocation had the bytes just outside it overwritten, if any.
std::string find_overrun();

/// Runs what all streams hold.
void finish_all_streams();

inline void* pointer_at(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

}  // namespace emulator
