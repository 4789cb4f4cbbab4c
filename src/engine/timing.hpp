#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "backends/backend.hpp"
#include "core/tensor.hpp"

namespace saccade::engine {

struct Timing {
  int runs = 0;
  double median = 0;  ///< Microseconds, as are the rest.
  double fastest = 0;
  double p90 = 0;
};

/// Is called before each run, with a total of 0 during the warm-up. It may throw to cancel.
using OnRun = std::function<void(int done, int total)>;

double microseconds_since(std::chrono::steady_clock::time_point start);

/// After a warm-up, times `runs` calls by the wall clock, or for 0 as many as fill a second.
Timing time_calls(int runs, const std::function<void()>& call, const OnRun& on_run);

/// The same for a network alone, on random inputs that are already on its device. A GPU is timed by its own events.
Timing time_network(int runs, const std::shared_ptr<const backends::Program>& program, int batch, const OnRun& on_run);

/// The microseconds of each of the model's layers at the largest batch, by name. A kernel's are shared evenly among the
/// layers that it computes. Only where Program::records().
std::map<std::string, double> time_by_layer(const backends::Program& program);

}  // namespace saccade::engine
