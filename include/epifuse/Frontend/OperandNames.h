// What a program takes, for callers that are not told by a command line.

#ifndef EPIFUSE_FRONTEND_OPERANDNAMES_H
#define EPIFUSE_FRONTEND_OPERANDNAMES_H

#include "epifuse/Frontend/Program.h"
#include "epifuse/Sizes/Extent.h"

namespace epifuse {

/// Whether the source is the path of a file, which has its own types.
bool isProgramFile(const Program &program);

/// As parseOperand, but wide integers stay i64 if the program is a file, which
/// may declare them so.
llvm::Expected<Operand> parseOperandOf(const Program &program,
                                       llvm::StringRef text,
                                       bool staysConstant = false);

/// Whether a program's file could take an operand of this name.
llvm::Expected<bool> fileTakesOperand(const Program &program,
                                      llvm::StringRef name);

/// The other files that a program's file takes its data from, relative to its
/// folder.
llvm::Expected<std::vector<std::string>> findDataFiles(const Program &program);

/// Checks an expression's syntax. If `program` has no operands, it gets those
/// that the expression names, in order of first appearance. Each is given a
/// likely shape of twos: a matrix if it feeds a product, and else a vector.
llvm::Error discoverOperands(Program &program);

/// In place of discoverOperands: gives an expression the `typed` operands,
/// which must be all that it names, and checks their shapes. They keep the
/// order of those that `program` has, or else take that of first appearance.
llvm::Error declareOperands(Program &program, std::vector<Operand> typed);

/// What an expression with types takes for granted, such as that no slice is
/// clamped: none of these extents is negative. Their sizes number the axes of
/// all operands in a row. Other data needs takeDataAsArguments again.
llvm::Expected<std::vector<Extent>> findAssumptions(const Program &program);

} // namespace epifuse

#endif // EPIFUSE_FRONTEND_OPERANDNAMES_H
