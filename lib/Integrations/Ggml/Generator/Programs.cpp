#include "Programs.h"

#include "../KernelTable.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace epifuse::ggml {

/// ggml's threads are awake, so that far less work is worth a task than in a
/// pool whose threads may sleep.
static constexpr const char *kSchedule =
    "epifuse.schedule = {task_work = 65536}";

static Source quantize(int groupDepth) {
  constexpr const char *kText = R"(
func.func @quantize(%x: tensor<?x?xf32>) -> (tensor<?x?xi8>, tensor<?x?xf32>) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %x, %c0 : tensor<?x?xf32>
  %k = tensor.dim %x, %c1 : tensor<?x?xf32>
  %two_a_group = affine.apply affine_map<(k) -> (2 * (k ceildiv {0}))>(%k)
  %bytes = tensor.empty(%m, %k) : tensor<?x?xi8>
  %summaries = tensor.empty(%m, %two_a_group) : tensor<?x?xf32>
  %y:2 = epifuse.quantize ins(%x : tensor<?x?xf32>)
      outs(%bytes, %summaries : tensor<?x?xi8>, tensor<?x?xf32>)
      attributes {{group_depth = {0}} {{
    epifuse.yield
  } -> tensor<?x?xi8>, tensor<?x?xf32>
  return %y#0, %y#1 : tensor<?x?xi8>, tensor<?x?xf32>
}
)";
  return {formatv("quantize{0}", groupDepth), formatv(kText, groupDepth)};
}

static std::string typeOf(const Format &format, const Numbers &plane) {
  std::string element = plane.bits() == 16 ? "f16" : "i8";
  if (!format.isQuantized())
    element = format.name;
  else if (&plane == &format.high)
    element = "i32";
  else if (plane.bits() == 4)
    element = "i4";
  return "tensor<?x?x" + element + ">";
}

/// `arrays` has the name and the type of each plane.
static std::string multiplyQuantized(const Format &format,
                                     ArrayRef<std::string> names,
                                     ArrayRef<std::string> types) {
  constexpr const char *kText = R"(
  %product = epifuse.grouped_product lhs(%x : tensor<?x?xi8>)
      rhs({0} : {1}) scales({2} : {3})
      {4}
      summaries(%summaries : tensor<?x?xf32>) outs(%empty : tensor<?x?xf32>)
      maps [affine_map<(m, n, k, g) -> (m, k)>, affine_map<(m, n, k, g) -> (k, n)>,
            affine_map<(m, n, k, g) -> (g, n)>, affine_map<(m, n, k, g) -> (m, n)>]
      {{quantizes, group_depth = {5}, epifuse.high_bits = {6}, epifuse.zero_point = {7},
       epifuse.block_depth = {8}{9}{10}, {11}})";
  std::string planes;
  if (names.size() > 2)
    planes = formatv("planes({0} : {1})", join(names.drop_front(2), ", "),
                     join(types.drop_front(2), ", "));
  return formatv(kText, names[0], types[0], names[1], types[1], planes,
                 format.groupDepth(), format.high.bits(), format.zeroPoint,
                 format.blockScales.bits() ? format.blockDepth() : 0,
                 format.offsets.bits() ? ", epifuse.has_offsets" : "",
                 format.isUnsigned ? ", is_unsigned" : "", kSchedule);
}

static std::string multiplyFloats(StringRef name, StringRef type) {
  constexpr const char *kText = R"(
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x?xf32>) -> tensor<?x?xf32>
  %product = linalg.matmul {{{2}} ins(%x, {0} : tensor<?x?xf32>, {1})
      outs(%zeros : tensor<?x?xf32>) -> tensor<?x?xf32>)";
  return formatv(kText, name, type, kSchedule);
}

static Source product(const Format &format, Epilogue epilogue) {
  constexpr const char *kText = R"(
func.func @product({0},
    %biases: tensor<?xf32>, %others: tensor<?x?xf32>) -> tensor<?x?xf32> {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %others, %c0 : tensor<?x?xf32>
  %n = tensor.dim %others, %c1 : tensor<?x?xf32>
  %empty = tensor.empty(%m, %n) : tensor<?x?xf32>{1}
  %y = linalg.generic {{
      indexing_maps = [affine_map<(m, n) -> (m, n)>, affine_map<(m, n) -> (n)>,
                       affine_map<(m, n) -> (m, n)>, affine_map<(m, n) -> (m, n)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%product, %biases, %others : tensor<?x?xf32>, tensor<?xf32>, tensor<?x?xf32>)
      outs(%empty : tensor<?x?xf32>) {{
  ^bb0(%sum: f32, %bias: f32, %other: f32, %unused: f32):
    %biased = arith.addf %sum, %bias : f32
    {2}
    linalg.yield %result : f32
  } -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}
)";
  std::vector<std::string> arguments = {"%x: tensor<?x?xf32>"};
  if (format.isQuantized())
    arguments = {"%x: tensor<?x?xi8>", "%summaries: tensor<?x?xf32>"};
  Source source;
  std::vector<std::string> names;
  std::vector<std::string> types;
  for (const Numbers *plane : format.planes()) {
    source.packed.push_back("arg" + utostr(arguments.size()));
    names.push_back("%" + source.packed.back());
    types.push_back(typeOf(format, *plane));
    arguments.push_back(names.back() + ": " + types.back());
  }

  std::string last = "add";
  std::string ending = "%result = arith.addf %biased, %other : f32";
  if (epilogue != Epilogue::Add) {
    last = epilogue == Epilogue::SiluGate ? "silu" : "gelu_tanh";
    ending = formatv("%gate = epifuse.{0} %other : f32\n"
                     "    %result = arith.mulf %gate, %biased : f32",
                     last);
  }
  source.name = formatv("{0}_{1}", format.name, last);
  source.text =
      formatv(kText, join(arguments, ",\n    "),
              format.isQuantized() ? multiplyQuantized(format, names, types)
                                   : multiplyFloats(names[0], types[0]),
              ending);
  return source;
}

std::vector<Source> listSources() {
  std::vector<Source> sources(FirstProduct);
  sources[Quantize16] = quantize(16);
  sources[Quantize32] = quantize(32);
  sources[RmsNorm] = {"rms_norm",
                      "rms_norm(x, gain, eps=epsilon)",
                      {"x=MxKxf32", "gain=Kxf32", "epsilon=f32"}};
  // G heads of queries share each of the H heads of keys and values.
  sources[Attention] = {"attention",
                        "softmax(q @ swapaxes(k, -1, -2) * scale + mask) @ v",
                        {"q=HxGxMxDxf32", "k=Hx1xNxDxf16", "v=Hx1xNxExf16",
                         "mask=MxNxf16", "scale=f32"}};
  for (const Format &format : kFormats)
    for (Epilogue epilogue : kEpilogues)
      sources.push_back(product(format, epilogue));
  return sources;
}

} // namespace epifuse::ggml
