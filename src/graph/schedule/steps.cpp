// What any kind of step can be asked.
#include <algorithm>

#include "core/overloaded.hpp"
#include "graph/schedule/schedule.hpp"

namespace saccade::graph {
namespace {

class ViewWalker {
 public:
  explicit ViewWalker(const std::function<void(const View&, bool)>& visitor) : visitor_(visitor) {}

  void operator()(const MapStep& it) const { reads(it.operands), writes(it.result); }
  void operator()(const GemmStep& it) const {
    if (it.prologue) reads(it.prologue->operands);
    reads(it.input, it.matrices, it.epilogue.operands), writes(it.destinations);
  }
  void operator()(const AttentionStep& it) const { reads(it.query, it.key, it.value, it.bias), writes(it.result); }
  void operator()(const SortStep& it) const { reads(it.keys), writes(it.result, it.scratch); }
  void operator()(const SuppressStep& it) const {
    reads(it.boxes, it.scores, it.iou_threshold), writes(it.result, it.scratch);
  }
  void operator()(const ClaimStep& it) const { reads(it.positions, it.winners), writes(it.winners); }
  void operator()(const ChainStep& it) const { std::ranges::for_each(it.gemms, *this); }
  void operator()(const PatchStep& it) const {
    (*this)(it.fill), std::ranges::for_each(it.gemms, *this);
    if (it.drain) (*this)(*it.drain);
  }
  void operator()(const SqueezeStep& it) const { (*this)(it.depthwise), writes(it.means, it.scratch); }
  void operator()(const PyramidStep& it) const {
    reads(it.input);
    for (const PyramidStep::Level& level : it.levels) writes(level.result);
  }

 private:
  void reads(const auto&... views) const { (show(views, false), ...); }
  void writes(const auto&... views) const { (show(views, true), ...); }

  void show(const View& view, bool is_written) const {
    if (view.storage >= 0) visitor_(view, is_written);
  }
  void show(const std::optional<View>& view, bool is_written) const {
    if (view) show(*view, is_written);
  }
  void show(const std::vector<View>& views, bool is_written) const {
    for (const View& view : views) show(view, is_written);
  }

  const std::function<void(const View&, bool)>& visitor_;
};

}  // namespace

bool GemmStep::is_pointwise() const {
  return window == Window() && std::equal(shape.begin(), shape.end() - 1, input.shape.begin());
}

void for_each_view(const Step& step, const std::function<void(const View&, bool)>& visitor) {
  std::visit(ViewWalker(visitor), step.work);
}

std::vector<Expr> formulas_of(const Step& step) {
  std::vector<Expr> formulas;
  const auto add_map = [&](const MapStep& map) { formulas.push_back(map.body); };
  const auto add_gemm = [&](const GemmStep& gemm) {
    if (gemm.prologue) formulas.push_back(gemm.prologue->body);
    formulas.push_back(gemm.epilogue.body);
  };
  std::visit(Overloaded{add_map, add_gemm, [&](const ChainStep& it) { std::ranges::for_each(it.gemms, add_gemm); },
                        [&](const PatchStep& it) {
                          add_map(it.fill), std::ranges::for_each(it.gemms, add_gemm);
                          if (it.drain) add_map(*it.drain);
                        },
                        [&](const SqueezeStep& it) { add_map(it.depthwise); }, [](const auto&) {}},
             step.work);
  return formulas;
}

}  // namespace saccade::graph
