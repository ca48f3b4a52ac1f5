# Newer releases leave small layers out unless they get an option, which older ones refuse.
proc report_layers {file} {
  set option -hierarchical_min_primitive_count
  set all [expr {[string first $option [help report_utilization]] < 0 ? {} : [list $option 0]}]
  report_utilization -hierarchical -hierarchical_depth 6 {*}$all -file $file
}
