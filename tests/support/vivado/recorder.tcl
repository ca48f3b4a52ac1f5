# Runs a stitching script in place of Vivado, and writes what it asks for to record.jsonl.
# It is strict: an unknown command or option, a missing file, cell or pin, and a pin that is
# connected twice or not at all are errors. It knows a cell's pins from its own files.
#
# STANDIN_AT names a command, and STANDIN_DO is Tcl to run just before that is first called.

fconfigure stdout -buffering line
if {$argv eq "-version"} { puts "vivado v0.0 (a stand-in)"; exit 0 }
if {[lrange $argv 0 1] ne "-mode batch" || [lindex $argv end-1] ne "-source"} {
  puts "ERROR: \[Common 17-170\] Unknown option in '$argv'"; exit 1
}
set record [open record.jsonl w]
fconfigure $record -encoding utf-8 -buffering line
set vivado [interp create]
# Vivado has Tcl 8.5.
foreach name {lmap try throw tailcall coroutine yield zlib tcl::string::cat tcl::dict::map} {
  catch {$vivado eval [list rename $name {}]}
}

proc note {args} {
  foreach word $args { lappend words "\"[string map {\\ \\\\ \" \\\"} $word]\"" }
  puts $::record "\[[join $words ,]\]"
}
proc fail {id text} {
  puts "ERROR: \[$id\] $text"
  error "ERROR: \[Common 17-39\] '$::current' failed due to earlier errors."
}
proc slurp {path} { set f [open $path]; set text [read $f]; close $f; return $text }
proc spill {path text} { file mkdir [file dirname $path]; set f [open $path w]; puts $f $text; close $f }

# In a body, $o has the options and $rest the other words. An option with = takes a value.
proc command {name options count body} {
  proc $name {o rest} "global S; $body"
  $::vivado alias $name dispatch $name $options $count
}
proc dispatch {name options count args} {
  set ::current $name
  if {[info exists ::env(STANDIN_AT)] && $::env(STANDIN_AT) eq $name} {
    unset ::env(STANDIN_AT)
    eval $::env(STANDIN_DO)
  }
  set o {}; set rest {}
  while {[llength $args]} {
    set args [lassign $args word]
    if {"$word=" in $options} { set args [lassign $args value]; dict set o $word $value
    } elseif {$word in $options} { dict set o $word 1
    } elseif {[string match -* $word]} { fail {Common 17-170} "Unknown option '$word' of $name"
    } else { lappend rest $word }
  }
  if {[llength $rest] ni $count} { fail {Common 17-165} "Wrong number of arguments to $name: $rest" }
  note command $name
  $name $o $rest
}
namespace eval ipx {}
array set S {repos {} files {} cells {} pins {} ports {} joined {} segments {} groups {} packaged {} zynq {}}
set here [file dirname [file normalize [info script]]]
source $here/zynq.tcl

# Project
command create_project {-part= -force} 2 {
  lassign $rest S(project) S(folder)
  set old [glob -nocomplain -directory $S(folder) $S(project).*]
  if {[llength $old] && ![dict exists $o -force]} { fail {Common 17-53} "Project already exists on disk" }
  foreach path $old { file delete -force $path }
  file mkdir $S(folder)/$S(project).srcs
  spill $S(folder)/$S(project).xpr [pid]
  note project $S(project) [set S(part) [dict get $o -part]]
}
command set_msg_config {-id= -suppress -new_severity=} 0 {}
command current_project {} 0 { return project }
command current_fileset {} 0 { return fileset }
command get_runs {} 1 {
  if {$rest ni {synth_1 impl_1}} { fail {Vivado 12-821} "No runs matched '$rest'" }
  return run
}
command add_files {-norecurse} 1 {
  foreach path [lindex $rest 0] {
    if {![file isfile $path]} { fail {Vivado 12-172} "File '$path' does not exist" }
    lappend S(files) $path
    note source $path
  }
}
command get_files {-filter=} {0 1} {
  if {![llength $rest]} { return $S(files) }
  if {[lindex $rest 0] ne [list $S(bd)]} { fail {Vivado 12-818} "No files matched '$rest'" }
  return bd
}

