# Runs under cpack. Adds the packages that the program and the library link to. CPack's own search
# would take in the CUDA module as well, and then the package could not be installed without CUDA.
cmake_path(GET CPACK_OUTPUT_CONFIG_FILE PARENT_PATH folder)
set(folder "${folder}/shlibdeps")
file(WRITE "${folder}/debian/control" "Source: ${CPACK_PACKAGE_NAME}\n")
execute_process(COMMAND dpkg-shlibdeps -O ${CPACK_FT_LINKED}
  WORKING_DIRECTORY "${folder}" RESULT_VARIABLE failed OUTPUT_VARIABLE linked ERROR_VARIABLE problem)
if(failed OR NOT linked MATCHES "shlibs:Depends=([^\n]+)")
  message(FATAL_ERROR "dpkg-shlibdeps, of the package dpkg-dev, has failed: ${failed}\n${problem}")
endif()
string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", ${CMAKE_MATCH_1}")
