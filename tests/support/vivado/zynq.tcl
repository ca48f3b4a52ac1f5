# The stand-in's Zynq: the IP around a DMA, the rules that Vivado holds it to, and the runs that end
# in a bitfile. docs/deploying.md names the public script that each cell, property and pin is from.
#
# STANDIN_BOARDS lists the board files that are installed. A test may set S(wns), S(whs), and
# S(worst), which is the instance in which the worst path ends.

array set S {config {} widths {} framed {} drivers {} links {} runs {} board {} wns 0.350 whs 0.020}
set flag {0 1}
set axi_widths {32 64 128 256 512 1024}
set stream_widths {8 16 32 64 128 256 512 1024}
set bursts {2 4 8 16 32 64 128 256}

# For each IP: the parts that have it, and each property's default and legal values.
set zynq_ip [dict create \
  processing_system7:5.5 [list {x[caq]7z*} [list \
    PCW_USE_M_AXI_GP0 1 $flag  PCW_USE_S_AXI_HP0 0 $flag  PCW_S_AXI_HP0_DATA_WIDTH 64 {32 64} \
    PCW_EN_CLK0_PORT 1 $flag  PCW_EN_RST0_PORT 1 $flag  PCW_FPGA0_PERIPHERAL_FREQMHZ 50 {0.1 to 250} \
    PCW_UIPARAM_DDR_PARTNO {MT41J128M8 JP-125} {{MT41J128M8 JP-125} {MT41K256M16 RE-125}}]] \
  zynq_ultra_ps_e:3.5 [list {x[caq][zk][u2]*} [list \
    PSU__USE__M_AXI_GP0 0 $flag  PSU__USE__M_AXI_GP1 0 $flag  PSU__USE__M_AXI_GP2 1 $flag \
    PSU__USE__S_AXI_GP0 0 $flag  PSU__USE__S_AXI_GP1 0 $flag  PSU__USE__S_AXI_GP2 0 $flag \
    PSU__SAXIGP2__DATA_WIDTH 128 {32 64 128}  PSU__FPGA_PL0_ENABLE 1 $flag \
    PSU__CRL_APB__PL0_REF_CTRL__FREQMHZ 100 {0.1 to 400}]] \
  proc_sys_reset:5.0 {* {}} \
  axi_interconnect:2.1 {* {NUM_SI 1 {1 to 16} NUM_MI 2 {1 to 64}}} \
  smartconnect:1.0 {* {NUM_SI 2 {1 to 16} NUM_MI 1 {1 to 16}}} \
  axi_dma:7.1 [list * [list \
    c_include_sg 1 $flag  c_sg_include_stscntrl_strm 1 $flag  c_sg_length_width 14 {8 to 26} \
    c_addr_width 32 {32 to 64}  c_mm2s_burst_size 16 $bursts  c_s2mm_burst_size 16 $bursts \
    c_m_axi_mm2s_data_width 32 $axi_widths  c_m_axis_mm2s_tdata_width 32 $stream_widths \
    c_m_axi_s2mm_data_width 32 $axi_widths  c_s_axis_s2mm_tdata_width 32 $stream_widths]]]

# For each board: its part, and what its preset changes.
set boards {
  tul.com.tw:pynq-z2:part0:1.0 {xc7z020clg400-1 {PCW_FPGA0_PERIPHERAL_FREQMHZ 100}}
  xilinx.com:kv260_som:part0:1.4 {
    xck26-sfvc784-2LV-c {PSU__USE__M_AXI_GP0 1 PSU__USE__M_AXI_GP1 1 PSU__USE__M_AXI_GP2 0}
  }
  realdigital.org:aup-zu3-8gb:part0:1.0 {xczu3eg-sfvc784-2-e {}}
}

