# Runs while installing. Makes the sample configs name their inputs by absolute paths, so that they
# still work as copies, and in a directory that has a data/ of its own.
cmake_path(ABSOLUTE_PATH samples BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}")
cmake_path(ABSOLUTE_PATH samples)
file(GLOB configs RELATIVE "${CMAKE_CURRENT_LIST_DIR}/../configs"
     "${CMAKE_CURRENT_LIST_DIR}/../configs/*.json")
foreach(config IN LISTS configs)
  set(path "$ENV{DESTDIR}${samples}/configs/${config}")
  file(READ "${path}" text)
  string(REGEX REPLACE ": \"((configs|data)[/\"])" ": \"${samples}/\\1" text "${text}")
  file(WRITE "${path}" "${text}")
endforeach()
