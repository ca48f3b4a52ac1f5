proc finish_run {title run args} {
  launch_runs $run {*}$args -jobs 4
  wait_on_run [get_runs $run]
  # Waiting also ends when the run fails.
  if {[get_property PROGRESS [get_runs $run]] ne "100%"} {
    error "$title did not finish. Its logs are in $::folder/$::project.runs."
  }
}
# Newer releases leave small layers out unless they get an option, which older ones refuse.
proc report_layers {file} {
  set option -hierarchical_min_primitive_count
  set all [expr {[string first $option [help report_utilization]] < 0 ? {} : [list $option 0]}]
  report_utilization -hierarchical -hierarchical_depth 6 {*}$all -file $file
}