# The pins that a cell has with these properties.
proc zynq_pins {ip config} {
  dict with config {}
  set pins {}
  switch -glob $ip {
    processing_system7:* {
      if {$PCW_EN_CLK0_PORT} { lappend pins FCLK_CLK0 out }
      if {$PCW_EN_RST0_PORT} { lappend pins FCLK_RESET0_N out }
      if {$PCW_USE_M_AXI_GP0} { lappend pins M_AXI_GP0 axi_master M_AXI_GP0_ACLK in }
      if {$PCW_USE_S_AXI_HP0} { lappend pins S_AXI_HP0 axi_slave S_AXI_HP0_ACLK in }
    }
    zynq_ultra_ps_e:* {
      lappend pins pl_resetn0 out
      if {$PSU__FPGA_PL0_ENABLE} { lappend pins pl_clk0 out }
      foreach {key bus} {
        M_AXI_GP0 M_AXI_HPM0_FPD  M_AXI_GP1 M_AXI_HPM1_FPD  M_AXI_GP2 M_AXI_HPM0_LPD
        S_AXI_GP0 S_AXI_HPC0_FPD  S_AXI_GP1 S_AXI_HPC1_FPD  S_AXI_GP2 S_AXI_HP0_FPD
      } {
        if {![dict get $config PSU__USE__$key]} continue
        lappend pins $bus [expr {[string match M* $bus] ? "axi_master" : "axi_slave"}]
        lappend pins [string tolower [string map {_AXI_ axi} $bus]]_aclk in
      }
    }
    proc_sys_reset:* {
      lappend pins slowest_sync_clk in ext_reset_in in interconnect_aresetn out \
        peripheral_aresetn out peripheral_reset out
    }
    axi_interconnect:* - smartconnect:* {
      set is_smart [string match smart* $ip]
      set pins [expr {$is_smart ? {aclk in aresetn in} : {ACLK in ARESETN in}}]
      foreach {side count kind} [list S $NUM_SI axi_slave M $NUM_MI axi_master] {
        for {set n 0} {$n < $count} {incr n} {
          lappend pins [set stem [format %s%02d $side $n]]_AXI $kind
          if {!$is_smart} { lappend pins ${stem}_ACLK in ${stem}_ARESETN in }
        }
      }
    }
    axi_dma:* {
      lappend pins S_AXI_LITE axi_slave M_AXI_MM2S axi_master M_AXI_S2MM axi_master \
        M_AXIS_MM2S master S_AXIS_S2MM slave s_axi_lite_aclk in m_axi_mm2s_aclk in \
        m_axi_s2mm_aclk in axi_resetn in mm2s_prmry_reset_out_n out s2mm_prmry_reset_out_n out
      if {$c_include_sg} { lappend pins M_AXI_SG axi_master m_axi_sg_aclk in }
    }
  }
  return $pins
}

