cmake_minimum_required(VERSION 3.25)
set(CMAKE_OSX_DEPLOYMENT_TARGET 14.0 CACHE STRING "MLX needs macOS 14")
project(mlx_kernels LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python COMPONENTS Interpreter Development.Module REQUIRED)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)
find_package(MLX CONFIG REQUIRED)

set(csrc ${PROJECT_SOURCE_DIR}/mlx_kernels/csrc)
# Includes begin with csrc/ or metal/.
include_directories(${PROJECT_SOURCE_DIR}/mlx_kernels ${PROJECT_SOURCE_DIR})
# MLX's classes change layout without NDEBUG.
add_compile_definitions(NDEBUG)

# A kernel family is a folder in csrc/ and one in metal/, and needs no entry here.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${csrc}/*.cpp)
file(GLOB_RECURSE simd_sources CONFIGURE_DEPENDS ${csrc}/*_simd.cpp)
list(REMOVE_ITEM sources ${simd_sources})
if(APPLE)
  list(FILTER sources EXCLUDE REGEX "/(cuda_launcher|nvrtc)\\.cpp$")
  # MLX's own list names frameworks by their paths inside Xcode, which users need not have.
  set_target_properties(mlx PROPERTIES INTERFACE_LINK_LIBRARIES "")
  set(platform_libraries objc "-framework CoreFoundation" "-framework IOKit")
else()
  list(FILTER sources EXCLUDE REGEX "/metal_launcher\\.cpp$")
  find_package(Threads REQUIRED)
  set(platform_libraries Threads::Threads ${CMAKE_DL_LIBS})
endif()

# The kernels' text goes into the module, to be compiled on first use.
file(GLOB_RECURSE kernel_files RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS metal/*.h)
foreach(name ${kernel_files})
  file(READ ${name} text)
  string(APPEND entries "{\"${name}\", R\"metal(${text})metal\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${name})
endforeach()
configure_file(${csrc}/runtime/gpu/kernel_files.cpp.in kernel_files.cpp @ONLY)

nanobind_add_module(_ext NB_STATIC NOMINSIZE NB_DOMAIN mlx ${sources} ${PROJECT_BINARY_DIR}/kernel_files.cpp)
target_link_libraries(_ext PRIVATE mlx ${platform_libraries})
if(APPLE)
  # Python supplies these too, but they are not in nanobind's list.
  set(python_symbols _PyContextVar_Get _PyInstanceMethod_New)
  list(TRANSFORM python_symbols PREPEND "LINKER:-U,")
  target_link_options(_ext PRIVATE ${python_symbols})
endif()
target_compile_options(_ext PRIVATE $<$<CONFIG:Release>:-O2> -Wall)
# Most of the build's time would go into MLX's headers. So they are read once, and the files of a
# folder are compiled together.
set_target_properties(_ext PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(source ${sources})
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR}/mlx_kernels)
  string(MAKE_C_IDENTIFIER ${folder} group)
  if(source MATCHES "(bindings|test_seam)\\.cpp$")
    set(group bindings)
  endif()
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
endforeach()
target_precompile_headers(_ext PRIVATE <sstream> <mlx/ops.h> <mlx/primitives.h>)

# The FFT's butterflies are plain arithmetic, shared with the GPU, and the same in every lane.
set_source_files_properties(${csrc}/fft/cpu/pass_simd.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)

# Otherwise GCC keeps independent chains of instructions one after the other.
set_source_files_properties(${csrc}/elementwise/cpu_simd.cpp PROPERTIES
  COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns>")

function(add_simd_variant isa)
  add_library(simd_${isa} OBJECT ${simd_sources})
  target_compile_definitions(simd_${isa} PRIVATE MK_ISA=${isa})
  target_compile_options(simd_${isa} PRIVATE -ffp-contract=off ${ARGN})
  target_link_libraries(_ext PRIVATE simd_${isa})
endfunction()

if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_simd_variant(baseline)
else()
  # Few processors lack AVX2, so their variant is built quickly rather than well.
  add_simd_variant(baseline $<$<CONFIG:Release>:-O1>)
  # Keep in step with best_isa() in isa.cpp.
  set(avx2 -mavx2 -mfma -mf16c -mbmi2)
  add_simd_variant(avx2 ${avx2})
  add_simd_variant(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512bf16 -mavx512vnni)
endif()
