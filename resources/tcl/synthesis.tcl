set_property SYNTH_CHECKPOINT_MODE Hierarchical [get_files [list $design]]
set_property -name {STEPS.SYNTH_DESIGN.ARGS.MORE OPTIONS} -value {-mode out_of_context} \
  -objects [get_runs synth_1]
finish_run Synthesis synth_1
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
