// saccade._core, which the Python files of the package wrap.
#include <nanobind/stl/string.h>

#include "array.hpp"
#include "gil.hpp"
#include "saccade/error.hpp"

namespace saccade::python {

// Each binding file declares its function here.
void bind_engine(nb::module_& module);
void bind_quantisation(nb::module_& module);
void bind_pictures(nb::module_& module);
void bind_table(nb::module_& module);
void bind_tracking(nb::module_& module);
void bind_stream(nb::module_& module);
void bind_tasks(nb::module_& module);
void bind_video(nb::module_& module);
void bind_nms(nb::module_& module);
void bind_paf(nb::module_& module);
void bind_preprocess(nb::module_& module);
void bind_resize(nb::module_& module);

namespace {

void translate_error(const std::exception_ptr& thrown, void* type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyErr_SetObject(static_cast<PyObject*>(type), text_of(error.what()).ptr());
  }
}

}  // namespace
}  // namespace saccade::python

NB_MODULE(_core, module) {
  using namespace saccade::python;
  nb::set_leak_warnings(false);
  nb::object error = nb::steal(PyErr_NewExceptionWithDoc(
      (nb::cast<std::string>(module.attr("__name__")) + ".Error").c_str(),
      "Its message names the cause and, where there is one, the way out.", PyExc_RuntimeError, nullptr));
  module.attr("Error") = error;
  nb::register_exception_translator(translate_error, error.release().ptr());
  module.attr("version") = SACCADE_VERSION;
  module.def(
      "never_free", [](nb::handle object) { object.inc_ref(); }, nb::arg().none());
  watch_for_exit();
  bind_arrays(module);
  bind_engine(module);
  bind_quantisation(module);
  bind_table(module);
  bind_tracking(module);
  bind_pictures(module);
  bind_tasks(module);
  bind_stream(module);
  bind_video(module);
  bind_nms(module);
  bind_paf(module);
  bind_preprocess(module);
  bind_resize(module);
}
