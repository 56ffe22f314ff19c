// An expression, parsed. It is a list of nodes in which arguments come before
// their users, so nothing after the parser recurses. A variable is only another
// name for a node.

#ifndef EPIFUSE_LIB_FRONTEND_EXPRESSION_SYNTAX_H
#define EPIFUSE_LIB_FRONTEND_EXPRESSION_SYNTAX_H

#include "epifuse/Frontend/Program.h"

namespace epifuse {

struct ElementwiseFunction;

/// One item between the brackets of `x[...]`.
struct Subscript {
  enum class Kind : uint8_t { Slice, Position, Array, NewAxis, Ellipsis };

  Kind kind = Kind::Slice;
  llvm::StringRef token;
  /// Indices of nodes. A Position or an Array has only `start`.
  std::optional<unsigned> start, stop;
  int64_t step = 1;
};

/// An argument that says how a window moves, such as `stride=(2, 1)`.
struct Setting {
  llvm::StringRef name, token;
  /// Indices of nodes that are whole.
  llvm::SmallVector<unsigned, 2> items;
};

struct Node {
  enum class Kind : uint8_t {
    Operand,
    Literal,
    Elementwise,
    Cast,
    /// `dequant(w, scales, zero_points, group)`. `integer` holds the last.
    Dequantize,
    Quantize,
    Matmul,
    /// `.T`, which refuses a batch.
    Transpose,
    /// `.mT`, which refuses a vector.
    MatrixTranspose,

    Sum,
    Mean,
    Max,
    Min,
    Argmax,
    Argmin,
    Softmax,
    LogSoftmax,
    LayerNorm,
    RmsNorm,
    Attention,

    Convolution,
    TransposedConvolution,
    MaxPool,
    AveragePool,

    /// `x[...]`. Its arguments are `x` and the arrays among its subscripts.
    Index,
    Concat,
    Reshape,
    /// `transpose(x, axes)`.
    Permute,
    SwapAxes,
    BroadcastTo,
    Arange,

    /// `x.shape[i]`.
    Length,
    /// `+ - * //` of lengths and whole numbers.
    Formula,
    /// `x.shape[i:j]`, and `x.shape` itself.
    Shape,
    Tuple,
    /// An optional argument that is left out.
    None,
  };

  /// Whether it is a whole number that the operands' shapes decide. Such a one
  /// can be a size, and as a value it takes the type of what it meets.
  bool isWhole() const {
    return isIntegerLiteral || kind == Kind::Length || kind == Kind::Formula;
  }
  bool isTuple() const { return kind == Kind::Tuple || kind == Kind::Shape; }

  Kind kind;
  /// The name, number or operator, as a part of the source.
  llvm::StringRef token;
  /// Indices of the earlier nodes whose elements it reads.
  llvm::SmallVector<unsigned, 3> arguments;
  /// Indices of other earlier nodes: a tuple's items, the sizes that a call is
  /// given, the sides of a formula, or the array whose shape is asked for.
  llvm::SmallVector<unsigned, 2> parts;
  /// An index into Program::operands.
  unsigned operand = 0;
  /// The value of a literal, or in f64 that of arithmetic on literals.
  std::optional<double> number;
  /// A literal with no point or exponent takes the type of what it meets.
  bool isIntegerLiteral = false;
  /// Its exact value, if that is an i64.
  std::optional<int64_t> integer;
  /// What a cast gives.
  ElementType type = ElementType::F32;
  const ElementwiseFunction *function = nullptr;
  /// As they are written, so a negative one counts from the end. Nothing stands
  /// for None. A Shape has the bounds of its slice here.
  std::optional<llvm::SmallVector<int64_t, 2>> axes;
  /// `keepdims` or `causal`.
  bool flag = false;
  std::vector<Subscript> subscripts;
  /// In the order of the parameters, but for those that are None.
  std::vector<Setting> settings;
};

/// Longer than any axis, and far from an overflow.
constexpr int64_t kBeyondAnyAxis = int64_t{1} << 57;

/// An integer literal as a size or a position, so at most kBeyondAnyAxis from
/// 0.
int64_t boundedValueOf(const Node &literal);

struct Syntax {
  struct Result {
    unsigned node;
    /// The variable that the last statement calls it by, if any.
    llvm::StringRef name;
  };

  std::vector<Node> nodes;
  llvm::SmallVector<Result> results;
};

/// Parses the source and resolves its names. The result points into `program`.
llvm::Expected<Syntax> parseExpression(const Program &program);

/// The same, but each name that is not known becomes a new operand.
llvm::Expected<Syntax> parseAndAddOperands(Program &program);

/// An InputError that shows `source` with a caret under `token`, a part of it.
llvm::Error errorAt(llvm::StringRef source, llvm::StringRef token,
                    const llvm::Twine &message);

} // namespace epifuse

#endif // EPIFUSE_LIB_FRONTEND_EXPRESSION_SYNTAX_H
