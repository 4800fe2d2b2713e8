# krepro_add_shards(WORKSPACE <dir> [COMPONENT <name>])
#
# Adds the targets krepro_pack, krepro_check and krepro_install for the architectures in
# GPU_TARGETS, and an install rule. Configuring reads files only: it pulls and installs nothing.
# docs/cmake.md in krepro's repository describes the options.

cmake_minimum_required(VERSION 3.21)
include_guard(GLOBAL)

option(HIPKERNELPROVIDER_REQUIRE_DVC_DESCRIPTORS "Fail when kernel data has not been pulled" OFF)
find_program(KREPRO_EXECUTABLE krepro REQUIRED)

function(_krepro_json_list out json key)
  set(items "")
  string(JSON count LENGTH "${json}" "${key}")
  if(count GREATER 0)
    math(EXPR last "${count} - 1")
    foreach(index RANGE ${last})
      string(JSON item GET "${json}" "${key}" ${index})
      string(REPLACE ";" "\\;" item "${item}")
      list(APPEND items "${item}")
    endforeach()
  endif()
  set(${out} "${items}" PARENT_SCOPE)
endfunction()

# Each producer has an option, such as HIPKERNELPROVIDER_ENABLE_FLYDSL. krepro knows which there are.
function(_krepro_define_switches)
  execute_process(COMMAND "${KREPRO_EXECUTABLE}" cmake switches
    OUTPUT_VARIABLE answer ERROR_VARIABLE error RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${KREPRO_EXECUTABLE} does not run (${status}):\n  ${error}")
  endif()
  _krepro_json_list(switches "${answer}" switches)
  foreach(switch IN LISTS switches)
    string(JSON variable GET "${switch}" variable)
    string(JSON help GET "${switch}" help)
    option(${variable} "${help}" ON)
  endforeach()
  set_property(GLOBAL PROPERTY _krepro_switches "${switches}")
endfunction()
_krepro_define_switches()

# krepro alone decides where rocm_kpack is. A CMake variable reaches it as an environment variable.
function(_krepro_command out)
  set(command "${CMAKE_COMMAND}" -E env)
  foreach(name HIPKERNELPROVIDER_KPACK_PYTHON_DIR ROCKE_KPACK_PYTHON_DIR
      HIPKERNELPROVIDER_KPACK_ALLOW_FETCH HIPKERNELPROVIDER_KPACK_GIT_REPO
      HIPKERNELPROVIDER_KPACK_GIT_REF)
    if(NOT "${${name}}" STREQUAL "")
      list(APPEND command "${name}=${${name}}")
    elseif(DEFINED ENV{${name}})
      list(APPEND command "${name}=$ENV{${name}}")
    endif()
  endforeach()
  set(${out} ${command} "${KREPRO_EXECUTABLE}" PARENT_SCOPE)
endfunction()

function(_krepro_plan out workspace)
  _krepro_command(krepro)
  string(REPLACE ";" "," targets "${GPU_TARGETS}")
  set(flags "--arch=${targets}")
  get_property(switches GLOBAL PROPERTY _krepro_switches)
  foreach(switch IN LISTS switches)
    string(JSON variable GET "${switch}" variable)
    string(JSON producer GET "${switch}" producer)
    if(NOT ${variable})
      list(APPEND flags "--disable=${producer}")
    endif()
  endforeach()
  execute_process(COMMAND ${krepro} cmake plan ${flags} WORKING_DIRECTORY "${workspace}"
    OUTPUT_VARIABLE plan ERROR_VARIABLE error RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "krepro cannot use ${workspace} (${status}):\n  ${error}")
  endif()
  set(${out} "${plan}" PARENT_SCOPE)
endfunction()

function(_krepro_report plan)
  string(JSON missing GET "${plan}" missing)
  string(JSON stale GET "${plan}" stale)
  if(NOT missing STREQUAL "" AND HIPKERNELPROVIDER_REQUIRE_DVC_DESCRIPTORS)
    message(FATAL_ERROR "Kernel data is missing:\n${missing}")
  elseif(NOT missing STREQUAL "")
    message(WARNING "Kernel data is missing, and will not be shipped:\n${missing}")
  endif()
  if(NOT stale STREQUAL "")
    message(WARNING "Kernels do not match their sources, so packing will fail:\n${stale}")
  endif()
  _krepro_json_list(notes "${plan}" notes)
  foreach(note IN LISTS notes)
    message(WARNING "  ${note}")
  endforeach()
  _krepro_json_list(dormant "${plan}" dormant)
  foreach(name IN LISTS dormant)
    message(STATUS "krepro: ${name} is dormant, with nothing for GPU_TARGETS")
  endforeach()
endfunction()

# Configure again when a record or a source changes, a pointer appears, or data is pulled.
function(_krepro_watch out plan workspace)
  _krepro_json_list(files "${plan}" depends)
  list(TRANSFORM files PREPEND "${workspace}/")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  _krepro_json_list(roots "${plan}" roots)
  foreach(root IN LISTS roots)
    string(REGEX REPLACE "([][*?])" "[\\1]" root "${workspace}/${root}")
    file(GLOB unused CONFIGURE_DEPENDS "${root}/*/*.dvc" "${root}/*/*/manifest.json")
  endforeach()
  set(${out} ${files} PARENT_SCOPE)
endfunction()

function(krepro_add_shards)
  cmake_parse_arguments(PARSE_ARGV 0 ARG "" "WORKSPACE;COMPONENT" "")
  if(NOT DEFINED ARG_WORKSPACE OR DEFINED ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "Usage: krepro_add_shards(WORKSPACE <dir> [COMPONENT <name>])")
  endif()
  if(NOT DEFINED ARG_COMPONENT)
    set(ARG_COMPONENT kernels)
  endif()
  get_filename_component(workspace "${ARG_WORKSPACE}" ABSOLUTE)
  _krepro_plan(plan "${workspace}")
  _krepro_report("${plan}")
  _krepro_watch(inputs "${plan}" "${workspace}")

  set(stage "${CMAKE_CURRENT_BINARY_DIR}/krepro")
  _krepro_json_list(shards "${plan}" shards)
  if(shards STREQUAL "")
    message(STATUS "krepro: no shard to pack")
    foreach(name krepro_pack krepro_check krepro_install)
      add_custom_target(${name})
    endforeach()
    return()
  endif()
  message(STATUS "krepro: shards for ${shards}")

  _krepro_command(krepro)
  _krepro_json_list(flags "${plan}" flags)
  list(APPEND flags --out "${stage}/tree")
  # Make does not notice a changed command line by itself.
  file(CONFIGURE OUTPUT "${stage}/command.txt" CONTENT "@krepro@ @flags@" @ONLY)
  add_custom_command(OUTPUT "${stage}/packed"
    COMMAND ${krepro} pack ${flags}
    COMMAND "${CMAKE_COMMAND}" -E touch "${stage}/packed"
    DEPENDS ${inputs} "${stage}/command.txt"
    WORKING_DIRECTORY "${workspace}" COMMENT "Packing kernel shards" VERBATIM)
  add_custom_target(krepro_pack ALL DEPENDS "${stage}/packed")
  # The check reads the bytes, so it runs in every build.
  add_custom_target(krepro_check ALL COMMAND ${krepro} check-shards ${flags}
    WORKING_DIRECTORY "${workspace}" VERBATIM)
  add_dependencies(krepro_check krepro_pack)

  install(DIRECTORY "${stage}/tree/lib" DESTINATION . COMPONENT "${ARG_COMPONENT}"
    PATTERN ".hkp-packed.stamp" EXCLUDE PATTERN "*.provenance.json.gz" EXCLUDE)
  add_custom_target(krepro_install VERBATIM
    COMMAND "${CMAKE_COMMAND}" --install "${CMAKE_CURRENT_BINARY_DIR}" --component "${ARG_COMPONENT}")
  add_dependencies(krepro_install krepro_check)
endfunction()
