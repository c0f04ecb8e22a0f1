// A function that passes each call on to the one that Python chose for such arguments. Only the
// memory of those choices is here: reading the arguments' shapes in Python would take a
// microsecond, which is as long as MLX takes to build a node.
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>

#include <bit>

#include "csrc/bindings.h"
#include "mlx/utils.h"

namespace mk {

namespace {

// A growing cache has a new shape at every token.
constexpr size_t most_choices = 4096;

// A hash of all that a choice may depend on.
struct Signature {
  uint64_t hash = 0;

  void mix(uint64_t word) { hash = (std::rotl(hash, 29) ^ word) * 0x9e3779b97f4a7c15; }

  // Returns false for an object of an unknown kind.
  bool add(nb::handle value, bool is_item = false) {
    static nb::handle array_type = nb::type<mx::array>();
    static nb::handle device_type = nb::type<mx::Device::DeviceType>();
    PyObject* object = value.ptr();
    mix(uintptr_t(Py_TYPE(object)));
    if (value.type().is(array_type) && nb::inst_ready(value)) {
      const mx::array& array = *nb::inst_ptr<mx::array>(value);
      mix(array.ndim() << 16 | int(array.dtype().val()) << 1 | array.is_tracer());
      for (int extent : array.shape()) mix(extent);
    } else if (value.is_none() || PyBool_Check(object) || value.type().is(device_type)) {
      mix(uintptr_t(object));
    } else if (int64_t number = 0; PyLong_CheckExact(object) && nb::try_cast(value, number)) {
      mix(number);
    } else if (PyFloat_CheckExact(object) || PyUnicode_CheckExact(object)) {
      mix(PyObject_Hash(object));
    } else if (!is_item && (PyTuple_CheckExact(object) || PyList_CheckExact(object))) {
      mix(Py_SIZE(object));
      for (Py_ssize_t i = 0; i < Py_SIZE(object); i++) {
        if (!add(PySequence_Fast_GET_ITEM(object, i), true)) return false;
      }
    } else if (mx::StreamOrDevice stream; nb::try_cast(value, stream)) {
      mix(int(mx::to_stream(stream).device.type));
    } else {
      return false;
    }
    return true;
  }
};

struct Dispatcher {
  std::string name, doc;
  nb::object choose, context;
  nb::dict choices;
  PyMethodDef definition;

  nb::object target(PyObject* const* arguments, Py_ssize_t positional, PyObject* names) {
    PyObject* setting = nullptr;
    PyContextVar_Get(context.ptr(), nullptr, &setting);
    Signature signature;
    signature.mix(2 * int(mx::default_device().type) + nb::steal(setting).is(Py_True));
    bool known = !names || signature.add(names);
    for (Py_ssize_t i = 0; known && i < positional + (names ? PyTuple_GET_SIZE(names) : 0); i++)
      known = signature.add(arguments[i]);
    nb::int_ key(signature.hash);
    if (PyObject* chosen = known ? PyDict_GetItem(choices.ptr(), key.ptr()) : nullptr)
      return nb::borrow(chosen);

    auto chosen = nb::steal(PyObject_Vectorcall(choose.ptr(), arguments, positional, names));
    if (!chosen) throw nb::python_error();
    if (choices.size() >= most_choices) choices.clear();
    if (known) choices[key] = chosen;
    return chosen;
  }
};

PyObject* dispatch(PyObject* self, PyObject* const* arguments, Py_ssize_t positional,
                   PyObject* names) {
  try {
    auto* dispatcher = static_cast<Dispatcher*>(PyCapsule_GetPointer(self, nullptr));
    return PyObject_Vectorcall(dispatcher->target(arguments, positional, names).ptr(), arguments,
                               positional, names);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  }
  return nullptr;
}

}  // namespace

void bind_dispatch(nb::module_& module) {
  // choose(*arguments) gives the function to call. It is asked once for each kind of arguments,
  // default device and truth of the context variable, and its answers are kept in `choices`.
  module.def("dispatcher", [](std::string name, std::string doc, nb::object choose,
                              nb::dict choices, nb::object context, bool is_method) {
    // Never freed: there is one for each op, and its function points into it.
    auto* d = new Dispatcher{name, doc, choose, context, choices};
    d->definition = {d->name.c_str(), reinterpret_cast<PyCFunction>(dispatch),
                     METH_FASTCALL | METH_KEYWORDS, d->doc.c_str()};
    auto function = nb::steal(PyCFunction_New(&d->definition, nb::capsule(d).ptr()));
    return is_method ? nb::steal(PyInstanceMethod_New(function.ptr())) : function;
  });

  // setattr, also for mx.array, which MLX marks as immutable so that Python builds arrays faster.
  // Setting an attribute still changes the class's version, and so renews the interpreter's caches.
  module.def("set_attribute", [](nb::handle owner, nb::str name, nb::handle value) {
    auto* type = PyType_Check(owner.ptr()) ? reinterpret_cast<PyTypeObject*>(owner.ptr()) : nullptr;
    unsigned long frozen = type ? type->tp_flags & Py_TPFLAGS_IMMUTABLETYPE : 0;
    if (frozen) type->tp_flags ^= frozen;
    int status = PyObject_SetAttr(owner.ptr(), name.ptr(), value.ptr());
    if (frozen) type->tp_flags |= frozen;
    if (status != 0) throw nb::python_error();
  });
}

}  // namespace mk