# A catalogue entry is a dictionary from pin to its kind: in, out, slave, master, lite or memory.
set clocking {ap_clk in ap_rst_n in}
set catalogue [dict create \
  xilinx.com:ip:axis_data_fifo:2.0 {s_axis_aclk in s_axis_aresetn in S_AXIS slave M_AXIS master} \
  xilinx.com:ip:axis_dwidth_converter:1.1 {aclk in aresetn in S_AXIS slave M_AXIS master}]
command update_ip_catalog {} 0 {
  foreach repo $S(repos) {
    if {![file isfile $repo/component.xml]} continue
    if {[file tail $repo] eq "memstream"} {
      dict set ::catalogue amd.com:finn:memstream:1.0 "$::clocking m_axis_0 master s_axilite lite"
      dict set ::catalogue xilinx.com:user:memstream:1.0 {aclk in aresetn in m_axis_0 master s_axilite lite}
    }
    set text [slurp $repo/component.xml]
    if {![regexp {<spirit:name>(\w+)} $text -> name]} continue
    set pins $::clocking
    set bus {<spirit:busInterface><spirit:name>(\w+)</spirit:name><spirit:busType [^>]*name="(\w+)"[^>]*><spirit:(\w+)}
    foreach {-> pin type side} [regexp -all -inline $bus $text] {
      dict set pins $pin [expr {$type eq "axis" ? $side : $side eq "slave" ? "lite" : "memory"}]
    }
    if {[string first oob_irq $text] > 0} { dict set pins oob_irq out }
    dict set ::catalogue xilinx.com:hls:$name:1.0 $pins
  }
}
proc module_pins {module cell} {
  foreach path $::S(files) {
    set text [slurp $path]
    if {![regexp -line "^\\s*module\\s+$module\\M" $text]} continue
    if {[file extension $path] ne ".v"} { fail {filemgmt 56-195} "Reference '$module' is SystemVerilog" }
    set pins {}
    foreach {-> top bus} [regexp -all -inline -nocase {\[(\d+):0\] (\w+)_tdata} $text] {
      dict set ::S(widths) $cell/$bus [expr {$top + 1}]
      if {[regexp "put wire ${bus}_tlast" $text]} { lappend ::S(framed) $cell/$bus }
    }
    foreach {-> way name} [regexp -all -inline -line {^\s*(in|out)put\s+(?:wire\s+)?(?:\[[^]]*\]\s*)?(\w+)} $text] {
      if {[regexp -nocase {(.*)_tdata$} $name -> bus]} { dict set pins $bus [expr {$way eq "in" ? "slave" : "master"}]
      } elseif {[regexp -nocase {(.*)_awaddr$} $name -> bus]} { dict set pins $bus lite
      } elseif {[regexp {^(ap_|maxcount)} $name]} { dict set pins $name $way }
    }
    return $pins
  }
  fail {filemgmt 56-587} "Failed to resolve reference. Nothing was found in the project to match the name $module"
}

