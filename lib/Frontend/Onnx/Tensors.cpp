// The three places where a tensor's data may be: `raw_data`, the field for its
// type, and another file.

#include "epifuse/Frontend/OnnxModel.h"
#include "epifuse/Support/Error.h"
#include "epifuse/Support/Messages.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/Path.h"

#include <array>
#include <cstring>

using namespace llvm;
using onnx::TensorProto;

namespace epifuse {

static_assert(endianness::native == endianness::little,
              "ONNX's raw data is used in place");

/// 0 for a type whose elements have no fixed size, or that is unknown.
static unsigned bitsOf(int32_t dataType) {
  static constexpr auto kBits = std::to_array<uint8_t>(
      {0,  32,  8,  8, 16, 16, 32, 64, 0, 8, 16, 64, 32, 64,
       64, 128, 16, 8, 8,  8,  8,  4,  4, 4, 8,  2,  2});
  return static_cast<uint32_t>(dataType) < kBits.size() ? kBits[dataType] : 0;
}

/// As in ONNX Runtime, the last entry of a key counts.
static StringRef externalEntry(const TensorProto &tensor, StringRef key) {
  for (const onnx::StringStringEntryProto &entry :
       reverse(tensor.external_data()))
    if (entry.key() == key)
      return entry.value();
  return "";
}

template <typename Owner>
static Array viewOf(const std::shared_ptr<Owner> &owner, StringRef bytes) {
  return Array(ElementType::U8, static_cast<int64_t>(bytes.size()),
               {owner, const_cast<char *>(bytes.data())});
}

Error OnnxModel::refuse(const TensorProto &tensor, const Twine &problem) const {
  return inputError("'" + file + "': the tensor '" + tensor.name() + "' " +
                    problem);
}

static bool isWithin(StringRef path, StringRef folder) {
  SmallString<256> real;
  if (sys::fs::real_path(folder.empty() ? "." : folder, real))
    return false;
  return path.consume_front(real) && (path.starts_with("/") || real == "/");
}

Expected<std::string>
OnnxModel::findExternalFile(const TensorProto &tensor) const {
  StringRef location = externalEntry(tensor, "location");
  if (location.empty() || location.contains('\0'))
    return refuse(tensor, "has external data, but no valid location for it");
  auto outside = [&] {
    return refuse(tensor, "has its external data in '" + location +
                              "', which is outside the model's folder; put "
                              "the data beside the model");
  };
  SmallString<256> path(location);
  sys::path::remove_dots(path, /*remove_dot_dot=*/true);
  if (sys::path::is_absolute(path) ||
      (!path.empty() && *sys::path::begin(path) == ".."))
    return outside();

  StringRef folder = sys::path::parent_path(file);
  path = folder;
  sys::path::append(path, location);
  SmallString<256> real;
  if (std::error_code error = sys::fs::real_path(path, real))
    return refuse(tensor, "has its external data in '" + path +
                              "', which is missing: " + error.message());
  // In a download cache, the model and its data both link into one folder.
  SmallString<256> realModel;
  if (!isWithin(real, folder) &&
      (sys::fs::real_path(file, realModel) ||
       !isWithin(real, sys::path::parent_path(realModel))))
    return outside();
  if (!sys::fs::is_regular_file(real))
    return refuse(tensor, "has its external data in '" + path +
                              "', which is not a file");
  return real.str().str();
}

std::vector<const TensorProto *> OnnxModel::sampleExternalTensors() const {
  std::vector<const TensorProto *> samples;
  StringSet<> locations;
  auto visit = [&](const TensorProto &tensor) {
    if (tensor.data_location() == TensorProto::EXTERNAL &&
        locations.insert(externalEntry(tensor, "location")).second)
      samples.push_back(&tensor);
  };
  for_each(graph().initializer(), visit);
  for (const onnx::NodeProto &node : graph().node())
    if (const onnx::AttributeProto *value = findAttribute(node, "value"))
      visit(value->t());
  return samples;
}

Expected<std::vector<std::string>> OnnxModel::externalLocations() const {
  std::vector<std::string> locations;
  for (const TensorProto *tensor : sampleExternalTensors()) {
    if (Error error = findExternalFile(*tensor).takeError())
      return error;
    locations.emplace_back(externalEntry(*tensor, "location"));
  }
  sort(locations);
  return locations;
}

Expected<ReadOnlyFile> OnnxModel::openExternal(const TensorProto &tensor,
                                               Holding holding,
                                               NamedFiles &opened) const {
  StringRef location = externalEntry(tensor, "location");
  // Real paths are absolute, and a location that is must still be refused.
  if (auto known = opened.find(location);
      known != opened.end() && !sys::path::is_absolute(location))
    return known->second;
  if (!readsFromDisk)
    return refuse(tensor, "has its external data in '" + location +
                              "', which is not among the given files");
  Expected<std::string> path = findExternalFile(tensor);
  if (!path)
    return path.takeError();
  ReadOnlyFile &data = opened[*path];
  if (!data)
    if (Error error = readInputFile(*path, holding).moveInto(data))
      return refuse(tensor,
                    "has external data, but " + toString(std::move(error)));
  return opened[location.str()] = data;
}

Expected<NamedFiles> OnnxModel::copyExternalFiles() const {
  NamedFiles opened;
  NamedFiles copies;
  for (const TensorProto *tensor : sampleExternalTensors())
    if (Error error =
            openExternal(*tensor, Holding::Copied, opened)
                .moveInto(copies[externalEntry(*tensor, "location").str()]))
      return error;
  return copies;
}

void OnnxModel::useExternalFiles(NamedFiles files) {
  externalFiles = std::move(files);
  readsFromDisk = false;
}

Expected<Array> OnnxModel::readExternal(const TensorProto &tensor,
                                        uint64_t size) const {
  if (count_if(tensor.external_data(),
               [](const auto &entry) { return entry.key() == "location"; }) > 1)
    return refuse(tensor,
                  "is damaged: its external data has several locations");
  Expected<ReadOnlyFile> data =
      openExternal(tensor, Holding::Mapped, externalFiles);
  if (!data)
    return data.takeError();
  uint64_t offset = 0;
  uint64_t length = 0;
  for (auto [key, number] : {std::pair{"offset", &offset}, {"length", &length}})
    if (StringRef text = externalEntry(tensor, key);
        !text.empty() && text.getAsInteger(10, *number))
      return refuse(tensor, formatv("is damaged: the {0} of its external data "
                                    "is '{1}'",
                                    key, text));
  // To ONNX Runtime, a length of 0 is one that is not given.
  if (length != 0 && length != size)
    return refuse(tensor, formatv("is damaged: it needs {0} bytes, but its "
                                  "external data has a length of {1}",
                                  size, length));
  StringRef bytes = bytesIn(**data);
  if (SaturatingAdd(offset, size) > bytes.size())
    return refuse(tensor,
                  formatv("needs {0} bytes of external data from byte {1} on, "
                          "but '{2}' has only {3}; it may be truncated",
                          size, offset, (*data)->getBufferIdentifier(),
                          bytes.size()));
  return viewOf(*data, bytes.substr(offset, size));
}

/// Narrow types are stored one value, or one packed byte, to a wider number.
template <typename Number>
static Expected<Array>
gather(const google::protobuf::RepeatedField<Number> &numbers, unsigned bits) {
  size_t width = std::min<size_t>(divideCeil(bits, 8), sizeof(Number));
  Expected<Array> bytes = Array::allocate(
      ElementType::U8, static_cast<int64_t>(numbers.size() * width));
  if (bytes)
    for (auto [index, number] : enumerate(numbers))
      std::memcpy(&bytes->bytes()[index * width], &number, width);
  return bytes;
}

static Expected<Array> gatherTypedField(const TensorProto &tensor,
                                        unsigned bits) {
  switch (tensor.data_type()) {
  case TensorProto::FLOAT:
  case TensorProto::COMPLEX64:
    return gather(tensor.float_data(), bits);
  case TensorProto::DOUBLE:
  case TensorProto::COMPLEX128:
    return gather(tensor.double_data(), bits);
  case TensorProto::INT64:
    return gather(tensor.int64_data(), bits);
  case TensorProto::UINT32:
  case TensorProto::UINT64:
    return gather(tensor.uint64_data(), bits);
  default:
    return gather(tensor.int32_data(), bits);
  }
}

Expected<Array> OnnxModel::readBytes(const TensorProto &tensor) const {
  unsigned bits = bitsOf(tensor.data_type());
  if (bits == 0)
    return refuse(tensor, "holds " + nameOfOnnxType(tensor.data_type()) +
                              ", which is not supported");
  // Even an empty tensor's other extents must have a product, for its strides.
  uint64_t totalBits = bits;
  for (int64_t extent : tensor.dims())
    totalBits = SaturatingMultiply<uint64_t>(totalBits, extent ? extent : 1);
  std::string shape = describeShape(to_vector(tensor.dims()));
  if (!isUInt<59>(totalBits))
    return refuse(tensor, "is damaged: it claims the shape " + shape);
  uint64_t size = is_contained(tensor.dims(), 0) ? 0 : divideCeil(totalBits, 8);
  if (tensor.data_location() == TensorProto::EXTERNAL)
    return readExternal(tensor, size);

  // Of a `raw_data` in the message and one in the file, the former came last.
  auto payload = payloads.find(&tensor);
  Expected<Array> bytes =
      tensor.has_raw_data()       ? viewOf(model, tensor.raw_data())
      : payload != payloads.end() ? viewOf(contents, payload->second)
                                  : gatherTypedField(tensor, bits);
  if (bytes && bytes->elementCount() != size)
    return refuse(tensor,
                  formatv("is damaged: {0} {1} is {2} bytes, but it holds {3}",
                          shape, nameOfOnnxType(tensor.data_type()), size,
                          bytes->elementCount()));
  return bytes;
}

Expected<Array> OnnxModel::readArray(const TensorProto &tensor) const {
  // Only a constant may be uint4.
  constexpr int32_t kOnnxUint4 = 21;
  std::optional<ElementType> type = elementTypeOfOnnx(tensor.data_type());
  if (tensor.data_type() == TensorProto::BOOL)
    type = ElementType::U8;
  else if (tensor.data_type() == kOnnxUint4)
    type = ElementType::U4;
  if (!type)
    return refuse(tensor, "holds " + nameOfOnnxType(tensor.data_type()) +
                              ", but the types are " + listElementTypes());
  Expected<Array> stored = readBytes(tensor);
  if (!stored)
    return stored;
  SmallVector<int64_t> shape = to_vector(tensor.dims());
  MutableArrayRef<char> bytes = stored->bytes();
  if (!isNibble(*type))
    return Array(*type, shape,
                 {std::make_shared<Array>(*stored), bytes.data()});

  Expected<Array> array = Array::allocate(*type, shape);
  if (!array)
    return array;
  MutableArrayRef<int8_t> values = array->elements<int8_t>();
  auto lowHalf = [isSigned = type == ElementType::I4](int byte) {
    return static_cast<int8_t>(isSigned ? SignExtend32<4>(byte) : byte & 0xf);
  };
  for (size_t index = 0; index < values.size() / 2; ++index) {
    auto pair = static_cast<uint8_t>(bytes[index]);
    values[2 * index] = lowHalf(pair);
    values[(2 * index) + 1] = lowHalf(pair >> 4);
  }
  if (values.size() % 2 != 0)
    values.back() = lowHalf(static_cast<uint8_t>(bytes.back()));
  return array;
}

} // namespace epifuse
