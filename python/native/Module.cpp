// epifuse._native: the base class of kernels, on the C API alone.

#include "Arguments.h"

#include "epifuse/Support/FloatMode.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <climits>
#include <string_view>

using namespace epifuse;
using namespace nb::literals;

/// Calls the C API without the GIL, and raises what it reports.
template <typename Function>
static void callUnlocked(Function function) {
  int status = EPIFUSE_SUCCESS;
  {
    nb::gil_scoped_release unlocked;
    status = function();
  }
  if (status == EPIFUSE_SUCCESS)
    return;
  raiseError(status == EPIFUSE_BAD_INPUT       ? PyExc_ValueError
             : status == EPIFUSE_BAD_INDEX     ? PyExc_IndexError
             : status == EPIFUSE_OUT_OF_MEMORY ? PyExc_MemoryError
                                               : PyExc_RuntimeError,
             epifuse_last_error());
}

static const char *cString(const std::string &text) {
  if (text.find('\0') != std::string::npos)
    raiseError(PyExc_ValueError, "embedded null character");
  return text.c_str();
}

static std::vector<const char *>
cStrings(const std::vector<std::string> &texts) {
  std::vector<const char *> pointers(texts.size());
  std::ranges::transform(texts, pointers.begin(), cString);
  return pointers;
}

static std::string stringOf(const nb::bytes &bytes) {
  return {bytes.c_str(), bytes.size()};
}

static int readThreadCount(nb::handle value) {
  if (value.is_none())
    return 0;
  if (!PyIndex_Check(value.ptr()))
    raiseError(PyExc_TypeError, "threads is a whole number or None");
  Py_ssize_t count = PyNumber_AsSsize_t(value.ptr(), nullptr);
  if (PyErr_Occurred())
    throw nb::python_error();
  if (count < 1)
    raiseError(PyExc_ValueError,
               "threads is at least 1, or None for every core");
  return static_cast<int>(std::min<Py_ssize_t>(count, INT_MAX));
}

/// Names and contents.
using Files = std::vector<std::pair<nb::bytes, nb::bytes>>;

namespace {

class Kernel {
public:
  Kernel(const nb::bytes &program, const Files &files,
         const std::vector<std::string> &operands, const std::string &function,
         const std::vector<std::string> &outputs,
         const std::vector<std::string> &types, const std::string &edges,
         std::pair<int64_t, int64_t> tile, std::optional<int64_t> maxWorkspace,
         bool reassociate, const std::string &quantize, bool usesOpenMp);
  Kernel(const Kernel &base, const nb::dict &values, bool borrows);
  /// Binds `name` to the copy that `source` holds.
  Kernel(const Kernel &base, const std::string &name, const Kernel &source,
         const std::string &sourceName);
  Kernel(const Kernel &) = delete;
  ~Kernel() { epifuse_free(handle); }

  /// `byName` is a dict or null.
  nb::object call(const nb::tuple &byPosition, PyObject *byName) const;
  /// Loads the code for these operands, and gives the types of its results.
  std::vector<std::string> load(const nb::args &values) const;
  nb::tuple operands() const;
  nb::dict boundValues() const;
  Files files() const;
  /// An object goes to `path`, and other output is returned.
  nb::bytes emit(const std::string &kind, const nb::bytes &path,
                 const nb::dict &types, const std::vector<std::string> &pack,
                 const std::string &name, const std::string &target,
                 const std::string &cpu, const std::string &march,
                 const std::string &mabi) const;

private:
  void readNames() {
    while (const char *name = epifuse_operand_name(handle, names.size()))
      names.push_back(name);
  }
  [[noreturn]] void refuseCall(const std::string &fault) const;
  size_t describeResults(const Arguments &operands, epifuse_array *results,
                         size_t room) const;
  nb::object allocateResults(const Arguments &operands) const;

  epifuse_kernel *handle = nullptr;
  std::vector<const char *> names;
  bool usesOpenMp;
  /// Whether a file or the options declare the operands' types.
  bool hasTypes = false;
};

} // namespace

