// A pipelined read of a memory, which a word of CARRIED bits accompanies. It takes one stage, or
// two if BLOCK: the output of block RAM comes so late in the cycle that no logic can follow it.
// A deep memory in block RAM is cut into BANKS, each a power of two deep, and a third stage chooses
// among them. A line of FILE then has a word of each bank, the first bank's in the lowest bits.
// Cost: the memory, flip-flops for what each stage holds, and a LUT for a bit of every three banks.
module sb_table_read #(
    parameter int WIDTH = 8,
    parameter int DEPTH = 4,
    parameter int CARRIED = 8,
    parameter bit BLOCK = 0,
    parameter int BANKS = 1,
    parameter FILE = "",
    parameter int ADDRESS_BITS = DEPTH > 1 ? $clog2(DEPTH) : 1
) (
    input  logic clk,
    input  logic rst_n,
    input  logic advance,
    input  logic in_valid,
    input  logic [ADDRESS_BITS-1:0] address,
    input  logic [CARRIED-1:0] in_data,
    output logic out_valid,
    output logic [WIDTH-1:0] word,
    output logic [CARRIED-1:0] out_data
);
  localparam int LINE_BITS = BANKS > 1 ? $clog2((DEPTH + BANKS - 1) / BANKS) : ADDRESS_BITS;
  localparam int LINES = BANKS > 1 ? 1 << LINE_BITS : DEPTH;

  if (BANKS < 1 || (BANKS - 1) * LINES >= DEPTH || (BANKS > 1 && !BLOCK)) begin : bad_banks
    $error("sb_table_read: only block RAM has BANKS, and none of them may be empty");
  end

  logic [BANKS*WIDTH-1:0] read_line;
  logic [CARRIED-1:0] read_data;
  logic read_valid;

  sb_rom #(.WIDTH(BANKS * WIDTH), .DEPTH(LINES), .BLOCK(BLOCK), .FILE(FILE)) rom (
      .clk, .read(advance && in_valid), .address(address[LINE_BITS-1:0]), .word(read_line)
  );

  always_ff @(posedge clk) begin
    if (advance && in_valid) read_data <= in_data;
    if (!rst_n) read_valid <= 1'b0;
    else if (advance) read_valid <= in_valid;
  end

  if (BANKS > 1) begin : three_stages
    logic [ADDRESS_BITS-LINE_BITS-1:0] read_bank, bank;
    logic [BANKS*WIDTH-1:0] line;
    logic [CARRIED-1:0] held_data;
    logic has_line;

    always_ff @(posedge clk) begin
      if (advance && in_valid) read_bank <= address[ADDRESS_BITS-1:LINE_BITS];
      if (advance && read_valid) {line, bank, held_data} <= {read_line, read_bank, read_data};
      if (advance && has_line) {word, out_data} <= {line[bank*WIDTH+:WIDTH], held_data};
      if (!rst_n) {out_valid, has_line} <= '0;
      else if (advance) {out_valid, has_line} <= {has_line, read_valid};
    end
  end else if (BLOCK) begin : two_stages
    always_ff @(posedge clk) begin
      if (advance && read_valid) {word, out_data} <= {read_line, read_data};
      if (!rst_n) out_valid <= 1'b0;
      else if (advance) out_valid <= read_valid;
    end
  end else begin : one_stage
    assign {out_valid, word, out_data} = {read_valid, read_line, read_data};
  end
endmodule
