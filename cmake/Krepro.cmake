# krepro_add_shards(WORKSPACE <dir> [NAME <prefix>] [COMPONENT <name>] [STAGE_DIR <dir>]
#                   [SYMBOLS <file or target>] [DEPENDS <target>...])
#
# Packs, checks, stages and installs the shards for the architectures in GPU_TARGETS, and generates
# the C headers. Configuring pulls and installs nothing.
# docs/reference/cmake.md in krepro's repository describes the targets and the options.

# cmake_minimum_required() would overwrite the caller's CMAKE_MINIMUM_REQUIRED_VERSION.
if(CMAKE_VERSION VERSION_LESS 3.21)
  message(FATAL_ERROR "Krepro.cmake needs CMake 3.21 or later, but this is CMake ${CMAKE_VERSION}")
endif()
include_guard(GLOBAL)
# Functions keep the policies of their definition. The caller's come back at the end of this file.
cmake_policy(PUSH)
cmake_policy(VERSION 3.21)

option(HIPKERNELPROVIDER_REQUIRE_DVC_DESCRIPTORS "Fail when kernel data has not been pulled" OFF)
option(KREPRO_REQUIRE_SHARDS "Fail when a workspace has nothing to pack" OFF)
find_program(KREPRO_EXECUTABLE krepro REQUIRED)

# Set `out` to the items of the array at `key` in a JSON object, as a CMake list.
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

include("${CMAKE_CURRENT_LIST_DIR}/KreproExports.cmake")

# Define an option for each producer that krepro lists, such as HIPKERNELPROVIDER_ENABLE_FLYDSL.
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

# Set `out` to the command that runs krepro. krepro alone decides where rocm_kpack is, so the command
# passes the CMake variables for that on as environment variables.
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

# Set `out` to the JSON of `krepro cmake plan`, for GPU_TARGETS and the enabled producers.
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

# Show the plan's errors, warnings and notes.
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
  _krepro_json_list(unknown "${plan}" unknown)
  foreach(name IN LISTS unknown)
    message(STATUS "krepro: the GPU target ${name} is dormant, as krepro does not know it")
  endforeach()
endfunction()

# Configure again when a record or a source changes, a pointer appears, or data is pulled.
# Set `out` to the files that packing depends on.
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

# Set `out` to the plugin's folder, which is relative to the install prefix or to the build folder.
function(_krepro_plugin_folder out)
  if(NOT "${HIPDNN_RELATIVE_INSTALL_PLUGIN_ENGINE_DIR}" STREQUAL "")
    set(${out} "${HIPDNN_RELATIVE_INSTALL_PLUGIN_ENGINE_DIR}" PARENT_SCOPE)
    return()
  endif()
  if(WIN32)
    set(folders ${CMAKE_INSTALL_BINDIR} bin)
  else()
    set(folders ${CMAKE_INSTALL_LIBDIR} lib)
  endif()
  list(GET folders 0 folder)
  set(${out} "${folder}/hipdnn_plugins/engines" PARENT_SCOPE)
endfunction()

# Set `out` to an unused prefix for target names: `krepro`, then `krepro2`, and so on.
function(_krepro_free_name out)
  set(name krepro)
  set(number 1)
  while(TARGET ${name}_pack)
    math(EXPR number "${number} + 1")
    set(name krepro${number})
  endwhile()
  set(${out} ${name} PARENT_SCOPE)
endfunction()

# Add the library <name>_headers, whose C headers are brought up to date in every build.
function(_krepro_add_headers name workspace folder)
  _krepro_command(krepro)
  file(MAKE_DIRECTORY "${folder}")
  add_custom_target(${name}_write_headers COMMAND ${krepro} headers --out "${folder}"
    WORKING_DIRECTORY "${workspace}" VERBATIM)
  add_library(${name}_headers INTERFACE)
  target_include_directories(${name}_headers INTERFACE "$<BUILD_INTERFACE:${folder}>")
  add_dependencies(${name}_headers ${name}_write_headers)
endfunction()

# Add the rule that installs the shards. It runs `krepro install-shards` with the extra arguments,
# because install(DIRECTORY) would silently overwrite another packer's files.
function(_krepro_add_install_rule workspace work_dir plugins component)
  _krepro_command(krepro)
  set(command "")
  foreach(word IN LISTS krepro ITEMS install-shards ${ARGN})
    string(APPEND command " [==[${word}]==]")
  endforeach()
  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/KreproInstall.cmake.in" "${work_dir}/install.cmake" @ONLY)
  install(SCRIPT "${work_dir}/install.cmake" COMPONENT "${component}")
endfunction()