# The catalogue's name for a VLNV, which may leave out the version. Empty if the part lacks it.
proc zynq_ip_of {vlnv} {
  dict for {ip entry} $::zynq_ip {
    set names [list xilinx.com:ip:$ip xilinx.com:ip:[lindex [split $ip :] 0]]
    if {$vlnv in $names && [string match [lindex $entry 0] $::S(part)]} { return $ip }
  }
}
proc new_zynq_cell {cell ip} {
  dict set ::S(zynq) $cell $ip
  dict set ::S(config) $cell {}
  if {[regexp {^(processing|zynq)} $ip]} { set ::S(ps) $cell }
  set defaults {}
  foreach {key default -} [lindex [dict get $::zynq_ip $ip] 1] { lappend defaults $key $default }
  configure $cell $defaults
}
proc configure {cell pairs} {
  global S
  set ip [dict get $S(zynq) $cell]
  set known [lindex [dict get $::zynq_ip $ip] 1]
  foreach {key value} $pairs {
    if {[set at [lsearch -exact $known $key]] % 3} { fail {BD 41-1276} "Cannot set the parameter $key on /$cell. Parameter does not exist" }
    lassign [set legal [lindex $known $at+2]] low word high
    set fits [expr {$word eq "to" ? [string is double -strict $value] && $value >= $low && $value <= $high : $value in $legal}]
    if {!$fits} { fail {IP_Flow 19-3461} "Value '$value' is out of the range for parameter '$key'" }
    dict set S(config) $cell $key $value
  }
  set S(pins) [dict remove $S(pins) {*}[dict keys $S(pins) $cell/*]]
  dict for {pin kind} [zynq_pins $ip [dict get $S(config) $cell]] { dict set S(pins) $cell/$pin $kind }
  if {[string match axi_dma:* $ip]} {
    dict set S(widths) $cell/M_AXIS_MM2S [dict get $S(config) $cell c_m_axis_mm2s_tdata_width]
    dict set S(widths) $cell/S_AXIS_S2MM [dict get $S(config) $cell c_s_axis_s2mm_tdata_width]
  }
}

command get_board_parts {-quiet -latest_file_version} 1 {
  set installed [expr {[info exists ::env(STANDIN_BOARDS)] ? $::env(STANDIN_BOARDS) : [dict keys $::boards]}]
  lsearch -all -inline $installed [lindex $rest 0]
}
proc choose_board {board} {
  if {![dict exists $::boards $board]} { fail {Board 49-71} "The board_part definition was not found for $board" }
  if {[lindex [dict get $::boards $board] 0] ne $::S(part)} { fail {Project 1-153} "$board has another part" }
  set ::S(board) $board
}
command apply_bd_automation {-rule= -config=} 1 {
  set cell [lindex $rest 0]
  set name [lindex [split [dict get $S(zynq) $cell] :] 0]
  if {[dict get $o -rule] ne "xilinx.com:bd_rule:$name"} { fail {BD 41-2168} "The rule does not suit /$cell" }
  set known [expr {$name eq "processing_system7" ? {make_external apply_board_preset Master Slave} : {apply_board_preset}}]
  dict for {key value} [dict get $o -config] {
    if {$key ni $known} { fail {BD 41-2168} "The rule has no option $key" }
    if {$key eq "make_external" && $value eq "FIXED_IO, DDR"} { set S(has_ddr) 1 }
    if {$key eq "apply_board_preset" && $value} {
      if {$S(board) eq ""} { fail {BD 41-2168} "There is no board, and so no preset" }
      configure $cell [lindex [dict get $::boards $S(board)] 1]
    }
  }
}

proc validate_zynq {} {
  global S
  if {[string match processing* [dict get $S(zynq) $S(ps)]] && ![info exists S(has_ddr)]} {
    fail {BD 41-758} "The processor's DDR and FIXED_IO are not ports"
  }
  if {![info exists S(addressed)]} { fail {BD 41-1356} "A slave segment is not assigned into an address space" }
  dict for {pin source} $S(drivers) {
    set is_clock [regexp -nocase {clk\d*x?$} $pin]
    if {$is_clock != [regexp -nocase {clk\d*x?$} $source]} { fail {BD 41-1731} "Type mismatch between '/$source' and '/$pin'" }
    if {!$is_clock && ![regexp -nocase {(n|n0)$} $source]} { fail {BD 41-238} "POLARITY does not match between '/$source' and '/$pin'" }
  }
  foreach {a b} $S(links) {
    if {[dict exists $S(widths) $a] && [dict exists $S(widths) $b] && [dict get $S(widths) $a] != [dict get $S(widths) $b]} {
      fail {BD 41-237} "TDATA_NUM_BYTES does not match between '/$a' and '/$b'"
    }
    foreach {one other} [list $a $b $b $a] {
      if {[string match */S_AXIS_S2MM $one] && $other ni $S(framed)} { fail {Stand-in 2} "'/$other' has no TLAST, so the DMA would never finish" }
    }
  }
  dict for {cell config} $S(config) {
    if {![dict exists $config c_include_sg]} continue
    foreach {channel stream} {mm2s m_axis_mm2s s2mm s_axis_s2mm} {
      set width [dict get $config c_m_axi_${channel}_data_width]
      if {[dict get $config c_${stream}_tdata_width] > $width} { fail {IP_Flow 19-3478} "The $channel stream is wider than its memory port" }
    }
  }
}

