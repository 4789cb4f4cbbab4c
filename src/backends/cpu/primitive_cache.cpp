#include "backends/cpu/primitive_cache.hpp"

#include <unistd.h>

#include <list>
#include <mutex>
#include <openvino/op/constant.hpp>
#include <openvino/op/convolution.hpp>
#include <openvino/op/parameter.hpp>
#include <utility>
#include <vector>

namespace saccade::backends::cpu {
namespace {

/// While it lives, the environment has one more variable. setenv() would free memory under other threads' getenv().
class AddedVariable {
 public:
  explicit AddedVariable(const char* assignment) {
    // Never freed, for the same reason.
    static auto& environments = *new std::list<std::vector<char*>>;
    std::vector<char*>& variables = environments.emplace_back(1, const_cast<char*>(assignment));
    for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable)
      variables.push_back(*variable);
    variables.push_back(nullptr);
    extended_ = variables.data();
    original_ = std::exchange(environ, extended_);
  }
  AddedVariable(const AddedVariable&) = delete;
  AddedVariable& operator=(const AddedVariable&) = delete;
  ~AddedVariable() {
    if (environ == extended_) environ = original_;
  }

 private:
  char** extended_;
  char** original_;
};

std::shared_ptr<ov::Model> one_convolution() {
  const auto input = std::make_shared<ov::op::v0::Parameter>(ov::element::f32, ov::Shape{1, 1, 2, 2});
  const auto weights = ov::op::v0::Constant::create(ov::element::f32, {1, 1, 2, 2}, {2});
  const auto sums = std::make_shared<ov::op::v1::Convolution>(
      input, weights, ov::Strides{1, 1}, ov::CoordinateDiff{0, 0}, ov::CoordinateDiff{0, 0}, ov::Strides{1, 1});
  return std::make_shared<ov::Model>(sums->outputs(), ov::ParameterVector{input});
}

}  // namespace

void turn_off_primitive_cache(ov::Core& core) {
  static std::once_flag once;
  std::call_once(once, [&] {
    // Only this variable reaches it, and is read at the first layer. Left in place, it would slow PyTorch's own oneDNN.
    const AddedVariable no_cache("ONEDNN_PRIMITIVE_CACHE_CAPACITY=0");
    core.compile_model(one_convolution(), "CPU", ov::hint::inference_precision(ov::element::f32));
  });
}

}  // namespace saccade::backends::cpu