# Block design
command create_bd_design {} 1 {
  set S(name) [lindex $rest 0]
  set S(bd) $S(folder)/$S(project).srcs/sources_1/bd/$S(name)/$S(name).bd
  note design $S(name)
}
proc need_hierarchy {path} {
  set parent [file dirname $path]
  if {$parent ne "." && !([dict exists $::S(cells) $parent] && [dict get $::S(cells) $parent] eq "hier")} {
    fail {BD 5-230} "No cells matched '$parent'"
  }
}
command create_bd_cell {-type= -vlnv= -reference=} 1 {
  set path [string trimleft [lindex $rest 0] /]
  if {[dict exists $S(cells) $path]} { fail {BD 5-106} "Cell '$path' exists already" }
  need_hierarchy $path
  lassign {} pins reference
  switch [dict get $o -type] {
    ip {
      set reference [dict get $o -vlnv]
      if {[set ip [zynq_ip_of $reference]] ne ""} { new_zynq_cell $path $ip
      } elseif {[dict exists $::catalogue $reference]} { set pins [dict get $::catalogue $reference]
      } else { fail {BD 5-390} "IP definition not found for VLNV: $reference" }
    }
    module { set pins [module_pins [set reference [dict get $o -reference]] $path] }
  }
  dict set S(cells) $path [dict get $o -type]
  dict for {pin kind} $pins { dict set S(pins) $path/$pin $kind }
  note cell $path [dict get $o -type] $reference
}
proc new_pin {path kind recorded} {
  set path [string trimleft $path /]
  need_hierarchy $path
  if {[dict exists $::S(pins) $path]} { fail {BD 5-106} "Pin '$path' exists already" }
  dict set ::S(pins) $path $kind
  note pin $path $recorded
}
command create_bd_pin {-dir= -type=} 1 { new_pin [lindex $rest 0] in [dict get $o -type] }
command create_bd_intf_pin {-mode= -vlnv=} 1 {
  regexp {:(\w+)_rtl:} [dict get $o -vlnv] -> type
  set mode [string tolower [dict get $o -mode]]
  new_pin [lindex $rest 0] [expr {$type eq "axis" ? $mode : "lite"}] ${type}_$mode
}
proc kind_of {object} {
  if {[dict exists $::S(ports) $object]} { set object [dict get $::S(ports) $object] }
  dict get $::S(pins) $object
}
proc find {table name is_interface} {
  if {$table eq "pins" && ![string match /* $name]} { fail {Stand-in 1} "'$name' is not a full path" }
  set name [string trimleft $name /]
  if {![dict exists $::S($table) $name] || ([kind_of $name] ni {in out}) != $is_interface} {
    fail {BD 5-232} "No [expr {$is_interface ? {interface } : {}}]$table matched '/$name'"
  }
  return $name
}
command get_bd_pins {} 1 { find pins [lindex $rest 0] 0 }
command get_bd_intf_pins {} 1 { find pins [lindex $rest 0] 1 }
command get_bd_ports {} 1 { find ports [lindex $rest 0] 0 }
command get_bd_intf_ports {} 1 { find ports [lindex $rest 0] 1 }
command get_ports {} 1 { find ports [lindex $rest 0] 0 }
command get_bd_cells {} 1 {
  if {![dict exists $S(cells) [set path [string trimleft [lindex $rest 0] /]]]} { fail {BD 5-230} "No cells matched '$path'" }
  return $path
}

# A hierarchy's pin has two sides, and each takes one connection.
proc is_inner {pin other} { expr {[file dirname $pin] eq [file dirname [file dirname $other]]} }
proc occupy {pin other} {
  set side [expr {[is_inner $pin $other] ? "inside" : "outside"}]
  if {[dict exists $::S(joined) $pin $side]} { fail {BD 41-84} "'/$pin' is connected already" }
  dict set ::S(joined) $pin $side 1
}
command connect_bd_intf_net {} 2 {
  lassign $rest a b
  set crosses [expr {[is_inner $a $b] || [is_inner $b $a]}]
  if {!$crosses && [file dirname [file dirname $a]] ne [file dirname [file dirname $b]]} {
    fail {BD 41-84} "'/$a' and '/$b' are in different hierarchies"
  }
  set kinds [lsort [list [kind_of $a] [kind_of $b]]]
  if {$crosses ? [kind_of $a] ne [kind_of $b] : $kinds ni {{master slave} {axi_master axi_slave}}} {
    fail {BD 41-171} "The modes of '/$a' and '/$b' are incompatible"
  }
  occupy $a $b; occupy $b $a
  lappend S(links) $a $b
  note interface $a $b
}
command connect_bd_net {} 2 {
  lassign $rest source target
  set is_driver [expr {[kind_of $source] eq "out" || [dict exists $S(ports) $source] || [is_inner $source $target]}]
  if {!$is_driver || [kind_of $target] ne "in"} { fail {BD 41-84} "'/$source' cannot drive '/$target'" }
  occupy $target $source
  dict set S(drivers) $target $source
  note net {*}$rest
}
proc export {pin} {
  occupy $pin port
  for {set n 0} {[dict exists $::S(ports) [set name [file tail $pin]_$n]]} {incr n} {}
  dict set ::S(ports) $name $pin
}
command make_bd_pins_external {} 1 { export [lindex $rest 0] }
command make_bd_intf_pins_external {} 1 { export [lindex $rest 0] }
command assign_bd_address {} 0 {
  set S(addressed) 1
  dict for {port pin} $S(ports) {
    if {[kind_of $pin] eq "memory"} { dict set S(segments) [file dirname $pin]/Data_[file tail $pin]/SEG_${port}_Reg 1 }
  }
}
command get_bd_addr_segs {} 1 {
  if {![dict exists $S(segments) [set path [string trimleft [lindex $rest 0] /]]]} { fail {BD 5-699} "No address segments matched '$path'" }
  return $path
}
command set_property {-dict= -name= -value= -objects=} {0 1 3} {
  if {[dict exists $o -name]} { set rest [list [dict get $o -name] [dict get $o -value] [dict get $o -objects]] }
  set object [lindex $rest end]
  if {$object eq ""} { fail {Common 17-55} "'set_property' expects at least one object" }
  foreach {key value} [expr {[dict exists $o -dict] ? [dict get $o -dict] : [lrange $rest 0 1]}] {
    if {$key eq "board_part"} { choose_board $value }
    if {$key eq "top"} { set S(top) $value }
    if {[dict exists $S(zynq) $object]} {
      if {![regsub {^CONFIG\.} $key {} name]} { fail {Common 17-54} "/$object has no property $key" }
      configure $object [list $name $value]
    }
    if {$key in {CONFIG.INIT_FILE CONFIG.MEM_INIT} && ![file exists $value]} { fail {IP_Flow 19-3461} "No file '$value'" }
    if {$key eq "ip_repo_paths"} {
      foreach repo [set S(repos) $value] { note repository $repo }
    } elseif {$key eq "name"} {
      if {[dict exists $S(ports) $value] || [dict exists $S(cells) $value]} { fail {BD 41-66} "The name '$value' is taken" }
      dict set S(ports) $value [dict get $S(ports) $object]
      dict unset S(ports) $object
    } else { note property $object $key $value }
  }
}
command get_property {} 2 {
  switch [lindex $rest 0] {
    PROGRESS { return [expr {[info exists S(progress)] ? $S(progress) : "100%"}] }
    STATS.WNS - STATS.WHS { return [run_statistic [lindex $rest 0]] }
    CONFIG.ADDR_WIDTH { return 13 }
    NAME { return [lindex $rest 1] }
    default { fail {Common 17-54} "The object does not have a property '[lindex $rest 0]'" }
  }
}
command validate_bd_design {} 0 {
  dict for {pin kind} $S(pins) {
    # FINN's newer wrappers have a stream that chooses among several sets of weights.
    set is_optional [expr {$kind in {out lite} || [regexp {wstrm/s_axis_0$|^Thresholding_rtl\w*/in1_V$} $pin]}]
    if {!$is_optional && ![dict exists $S(joined) $pin outside]} { fail {BD 41-758} "'/$pin' is not connected" }
  }
  if {[info exists S(ps)]} validate_zynq
  dict for {port pin} $S(ports) { note port $port $pin [kind_of $pin] }
}
command save_bd_design {} 0 { spill $S(bd) {} }
command make_wrapper {-files= -top} 0 {
  spill $S(folder)/$S(project).gen/sources_1/bd/$S(name)/hdl/$S(name)_wrapper.v {}
}

