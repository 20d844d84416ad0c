tapegrad_core_part(cpu backend.c isa.c parallel.c topk.c)
target_link_libraries(tapegrad_cpu PRIVATE OpenMP::OpenMP_C)

set(avx2_flags -mavx2 -mfma -mf16c)
set(avx512_flags ${avx2_flags} -mavx512f -mavx512dq -mavx512bw -mavx512vl)

# Compiles sources for one instruction set and precision. isa.c lists the variants.
function(tapegrad_cpu_variant isa precision)
  set(part cpu_${isa}_f${precision})
  tapegrad_core_part(${part} ${ARGN})
  target_compile_definitions(tapegrad_${part} PRIVATE TGI_ISA=${isa} TGI_PRECISION=${precision})
  target_compile_options(tapegrad_${part} PRIVATE ${${isa}_flags})
  target_link_libraries(tapegrad_${part} PRIVATE PkgConfig::SLEEF)
endfunction()

tapegrad_cpu_variant(portable 32 plain.c)
tapegrad_cpu_variant(portable 64 plain.c)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  tapegrad_cpu_variant(avx2 32 plain.c)
  tapegrad_cpu_variant(avx2 64 plain.c)
endif()
