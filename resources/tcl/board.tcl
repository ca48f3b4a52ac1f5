# PYNQ keeps the processor as it was booted, so an overlay can do without the board's preset.
set board {}
if {$board_name ne ""} {
  set board [lindex [get_board_parts -quiet -latest_file_version *:$board_name:*] 0]
}
set has_preset [expr {$board ne ""}]
if {$has_preset} {
  set_property board_part $board [current_project]
} else {
  puts "INFO: No board files were found, so the processor has no preset. PYNQ needs none."
}
