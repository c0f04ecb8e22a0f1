# Read after project(), to fit what CMake and nanobind tell Apple's linker to zig's.
set(CMAKE_CXX_FLAGS "-g0 -fno-sanitize=undefined")
string(REPLACE "-bundle" "-shared" CMAKE_SHARED_MODULE_CREATE_CXX_FLAGS
               "${CMAKE_SHARED_MODULE_CREATE_CXX_FLAGS}")

# nanobind lets a list of Python's symbols stay unbound. Zig takes that list as a library stub.
function(stub_python)
  file(READ ${nanobind_ROOT}/darwin-ld-cpython.sym options)
  get_target_property(own_options _ext LINK_OPTIONS)
  string(REGEX MATCHALL "_+Py[A-Za-z0-9_]+" symbols "${options} ${own_options}")
  list(JOIN symbols ", " symbols)
  file(CONFIGURE OUTPUT python.tbd CONTENT "--- !tapi-tbd
tbd-version: 4
targets: [ arm64-macos ]
install-name: 'python'
exports:
  - targets: [ arm64-macos ]
    symbols: [ ${symbols} ]
...
")
  set_target_properties(nanobind-static PROPERTIES INTERFACE_LINK_OPTIONS "")
  set_target_properties(_ext PROPERTIES LINK_OPTIONS ${CMAKE_BINARY_DIR}/python.tbd)
endfunction()
cmake_language(DEFER CALL stub_python)

# This machine's own archiver writes an index that a Mach-O linker cannot read.
set(CMAKE_CXX_CREATE_STATIC_LIBRARY "${CMAKE_CXX_COMPILER} ar rcs --format=darwin <TARGET> <OBJECTS>")