Kernel::Kernel(const nb::bytes &program, const Files &files,
               const std::vector<std::string> &operands,
               const std::string &function,
               const std::vector<std::string> &outputs,
               const std::vector<std::string> &types, const std::string &edges,
               std::pair<int64_t, int64_t> tile,
               std::optional<int64_t> maxWorkspace, bool reassociate,
               const std::string &quantize, bool usesOpenMp)
    : usesOpenMp(usesOpenMp) {
  if (maxWorkspace && *maxWorkspace < 0)
    raiseError(PyExc_ValueError, "max_workspace is a number of bytes, or None");
  std::vector<const char *> order = cStrings(operands);
  std::vector<const char *> results = cStrings(outputs);
  std::vector<const char *> typeList = cStrings(types);
  std::vector<epifuse_file> views;
  views.reserve(files.size());
  for (const auto &[name, contents] : files)
    views.push_back({name.c_str(), contents.data(), contents.size()});
  epifuse_options options = {.size = sizeof options,
                             .operands = order.data(),
                             .operand_count = order.size(),
                             .function = cString(function),
                             .edges = cString(edges),
                             .tile_rows = tile.first,
                             .tile_columns = tile.second,
                             .max_workspace = maxWorkspace == 0
                                                  ? EPIFUSE_NO_WORKSPACE
                                                  : maxWorkspace.value_or(0),
                             .reassociate = reassociate,
                             .files = views.data(),
                             .file_count = views.size(),
                             .outputs = results.data(),
                             .output_count = results.size(),
                             .types = typeList.data(),
                             .type_count = typeList.size(),
                             .quantize = cString(quantize)};
  std::string source = stringOf(program);
  const char *text = cString(source);
  callUnlocked([&] { return epifuse_compile(text, &options, &handle); });
  hasTypes = !types.empty() || epifuse_program_file(handle, 0);
  readNames();
}

Kernel::Kernel(const Kernel &base, const nb::dict &values, bool borrows)
    : usesOpenMp(base.usesOpenMp), hasTypes(base.hasTypes) {
  std::vector<std::string> keys;
  Arguments arrays(values.size(), base.hasTypes);
  for (auto [key, value] : values)
    arrays.addOperand(value,
                      keys.emplace_back(nb::cast<std::string>(key)).c_str());
  std::vector<const char *> bound = cStrings(keys);
  callUnlocked([&] {
    return (borrows ? epifuse_borrow : epifuse_pack)(
        base.handle, bound.data(), arrays.data(), arrays.size(), &handle);
  });
  readNames();
}

Kernel::Kernel(const Kernel &base, const std::string &name,
               const Kernel &source, const std::string &sourceName)
    : usesOpenMp(base.usesOpenMp), hasTypes(base.hasTypes) {
  const char *to = cString(name);
  const char *from = cString(sourceName);
  callUnlocked([&] {
    return epifuse_share(base.handle, to, source.handle, from, &handle);
  });
  readNames();
}

void Kernel::refuseCall(const std::string &fault) const {
  std::string list;
  for (const char *name : names)
    list += (list.empty() ? "" : ", ") + std::string(name);
  raiseError(PyExc_TypeError, fault + "; this kernel takes (" + list + ")");
}

size_t Kernel::describeResults(const Arguments &operands,
                               epifuse_array *results, size_t room) const {
  callUnlocked([&] {
    return epifuse_describe_results(handle, operands.data(), operands.size(),
                                    results, &room);
  });
  return room;
}

std::vector<std::string> Kernel::load(const nb::args &values) const {
  if (values.size() != names.size())
    refuseCall(std::to_string(values.size()) + " operands are given");
  Arguments operands(names.size(), hasTypes);
  for (size_t index = 0; index < names.size(); ++index)
    operands.addOperand(values[index], names[index]);
  std::vector<epifuse_array> results(describeResults(operands, nullptr, 0));
  describeResults(operands, results.data(), results.size());
  std::vector<std::string> types(results.size());
  std::ranges::transform(results, types.begin(), describeType);
  return types;
}

