// A pipelined read of a memory, which a word of CARRIED bits accompanies. It takes one stage, or
// two if BLOCK: the output of block RAM comes so late in the cycle that no logic can follow it.
// Cost: the memory, and flip-flops for the carried bits in each stage and for the word if BLOCK.
module sb_table_read #(
    parameter int WIDTH = 8,
    parameter int DEPTH = 4,
    parameter int CARRIED = 8,
    parameter bit BLOCK = 0,
    parameter FILE = ""
) (
    input  logic clk,
    input  logic rst_n,
    input  logic advance,
    input  logic in_valid,
    input  logic [(DEPTH > 1 ? $clog2(DEPTH) : 1)-1:0] address,
    input  logic [CARRIED-1:0] in_data,
    output logic out_valid,
    output logic [WIDTH-1:0] word,
    output logic [CARRIED-1:0] out_data
);
  logic [WIDTH-1:0] read_word;
  logic [CARRIED-1:0] read_data;
  logic read_valid;

  sb_rom #(.WIDTH(WIDTH), .DEPTH(DEPTH), .BLOCK(BLOCK), .FILE(FILE)) rom (
      .clk, .read(advance && in_valid), .address, .word(read_word)
  );

  always_ff @(posedge clk) begin
    if (advance && in_valid) read_data <= in_data;
    if (!rst_n) read_valid <= 1'b0;
    else if (advance) read_valid <= in_valid;
  end

  if (BLOCK) begin : second_stage
    always_ff @(posedge clk) begin
      if (advance && read_valid) {word, out_data} <= {read_word, read_data};
      if (!rst_n) out_valid <= 1'b0;
      else if (advance) out_valid <= read_valid;
    end
  end else begin : one_stage
    assign {out_valid, word, out_data} = {read_valid, read_word, read_data};
  end
endmodule
