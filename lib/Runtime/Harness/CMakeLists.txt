# The harness is compiled for every calling convention that a kernel can have, and the objects go
# into one archive that EpifuseRuntime embeds. A member is named ARCHITECTURE-ABI-SOURCE.o.

find_program(HARNESS_COMPILER clang PATHS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH REQUIRED)
set(headers Call.h Job.h System.h Timing.h ../ProfileTable.h ../Shim.h ../../Target/CpuReport.h)

function(add_harness architecture abi)
  foreach(source Call Harness System Timing)
    set(object ${architecture}-${abi}-${source}.o)
    add_custom_command(OUTPUT ${object}
      COMMAND ${HARNESS_COMPILER} --target=${architecture}-linux-gnu ${ARGN} -std=c11 -O1 -Wall
              -Wextra -ffreestanding -nostdlibinc -fno-stack-protector -fasynchronous-unwind-tables
              -c ${CMAKE_CURRENT_SOURCE_DIR}/${source}.c -o ${object}
      DEPENDS ${source}.c ${headers})
    list(APPEND objects ${object})
  endforeach()
  set(objects ${objects} PARENT_SCOPE)
endfunction()

set(objects)
add_harness(x86_64 "" -fcf-protection=full)
add_harness(aarch64 "" -mbranch-protection=bti+pac-ret+gcs)
add_harness(riscv64 lp64 -march=rv64imf -mabi=lp64)
add_harness(riscv64 lp64f -march=rv64imf -mabi=lp64f)
add_harness(riscv64 lp64d -march=rv64imfd -mabi=lp64d)
add_harness(riscv32 ilp32 -march=rv32imf -mabi=ilp32)
add_harness(riscv32 ilp32f -march=rv32imf -mabi=ilp32f)
add_harness(riscv32 ilp32d -march=rv32imfd -mabi=ilp32d)

add_custom_command(OUTPUT Harness.a
  COMMAND ${CMAKE_COMMAND} -E rm -f Harness.a
  COMMAND llvm-ar rcS Harness.a ${objects}
  DEPENDS ${objects})
add_custom_target(epifuse-harness DEPENDS Harness.a)
