#include "commands/timing.hpp"

#include "console.hpp"

namespace saccade::cli {
namespace {

Timing with_progress(const std::function<Timing(const engine::OnRun&)>& time) {
  const DeferredInterrupt interrupt;
  const Timing timing = time([](int done, int total) {
    DeferredInterrupt::check();
    if (total > 0) show_progress("timing", done, total);
  });
  clear_progress();
  return timing;
}

}  // namespace

Timing time_calls(int runs, const std::function<void()>& call) {
  return with_progress([&](const engine::OnRun& on_run) { return engine::time_calls(runs, call, on_run); });
}

Timing time_network(int runs, const std::shared_ptr<const backends::Program>& program, int batch) {
  return with_progress([&](const engine::OnRun& on_run) { return engine::time_network(runs, program, batch, on_run); });
}

}  // namespace saccade::cli
