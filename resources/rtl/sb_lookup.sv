// Gives the row of a table for each index. TABLE_FILE holds a row on each line.
// Cost: the table, in block RAM if BLOCK.
module sb_lookup #(
    parameter int INDEX_BITS = 4,
    parameter int ROWS = 10,
    parameter int WIDTH = 8,
    parameter bit BLOCK = 0,
    parameter TABLE_FILE = ""
) (
    input  logic clk,
    input  logic rst_n,
    input  logic [INDEX_BITS-1:0] in_data,
    input  logic in_valid,
    output logic in_ready,
    output logic [WIDTH-1:0] out_data,
    output logic out_valid,
    input  logic out_ready
);
  localparam int ADDRESS_BITS = ROWS > 1 ? $clog2(ROWS) : 1;

  wire unused = &in_data;  // the index may have more bits than the table needs

  assign in_ready = !out_valid || out_ready;

  sb_rom #(.WIDTH(WIDTH), .DEPTH(ROWS), .BLOCK(BLOCK), .FILE(TABLE_FILE)) rom (
      .clk, .read(in_valid && in_ready), .address(ADDRESS_BITS'(in_data)), .word(out_data)
  );

  always_ff @(posedge clk)
    if (!rst_n) out_valid <= 1'b0;
    else if (in_ready) out_valid <= in_valid;
endmodule