function(krepro_add_shards)
  cmake_parse_arguments(PARSE_ARGV 0 ARG "" "WORKSPACE;NAME;COMPONENT;STAGE_DIR;SYMBOLS" "DEPENDS")
  if(NOT DEFINED ARG_WORKSPACE OR DEFINED ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "Usage: krepro_add_shards(WORKSPACE <dir> [NAME <prefix>] [COMPONENT <name>] "
      "[STAGE_DIR <dir>] [SYMBOLS <file or target>] [DEPENDS <target>...])")
  endif()
  # An unset variable must not switch the check of the symbols off, or select another workspace.
  math(EXPR last "${ARGC} - 1")
  foreach(keyword WORKSPACE NAME COMPONENT STAGE_DIR SYMBOLS)
    foreach(index RANGE ${last})
      if("${ARGV${index}}" STREQUAL "${keyword}" AND "${ARG_${keyword}}" STREQUAL "")
        message(FATAL_ERROR "krepro_add_shards: ${keyword} is empty; give it a value, or leave it out")
      endif()
    endforeach()
  endforeach()
  set(name "${ARG_NAME}")
  if(name STREQUAL "")
    _krepro_free_name(name)
  endif()
  if(NOT DEFINED ARG_COMPONENT)
    set(ARG_COMPONENT kernels)
  endif()
  _krepro_plugin_folder(plugins)
  if(NOT DEFINED ARG_STAGE_DIR)
    set(ARG_STAGE_DIR "${CMAKE_BINARY_DIR}/${plugins}")
  endif()
  get_filename_component(staged "${ARG_STAGE_DIR}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")
  get_filename_component(workspace "${ARG_WORKSPACE}" ABSOLUTE)
  set(work_dir "${CMAKE_CURRENT_BINARY_DIR}/${name}")

  _krepro_plan(plan "${workspace}")
  _krepro_report("${plan}")
  _krepro_watch(inputs "${plan}" "${workspace}")
  _krepro_export("${plan}")
  _krepro_add_headers(${name} "${workspace}" "${work_dir}/include")
  _krepro_command(krepro)

  _krepro_json_list(shards "${plan}" shards)
  if(shards STREQUAL "")
    if(KREPRO_REQUIRE_SHARDS)
      message(FATAL_ERROR "${workspace} has no shard to pack, and KREPRO_REQUIRE_SHARDS is on")
    endif()
    message(STATUS "krepro: no shard to pack")
    foreach(step pack check install)
      add_custom_target(${name}_${step})
    endforeach()
    # Tests must not find what an earlier configuration staged.
    add_custom_target(${name}_stage ALL
      COMMAND ${krepro} install-shards "${staged}" --from "${work_dir}/tree" --remove
      WORKING_DIRECTORY "${workspace}" VERBATIM)
    return()
  endif()
  message(STATUS "krepro: shards for ${shards}")

  _krepro_json_list(flags "${plan}" flags)
  # Make does not notice a changed command line by itself.
  file(CONFIGURE OUTPUT "${work_dir}/command.txt" CONTENT "@krepro@ @flags@" @ONLY)
  add_custom_command(OUTPUT "${work_dir}/packed"
    COMMAND ${krepro} pack ${flags} --out "${work_dir}/tree"
    COMMAND "${CMAKE_COMMAND}" -E touch "${work_dir}/packed"
    DEPENDS ${inputs} "${work_dir}/command.txt"
    WORKING_DIRECTORY "${workspace}" COMMENT "Packing kernel shards" VERBATIM)
  add_custom_target(${name}_pack ALL DEPENDS "${work_dir}/packed")
  # The check reads the bytes, so it runs in every build.
  add_custom_target(${name}_check ALL COMMAND ${krepro} check-shards ${flags} --out "${work_dir}/tree"
    WORKING_DIRECTORY "${workspace}" VERBATIM)
  add_dependencies(${name}_check ${name}_pack)
  # Staging runs in every build too, because the provider's own packer empties that folder.
  add_custom_target(${name}_stage ALL
    COMMAND ${krepro} install-shards "${staged}" ${flags} --from "${work_dir}/tree" --staging
    WORKING_DIRECTORY "${workspace}" VERBATIM)
  add_dependencies(${name}_stage ${name}_check ${ARG_DEPENDS})

  set(symbols "")
  if(TARGET "${ARG_SYMBOLS}")
    set(symbols --symbols "$<TARGET_FILE:${ARG_SYMBOLS}>")
  elseif(DEFINED ARG_SYMBOLS)
    get_filename_component(file "${ARG_SYMBOLS}" ABSOLUTE)
    set(symbols --symbols "${file}")
  endif()
  add_test(NAME ${name}_shards COMMAND ${krepro} check-shards ${flags} --out "${staged}" ${symbols}
    WORKING_DIRECTORY "${workspace}")

  _krepro_add_install_rule("${workspace}" "${work_dir}" "${plugins}" "${ARG_COMPONENT}"
    ${flags} --from "${work_dir}/tree")
  add_custom_target(${name}_install VERBATIM
    COMMAND "${CMAKE_COMMAND}" --install "${CMAKE_CURRENT_BINARY_DIR}" --component "${ARG_COMPONENT}")
  add_dependencies(${name}_install ${name}_check)
  # The install target installs the whole component, so every workspace in it must be checked first.
  get_property(earlier DIRECTORY PROPERTY _krepro_in_${ARG_COMPONENT})
  foreach(other IN LISTS earlier)
    add_dependencies(${other}_install ${name}_check)
    add_dependencies(${name}_install ${other}_check)
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY _krepro_in_${ARG_COMPONENT} ${name})
endfunction()

cmake_policy(POP)