nb::object Kernel::allocateResults(const Arguments &operands) const {
  epifuse_array only;
  size_t count = describeResults(operands, &only, 1);
  if (count == 1)
    return allocateLike(only);
  std::vector<epifuse_array> results(count);
  describeResults(operands, results.data(), count);
  nb::list arrays;
  for (const epifuse_array &result : results)
    arrays.append(allocateLike(result));
  return nb::tuple(arrays);
}

nb::object Kernel::call(const nb::tuple &byPosition, PyObject *byName) const {
  if (byPosition.size() > names.size())
    refuseCall(std::to_string(byPosition.size()) + " operands are given");
  std::vector<nb::handle> values(names.size());
  for (size_t index = 0; index < byPosition.size(); ++index)
    values[index] = byPosition[index];
  nb::object out = nb::none();
  int threadCount = 0;
  PyObject *key = nullptr;
  PyObject *value = nullptr;
  for (Py_ssize_t at = 0; byName && PyDict_Next(byName, &at, &key, &value);) {
    const char *text = PyUnicode_AsUTF8AndSize(key, nullptr);
    if (!text)
      throw nb::python_error();
    std::string_view name = text;
    auto operand = std::ranges::find(names, name);
    if (name == "out")
      out = nb::borrow(value);
    else if (name == "threads")
      threadCount = readThreadCount(value);
    else if (operand == names.end())
      refuseCall("'" + std::string(name) + "' is no operand of a call");
    else if (std::exchange(values[operand - names.begin()], value).is_valid())
      refuseCall("operand '" + std::string(name) + "' is given twice");
  }

  Arguments operands(names.size(), hasTypes);
  for (size_t index = 0; index < names.size(); ++index) {
    if (!values[index].is_valid())
      refuseCall("operand '" + std::string(names[index]) + "' is missing");
    operands.addOperand(values[index], names[index]);
  }
  if (out.is_none())
    out = allocateResults(operands);
  bool isTuple = PyTuple_Check(out.ptr());
  Arguments results(isTuple ? nb::len(out) : 1);
  if (isTuple)
    for (nb::handle result : out)
      results.addResult(result);
  else
    results.addResult(out);

  callUnlocked([&] {
    epifuse_threads threads = usesOpenMp ? epifuse_openmp_threads(threadCount)
                                         : epifuse_own_threads(threadCount);
    return epifuse_run(handle, operands.data(), operands.size(), results.data(),
                       results.size(), &threads);
  });
  return out;
}

nb::tuple Kernel::operands() const {
  nb::list list;
  for (const char *name : names)
    list.append(name);
  return nb::tuple(list);
}

nb::dict Kernel::boundValues() const {
  nb::dict values;
  epifuse_array value;
  while (const char *name =
             epifuse_bound_operand(handle, values.size(), &value))
    values[name] = copyToNumPy(value);
  return values;
}

Files Kernel::files() const {
  Files copies;
  while (const epifuse_file *file = epifuse_program_file(handle, copies.size()))
    copies.emplace_back(nb::bytes(file->name),
                        nb::bytes(file->contents, file->bytes));
  return copies;
}

static int kindOfOutput(std::string_view kind) {
  if (kind == "object")
    return EPIFUSE_EMIT_OBJECT;
  if (kind == "assembly")
    return EPIFUSE_EMIT_ASSEMBLY;
  return kind == "verbose" ? EPIFUSE_EMIT_VERBOSE_EXPLANATION
                           : EPIFUSE_EMIT_EXPLANATION;
}