# Synthesis finds a module or a memory file only among the project's files.
proc synthesise {} {
  global S
  set log $S(folder)/$S(project).runs/synth_1/runme.log
  set hdl {}
  foreach path $S(files) { if {[file extension $path] in {.v .sv}} { append hdl [slurp $path] \n } }
  foreach {-> module} [regexp -all -inline -line {^\s*((?:sb|accelerator)_\w+) (?:#|\w+ \()} $hdl] {
    if {![regexp "module $module\\M" $hdl]} { spill $log "ERROR: \[Synth 8-439\] module '$module' not found"; return 0 }
  }
  foreach {-> name} [regexp -all -inline {"([^"%\n]*\.(?:mem|dat))"} $hdl] {
    set name [encoding convertfrom utf-8 [encoding convertto [encoding system] $name]]
    set is_there [expr {[file pathtype $name] eq "absolute" ? [file isfile $name] : [lsearch $S(files) */$name] >= 0}]
    if {!$is_there && $name ne ".mem"} { spill $log "ERROR: \[Synth 8-4445\] could not open \$readmem data file '$name'"; return 0 }
  }
  spill $S(folder)/$S(project).gen/sources_1/bd/$S(name)/hw_handoff/$S(name).hwh {}
  return 1
}
proc launch {run step} {
  global S
  if {$run eq "synth_1"} {
    if {$step ne "" || ![info exists S(top)]} { fail {Vivado 12-1017} "synth_1 has no top module, or no step $step" }
    if {![synthesise]} { set S(progress) 0% }
  } elseif {$run ne "impl_1" || "synth_1" ni $S(runs)} {
    fail {Common 17-70} "Run $run cannot start"
  } elseif {$step eq "write_bitstream"} {
    spill $S(folder)/$S(project).runs/impl_1/$S(top).bit "a bitfile for $S(part)"
  }
}
proc run_statistic {name} {
  if {"impl_1" ni $::S(runs)} { fail {Common 17-54} "impl_1 has not run" }
  return $::S([string tolower [string range $name 6 end]])
}

# The instances of the layers, as a report names them.
proc layer_instances {} {
  set found {}
  foreach path [lsearch -all -inline $::S(files) */accelerator_layers.v] {
    foreach {-> name} [regexp -all -inline -line { (u\d+_\w+) \($} [slurp $path]] { lappend found $name }
  }
  dict for {cell -} $::S(cells) { if {![dict exists $::S(zynq) $cell]} { lappend found $cell } }
  return $found
}
proc zynq_utilisation {} {
  set text "| Instance | Module | Total LUTs | FFs |\n| $::S(top) | (top) | 9000 | 8000 |"
  foreach name [layer_instances] { append text "\n|           $name | m | 100 | 50 |" }
  return $text
}
proc zynq_timing {} {
  global S
  set end [expr {[info exists S(worst)] ? $S(worst) : "accelerator_0/inst/layers/[lindex [layer_instances] 0]"}]
  set counts [list [expr {$S(wns) < 0}] [expr {$S(whs) < 0}]]
  return "| Design State : Routed
    WNS(ns)  TNS(ns)  TNS Failing Endpoints  TNS Total Endpoints  WHS(ns)  THS(ns)  THS Failing Endpoints  THS Total Endpoints
    -------  -------
    $S(wns)  0.000  [lindex $counts 0]  900  $S(whs)  0.000  [lindex $counts 1]  900

clk_fpga_0  {0.000 5.000}  10.000  100.000

Slack : $S(wns)ns
  Source:       system_i/axi_dma_0/U0/state_reg/C
  Destination:  system_i/$end/sum_reg/D
  Path Type:    Setup (Max at Slow Process Corner)"
}
