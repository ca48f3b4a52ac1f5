// Read-only memory with a registered output. FILE holds one hexadecimal word on each line.
// Cost: with BLOCK, block RAM. Otherwise a LUT for every 64 words of each bit, and WIDTH flip-flops.
module sb_rom #(
    parameter int WIDTH = 8,
    parameter int DEPTH = 4,
    parameter bit BLOCK = DEPTH > 128,
    parameter FILE = "",
    parameter int ADDRESS_BITS = DEPTH > 1 ? $clog2(DEPTH) : 1
) (
    input  logic clk,
    input  logic read,
    input  logic [ADDRESS_BITS-1:0] address,
    output logic [WIDTH-1:0] word
);
  if (BLOCK && DEPTH > 1) begin : block_ram
    (* rom_style = "block" *) logic [WIDTH-1:0] words[0:DEPTH-1];

    initial $readmemh(FILE, words, 0, DEPTH - 1);
    always_ff @(posedge clk) if (read) word <= words[address];
  end else begin : luts
    // Yosys goes by the first attribute, and Vivado by the second.
    (* rom_block = "logic", rom_style = "distributed" *) logic [WIDTH-1:0] words[0:DEPTH-1];

    initial $readmemh(FILE, words, 0, DEPTH - 1);
    always_ff @(posedge clk) if (read) word <= words[address];
  end
endmodule
