validate_bd_design
save_bd_design
set design $folder/$project.srcs/sources_1/bd/$ip_name/$ip_name.bd
make_wrapper -files [get_files [list $design]] -top
# The path of a file that Vivado has generated. Older releases put it beside the design.
proc generated {name} {
  set beside [file dirname $::design]/$name
  if {[file exists $beside]} { return $beside }
  return $::folder/$::project.gen/sources_1/bd/$::ip_name/$name
}
add_files -norecurse [list [generated hdl/${ip_name}_wrapper.v]]
set_property top ${ip_name}_wrapper [current_fileset]
