apply_bd_automation -rule xilinx.com:bd_rule:processing_system7 -config [list \
  make_external "FIXED_IO, DDR" apply_board_preset $has_preset Master Disable Slave Disable \
] [get_bd_cells /zynq_ps]
if {!$has_preset} {
  # The most memory that a board can have, so that the DMA reaches any buffer.
  set_property CONFIG.PCW_UIPARAM_DDR_PARTNO {MT41K256M16 RE-125} [get_bd_cells /zynq_ps]
}
