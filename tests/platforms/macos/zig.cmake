# Read after project(), to fit CMake's idea of Apple's tools to zig's.
set(CMAKE_CXX_CREATE_STATIC_LIBRARY "${CMAKE_CXX_COMPILER} ar rcs <TARGET> <OBJECTS>")
string(REPLACE "-bundle" "-shared" CMAKE_SHARED_MODULE_CREATE_CXX_FLAGS
               "${CMAKE_SHARED_MODULE_CREATE_CXX_FLAGS}")