# Synthesis
command generate_target {} 2 {}
command synth_design {-rtl -top=} 0 {}
command close_design {} 0 {}
command launch_runs {-jobs= -to_step=} 1 {
  if {[info exists S(ps)]} { launch $rest [expr {[dict exists $o -to_step] ? [dict get $o -to_step] : {}}] }
  lappend S(runs) $rest
}
command wait_on_run {} 1 {}
command open_run {-name=} 1 {
  if {$rest ni $S(runs)} { fail {Common 17-69} "Run '$rest' has not been launched" }
  set S(opened) 1
}
command create_clock {-period=} 1 {}
foreach name {write_verilog write_checkpoint write_xdc} { command $name {-force -mode=} 1 { spill [lindex $rest 0] {} } }
proc report {kind file} {
  if {![info exists ::S(opened)]} { fail {Common 17-53} "No open design" }
  if {[info exists ::S(ps)]} { spill $file [zynq_$kind] } else { file copy $::here/$kind.rpt $file }
}
# STANDIN_OLD makes it a release that lacks an option.
set small [expr {[info exists env(STANDIN_OLD)] ? {} : {-hierarchical_min_primitive_count=}}]
command help {} 1 { return "report_utilization \[-hierarchical\] \[$::small\]" }
command report_utilization "-hierarchical -hierarchical_depth= -file= $small" 0 {
  note utilisation {*}[dict remove $o -file]
  report utilisation [dict get $o -file]
}
command report_timing_summary {-max_paths= -file=} 0 { report timing [dict get $o -file] }

