// Targets are data. What an instruction set can do (InstructionSet) is kept
// apart from how a core likes it used (Tuning), so a new core is one table row
// and no pass asks which architecture it is on.

#ifndef EPIFUSE_TARGET_TARGET_H
#define EPIFUSE_TARGET_TARGET_H

#include "epifuse/Target/Options.h"

#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <memory>

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace epifuse {

/// How an instruction set works on the first lanes of a vector.
enum class Masking : uint8_t {
  /// Every instruction takes a length (RVV).
  Length,
  /// Predicate registers, at little cost (AVX-512, SVE).
  Predicate,
  /// Masked loads and stores exist, but are slow (AVX2).
  Slow,
  /// Lane by lane (NEON).
  None,
};

struct InstructionSet {
  llvm::StringRef name;
  llvm::StringRef triple;
  /// LLVM's CPU name, features and ABI when the user refines nothing.
  llvm::StringRef cpu;
  llvm::StringRef features;
  llvm::StringRef abi;
  /// The qemu program, or empty if qemu cannot run this instruction set.
  llvm::StringRef emulator;
  /// The row of the tuning table for a core that has none of its own.
  llvm::StringRef defaultTuning;
  /// Marks packed weights. Part of their stored format.
  uint8_t packingTag;
  /// Another tag whose weights it reads, or 0. Users have weights from `host`
  /// that name the plainer instruction set of the same machine.
  uint8_t olderPackingTag = 0;
  unsigned pointerBits;
  unsigned vectorRegisters;
  /// The f32 lanes of one register; times `vscale` if it is scalable.
  unsigned lanes;
  bool scalable;
  /// How many registers can act as one vector (RVV's largest LMUL).
  unsigned maxLmul;
  Masking masking;
  /// Whether a multiply-add takes a scalar without a vector register for it.
  bool scalarMultiplier;
  /// Whether a load adds an index and an offset to its pointer for nothing.
  bool indexedLoads;
  /// Whether `x > 0 ? x : 0` becomes a maximum that lets a signalling NaN out.
  bool maximumLeaksSignallingNaN;
};

/// The multiply-adds that a product can be made of. Every target has F32 and
/// I16; the others come with an Extension.
enum class Instruction : uint8_t {
  F32,
  /// Two narrow floats into an f32 sum, rounded once.
  F16,
  BF16,
  /// Two values of k at once, with a rounding of its own.
  BF16Pairs,
  /// Into i32 sums: one, two or four values of k at once.
  I16,
  I16Pairs,
  I8Quads,
  U8I8Quads,
  /// The same by way of i16, which only weights of seven bits cannot overflow.
  U8I7Quads,
  /// A block of so many rows and columns, over eight values of k.
  I8Matrix2x2,
  I8Matrix4x4,
  /// The first, on weights that are packed for it alone.
  I8Matrix2x2Octets,
  /// No multiply-add: vectors of f16 to and from f32.
  F16Conversion,
};

/// An instruction that a target has if it has LLVM's `feature`.
struct Extension {
  llvm::StringRef instructionSet;
  llvm::StringRef feature;
  Instruction instruction;
  /// Empty where LLVM finds the instruction by itself. For a family of them,
  /// the start of their names.
  llvm::StringRef intrinsic;
  bool isBeyondQemu = false;
  /// The sum of the only vector lengths at which it is defined, or 0 for any.
  unsigned vectorBits = 0;
};

struct Tuning {
  /// LLVM's names of the cores that the row is for, separated by spaces.
  llvm::StringRef cores;
  /// The instruction set that it tunes.
  llvm::StringRef instructionSet;
  /// The core's vector length, which constants are packed for.
  unsigned vectorBits;
  /// Bytes of data cache that one core can count on.
  int64_t l1Bytes;
  int64_t l2Bytes;
  /// The register tile: MR rows of this many registers.
  unsigned tileRows;
  unsigned tileRegisters;
  /// Independent multiply-adds, in registers, that keep the core busy.
  unsigned busyRegisters;
  unsigned unroll;
  /// 0 for an out-of-order core. An in-order one has its loads issued ahead,
  /// and this is the smallest LMUL whose multiply-add hides a scalar load.
  unsigned pipelineLmul;
  /// Whether L2 feeds a tile at full speed, or its weights have to be in L1.
  bool streamsFromL2;
  /// Whether a K loop can afford to prefetch, and is known to gain by it.
  bool prefetches;
  /// Peak f32 flops a cycle.
  unsigned flopsPerCycle;
  /// Up to this many tiles of rows, reading plain f32 weights in place beats
  /// packing them. A stream reads this many of their rows at a time.
  unsigned streamTiles = 2;
  unsigned streamDepth = 12;

  /// The least multiply-adds that are worth a task: some twenty microseconds,
  /// which is several times what waking a thread takes.
  int64_t taskWork() const { return int64_t{flopsPerCycle} << 14; }
};

class Target {
public:
  /// Resolves the user's choices; what is wrong with them is an InputError.
  static llvm::Expected<Target> create(const TargetOptions &options);

  /// Whether this machine's CPU can execute the target's code.
  bool runsOnHost() const;
  std::unique_ptr<llvm::TargetMachine> createMachine() const;
  /// Null unless one of the target's extensions brings `instruction`.
  const Extension *find(Instruction instruction) const;

  InstructionSet instructions;
  Tuning tuning;
  /// What LLVM is told. `features` is a list such as "+m,+v", complete on
  /// RISC-V. `tuneCpu` never adds instructions.
  std::string cpu;
  std::string tuneCpu;
  std::string features;
  std::string abi;
  /// The shortest vector length that the code is right for.
  unsigned minVectorBits = 0;
  llvm::SmallVector<const Extension *> extensions;
  /// Whether a vector can have 64-bit elements.
  bool hasWideElements = true;
};

} // namespace epifuse

#endif // EPIFUSE_TARGET_TARGET_H
