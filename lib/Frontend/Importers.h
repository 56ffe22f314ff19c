// The front ends behind Program.h, and what they all write on their function.

#ifndef EPIFUSE_LIB_FRONTEND_IMPORTERS_H
#define EPIFUSE_LIB_FRONTEND_IMPORTERS_H

#include "Expression/Shapes.h"
#include "epifuse/Frontend/Program.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace epifuse {

constexpr llvm::StringLiteral kFunctionName = "kernel";

using ImportedModule = llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>;

bool isOnnxFile(const Program &program);

void loadInputDialects(mlir::MLIRContext &context);

ImportedModule importExpression(const Program &program,
                                mlir::MLIRContext &context);
ImportedModule importMlirFile(const Program &program,
                              mlir::MLIRContext &context);
ImportedModule importOnnxFile(const Program &program,
                              mlir::MLIRContext &context);

OperandShapes shapesOf(const Program &program);
/// The most general shapes that the operands, which are all data, can be given.
llvm::Expected<OperandShapes> generalizeForExpression(const Program &program);
/// These also convert the data to the element types that the file declares.
llvm::Expected<OperandShapes> generalizeForMlirFile(Program &program);
llvm::Expected<OperandShapes> generalizeForOnnxFile(Program &program);

llvm::Error checkOperands(llvm::ArrayRef<Operand> operands);

/// Gives `operand` the type that the file at `path` declares for it. Data is
/// converted, with a notice.
llvm::Error convertOperand(Operand &operand, ElementType declared,
                           llvm::StringRef path);

/// Parses a file into a module with nothing but the chosen function, which then
/// refers to no other symbol. An empty `function` means the only one.
ImportedModule readMlirFunction(const Program &program,
                                mlir::MLIRContext &context);

/// The shape of the MLIR type that `operand` has.
llvm::SmallVector<int64_t> typeShapeOf(const Operand &operand);

/// Records the name, size names, sign and packing of `operand` on an argument.
void annotateArgument(mlir::func::FuncOp function, unsigned index,
                      const Operand &operand);

/// `out`, or among several results `out0`, `out1` and so on.
std::string defaultResultName(size_t index, size_t count);

/// Adds a function with an empty body and no results. Its arguments are those
/// of `operands` that are not data.
mlir::func::FuncOp createFunction(mlir::ModuleOp module,
                                  llvm::ArrayRef<Operand> operands);

void eraseDeadOps(mlir::func::FuncOp function);

} // namespace epifuse

#endif // EPIFUSE_LIB_FRONTEND_IMPORTERS_H
