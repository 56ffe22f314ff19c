include "llvm/Option/OptParser.td"

// An option is visible to the commands that take it.
def ForRun : OptionVisibility;
def ForCompile : OptionVisibility;
def ForVerify : OptionVisibility;
def ForExplain : OptionVisibility;
def ForBench : OptionVisibility;
def ForAccelerate : OptionVisibility;
defvar all = [ForRun, ForCompile, ForVerify, ForExplain, ForBench];
defvar allAndAccelerate = !listconcat(all, [ForAccelerate]);

class Switch<string name, list<OptionVisibility> commands, string help>
    : Flag<["--"], name>, Visibility<commands>, HelpText<help>;

// `--name VALUE` and `--name=VALUE`.
multiclass Valued<string name, string value, list<OptionVisibility> commands,
                  string help> {
  def NAME : Separate<["--"], name>, Visibility<commands>, MetaVarName<value>,
             HelpText<help>;
  def NAME#Joined : Joined<["--"], name#"=">, Visibility<commands>,
                    Alias<!cast<Option>(NAME)>;
}

def Help : Switch<"help", allAndAccelerate, "Print this help">;
def ShortHelp : Flag<["-"], "h">, Visibility<allAndAccelerate>, Alias<Help>;
def Version : Switch<"version", allAndAccelerate, "Print the version">;

def Output : Separate<["-"], "o">,
    Visibility<[ForRun, ForCompile, ForAccelerate]>,
    MetaVarName<"FILE">,
    HelpText<"Write to FILE, or with - to standard output">;
defm Name : Valued<"name", "NAME", all,
    "The C symbol (default: the stem of the output file)">;
defm Function : Valued<"function", "NAME", all,
    "Which function of a .mlir file to take">;
defm Result : Valued<"output", "NAME", all,
    "Compute only this result of the program (repeatable)">;
defm Quantize : Valued<"quantize", "TYPE", all,
    "Round the constant weights of products to i8 or i4">;
defm Emit : Valued<"emit", "KIND", [ForCompile],
    "obj (default), asm, llvm, mlir, selftest or reference">;
defm Stage : Valued<"stage", "STAGE", [ForCompile],
    "For --emit mlir: linalg, fused, planned, buffers, tiled,\nvector (default) or llvm">;
defm Weights : Valued<"weights", "FILE", [ForCompile],
    "Write the packed constants to FILE, and not into the object">;

defm Target : Valued<"target", "TARGET", allAndAccelerate,
    "host (default), riscv64, riscv32, x86-64-v3, x86-64-v4,\naarch64 or aarch64-sve">;
defm Cpu : Valued<"cpu", "NAME", allAndAccelerate,
    "Take the extensions and tuning of a core, such as spacemit-x60">;
defm March : Valued<"march", "ISA", allAndAccelerate,
    "The RISC-V extensions, such as rv32imafc_zve32f or rv64gc">;
defm Mabi : Valued<"mabi", "ABI", allAndAccelerate,
    "The RISC-V calling convention, such as ilp32f">;
defm Vlen : Valued<"vlen", "BITS", all,
    "The vector length that qemu emulates; it never changes the code">;

defm Edges : Valued<"edges", "HOW", all,
    "Boundary tiles: auto (default), static, dynamic or padded">;
defm Tile : Valued<"tile", "MxN", all, "The outer tile, such as 64x64">;
defm Pack : Valued<"pack", "NAME", all,
    "Pack this matrix once, ahead of the calls (repeatable)">;
defm MaxWorkspace : Valued<"max-workspace", "BYTES", all,
    "Cap one thread's scratch memory for a product">;
def Reassociate : Switch<"reassociate", allAndAccelerate,
    "Allow another order of summation where that is faster">;

defm Threads : Valued<"threads", "N", [ForRun, ForVerify, ForBench],
    "Threads (default: run all cores, verify up to 3, bench 1)">;
defm Seed : Valued<"seed", "N", [ForCompile, ForVerify, ForBench],
    "Seeds the data of verify, bench and a self-test (default: 1)">;
def Verbose : Switch<"verbose", [ForExplain],
    "Print every step in full, however many there are">;
def Profile : Switch<"profile", [ForBench],
    "Also print each step's time and share of peak">;
def Json : Switch<"json", [ForVerify, ForExplain, ForBench],
    "Print the report as JSON">;
