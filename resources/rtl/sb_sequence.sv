// Shows the words of a memory in turn, for ever: the first after reset, the next after each step.
// Cost: sb_rom and sb_counter.
module sb_sequence #(
    parameter int WIDTH = 8,
    parameter int DEPTH = 4,
    parameter bit BLOCK = DEPTH > 128,
    parameter FILE = ""
) (
    input  logic clk,
    input  logic rst_n,
    input  logic step,
    output logic [WIDTH-1:0] word
);
  logic [(DEPTH > 1 ? $clog2(DEPTH) : 1)-1:0] shown, next;
  logic last;

  assign next = !rst_n || last ? '0 : shown + 1'b1;

  sb_counter #(.COUNT(DEPTH)) counter (.clk, .rst_n, .step, .value(shown), .last);
  sb_rom #(.WIDTH(WIDTH), .DEPTH(DEPTH), .BLOCK(BLOCK), .FILE(FILE)) rom (
      .clk, .read(step || !rst_n), .address(next), .word
  );
endmodule
