// Calls of functions and methods, whose arguments are bound as Python binds
// them.

#include "Parser.h"

#include "../Functions.h"
#include "../Operand.h"
#include "epifuse/Support/Messages.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

#include <array>

using namespace llvm;

namespace epifuse {

/// A function of whole arrays. A parameter's name says what it takes: see
/// Parser::store.
struct ArrayFunction {
  StringLiteral name;
  Node::Kind kind;
  StringLiteral parameters;
  bool isMethod = false;
};

static constexpr StringLiteral kOfReductions = "x, axis=None, keepdims=False";
static constexpr StringLiteral kOfPools =
    "x, size, stride=None, padding=0, dilation=1";
static constexpr bool kOrMethod = true;

static constexpr auto kArrayFunctions = std::to_array<ArrayFunction>({
    {"sum", Node::Kind::Sum, kOfReductions, kOrMethod},
    {"mean", Node::Kind::Mean, kOfReductions, kOrMethod},
    {"max", Node::Kind::Max, kOfReductions, kOrMethod},
    {"min", Node::Kind::Min, kOfReductions, kOrMethod},
    {"argmax", Node::Kind::Argmax, kOfReductions, kOrMethod},
    {"argmin", Node::Kind::Argmin, kOfReductions, kOrMethod},
    {"softmax", Node::Kind::Softmax, "x, axis=-1"},
    {"log_softmax", Node::Kind::LogSoftmax, "x, axis=-1"},
    {"layer_norm", Node::Kind::LayerNorm, "x, gain=None, bias=None, eps=1e-5"},
    {"rms_norm", Node::Kind::RmsNorm, "x, gain=None, eps=1e-6"},
    {"attention", Node::Kind::Attention,
     "q, k, v, mask=None, causal=False, scale=None"},
    {"conv2d", Node::Kind::Convolution,
     "x, w, stride=1, padding=0, dilation=1, groups=1"},
    {"conv_transpose2d", Node::Kind::TransposedConvolution,
     "x, w, stride=1, padding=0, output_padding=0, dilation=1, groups=1"},
    {"max_pool2d", Node::Kind::MaxPool, kOfPools},
    {"avg_pool2d", Node::Kind::AveragePool, kOfPools},
    {"quantize", Node::Kind::Quantize, "x"},
    {"dequant", Node::Kind::Dequantize,
     "w, scales, zero_points=None, group=None"},
    {"concat", Node::Kind::Concat, "arrays, axis=0"},
    {"concatenate", Node::Kind::Concat, "arrays, axis=0"},
    {"reshape", Node::Kind::Reshape, "x, shape", kOrMethod},
    {"transpose", Node::Kind::Permute, "x, axes=None", kOrMethod},
    {"swapaxes", Node::Kind::SwapAxes, "x, axis1, axis2", kOrMethod},
    {"broadcast_to", Node::Kind::BroadcastTo, "x, shape"},
    {"arange", Node::Kind::Arange, "start, stop=None"},
});

static const ArrayFunction *findArrayFunction(StringRef name) {
  for (const ArrayFunction &function : kArrayFunctions)
    if (function.name == name)
      return &function;
  return nullptr;
}

bool Parser::isMethod(StringRef name) {
  const ArrayFunction *function = findArrayFunction(name);
  return function && function->isMethod;
}

bool Parser::isFunction(StringRef name) {
  return findFunction(name) || findArrayFunction(name);
}

bool Parser::atWord(StringRef word) const {
  return peek() == word && !isKnown(word) &&
         is_contained<StringRef>({",", ")", "]", ":"}, peek(1));
}

Error Parser::parseArguments(Arguments &arguments, bool takesWords) {
  while (!consume(")")) {
    Argument argument{.token = peek(),
                      .hasKeyword = at(Token::Kind::Name) && peek(1) == "="};
    if (argument.hasKeyword)
      tokens = tokens.drop_front(2);
    if (takesWords && atWord("None"))
      argument.node = add({.kind = Node::Kind::None, .token = take()});
    else if (takesWords && (atWord("True") || atWord("False")))
      argument.node = addInteger(argument.token, take() == "True");
    else if (Error error = parseComparison().moveInto(argument.node))
      return error;
    arguments.push_back(argument);
    if (!consume(",") && peek() != ")")
      return expected("',' or ')'");
  }
  return Error::success();
}

static bool takesSeveralAxes(Node::Kind kind) {
  return is_contained({Node::Kind::Sum, Node::Kind::Mean, Node::Kind::Max,
                       Node::Kind::Min, Node::Kind::Permute},
                      kind);
}

/// The most numbers that a setting of a window has, and 0 for other parameters.
static size_t countOfSetting(StringRef parameter) {
  return StringSwitch<size_t>(parameter)
      .Case("groups", 1)
      .Cases({"size", "stride", "dilation", "output_padding"}, 2)
      .Case("padding", 4)
      .Default(0);
}

Error Parser::store(Node &call, StringRef parameter, bool isOptional,
                    const Argument &argument) const {
  const Node &node = nodeAt(argument.node);
  auto refuse = [&](const Twine &accepted) {
    return error(argument.token,
                 "'" + parameter + "' of " + call.token + " is " + accepted);
  };
  bool isNone = node.kind == Node::Kind::None;
  bool isTuple = node.kind == Node::Kind::Tuple;
  ArrayRef<unsigned> items = isTuple ? ArrayRef(node.parts) : argument.node;

  if (parameter == "keepdims" || parameter == "causal") {
    if (node.integer != 0 && node.integer != 1)
      return refuse("True or False");
    call.flag = node.integer == 1;
  } else if (parameter == "group") {
    constexpr int64_t kLongestGroup = 1 << 24;
    if (!isNone && (node.integer < 1 || node.integer > kLongestGroup ||
                    !node.isIntegerLiteral))
      return refuse("None or a whole number from 1 to " + Twine(kLongestGroup));
    call.integer = node.integer;
  } else if (parameter.starts_with("ax")) {
    bool takesSeveral = takesSeveralAxes(call.kind);
    if (isNone && isOptional)
      return Error::success();
    if ((isTuple && !takesSeveral) || !all_of(items, [&](unsigned item) {
          return nodeAt(item).isIntegerLiteral;
        }))
      return refuse(Twine("a whole number") +
                    (takesSeveral ? ", a tuple of them" : "") +
                    (isOptional ? " or None" : ""));
    if (!call.axes)
      call.axes.emplace();
    for (unsigned item : items)
      call.axes->push_back(boundedValueOf(nodeAt(item)));
  } else if (parameter == "shape") {
    if (!all_of(items, [&](unsigned item) {
          return nodeAt(item).isWhole() || nodeAt(item).isTuple();
        }))
      return refuse("a tuple of sizes, such as (x.shape[0], -1, 64)");
    append_range(call.parts, items);
  } else if (parameter == "start" || parameter == "stop") {
    if (node.isWhole())
      call.parts.push_back(argument.node);
    else if (!isNone || !isOptional)
      return refuse("a whole number or a size, such as x.shape[0]");
  } else if (size_t most = countOfSetting(parameter)) {
    if (isNone && isOptional)
      return Error::success();
    if (!isPowerOf2_64(items.size()) || items.size() > most ||
        !all_of(items, [&](unsigned item) { return nodeAt(item).isWhole(); }))
      return refuse(most == 1   ? "a whole number"
                    : most == 2 ? "a whole number or a pair of them"
                                : "a whole number, a pair of them, or (top, "
                                  "left, bottom, right)");
    call.settings.push_back({parameter, argument.token, to_vector<2>(items)});
  } else if (parameter == "arrays") {
    if (!isTuple || items.empty())
      return refuse("a tuple of arrays, as in concat((a, b), axis=-1)");
    append_range(call.arguments, items);
  } else {
    if (isNone && !isOptional)
      return refuse("an array or a number, not None");
    call.arguments.push_back(argument.node);
  }
  return Error::success();
}

Parser::Parsed Parser::bind(const ArrayFunction &function, StringRef name,
                            ArrayRef<Argument> arguments) {
  std::string usage = (name + "(" + function.parameters + ")").str();
  SmallVector<StringRef> parameters;
  function.parameters.split(parameters, ", ");
  auto names = map_to_vector(parameters, [](StringRef parameter) {
    return parameter.split('=').first;
  });

  SmallVector<std::optional<Argument>> bound(parameters.size());
  bool hasKeywords = false;
  for (auto [position, argument] : enumerate(arguments)) {
    if (hasKeywords && !argument.hasKeyword)
      return error(
          argument.token,
          "an argument with no keyword cannot follow one that has one");
    hasKeywords = argument.hasKeyword;
    size_t slot =
        hasKeywords ? find(names, argument.token) - names.begin() : position;
    if (slot >= bound.size() && hasKeywords)
      return error(argument.token, usage + " has no parameter '" +
                                       argument.token + "'" +
                                       suggestNames(argument.token, names));
    if (slot >= bound.size())
      return error(argument.token, usage + " takes at most " +
                                       Twine(bound.size()) + " arguments");
    if (std::exchange(bound[slot], argument))
      return error(argument.token, "'" + argument.token + "' is given twice");
  }

  Node call{.kind = function.kind, .token = name};
  for (auto [text, argument] : zip_equal(parameters, bound)) {
    auto [parameter, usual] = text.split('=');
    if (!argument && usual.empty())
      return error(name, usage + " lacks its argument '" + parameter + "'");
    if (!argument) {
      argument = {.token = name};
      if (int64_t integer = 0; usual == "False" || to_integer(usual, integer))
        argument->node = addInteger(name, integer);
      else
        argument->node = add(
            {.kind = usual == "None" ? Node::Kind::None : Node::Kind::Literal,
             .token = name,
             .number = parseNumber(usual)});
    }
    if (Error error = store(call, parameter, usual == "None", *argument))
      return error;
  }
  return add(std::move(call));
}

Parser::Parsed Parser::parseMethod(StringRef name, unsigned array) {
  const ArrayFunction &function = *findArrayFunction(name);
  Arguments arguments = {{.token = name, .node = array}};
  if (Error error = parseArguments(arguments, /*takesWords=*/true))
    return error;
  // These two also take the items of their tuple one by one.
  if ((function.kind == Node::Kind::Reshape ||
       function.kind == Node::Kind::Permute) &&
      arguments.size() > 2 && !arguments.back().hasKeyword) {
    Node tuple{.kind = Node::Kind::Tuple, .token = name};
    for (const Argument &argument : drop_begin(arguments))
      if (Error error = splice(tuple, argument.node))
        return error;
    arguments.truncate(2);
    arguments.back().node = add(tuple);
  }
  return bind(function, name, arguments);
}

Parser::Parsed Parser::parseCall(StringRef name) {
  Arguments arguments;
  if (const ArrayFunction *function = findArrayFunction(name)) {
    if (Error error = parseArguments(arguments, /*takesWords=*/true))
      return error;
    return bind(*function, name, arguments);
  }

  Node call{.kind = Node::Kind::Elementwise,
            .token = name,
            .function = findFunction(name)};
  StringRef parameters = "x";
  if (call.function) {
    parameters = call.function->parameters;
  } else if (std::optional<ElementType> type = elementTypeNamed(name)) {
    call.kind = Node::Kind::Cast;
    call.type = *type;
  } else if (isElementTypeName(name)) {
    return error(name, "there is no " + name + "(); the types are " +
                           listElementTypes());
  } else {
    SmallVector<StringRef> names = functionNames();
    for (const ArrayFunction &function : kArrayFunctions)
      names.push_back(function.name);
    std::string advice = suggestNames(name, names);
    if (advice.empty())
      advice = "; the functions are '" + join(names, "', '") + "'";
    return error(name, "unknown function '" + name + "'" + advice);
  }

  std::string usage = (name + "(" + parameters + ")").str();
  if (Error error = parseArguments(arguments, /*takesWords=*/false))
    return error;
  for (const Argument &argument : arguments) {
    if (argument.hasKeyword)
      return error(argument.token, "arguments go by position: " + usage);
    call.arguments.push_back(argument.node);
  }
  size_t arity = parameters.count(',') + 1;
  if (call.arguments.size() != arity)
    return error(name, usage + " takes " + Twine(arity) +
                           (arity == 1 ? " argument" : " arguments") +
                           ", not " + Twine(call.arguments.size()));
  return add(call);
}

} // namespace epifuse
