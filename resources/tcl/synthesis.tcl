set_property SYNTH_CHECKPOINT_MODE Hierarchical [get_files [list $design]]
set_property -name {STEPS.SYNTH_DESIGN.ARGS.MORE OPTIONS} -value {-mode out_of_context} \
  -objects [get_runs synth_1]
launch_runs synth_1 -jobs 4
wait_on_run [get_runs synth_1]
# Waiting also ends when the run fails.
if {[get_property PROGRESS [get_runs synth_1]] ne "100%"} {
  error "Synthesis did not finish. Its logs are in $folder/$project.runs."
}
open_run synth_1 -name synth_1
write_verilog -mode synth_stub $folder/$ip_name.v
write_checkpoint $folder/$ip_name.dcp
write_xdc $folder/$ip_name.xdc
report_layers $folder/${ip_name}_partition_util.rpt
# The clock comes last, to keep it out of the kernel's constraints.
if {[catch {
  create_clock -period $clock_ns [get_ports ap_clk]
  report_timing_summary -max_paths 200 -file $folder/${ip_name}_timing.rpt
} reason]} {
  puts "WARNING: There is no timing report: $reason"
}