nb::bytes Kernel::emit(const std::string &kind, const nb::bytes &path,
                       const nb::dict &types,
                       const std::vector<std::string> &pack,
                       const std::string &name, const std::string &target,
                       const std::string &cpu, const std::string &march,
                       const std::string &mabi) const {
  std::vector<std::string> texts;
  for (auto [key, type] : types) {
    auto operand = nb::cast<std::string>(key);
    Arguments example(1, hasTypes);
    if (!nb::isinstance<nb::str>(type))
      example.addOperand(type, operand.c_str());
    texts.push_back(operand + "=" +
                    (example.size() ? describeType(*example.data())
                                    : nb::cast<std::string>(type)));
  }
  std::vector<const char *> typeList = cStrings(texts);
  std::vector<const char *> packList = cStrings(pack);
  std::string file = stringOf(path);
  epifuse_emit_options options = {.size = sizeof options,
                                  .kind = kindOfOutput(kind),
                                  .types = typeList.data(),
                                  .type_count = typeList.size(),
                                  .pack = packList.data(),
                                  .pack_count = packList.size(),
                                  .name = cString(name),
                                  .target = cString(target),
                                  .cpu = cString(cpu),
                                  .march = cString(march),
                                  .mabi = cString(mabi),
                                  .path = cString(file)};
  using Output = std::optional<std::string>;
  Output output;
  auto receive = [](void *context, const char *contents, size_t bytes,
                    const char *) {
    static_cast<Output *>(context)->emplace(contents, bytes);
  };
  int status = EPIFUSE_SUCCESS;
  callUnlocked([&] {
    status = epifuse_emit(handle, &options, receive, &output);
    return output && status != EPIFUSE_OUT_OF_MEMORY ? EPIFUSE_SUCCESS : status;
  });
  // Once the output is received, only its files can fail.
  if (status != EPIFUSE_SUCCESS)
    raiseError(PyExc_OSError, epifuse_last_error());
  return nb::bytes(output->data(), output->size());
}

/// A slot spares each call the lookup and the dispatch of a method.
static PyObject *callKernel(PyObject *self, PyObject *byPosition,
                            PyObject *byName) {
  try {
    if (!nb::inst_ready(self))
      raiseError(PyExc_TypeError,
                 "this kernel is not initialized; epifuse.compile makes one");
    return nb::inst_ptr<Kernel>(self)
        ->call(nb::borrow<nb::tuple>(byPosition), byName)
        .release()
        .ptr();
  } catch (nb::python_error &error) {
    error.restore();
  } catch (const std::bad_alloc &) {
    PyErr_NoMemory();
  } catch (const std::exception &error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

static int runCommand(const std::vector<nb::bytes> &arguments) {
  std::vector<const char *> words;
  words.reserve(arguments.size());
  for (const nb::bytes &argument : arguments)
    words.push_back(argument.c_str());
  return epifuse_main(static_cast<int>(words.size()), words.data());
}

static nb::object callInDefaultMode(const nb::callable &function) {
  FloatModeScope defaultMode;
  return function();
}

NB_MODULE(_native, module) {
  // A kernel that a daemon thread or another module holds at exit is no leak.
  nb::set_leak_warnings(false);
  module.attr("__version__") = epifuse_version();
  module.def("main", runCommand);
  module.def("call_in_default_float_mode", callInDefaultMode);
  static const PyType_Slot slots[] = {
      {Py_tp_call, reinterpret_cast<void *>(callKernel)}, {}};
  nb::class_<Kernel>(module, "Kernel", nb::type_slots(slots))
      .def(nb::init<const nb::bytes &, const Files &,
                    const std::vector<std::string> &, const std::string &,
                    const std::vector<std::string> &,
                    const std::vector<std::string> &, const std::string &,
                    std::pair<int64_t, int64_t>, std::optional<int64_t>, bool,
                    const std::string &, bool>(),
           nb::kw_only(), "program"_a, "files"_a, "operands"_a, "function"_a,
           "outputs"_a, "types"_a, "edges"_a, "tile"_a,
           "max_workspace"_a.none(), "reassociate"_a, "quantize"_a, "openmp"_a)
      .def(nb::init<const Kernel &, const nb::dict &, bool>(), "base"_a,
           "values"_a, nb::kw_only(), "borrows"_a = false)
      .def(nb::init<const Kernel &, const std::string &, const Kernel &,
                    const std::string &>())
      .def("_load", &Kernel::load)
      .def_prop_ro("operands", &Kernel::operands,
                   "The operands that a call takes, in the order of its "
                   "positional arguments.")
      .def("_bound_values", &Kernel::boundValues)
      .def("_files", &Kernel::files)
      .def("_emit", &Kernel::emit);
}
