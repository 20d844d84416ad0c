# Each stands before those that it needs, as a static link requires.
pkg_check_modules(TAPEGRAD_CODECS REQUIRED IMPORTED_TARGET jansson libpng libjpeg libwebpdemux libwebp zlib)

# The folders image, data, formats, report and fit add their sources to this library.
add_library(tapegrad_io SHARED cursor.c file.c gzip.c memory.c stored.c text_index.c)
add_library(tapegrad::io ALIAS tapegrad_io)
tapegrad_source_target(tapegrad_io)
set_target_properties(tapegrad_io PROPERTIES OUTPUT_NAME tapegrad-io)
tapegrad_use_system(tapegrad_io c_locale clock files memory_stream threads)
target_link_libraries(tapegrad_io PUBLIC tapegrad PRIVATE PkgConfig::TAPEGRAD_CODECS m)
