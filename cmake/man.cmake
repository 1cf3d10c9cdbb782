# Writes the man page PAGE from what the command TENSTOW says with --help.

# Sets `help` to a help text as roff, whose "Usage:" has become the heading `title`.
function(read_help title)
  execute_process(COMMAND ${TENSTOW} ${ARGN} --help OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "\\" "\\e" text "${text}")
  string(REPLACE "-" "\\-" text "${text}")
  string(REGEX REPLACE "\n([.'])" "\n\\\\&\\1" text "${text}")
  string(REGEX REPLACE "^Usage: ([^\n]*)" "${title}\n\\\\fB\\1\\\\fR" text "${text}")
  string(REGEX REPLACE "\nExample:\n  ([^\n]*)" "\nExample:\n.IP\n.EX\n\\1\n.EE" text "${text}")
  # An option and its VALUE, or a command, and then what it does.
  string(REGEX REPLACE "\n  ((\\\\-o, )?[^ \n]+( [A-Z][A-Z=.|]*(\\.npy)?)?) +([^\n]*)"
                       "\n.TP\n\\\\fB\\1\\\\fR\n\\5" text "${text}")
  string(REPLACE "\n\nOptions:\n" "\n" text "${text}")
  string(REPLACE "\n\n" "\n.PP\n" text "${text}")
  set(help "${text}" PARENT_SCOPE)
endfunction()

set(page ".TH TENSTOW 1 \"\" \"tenstow ${VERSION}\"\n.SH NAME\n")
string(APPEND page "tenstow \\- run the same model in a fraction of the memory\n")
read_help(".SH SYNOPSIS")
string(REGEX MATCHALL "\n\\.TP\n\\\\fB[a-z]+" commands "${help}")
list(TRANSFORM commands REPLACE ".*fB" "")
string(REPLACE "\\fR\n.PP" "\\fR\n.SH DESCRIPTION" help "${help}")
string(APPEND page "${help}.SH COMMANDS\n")
foreach(command ${commands})
  read_help(".SS ${command}" ${command})
  string(APPEND page "${help}")
endforeach()
file(WRITE ${PAGE} "${page}.SH ENVIRONMENT
.TP
.B TENSTOW_ONNXRUNTIME
The path of ONNX Runtime's shared library, if the system's search should not be used.
.TP
.B TENSTOW_CACHE
The folder of prepared models. By default it is tenstow in your cache folder.
.TP
.B TENSTOW_CACHE_LIMIT
The most that this folder may hold. By default it is 32GiB.
.TP
.B ORT_DISABLE_TELEMETRY
Set to 1 unless you have set it, so that ONNX Runtime sends nothing to its maker.
")
