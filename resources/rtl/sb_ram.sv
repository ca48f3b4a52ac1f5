// Memory with a port to write and one to read, whose output is registered. A word that is written
// can be read from the next cycle on.
// Cost: with BLOCK, block RAM, or UltraRAM if ULTRA too. Otherwise 4 LUTs for every 64 words of
// 3 bits, and WIDTH flip-flops.
module sb_ram #(
    parameter int WIDTH = 8,
    parameter int DEPTH = 4,
    parameter bit BLOCK = 0,
    parameter bit ULTRA = 0,
    parameter int ADDRESS_BITS = DEPTH > 1 ? $clog2(DEPTH) : 1
) (
    input  logic clk,
    input  logic write,
    input  logic [ADDRESS_BITS-1:0] write_address,
    input  logic [WIDTH-1:0] written,
    input  logic read,
    input  logic [ADDRESS_BITS-1:0] read_address,
    output logic [WIDTH-1:0] word
);
  // No user reads a word in the cycle that writes it, so Yosys need not build logic for that case.
  if (BLOCK && ULTRA && DEPTH > 1) begin : ultra_ram
    (* ram_style = "ultra", no_rw_check *) logic [WIDTH-1:0] words[0:DEPTH-1];

    always_ff @(posedge clk) begin
      if (write) words[write_address] <= written;
      if (read) word <= words[read_address];
    end
  end else if (BLOCK && DEPTH > 1) begin : block_ram
    (* ram_style = "block", no_rw_check *) logic [WIDTH-1:0] words[0:DEPTH-1];

    always_ff @(posedge clk) begin
      if (write) words[write_address] <= written;
      if (read) word <= words[read_address];
    end
  end else begin : luts
    (* ram_style = "distributed", no_rw_check *) logic [WIDTH-1:0] words[0:DEPTH-1];

    always_ff @(posedge clk) begin
      if (write) words[write_address] <= written;
      if (read) word <= words[read_address];
    end
  end
endmodule
