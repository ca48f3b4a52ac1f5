open_run impl_1
report_layers $usage
report_timing_summary -max_paths 200 -file $timing
# A bitfile that misses timing gives wrong answers now and then, so it never reaches the driver.
foreach {check name} {WNS setup WHS hold} {
  set slack [get_property STATS.$check [get_runs impl_1]]
  if {$slack < 0} { error "Timing is not met: the worst $name slack is $slack ns. See $timing." }
}
file copy [generated hw_handoff/$ip_name.hwh] $handoff
file copy $folder/$project.runs/impl_1/${ip_name}_wrapper.bit $bitfile
