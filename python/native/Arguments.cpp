#include "Arguments.h"

#include "epifuse/Support/FloatMode.h"

#include <algorithm>
#include <cstring>
#include <string_view>

namespace epifuse {
namespace {

struct ElementType {
  int32_t code;
  const char *name;
  const char *numPyName;
  /// In the buffer protocol, without a byte order.
  std::string_view format;
  nb::dlpack::dtype_code dlpackCode;
  int bytes;
};

} // namespace

constexpr ElementType kElementTypes[] = {
    {EPIFUSE_F32, "f32", "float32", "f", nb::dlpack::dtype_code::Float, 4},
    {EPIFUSE_F16, "f16", "float16", "e", nb::dlpack::dtype_code::Float, 2},
    {EPIFUSE_BF16, "bf16", "bfloat16", "", nb::dlpack::dtype_code::Bfloat, 2},
    {EPIFUSE_I64, "i64", "int64", "q", nb::dlpack::dtype_code::Int, 8},
    {EPIFUSE_I32, "i32", "int32", "i", nb::dlpack::dtype_code::Int, 4},
    {EPIFUSE_I8, "i8", "int8", "b", nb::dlpack::dtype_code::Int, 1},
    {EPIFUSE_U8, "u8", "uint8", "B", nb::dlpack::dtype_code::UInt, 1},
    // Searches find the bytes first, and `epifuse._narrow` tells them apart.
    {EPIFUSE_I4, "i4", "int8", "b", nb::dlpack::dtype_code::Int, 1},
    {EPIFUSE_U4, "u4", "uint8", "B", nb::dlpack::dtype_code::UInt, 1},
};

template <typename Predicate>
static const ElementType *findType(Predicate matches) {
  const ElementType *found = std::ranges::find_if(kElementTypes, matches);
  return found == std::end(kElementTypes) ? nullptr : found;
}

static const ElementType &typeOf(const epifuse_array &array) {
  return *findType(
      [&](const ElementType &type) { return type.code == array.type; });
}

static std::string labelFor(const char *name) {
  return name ? "operand '" + std::string(name) + "'" : "out";
}

/// Says why `value` is no array that we can take, and what would be.
[[noreturn]] static void refuse(nb::handle value, const char *name) {
  std::string accepted;
  for (const ElementType &type : kElementTypes)
    if (type.code != EPIFUSE_I4 && type.code != EPIFUSE_U4)
      accepted += (accepted.empty() ? "" : ", ") + std::string(type.numPyName);
  nb::object error = nb::module_::import_("epifuse._refusal")
                         .attr("refusal")(value, labelFor(name).c_str(),
                                          accepted.c_str(), name == nullptr);
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

static void checkRank(size_t rank, const char *name) {
  if (rank > EPIFUSE_MAX_RANK)
    raiseError(PyExc_ValueError, labelFor(name) + " has more than " +
                                     std::to_string(EPIFUSE_MAX_RANK) +
                                     " axes");
}

static bool viewBuffer(const Py_buffer &buffer, bool takesBool,
                       epifuse_array &view) {
  std::string_view format = buffer.format ? buffer.format : "B";
  // Every supported host is little-endian.
  if (format.find_first_of("@=<") == 0)
    format.remove_prefix(1);
  if (format == "l")
    format = buffer.itemsize == sizeof(int64_t) ? "q" : "i";
  else if (format == "?" && takesBool)
    format = "B";
  const ElementType *type =
      findType([&](const ElementType &row) { return row.format == format; });
  if (!type)
    return false;
  view = epifuse_dense(buffer.buf, type->code, buffer.ndim, buffer.shape);
  if (buffer.strides)
    std::copy_n(buffer.strides, buffer.ndim, view.strides);
  return true;
}

static bool viewTensor(const nb::ndarray<nb::ro> &tensor, epifuse_array &view) {
  const ElementType *type = findType([&](const ElementType &row) {
    return tensor.dtype() ==
           nb::dlpack::dtype{static_cast<uint8_t>(row.dlpackCode),
                             static_cast<uint8_t>(row.bytes * 8), 1};
  });
  if (!type || tensor.device_type() != nb::device::cpu::value)
    return false;
  view = epifuse_dense(const_cast<void *>(tensor.data()), type->code,
                       static_cast<int32_t>(tensor.ndim()), tensor.shape_ptr());
  for (int axis = 0; axis < view.rank; ++axis)
    view.strides[axis] = tensor.stride(axis) * type->bytes;
  return true;
}

static bool importTensor(nb::handle value, bool isWritten,
                         nb::ndarray<nb::ro> &tensor) {
  if (!isWritten)
    return nb::try_cast(value, tensor, /*convert=*/false) && tensor.is_valid();
  nb::ndarray<> writable;
  if (!nb::try_cast(value, writable, /*convert=*/false) || !writable.is_valid())
    return false;
  tensor = nb::ndarray<nb::ro>(writable);
  return true;
}

bool Arguments::viewArray(nb::handle value, const char *name,
                          epifuse_array &view) {
  Hold &hold = holds.at(views.size());
  // NumPy's buffers cost less than its DLPack, and allow strides of any bytes.
  if (PyObject_CheckBuffer(value.ptr())) {
    if (PyObject_GetBuffer(value.ptr(), &hold.buffer,
                           name ? PyBUF_RECORDS_RO : PyBUF_RECORDS) == 0) {
      checkRank(hold.buffer.ndim, name);
      if (viewBuffer(hold.buffer, hasTypes, view))
        return true;
      PyBuffer_Release(&hold.buffer);
    }
    PyErr_Clear();
  }
  if (!importTensor(value, /*isWritten=*/name == nullptr, hold.tensor))
    return false;
  checkRank(hold.tensor.ndim(), name);
  return viewTensor(hold.tensor, view);
}

static nb::module_ narrowTypes() {
  return nb::module_::import_("epifuse._narrow");
}

void Arguments::addArray(nb::handle value, const char *name) {
  epifuse_array view;
  if (!viewArray(value, name, view)) {
    nb::object stored = narrowTypes().attr("unwrap")(value);
    if (stored.is_none() || !viewArray(stored, name, view) ||
        (view.type != EPIFUSE_F16 && view.type != EPIFUSE_I8 &&
         view.type != EPIFUSE_U8))
      refuse(stored.is_none() ? value : stored, name);
    view.type = view.type == EPIFUSE_F16  ? EPIFUSE_BF16
                : view.type == EPIFUSE_I8 ? EPIFUSE_I4
                                          : EPIFUSE_U4;
  }
  views.push_back(view);
}

void Arguments::addOperand(nb::handle value, const char *name) {
  if (!PyFloat_Check(value.ptr()) && !PyLong_Check(value.ptr())) {
    addArray(value, name);
    return;
  }
  if (int32_t &integer = holds.at(views.size()).integer;
      PyLong_Check(value.ptr()) && nb::try_cast(value, integer)) {
    views.push_back({.data = &integer, .type = EPIFUSE_I32});
    return;
  }
  if (int64_t &integer = holds.at(views.size()).longInteger;
      hasTypes && PyLong_Check(value.ptr()) && nb::try_cast(value, integer)) {
    views.push_back({.data = &integer, .type = EPIFUSE_I64});
    return;
  }
  FloatModeScope defaultMode;
  double wide = PyFloat_AsDouble(value.ptr());
  if (PyErr_Occurred()) {
    PyErr_Clear();
    raiseError(PyExc_ValueError, labelFor(name) + " is too large a number");
  }
  float &number = holds.at(views.size()).number = static_cast<float>(wide);
  views.push_back({.data = &number, .type = EPIFUSE_F32});
}

void Arguments::addResult(nb::handle value) { addArray(value, nullptr); }

nb::object allocateLike(const epifuse_array &array) {
  // NumPy is imported on first use, since the command has no need of it. The
  // GIL guards these: a static's own guard could deadlock with it.
  static nb::handle empty;
  static nb::handle dtypes[std::size(kElementTypes)];
  const ElementType &type = typeOf(array);
  nb::handle &dtype = dtypes[&type - kElementTypes];
  if (!dtype.is_valid()) {
    nb::module_ numPy = nb::module_::import_("numpy");
    empty = nb::getattr(numPy, "empty").release();
    if (type.code == EPIFUSE_BF16)
      narrowTypes().attr("register_bfloat16")();
    dtype = numPy.attr("dtype")(type.numPyName).release();
  }
  nb::object shape = nb::steal(PyTuple_New(array.rank));
  if (!shape.is_valid())
    throw nb::python_error();
  for (int axis = 0; axis < array.rank; ++axis)
    PyTuple_SetItem(shape.ptr(), axis,
                    nb::int_(array.shape[axis]).release().ptr());
  return empty(shape, dtype);
}

nb::object copyToNumPy(const epifuse_array &array) {
  nb::object copy = allocateLike(array);
  Arguments target(1);
  target.addResult(copy);
  std::memcpy(target.data()->data, array.data,
              nb::cast<size_t>(copy.attr("nbytes")));
  return array.type == EPIFUSE_I4 || array.type == EPIFUSE_U4
             ? narrowTypes().attr("Int4")(copy)
             : copy;
}

std::string describeType(const epifuse_array &array) {
  std::string text;
  for (int axis = 0; axis < array.rank; ++axis)
    text += std::to_string(array.shape[axis]) + "x";
  return text + typeOf(array).name;
}

} // namespace epifuse
