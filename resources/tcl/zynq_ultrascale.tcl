if {$has_preset} {
  apply_bd_automation -rule xilinx.com:bd_rule:zynq_ultra_ps_e -config {apply_board_preset "1"} \
    [get_bd_cells /zynq_ps]
}
