# Stops the configuration unless `variable` is true, and says how to get `what`. The part that needs
# it is turned off by `option`.
function(tenstow_require variable what option)
  if(${variable})
    return()
  endif()
  if(SKBUILD)
    # CMake leaves an indented line whole.
    message(FATAL_ERROR "tenstow needs ${what}. On Debian or Ubuntu, this installs all it needs:\n"
            "  sudo apt-get install build-essential git python3-dev python3-venv libjansson-dev libxxhash-dev\n"
            "Elsewhere, install it and name its prefix in the variable CMAKE_PREFIX_PATH.")
  endif()
  message(FATAL_ERROR "tenstow needs ${what}. Install it and name its prefix in "
                      "CMAKE_PREFIX_PATH, or leave that part out with -D${option}=OFF.")
endfunction()
