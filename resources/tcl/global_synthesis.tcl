proc finish_run {run args} {
  launch_runs $run {*}$args -jobs 4
  wait_on_run [get_runs $run]
  # Waiting also ends when the run fails.
  if {[get_property PROGRESS [get_runs $run]] ne "100%"} {
    error "The run $run did not finish. Its log is in $::folder/$::project.runs/$run."
  }
}
# In one run, which sees all of the project's memory files.
set_property SYNTH_CHECKPOINT_MODE None [get_files [list $design]]
generate_target all [get_files [list $design]]
finish_run synth_1
