# The provider's tests learn from HIPKERNELPROVIDER_FLYDSL_ACTIVE, _ARCHS and _ARCHS_<op> what must
# be staged. The provider's own packer sets these variables too, so each workspace adds to them.

# Undo what the previous configure added, because the cache outlives it. A variable that someone else
# has set since then has another help text, and is left alone.
function(_krepro_undo_exports)
  foreach(variable IN LISTS _krepro_exported)
    get_property(help CACHE ${variable} PROPERTY HELPSTRING)
    if(help STREQUAL "With krepro's shards")
      set(${variable} "$CACHE{_krepro_before_${variable}}" CACHE INTERNAL "")
    endif()
  endforeach()
  set(_krepro_exported "" CACHE INTERNAL "")
endfunction()
_krepro_undo_exports()

# Set a cache variable, and remember its earlier value for _krepro_undo_exports.
function(_krepro_set_export variable value)
  if(NOT variable IN_LIST _krepro_exported)
    set(_krepro_before_${variable} "$CACHE{${variable}}" CACHE INTERNAL "")
    set(_krepro_exported ${_krepro_exported} ${variable} CACHE INTERNAL "")
  endif()
  set(${variable} "${value}" CACHE INTERNAL "With krepro's shards")
endfunction()

# Add the architectures that the plan ships to the provider's variables.
function(_krepro_export plan)
  _krepro_json_list(exports "${plan}" exports)
  foreach(export IN LISTS exports)
    string(JSON variable GET "${export}" variable)
    _krepro_json_list(shipped "${export}" arches)
    set(arches $CACHE{${variable}} ${shipped})
    list(REMOVE_DUPLICATES arches)
    _krepro_set_export(${variable} "${arches}")
    if(variable MATCHES "^(HIPKERNELPROVIDER_[A-Z]+)_ARCHS$")
      set(active ${CMAKE_MATCH_1}_ACTIVE)
      if(NOT shipped STREQUAL "")
        _krepro_set_export(${active} TRUE)
      elseif(NOT ${active})
        _krepro_set_export(${active} FALSE)
      endif()
    endif()
  endforeach()
endfunction()