# Packaging
command ipx::package_project {-root_dir= -vendor= -library= -taxonomy= -module= -import_files} 0 {
  foreach key {root_dir vendor library taxonomy module} { note package $key [dict get $o -$key] }
  set S(root) [dict get $o -root_dir]
  set S(groups) {xilinx_anylanguagesynthesis xilinx_anylanguagebehavioralsimulation}
  file mkdir $S(root)/src $S(root)/sim
}
command ipx::current_core {} 0 { set S(root); return core }
foreach name {create_xgui_files update_checksums remove_all_file} { command ipx::$name {} 1 {} }
command ipx::remove_segment {-quiet} 2 {}
command ipx::remove_file {} 2 { note removed [lindex $rest 0] }
command ipx::get_address_spaces {-quiet -of_objects=} 1 {}
command ipx::get_bus_parameters {-of_objects=} 0 { return parameters }
command ipx::get_bus_interfaces {-of_objects=} {0 1} { expr {[llength $rest] ? [find ports [lindex $rest 0] 1] : "buses"} }
command ipx::add_memory_map {} 2 { return map:[lindex $rest 0] }
command ipx::add_address_block {} 2 { return [lindex $rest 1]/[lindex $rest 0] }
command ipx::add_file_group {} 2 { lappend S(groups) [lindex $rest 0] }
command ipx::remove_file_group {} 2 { set S(groups) [lsearch -all -inline -not $S(groups) [lindex $rest 0]] }
command ipx::get_file_groups {-quiet -of_objects=} 1 {
  if {[lindex $rest 0] in $S(groups)} { return $rest }
  if {![dict exists $o -quiet]} { fail {IP_Flow 19-155} "No file group '$rest'" }
}
command ipx::add_file {} 2 {
  if {![file isfile $S(root)/[lindex $rest 0]]} { fail {IP_Flow 19-167} "No file '[lindex $rest 0]'" }
  lappend S(packaged) $rest
  note packaged {*}$rest
}
command ipx::get_files {-quiet -of_objects=} 1 {
  if {[string match *.xci $rest]} { return src/layer.xci }
  if {[list {*}$rest [dict get $o -of_objects]] in $S(packaged)} { return $rest }
}
command ipx::save_core {} 1 {
  spill $S(root)/component.xml [join {
    <spirit:fileSets> <spirit:fileSet> own.v </spirit:fileSet>
    <spirit:fileSet> <xilinx:subCoreRef> </xilinx:subCoreRef> </spirit:fileSet> </spirit:fileSets>
  } \n]
}

puts "\n****** Vivado v0.0 (a stand-in)\n"
set code [catch {$vivado eval [list source [lindex $argv end]]}]
if {$code} { puts $::errorInfo }
puts "INFO: \[Common 17-206\] Exiting Vivado at [clock format [clock seconds]]..."
exit [expr {[info exists S(exit)] ? $S(exit) : $code != 0}]
