# The layers name their memory files without a folder, so the IP must carry them.
file mkdir $folder/ip/src
foreach path $memories {
  file copy -force $path $folder/ip/src
  set file src/[file tail $path]
  foreach name {xilinx_anylanguagesynthesis xilinx_anylanguagebehavioralsimulation} {
    set group [ipx::get_file_groups $name -of_objects $core]
    if {![llength [ipx::get_files -quiet $file -of_objects $group]]} { ipx::add_file $file $group }
    set_property type mem [ipx::get_files $file -of_objects $group]
  }
}
